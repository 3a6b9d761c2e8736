"""The command that builds logs of radio traffic."""

import time
from pathlib import Path
from typing import Any

import click

from tetrasim.cli import options
from tetrasim.cli.console import progress
from tetrasim.cli.transform import report_job, spreading
from tetrasim.corpus.reading import Reading
from tetrasim.wording import count


def _show_settings(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from tetrasim.traffic.settings import DEFAULTS

        click.echo(DEFAULTS.read_text("utf-8"), nl=False)
        context.exit()


@click.command()
@click.argument("source", type=options.SOURCE)
@click.argument("destination", metavar="DEST", type=options.PATH)
@options.channel_with_default("tetra-field")
@click.option("--length", type=float, default=300, metavar="SECONDS", help="Of each log.")
@click.option("--words", type=options.PATH, metavar="CTM", help="Word times, for cutting turns.")
@click.option("--settings", type=options.PATH, metavar="TOML", help="Pauses, tones, the recorder.")
@click.option(
    "--show-settings",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_settings,
    help="Print the default settings, to start from.",
)
@options.rate
@click.option("--copies", type=int, default=1, help="How often all speech is used, drawn anew.")
@options.reading
@spreading
def traffic(
    source: Path,
    destination: Path,
    channel: tuple[str, ...],
    overrides: dict[str, Any],
    seed: int,
    length: float,
    words: Path | None,
    settings: Path | None,
    rate: int | None,
    copies: int,
    reading: Reading,
    **running: Any,
) -> None:
    """Build logs like a control room's from a corpus. Run it again to resume.

    Its speakers take turns, each with a radio of their own. DEST gets the logs, manifest.jsonl,
    STM, RTTM, Lhotse cuts, and windows for training Whisper.
    """
    started = time.monotonic()
    from tetrasim.channel import load_channel
    from tetrasim.corpus.formats import open_listing
    from tetrasim.corpus.running import Running, run_job
    from tetrasim.traffic.job import TrafficJob
    from tetrasim.traffic.settings import load_traffic

    job = TrafficJob(
        open_listing(source, reading),
        destination,
        load_channel(channel, overrides=overrides),
        load_traffic(settings),
        seconds=length,
        words=words,
        seed=seed,
        copies=copies,
        rate=rate,
    )
    with progress("logs") as move:
        summary = run_job(job, Running(progress=lambda s: move(s.done, s.total), **running))
    timed = (
        f"{count(job.timed, 'utterance')} had" if job.timed else "No speech was cut, for lack of"
    )
    about = f"The logs have {count(job.turn_count, 'turn')}. {timed} word times."
    report_job(summary, destination, time.monotonic() - started, about)
