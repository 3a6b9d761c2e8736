"""What a word error rate hides: key terms, invented words, loops, and where the errors are."""

import collections
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tetrasim.asr.scoring import Score, score
from tetrasim.asr.transcripts.nist import first_reading
from tetrasim.asr.transcripts.pairing import Pairing
from tetrasim.asr.transcripts.passage import Passage
from tetrasim.asr.words import Marked, words_of
from tetrasim.corpus.account import MANIFEST
from tetrasim.errors import TetrasimError, TranscriptError
from tetrasim.storage.text import read_json_rows, read_lines
from tetrasim.wording import first_of

Words = Mapping[str, list[str]]  # by id
Term = tuple[str, ...]

_LONGEST_PHRASE, _LEAST_REPEATS, _LEAST_LOOPED = 12, 4, 12  # words, times, words
_MOST_VALUES, _RANGES = 8, 4  # more numbers than the first are put into ranges
_NOT_THERE = "none"


class Split(Mapping[str, list[str]]):
    """The words of each text. They are worked out on demand, since most utterances need no second look."""

    def __init__(self, texts: Mapping[str, str], split: Callable[[str], list[str]]) -> None:
        self._texts, self._split = texts, split

    def __getitem__(self, name: str) -> list[str]:
        text = self._texts[name]
        return self._split(first_reading(text) if isinstance(text, Marked) else text)

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def __len__(self) -> int:
        return len(self._texts)


def read_terms(path: Path, split: Callable[[str], list[str]]) -> set[Term]:
    """A term of one or more words on each line."""
    terms = {tuple(split(line)) for _, line in read_lines(path) if not line.startswith("#")} - {()}
    if not terms:
        raise TranscriptError(f"{path}: holds no terms")
    return terms


def term_scores(said: Words, heard: Words, terms: set[Term]) -> dict[str, Any]:
    """A term is found if it is heard in an utterance in which it was said, up to as often."""
    lengths = {len(term) for term in terms}

    def occurrences(words: Sequence[str]) -> collections.Counter[Term]:
        runs = (tuple(words[i : i + n]) for n in lengths for i in range(len(words) - n + 1))
        return collections.Counter(run for run in runs if run in terms)

    missed, found, claimed = collections.Counter[Term](), 0, 0
    for name, words in said.items():
        ours, theirs = occurrences(words), occurrences(heard.get(name, []))
        found, claimed = found + (ours & theirs).total(), claimed + theirs.total()
        missed.update(ours - theirs)
    spoken = found + missed.total()
    return {
        "said": spoken,
        "heard": claimed,
        "recall": 100 * found / spoken if spoken else None,
        "precision": 100 * found / claimed if claimed else None,
        "missed": [[" ".join(term), times] for term, times in missed.most_common(10)],
    }


def _seconds(passages: list[Passage]) -> float | None:
    total = 0.0
    for passage in passages:
        if passage.start < passage.end < math.inf:
            total += passage.end - passage.start
        elif passage.utterance:
            with passage.utterance.recording.audio.open() as stream:
                total += sum(map(len, stream)) / stream.rate - passage.start
        else:
            return None
    return total


def invented_words(
    silent: list[str], heard: Words, passages: Mapping[str, list[Passage]]
) -> dict[str, Any]:
    """Those heard in utterances without speech, and their rate if the reference tells the durations."""
    counts = [len(heard.get(name, [])) for name in silent]
    try:
        lengths = [_seconds(passages[name]) for name in silent]
    except (OSError, TetrasimError):  # a listing is a good reference also without its audio
        lengths = [None]
    minutes = 0 if None in lengths else sum(filter(None, lengths)) / 60
    return {
        "utterances": len(silent),
        "with_words": sum(map(bool, counts)),
        "words": sum(counts),
        "per_minute": sum(counts) / minutes if minutes else None,
    }


