"""The command that measures word error rates."""

from pathlib import Path
from typing import Any

import click

from tetrasim.cli import options
from tetrasim.cli.console import say
from tetrasim.cli.outputs import claim, overwrite
from tetrasim.corpus.reading import Reading
from tetrasim.wording import count, first_of

_FORMATS = "kaldi, lines, trn, stm, ctm, srt, vtt, whisper or table"


def _errors(result: dict[str, Any], first: str) -> list[str]:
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


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f} %"


def _describe(result: dict[str, Any], first: str) -> list[str]:
    lines = _errors(result, first) if "wer" in result else [f"{result['file']}: nothing was said"]
    if (loops := result.get("loops")) and loops["utterances"]:
        lines.append(
            f"  loops in {first_of(loops['utterances'])}: {count(loops['errors'], 'error')}; "
            f"without them {_percent(loops['wer_without'])}, and {_percent(loops['capped_wer'])} "
            "with each utterance's errors capped at its length"
        )
    if invented := result.get("invented"):
        rate = invented["per_minute"]
        lines.append(
            f"  invented: {count(invented['words'], 'word')} in {invented['with_words']:,} of "
            f"{count(invented['utterances'], 'utterance')} without speech"
            + ("" if rate is None else f", {rate:.1f} a minute")
        )
    if terms := result.get("terms"):
        missed = ", ".join(f"{term} ({times})" for term, times in terms["missed"][:6])
        lines.append(
            f"  terms: recall {_percent(terms['recall'])} of {terms['said']:,}, precision "
            f"{_percent(terms['precision'])} of {terms['heard']:,}"
            + (missed and f"; missed {missed}")
        )
    return lines


def _groups(result: dict[str, Any]) -> list[str]:
    lines = []
    for field, groups in result.get("by", {}).items():
        lines.append(f"  by {field}:")
        for group in groups:
            size = count(group["utterances"], "utterance")
            lines.append(f"    {group['value']}: {_percent(group['wer'])} in {size}")
    return lines


def _formats(_: click.Context, __: click.Parameter, text: str | None) -> list[str]:
    from tetrasim.asr.transcripts.reading import FORMATS

    names = [name.strip() for name in text.lower().split(",")] if text else []
    if len(names) > 2 or not set(names) <= set(FORMATS):
        raise click.BadParameter(f"write one or two of {_FORMATS}, not {text!r}")
    return names


@click.command()
@click.argument("reference", metavar="REF", type=options.SOURCE)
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
    type=click.Choice(["basic", "sclite", "whisper", "none"], case_sensitive=False),
    help="[default: basic, or sclite if all files are trn, STM or CTM]",
)
@click.option("--exact", is_flag=True, help="Short for --normalise none.")
@click.option("--unit", type=click.Choice(["word", "char"], case_sensitive=False))
@click.option("--terms", "terms_file", type=options.PATH, help="Key terms, one on each line.")
@click.option(
    "--by",
    "fields",
    metavar="FIELD",
    multiple=True,
    help="speaker, or a column or a drawn value or event of REF. May be repeated.",
)
@click.option("--no-speech", is_flag=True, help="REF has none; count the words invented.")
@click.option("-o", "--output", type=options.PATH, metavar="REPORT.html", help="Also write a page.")
@options.column
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each HYP.")
@overwrite
def wer(
    reference: Path,
    hypotheses: tuple[Path, ...],
    formats: list[str],
    normalise: str | None,
    exact: bool,
    unit: str | None,
    terms_file: Path | None,
    fields: tuple[str, ...],
    no_speech: bool,
    output: Path | None,
    columns: dict[str, str],
    as_json: bool,
) -> None:
    """Score hypotheses, and compare each with the first.

    Files are Kaldi text, trn, STM, CTM, SRT, VTT, Whisper's JSON, tables or plain lines. REF may
    also be a corpus. --column hyp=NAME names a table's hypotheses.
    """
    import json

    from tetrasim.asr.analysis import Comparison
    from tetrasim.asr.transcripts.pairing import one_for_each_system, pair_up
    from tetrasim.asr.transcripts.reading import read_transcripts

    said, *heard = read_transcripts([reference, *hypotheses], formats, Reading(columns))
    if output:
        audio = (file for p in said.passages if p.utterance for file in p.utterance.audio.files)
        claim(output, [reference, *hypotheses, terms_file], audio)
    heard = one_for_each_system(said, heard)
    pairing, names = pair_up(said, heard), [str(each.path) for each in heard]
    default = "sclite" if all(each.is_nist for each in (said, *heard)) else "basic"
    normalise = "none" if exact else normalise or default
    comparison = Comparison(
        reference, pairing, normalise, unit, terms_file, fields, no_speech=no_speech
    )
    for line in said.omissions:
        say(f"{reference}: {line}")
    summaries = []
    for number, name in enumerate(names):
        if comparison.scores and pairing.heard[number] == pairing.said:
            say(f"{name}: is the reference, letter for letter")
        result = {"file": name, "unit": unit or "word", **comparison.result(number)}
        summaries.append(_describe(result, names[0]))
        click.echo(json.dumps(result) if as_json else "\n".join(summaries[-1] + _groups(result)))
    if output:
        from tetrasim.reports.errors import error_report
        from tetrasim.reports.page import write_page

        sections = error_report(comparison, names, summaries, "CER" if unit == "char" else "WER")
        write_page(output, f"Errors against {reference}", sections)
        say(f"Wrote {output}")
