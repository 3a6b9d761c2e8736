"""The command that adapts a pretrained recogniser to a channel."""

import sys
from pathlib import Path
from typing import Any

import click

from tetrasim.cli import options
from tetrasim.cli.console import progress, report_account, say
from tetrasim.corpus.reading import Reading

_ROWS = {
    "radio": "{rate} through the channel, %",
    "radio_capped": "  with loops capped",
    "clean": "{rate} on clean speech, %",
    "clean_capped": "  with loops capped",
    "invented": "Words a minute on noise alone",
}
_TOLERATED_POINTS = 5  # more errors on clean speech


def _verdict(before: dict[str, Any], after: dict[str, Any], is_true: bool) -> str:
    if "radio" not in before:
        return "The original heard no words in the held-out speech, so nothing could be measured."
    if after["radio_capped"] >= before["radio_capped"]:
        return "No better through the channel. Keep the original, or give more speech or --steps."
    if is_true and after["clean_capped"] > before["clean_capped"] + _TOLERATED_POINTS:
        return "Better through the channel, but keep the original for clean speech."
    return "Better through the channel. Check it on recordings from the radio itself."


def _report(results: dict[str, Any]) -> list[str]:
    before, after, is_true = results["before"], results["after"], results["against_transcripts"]
    rate = "CER" if before.get("unit") == "char" else "WER"
    lines = [f"{'':32}  before   after"]
    lines += [
        f"{label.format(rate=rate):32}{before[name]:8.1f}{after[name]:8.1f}"
        for name, label in _ROWS.items()
        if name in before
    ]
    if "words" in before:
        truth = "their transcripts" if is_true else "what the original hears in the clean speech"
        unit = "characters" if rate == "CER" else "words"
        lines.append(f"Counted on {before['words']:,} held-out {unit}, against {truth}.")
    return [*lines, _verdict(before, after, is_true)]


@click.command()
@click.argument("model")
@click.argument("source", type=options.SOURCE)
@click.argument("folder", type=options.PATH)
@options.channel
@click.option(
    "--transcripts/--no-transcripts",
    default=None,
    help="Fine-tune on the texts, or learn from the clean audio alone. [default: if there are texts]",
)
@click.option("--steps", type=int, metavar="N", help="[default: 800]")
@click.option("--batch", type=int, metavar="N", help="Windows in a step. [default: 1]")
@click.option("--learning-rate", type=float, metavar="RATE", help="[default: by the model's size]")
@click.option("--window", type=int, metavar="SECONDS", help="[default: 30, or 20 for CTC]")
@options.language
@options.device
@options.reading
def adapt(
    model: str,
    source: Path,
    folder: Path,
    channel: tuple[str, ...],
    overrides: dict[str, Any],
    seed: int,
    language: str | None,
    device: str | None,
    reading: Reading,
    **plan: Any,
) -> None:
    """Adapt Whisper or a CTC model to a channel, on clean speech. Run it again to resume.

    MODEL is a pretrained model's folder, or whisper:NAME or ctc:NAME on Hugging Face. FOLDER gets a
    model that transformers loads.
    """
    from tetrasim.asr.adapt.job import Model, adapt_model
    from tetrasim.asr.adapt.plan import Plan
    from tetrasim.asr.recognisers import judge_kind
    from tetrasim.channel import load_channel
    from tetrasim.corpus.formats import open_listing
    from tetrasim.corpus.loading import distinct_utterances
    from tetrasim.settings.tables import convert

    if not (judge := judge_kind(model)):
        raise click.UsageError(f"{model}: is no model's folder; write whisper:NAME or ctc:NAME")
    settings = convert({name: v for name, v in plan.items() if v is not None}, Plan, Path())
    radio, listing = load_channel(channel, overrides=overrides), open_listing(source, reading)
    utterances = distinct_utterances(listing)
    report_account(listing)
    with progress("steps") as move:
        results = adapt_model(
            Model(*judge, language, device),
            utterances,
            folder,
            radio,
            settings,
            seed=seed,
            progress=move,
            say=say,
        )
    if "before" in results:
        click.echo("\n".join(_report(results)))
    say(f"{folder} has the model of step {results['step']:,}")
    if results["failed"]:
        sys.exit(1)