def _looped(words: Sequence[str]) -> int:
    """The most words in a row that are one phrase over and over."""
    longest = 0
    if len(words) - len(set(words)) < _LEAST_REPEATS - 1:
        return 0
    for period in range(1, min(_LONGEST_PHRASE, len(words) // _LEAST_REPEATS) + 1):
        run = period
        for word, earlier in zip(words[period:], words, strict=False):
            run = run + 1 if word == earlier else period
            longest = max(longest, run) if run >= _LEAST_REPEATS * period else longest
    return longest


def loops(said: Words, heard: Words, score: Score) -> dict[str, Any]:
    """The utterances in which the recogniser repeats itself, and the rate without them."""
    errors, lengths = score.counts[:, 1:].sum(axis=1), score.counts[:, 0]
    ids, stuck = list(said), np.zeros(len(said), bool)
    for row in np.flatnonzero(errors >= _LEAST_LOOPED // 2):
        if (looped := _looped(heard.get(ids[row], []))) >= _LEAST_LOOPED:
            stuck[row] = looped >= _LEAST_LOOPED + _looped(said[ids[row]])
    rest = int(lengths[~stuck].sum())
    return {
        "utterances": [name for name, flag in zip(ids, stuck, strict=True) if flag],
        "errors": int(errors[stuck].sum()),
        "wer_without": 100 * int(errors[~stuck].sum()) / rest if rest else None,
        "capped_wer": score.capped().wer,
    }


class Group(NamedTuple):
    """The utterances that share a value."""

    value: str
    utterances: int
    words: int
    errors: int

    @property
    def wer(self) -> float | None:
        return 100 * self.errors / self.words if self.words else None


def manifest_rows(reference: Path) -> dict[str, dict[str, Any]]:
    """What tetrasim noted of each utterance, if the reference is a listing that it wrote."""
    manifest = (reference if reference.is_dir() else reference.parent) / MANIFEST
    rows = (row for _, row in read_json_rows(manifest)) if manifest.is_file() else ()
    return {str(row.get("id")): row for row in rows if "drawn" in row}


def _facts(passage: Passage, noted: Mapping[str, dict[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Its speaker, and the other cells of its row, with those of `drawn` and `events` spread out."""
    row = getattr(getattr(passage.utterance, "place", None), "row", None) or {}
    for name, value in (noted.get(str(passage.id), {}) | row).items():
        if isinstance(value, dict):
            yield from value.items()
            yield from ((f"{name}.{inner}", each) for inner, each in value.items())
        else:
            yield name, value
    yield "speaker", passage.speaker


def _in_ranges(values: list[Any]) -> list[tuple[float, str]]:
    """For each value, what orders its group and what names it."""
    numbers = [v for v in values if type(v) in (int, float)]
    is_numeric = len(numbers) == sum(v is not None for v in values)
    if not is_numeric or len(set(numbers)) <= _MOST_VALUES:
        return [
            (math.inf, _NOT_THERE) if v is None else (v if is_numeric else 0, str(v))
            for v in values
        ]
    edges = np.unique(np.quantile(numbers, np.linspace(0, 1, _RANGES + 1)))
    places = [v if v is None else int(np.searchsorted(edges[1:-1], v, "right")) for v in values]
    return [
        (math.inf, _NOT_THERE) if i is None else (i, f"{edges[i]:.4g} to {edges[i + 1]:.4g}")
        for i in places
    ]


def group_labels(
    field: str, passages: Mapping[str, list[Passage]], noted: Mapping[str, dict[str, Any]]
) -> list[tuple[float, str]]:
    """For each reference. Many different numbers are put into four ranges of equal count."""
    values, known = [], set[str]()
    for own in passages.values():
        facts = [dict(_facts(passage, noted)) for passage in own]
        known.update(name for each in facts for name, value in each.items() if value is not None)
        shared = {str(each.get(field)) for each in facts}
        values.append(facts[0].get(field) if len(shared) == 1 else "several")
    if field not in known:
        names = sorted(name for name in known if not name.startswith(("drawn.", "events.")))
        has = f"; it has {first_of(names, 30)}" if names else ""
        raise TranscriptError(f"--by {field}: the reference does not say that{has}")
    return _in_ranges([v if v is None or field != "speaker" else str(v) for v in values])


def broken_down(labels: list[tuple[float, str]], score: Score) -> list[Group]:
    rows = collections.defaultdict(list)
    for label, counts in zip(labels, score.counts.tolist(), strict=True):
        rows[label].append(counts)
    return [
        Group(name, len(own), sum(c[0] for c in own), sum(sum(c[1:]) for c in own))
        for (_, name), own in sorted(rows.items())
    ]


class Comparison:
    """Hypotheses against one reference: their scores, and all that is asked besides."""

    def __init__(
        self,
        reference: Path,
        pairing: Pairing,
        normalise: str,
        unit: str | None = None,
        terms_file: Path | None = None,
        fields: Sequence[str] = (),
        *,
        no_speech: bool = False,
    ) -> None:
        split = functools.partial(words_of, normalise=normalise)
        self.pairing, self.said = pairing, Split(pairing.said, split)
        self.heard = [Split(texts, split) for texts in pairing.heard]
        self._terms = read_terms(terms_file, split) if terms_file else None
        noted = manifest_rows(reference) if fields else {}
        labels = {field: group_labels(field, pairing.passages, noted) for field in fields}
        # A set without speech shows what a recogniser invents, but it looks like one without transcripts.
        if no_speech == any(self.said.values()):
            raise TranscriptError(
                "--no-speech: the references hold words"
                if no_speech
                else "the references hold no words; if nothing was said, give --no-speech"
            )
        self.scores = [
            score(pairing.said, texts, pairing.speakers, normalise=normalise, unit=unit)
            for texts in pairing.heard
            if not no_speech
        ]
        self.groups = {f: [broken_down(own, s) for s in self.scores] for f, own in labels.items()}

    def result(self, number: int) -> dict[str, Any]:
        """Of one hypothesis, as plain values."""
        heard, silent = self.heard[number], list(self.said)
        result: dict[str, Any] = {}
        if self.scores:
            own = self.scores[number]
            result = own.as_dict() | {"loops": loops(self.said, heard, own)}
            if number:
                result["difference"], *result["difference_interval"] = own.against(self.scores[0])
            for field, groups in self.groups.items():
                listed = [group._asdict() | {"wer": group.wer} for group in groups[number]]
                result.setdefault("by", {})[field] = listed
            silent = [silent[row] for row in np.flatnonzero(own.counts[:, 0] == 0)]
        if silent:
            result["invented"] = invented_words(silent, heard, self.pairing.passages)
        if self._terms:
            result["terms"] = term_scores(self.said, heard, self._terms)
        return result
