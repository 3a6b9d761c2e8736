"""The commands that measure a radio and show what a channel does."""

import itertools
from pathlib import Path
from typing import Any

import click

from tetrasim.cli import options
from tetrasim.cli.console import progress, report_account
from tetrasim.cli.outputs import claim, overwrite
from tetrasim.corpus.reading import Reading
from tetrasim.errors import CalibrationError

_USUAL_STEPS = {"pairs": 45, "logs": 10}


@click.command()
@click.argument("target", metavar="OUT")
@click.option("--rate", type=int, default=16000, metavar="HZ", help="The file's sample rate.")
@overwrite
def probe(target: str, rate: int) -> None:
    """Write two minutes of test signal to send through a radio."""
    from tetrasim.audio.writing import write_audio
    from tetrasim.calibration.probe import probe_at

    claim(target)
    write_audio(target, probe_at(rate), rate)


@click.command()
@click.option(
    "--pair",
    "pairs",
    type=options.PATH,
    nargs=2,
    multiple=True,
    metavar="SENT RECEIVED",
    help="The probe or any speech, and what arrived. May be repeated.",
)
@click.option(
    "--received", type=options.SOURCE, metavar="SOURCE", help="Or: recordings of traffic,"
)
@click.option("--like", type=options.SOURCE, metavar="SOURCE", help="and a clean corpus.")
@click.option("--codec", default="tetra", metavar="tetra|amr475|none", help="The radio's codec.")
@click.option("--paper", is_flag=True, help="From the probe, write the paper's channel instead.")
@click.option("--force", is_flag=True, help="Write the channel even if the fit failed.")
@click.option("-o", "--output", type=options.PATH, required=True, metavar="CHANNEL.toml")
@options.reading
@overwrite
def calibrate(
    pairs: tuple[tuple[Path, Path], ...],
    received: Path | None,
    like: Path | None,
    codec: str,
    paper: bool,
    force: bool,
    output: Path,
    reading: Reading,
) -> None:
    """Fit a channel to a radio, and say whether it can be trusted.

    Its data files and a page are written beside it. A fit that failed writes only the page.
    """
    if (
        bool(pairs) == bool(received or like)
        or bool(received) != bool(like)
        or (paper and received)
    ):
        raise click.UsageError("give --pair SENT RECEIVED, or else both --received and --like")
    if pairs and reading != Reading():
        raise click.UsageError("the options for reading a corpus go with --received and --like")
    from tetrasim.calibration.job import calibrate_pairs, calibrate_unpaired
    from tetrasim.calibration.result import files_beside, surroundings_file
    from tetrasim.corpus.formats import open_listing
    from tetrasim.corpus.loading import corpus_files
    from tetrasim.reports.inspection import calibration_report
    from tetrasim.reports.page import write_page

    report = output.with_name(output.name.removesuffix(".toml") + ".html")
    logs, clean = reading._replace(columns={}, root=None), reading._replace(audio_channel=None)
    listings = (
        [open_listing(received, logs), open_listing(like, clean)] if received and like else []
    )
    for path in (output, report, *files_beside(output)):
        claim(path, *pairs, corpus_files(*listings))
    with progress("steps") as move:
        steps = itertools.count(1)

        def advance() -> None:
            move(done := next(steps), max(_USUAL_STEPS["pairs" if pairs else "logs"], done + 1))

        if listings:
            result = calibrate_unpaired(listings[0], listings[1], codec=codec, advance=advance)
        else:
            result = calibrate_pairs(pairs, codec=codec, paper=paper, force=force, advance=advance)
    write_page(report, f"Calibration of {output.name}", calibration_report(result))
    for name, value in result.findings.items():
        click.echo(f"{name}: {value}")
    for listing in listings:
        report_account(listing, named=True)
    if result.verdict.grade == "failed" and not force:
        raise CalibrationError(
            f"{output}: not written, since the fit failed; see {report}, or give --force"
        )
    result.save(output, force=True)
    written = [output, *[surroundings_file(output)] * bool(result.surroundings)]
    click.echo(f"Wrote {', '.join(map(str, written))} and {report}")


@click.command()
@click.argument("clean", type=options.PATH)
@click.argument("received", type=options.PATH, required=False)
@options.channel
@click.option("-o", "--output", type=options.PATH, required=True, metavar="REPORT.html")
@overwrite
def inspect(
    clean: Path,
    received: Path | None,
    channel: tuple[str, ...],
    overrides: dict[str, Any],
    seed: int,
    output: Path,
) -> None:
    """Show and play a file after each stage, on a page.

    RECEIVED is what a real radio made of it, to compare with. A log from `tetrasim traffic` is
    shown with its turns instead, unless a channel is given.
    """
    from tetrasim.channel import load_channel
    from tetrasim.corpus.account import MANIFEST
    from tetrasim.corpus.state import command_of
    from tetrasim.numerics.seeds import Seeds
    from tetrasim.reports.inspection import inspection
    from tetrasim.reports.page import write_page
    from tetrasim.reports.traffic import log_page

    folder = clean if clean.is_dir() else clean.parent
    source = click.get_current_context().get_parameter_source("channel")
    has_channel = overrides or source is not click.core.ParameterSource.DEFAULT
    if command_of(folder) == "traffic" and not (received or has_channel):
        claim(output, [clean, folder / MANIFEST])
        write_page(output, *log_page(clean))
    else:
        loaded = load_channel(channel, overrides=overrides)
        claim(output, [clean, received], loaded.sources, loaded.files)
        sections = inspection(clean, received, loaded, Seeds(seed, clean.name))
        names = " + ".join(Path(name).name for name in channel)
        write_page(output, f"{clean.name} through {names}", sections)
    click.echo(f"Wrote {output}")
