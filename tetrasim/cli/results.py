"""The commands that measure word error rates."""

from pathlib import Path
from typing import Any

import click

from tetrasim.cli import options
from tetrasim.cli.console import count, progress
from tetrasim.core.errors import CorpusError


def _describe(result: dict[str, Any], first: str) -> list[str]:
    low, high = result["interval"]
    errors = ", ".join(
        count(result[f"{kind}s"], kind) for kind in ("substitution", "deletion", "insertion")
    )
    lines = [
        f"{result['file']}: WER {result['wer']:.2f} % "
        f"(95 % interval over {result['resampled']}: {low:.2f} to {high:.2f})",
        f"  {count(result['words'], 'word')} in {count(result['utterances'], 'utterance')}: {errors}",
    ]
    for key, meaning in (
        ("missing", "missing, counted as deletions"),
        ("unexpected", "not in the reference, ignored"),
    ):
        if names := result[key]:
            lines.append(
                f"  {len(names):,} {meaning}: {', '.join(names[:5])}{' ...' * (len(names) > 5)}"
            )
    if result["confusions"]:
        lines.append(
            "  commonest: " + ", ".join(f"{a} > {b} ({n})" for a, b, n in result["confusions"][:6])
        )
    if "difference" in result:
        low, high = result["difference_interval"]
        verdict = "within chance" if low <= 0 <= high else "better" if high < 0 else "worse"
        lines.append(
            f"  against {first}: {result['difference']:+.2f} "
            f"(paired interval {low:+.2f} to {high:+.2f}), {verdict}"
        )
    return lines


@click.command()
@click.argument("reference", metavar="REF", type=options.PATH)
@click.argument("hypotheses", metavar="HYP...", type=options.PATH, nargs=-1, required=True)
@click.option("--exact", is_flag=True, help="Count letter case and punctuation as errors too.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each HYP.")
def wer(reference: Path, hypotheses: tuple[Path, ...], exact: bool, as_json: bool) -> None:
    """Score hypotheses, and compare each with the first.

    Files are Kaldi text, trn or JSONL. REF may also be a corpus.
    """
    import json

    from tetrasim.asr.scoring import score
    from tetrasim.asr.transcripts import read_transcripts

    said, speakers = read_transcripts(reference)
    scores = []
    for path in hypotheses:
        heard, _ = read_transcripts(path, hypotheses=True)
        if heard and said and said.keys().isdisjoint(heard):
            raise CorpusError(
                f"{path}: none of its ids is in {reference}; compare {min(heard)} with {min(said)}"
            )
        scores.append(score(said, heard, speakers, exact=exact))
    for path, own in zip(hypotheses, scores, strict=True):
        result = {"file": str(path), **own.as_dict()}
        if own is not scores[0]:
            result["difference"], *result["difference_interval"] = own.against(scores[0])
        click.echo(
            json.dumps(result) if as_json else "\n".join(_describe(result, str(hypotheses[0])))
        )


@click.command()
@click.argument("recipe", type=options.PATH)
@click.option(
    "--data", type=options.PATH, default=".", metavar="DIR", help="Where the recipe's corpora are."
)
@click.option("-o", "--output", type=options.PATH, required=True, metavar="DIR")
@options.jobs
def experiment(recipe: Path, data: Path, output: Path, jobs: int | None) -> None:
    """Run a recipe, and write results.csv and report.html. Run it again to resume."""
    from tetrasim.experiments.running import run_experiment
    from tetrasim.reports.experiment import summary_lines, write_results

    with progress("steps") as move:
        results = run_experiment(recipe, data, output, jobs=jobs, progress=move)
    write_results(results, output)
    click.echo("\n".join(summary_lines(results)))
    click.echo(f"Wrote {output / 'results.csv'} and {output / 'report.html'}")
