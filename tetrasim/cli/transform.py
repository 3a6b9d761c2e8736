"""The commands that send speech through a channel."""

import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tetrasim.cli import options
from tetrasim.cli.console import duration, progress, report_clipping, say
from tetrasim.cli.outputs import claim, overwrite
from tetrasim.corpus.reading import Reading
from tetrasim.wording import count

if TYPE_CHECKING:
    from tetrasim.corpus.running import Summary


@click.command()
@click.argument("folder", metavar="[DIR]", type=options.PATH, default="tetrasim-demo")
@options.channel
@overwrite
def demo(folder: Path, channel: tuple[str, ...], overrides: dict[str, Any], seed: int) -> None:
    """Hear and see a sample clip before and after the channel."""
    from tetrasim.audio.reading import DEMO_CLIP, read_audio
    from tetrasim.audio.writing import write_audio
    from tetrasim.channel import load_channel
    from tetrasim.reports.figures import save, spectrograms

    for name in ("before.wav", "after.wav", "spectrograms.png"):
        claim(folder / name)
    simulate = load_channel(channel, overrides=overrides).simulate
    clean, rate = read_audio(DEMO_CLIP)
    received = simulate(clean, rate, seed=seed, key="before.wav")
    write_audio(folder / "before.wav", clean, rate)
    write_audio(folder / "after.wav", received.audio, received.rate)
    both = [
        ("Before", clean, rate),
        (f"After {' + '.join(channel)}", received.audio, received.rate),
    ]
    save(spectrograms(both), folder / "spectrograms.png")
    click.echo(f"Listen to  {folder / 'before.wav'}  and  {folder / 'after.wav'}")
    click.echo(f"Look at    {folder / 'spectrograms.png'}")


@click.command()
@click.argument("source", metavar="IN")
@click.argument("target", metavar="OUT")
@options.channel
@options.rate
@options.audio_channel
@options.raw_rate
@overwrite
def run(
    source: str,
    target: str,
    channel: tuple[str, ...],
    overrides: dict[str, Any],
    seed: int,
    rate: int | None,
    audio_channel: int | None,
    raw_rate: int | None,
) -> None:
    """Send one audio file through a channel. "-" is a pipe."""
    from tetrasim.audio.reading import open_audio
    from tetrasim.audio.writing import format_of, write_audio
    from tetrasim.channel import load_channel
    from tetrasim.numerics.seeds import Seeds, hash_samples

    format_of(target)
    loaded = load_channel(channel, overrides=overrides, rate=rate)
    claim(target, [source], loaded.sources, loaded.files)
    with open_audio(source, audio_channel, raw_rate) as stream:
        # A pipe has no name, and utterances must not share their noise.
        key = (
            Path(source).name if Path(source).is_file() and source != "-" else hash_samples(stream)
        )
        result = loaded.run(stream, Seeds(seed, key))
        if stream.warning:
            say(f"{source}: {stream.warning}")
    write_audio(target, result.audio, result.rate)
    report_clipping(source, result.events["clipped_samples"])


def _shard(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int]:
    if match := re.fullmatch(r"(\d{1,9})/(\d{1,9})", text or "0/1"):
        return int(match[1]), int(match[2])
    raise click.BadParameter(f"write I/N, such as 3/8, not {text!r}")


def spreading(command: Callable[..., None]) -> Callable[..., None]:
    """The options that are fields of `Running`."""
    file_format = click.option(
        "--format",
        "file_format",
        type=click.Choice(["flac", "wav"], case_sensitive=False),
        help="[default: flac, but wav for LJSpeech]",
    )
    shard = click.option(
        "--shard", metavar="I/N", callback=_shard, help="Do one of N parts, from 0 or from 1."
    )
    scheduler = click.option(
        "--scheduler", metavar="ADDRESS", help="Use the workers of this Dask scheduler."
    )
    return file_format(options.jobs(shard(scheduler(command))))


def report_job(summary: "Summary", destination: Path, elapsed: float, *more: str) -> None:
    """How a job that writes a folder of audio ends."""
    from tetrasim.corpus.account import FAILURES, LEFT_OUT, MANIFEST, Account
    from tetrasim.storage.stores import url_of

    unit, reports = summary.unit, f"{url_of(destination) or destination}/{summary.reports}"
    click.echo("\n".join([Account(summary.utterances, summary.with_text).headline(), *more]))
    click.echo(
        f"Wrote {count(summary.written, unit)}, {duration(summary.seconds_written)} of "
        f"audio, in {duration(elapsed)} ({summary.seconds_written / elapsed:,.0f} times real time)."
    )
    if summary.kept:
        click.echo(f"Kept {count(summary.kept, unit)} from an earlier run.")
    if summary.clipped:
        samples = count(summary.clipped_samples, "sample")
        click.echo(f"Clipped {samples} in {count(summary.clipped, unit)}.")
    if summary.listed:
        if summary.left_out:
            click.echo(f"Left out {len(summary.left_out):,}; see {reports}{LEFT_OUT}")
        click.echo(f"Manifest: {reports}{MANIFEST}")
    else:
        click.echo("The last shard to finish will write the listings.")
    if summary.failed:
        where = f"; see {reports}{FAILURES}" if summary.listed else ""
        say(f"{summary.failed:,} failed{where}")
        sys.exit(1)


@click.command()
@click.argument("source", type=options.SOURCE)
@click.argument("destination", metavar="DEST", type=options.SOURCE)
@options.channel
@options.rate
@click.option("--copies", type=int, default=1, help="Versions of each utterance, drawn anew.")
@click.option("--suffix", default="", metavar="TEXT", help="Add this to each id and file name.")
@click.option(
    "--clean-targets", is_flag=True, help="Write the clean audio beside each output, aligned."
)
@click.option(
    "--pack",
    type=click.Choice(["webdataset", "parquet"], case_sensitive=False),
    help="Write new shards in this format.",
)
@click.option(
    "--pack-size", type=int, default=1000, metavar="N", help="Utterances in each of them."
)
@options.reading
@spreading
def corpus(
    source: Path,
    destination: Path,
    channel: tuple[str, ...],
    overrides: dict[str, Any],
    rate: int | None,
    reading: Reading,
    **settings: Any,
) -> None:
    """Send a corpus through a channel. Run it again to resume.

    SOURCE is a folder tree, a Kaldi or Lhotse corpus, or a table such as NeMo's, Common Voice's,
    LJSpeech's, SpeechBrain's, WeNet's or fairseq's. DEST gets the same format, and manifest.jsonl.

    Shards of WebDataset, tarred NeMo, Lhotse Shar or Parquet are written back shard for shard.
    SOURCE, and a DEST of shards, may be a URL such as s3://bucket/corpus.
    """
    started = time.monotonic()
    from tetrasim.channel import load_channel
    from tetrasim.corpus.job import transform_corpus

    loaded = load_channel(channel, overrides=overrides, rate=rate)
    with progress("files") as move:
        summary = transform_corpus(
            source,
            destination,
            loaded,
            progress=lambda s: move(s.done, s.total),
            **reading._asdict(),
            **settings,
        )
    report_job(summary, destination, time.monotonic() - started)


@click.command()
@click.argument("name", required=False)
def channels(name: str | None) -> None:
    """List the presets, or print one to start from."""
    from tetrasim.composition.files import PRESETS, channel_file
    from tetrasim.settings.tables import read_toml

    if name:
        click.echo(channel_file(name).read_text("utf-8-sig", "replace"), nl=False)
        return
    for preset, path in PRESETS.items():
        click.echo(f"{preset:<14}{read_toml(path)['description']}")
