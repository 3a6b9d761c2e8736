"""The commands that measure word error rates."""

from pathlib import Path
from typing import Any

import click

from tetrasim.cli import options
from tetrasim.cli.console import progress, report_account, say
from tetrasim.cli.outputs import claim, overwrite
from tetrasim.corpus.reading import Reading
from tetrasim.wording import count, first_of

_FORMATS = "kaldi, lines, trn, stm, ctm, srt, vtt, whisper or table"


def _describe(result: dict[str, Any], first: str) -> list[str]:
    low, high = result["interval"]
    errors = ", ".join(
        count(result[f"{kind}s"], kind) for kind in ("substitution", "deletion", "insertion")
    )
    rate, unit = ("CER", "character") if result["unit"] == "char" else ("WER", "word")
    interval = f"95 % interval over {result['resampled']}: {low:.2f} to {high:.2f}"
    if result["groups"] == 1:
        interval = "one utterance gives no interval"
    lines = [
        f"{result['file']}: {rate} {result['wer']:.2f} % ({interval})",
        f"  {count(result['words'], unit)} in {count(result['utterances'], 'utterance')}: {errors}",
    ]
    for key, meaning in (
        ("missing", "missing, counted as deletions"),
        ("unexpected", "not in the reference, ignored"),
    ):
        if names := result[key]:
            lines.append(f"  {len(names):,} {meaning}: {first_of(names)}")
    if result["confusions"]:
        lines.append(
            "  commonest: " + ", ".join(f"{a} > {b} ({n})" for a, b, n in result["confusions"][:6])
        )
    if "difference" in result:
        low, high = result["difference_interval"]
        verdict = "within chance" if low <= 0 <= high else "better" if high < 0 else "worse"
        judged = f" (paired interval {low:+.2f} to {high:+.2f}), {verdict}"
        lines.append(
            f"  against {first}: {result['difference']:+.2f}{judged * (result['groups'] > 1)}"
        )
    return lines


def _formats(_: click.Context, __: click.Parameter, text: str | None) -> list[str]:
    from tetrasim.asr.transcripts.reading import FORMATS

    names = [name.strip() for name in text.lower().split(",")] if text else []
    if len(names) > 2 or not set(names) <= set(FORMATS):
        raise click.BadParameter(f"write one or two of {_FORMATS}, not {text!r}")
    return names


@click.command()
@click.argument("reference", metavar="REF", type=options.PATH)
@click.argument("hypotheses", metavar="HYP...", type=options.PATH, nargs=-1, required=True)
@click.option(
    "--format",
    "formats",
    metavar="F[,F]",
    callback=_formats,
    help=f"{_FORMATS}: for all files whose name does not say, or for REF and for HYP.",
)
@click.option(
    "--normalise",
    type=click.Choice(["basic", "sclite", "none"], case_sensitive=False),
    help="[default: basic, or sclite if all files are trn, STM or CTM]",
)
@click.option("--exact", is_flag=True, help="Short for --normalise none.")
@click.option("--unit", type=click.Choice(["word", "char"], case_sensitive=False))
@options.column
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each HYP.")
def wer(
    reference: Path,
    hypotheses: tuple[Path, ...],
    formats: list[str],
    normalise: str | None,
    exact: bool,
    unit: str | None,
    columns: dict[str, str],
    as_json: bool,
) -> None:
    """Score hypotheses, and compare each with the first.

    Files are Kaldi text, trn, STM, CTM, SRT, VTT, Whisper's JSON, tables or plain lines. REF may
    also be a corpus. --column hyp=NAME names a table's hypotheses.
    """
    import json

    from tetrasim.asr.scoring import score
    from tetrasim.asr.transcripts.pairing import one_for_each_system, pair_up
    from tetrasim.asr.transcripts.reading import read_transcripts

    said, *heard = read_transcripts([reference, *hypotheses], formats, Reading(columns))
    heard = one_for_each_system(said, heard)
    pairing = pair_up(said, heard)
    default = "sclite" if all(each.is_nist for each in (said, *heard)) else "basic"
    settings: dict[str, Any] = {"exact": exact, "normalise": normalise or default, "unit": unit}
    scores = [score(pairing.said, texts, pairing.speakers, **settings) for texts in pairing.heard]
    for line in said.omissions:
        say(f"{reference}: {line}")
    for transcript, texts, own in zip(heard, pairing.heard, scores, strict=True):
        if texts == pairing.said:
            say(f"{transcript.path}: is the reference, letter for letter")
        result = {"file": str(transcript.path), "unit": unit or "word", **own.as_dict()}
        if own is not scores[0]:
            result["difference"], *result["difference_interval"] = own.against(scores[0])
        click.echo(
            json.dumps(result) if as_json else "\n".join(_describe(result, str(heard[0].path)))
        )


@click.command()
@click.argument("recipe", type=options.PATH)
@click.option(
    "--data", type=options.PATH, default=".", metavar="DIR", help="Where the recipe's corpora are."
)
@click.option("-o", "--output", type=options.PATH, required=True, metavar="DIR")
@options.jobs
@overwrite
def experiment(recipe: Path, data: Path, output: Path, jobs: int | None) -> None:
    """Run a recipe, and write results.csv and report.html. Run it again to resume."""
    from tetrasim.experiments.running import run_experiment
    from tetrasim.reports.experiment import summary_lines, write_results

    for name in ("results.csv", "report.html"):
        claim(output / name)
    with progress("steps") as move:
        results = run_experiment(recipe, data, output, jobs=jobs, progress=move)
    write_results(results, output)
    for listing in results.listings:
        report_account(listing, named=True)
    click.echo("\n".join(summary_lines(results)))
    click.echo(f"Wrote {output / 'results.csv'} and {output / 'report.html'}")
