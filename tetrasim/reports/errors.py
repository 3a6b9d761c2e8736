"""The page of `tetrasim wer`."""

from collections.abc import Iterator, Mapping

import numpy as np
from rapidfuzz.distance import Levenshtein

from tetrasim.asr.analysis import Comparison, Group
from tetrasim.audio.resampling import resample
from tetrasim.corpus.loading import load_utterances
from tetrasim.reports.figures import plot
from tetrasim.reports.page import Section

_WORST, _PLAYED_SECONDS, _SHOWN_WORDS = 10, 30, 120
_MOST_BARS = 40
_PLAYED_RATES = 8000, 16000


def _breakdown(field: str, groups: Mapping[str, list[Group]], measure: str) -> Section:
    """Bars for each hypothesis. Of very many groups, they are those with the first one's worst rates."""
    first = next(iter(groups.values()))
    shown = sorted(np.argsort([-(group.wer or 0) for group in first], kind="stable")[:_MOST_BARS])
    figure, axes = plot(f"{measure}, %", "", size=(10.4, 1.2 + 0.22 * len(shown) * len(groups)))
    height, bars = 0.8 / len(groups), []
    for number, own in enumerate(groups.values()):
        places = np.arange(len(shown)) + (number + 0.5) * height - 0.4
        bars.append(axes.barh(places, [own[i].wer or 0 for i in shown], height))
    labels = [f"{first[i].value[:40]} ({first[i].utterances:,})" for i in shown]
    axes.set_yticks(range(len(shown)), labels, parse_math=False)
    axes.invert_yaxis()
    for label in axes.legend(bars, list(groups)).get_texts():
        label.set_parse_math(False)
    text = f"The worst {len(shown)} of {len(first):,}. " * (len(shown) < len(first))
    return Section(
        f"By {field}", f"{text}The number of utterances is in brackets.", figures=[figure]
    )


def _aligned(said: list[str], heard: list[str]) -> list[tuple[str, str]]:
    """Stretches of what was said, each beside what was heard of it."""
    said, heard = said[:_SHOWN_WORDS], heard[:_SHOWN_WORDS]
    return [
        (" ".join(said[op.src_start : op.src_end]), " ".join(heard[op.dest_start : op.dest_end]))
        for op in Levenshtein.opcodes(said, heard)
    ]


def _worst_utterances(comparison: Comparison) -> Iterator[Section]:
    """The first hypothesis's, with a player if the reference is a corpus whose audio is there."""
    said, heard, score = comparison.said, comparison.heard[0], comparison.scores[0]
    errors, ids = score.counts[:, 1:].sum(axis=1), list(said)
    rows = [row for row in np.argsort(-errors, kind="stable")[:_WORST] if errors[row]]
    passages = {ids[row]: comparison.pairing.passages[ids[row]] for row in rows}
    whole = {name: own[0].utterance for name, own in passages.items() if len(own) == 1}
    playable = [utterance._replace(id=name) for name, utterance in whole.items() if utterance]
    audio = {}
    for utterance, x, rate in load_utterances(playable, failed=lambda *_: None):
        played = int(np.clip(rate, *_PLAYED_RATES))
        audio[utterance.id] = resample(x[: _PLAYED_SECONDS * rate], rate, played), played
    for row in rows:
        name = ids[row]
        text = f"Errors: {errors[row]}, in {score.counts[row, 0]}. What was said is above what was heard."
        aligned = _aligned(said[name], heard.get(name, []))
        yield Section(name, text, aligned=aligned, audio=audio.get(name))


def error_report(
    comparison: Comparison, names: list[str], summaries: list[list[str]], measure: str
) -> list[Section]:
    """`summaries` has a headline and further lines for each hypothesis."""
    sections = [Section(headline, rows=[[line] for line in rest]) for headline, *rest in summaries]
    if comparison.scores:
        for field, groups in comparison.groups.items():
            sections.append(_breakdown(field, dict(zip(names, groups, strict=True)), measure))
        sections += [Section(f"The worst utterances of {names[0]}"), *_worst_utterances(comparison)]
    return sections
