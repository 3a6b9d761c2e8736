"""Word error rates, with bootstrap intervals."""

import collections
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from tetrasim.asr.words import NORMALISERS, Marked, lacks_spaces, words_of
from tetrasim.errors import TranscriptError, naming
from tetrasim.settings.names import choose

_RESAMPLINGS = 2000
_MOST_GROUPS = 2000
_FEWEST_SPEAKERS = 4.5
_COPY = re.compile(r"-copy\d+")
_NOTATION = re.compile(r"[{}(@;]")
_LONGEST_FOR_SCLITE = 5000  # words; its costs need time and memory by the square


@dataclass
class Score:
    """The errors of some hypotheses, as `score` returns them.

    Attributes:
        counts: A row for each reference: its words, substitutions, deletions and insertions.
        groups: What the bootstrap draws: each row's speaker or, with too few of those, the row.
        by_speaker: Whether the groups are speakers.
        missing: References without a hypothesis, which count as deleted.
        unexpected: Hypotheses without a reference, which are ignored.
        confusions: How often each (said, heard) was a substitution.

    >>> score({"1": "unit five"}, {"1": "unit nine"}).confusions
    Counter({('five', 'nine'): 1})
    """

    counts: np.ndarray
    groups: np.ndarray
    by_speaker: bool
    missing: list[str]
    unexpected: list[str]
    confusions: collections.Counter[tuple[str, str]]

    @property
    def words(self) -> int:
        return int(self.counts[:, 0].sum())

    @property
    def errors(self) -> int:
        return int(self.counts[:, 1:].sum())

    @property
    def wer(self) -> float:
        """The word error rate, in percent."""
        return 100 * self.errors / self.words

    def capped(self) -> "Score":
        """With no more errors in any utterance than it has words, so that a loop cannot outweigh all."""
        counts = self.counts.copy()
        counts[:, 3] = np.minimum(counts[:, 3], counts[:, 0] - counts[:, 1] - counts[:, 2])
        return replace(self, counts=counts)

    def resampled(self) -> np.ndarray:
        """The WER in each resampling. They are the same for all scores of the same references."""
        groups = self.groups % _MOST_GROUPS
        words, errors = (
            np.bincount(groups, v) for v in (self.counts[:, 0], self.counts[:, 1:].sum(axis=1))
        )
        picks = np.random.default_rng(0).integers(len(words), size=(_RESAMPLINGS, len(words)))
        return 100 * errors[picks].sum(axis=1) / np.maximum(words[picks].sum(axis=1), 1)

    def interval(self) -> tuple[float, float]:
        """The 95 % interval of the WER."""
        return central_95(self.resampled())

    def against(self, other: "Score") -> tuple[float, float, float]:
        """This WER less another's on the same references, and the paired 95 % interval."""
        return self.wer - other.wer, *central_95(self.resampled() - other.resampled())

    def as_dict(self) -> dict[str, Any]:
        names = ("words", "substitutions", "deletions", "insertions")
        return {
            "wer": self.wer,
            "interval": self.interval(),
            **dict(zip(names, self.counts.sum(axis=0).tolist(), strict=True)),
            "utterances": len(self.counts),
            "missing": self.missing,
            "unexpected": self.unexpected,
            "resampled": "speakers" if self.by_speaker else "utterances",
            "groups": int(self.groups.max()) + 1,
            "confusions": [[*pair, count] for pair, count in self.confusions.most_common(10)],
        }


def central_95(values: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(values, [2.5, 97.5])
    return float(low), float(high)


def _errors(
    reference: str, hypothesis: str, split: Callable[[str], list[str]], as_sclite: bool
) -> tuple[int, list[tuple[str, str]]]:
    """The number of words that were said, and the errors as (said, heard), of which one may be empty."""
    if not any(
        isinstance(text, Marked) and _NOTATION.search(text) for text in (reference, hypothesis)
    ):
        said, heard = split(reference), split(hypothesis)
        edits = Levenshtein.editops(said, heard)
        # A single error is the same at any costs.
        if not as_sclite or len(edits) < 2 or max(len(said), len(heard)) > _LONGEST_FOR_SCLITE:
            return len(said), [
                ("" if kind == "insert" else said[i], "" if kind == "delete" else heard[j])
                for kind, i, j in ((edit.tag, edit.src_pos, edit.dest_pos) for edit in edits)
            ]
    from tetrasim.asr.alternatives import align  # only then worth the start of Numba

    return align(reference, hypothesis, split)


def _split(text: str, normalise: str, unit: str, turkic: bool) -> list[str]:
    words = words_of(text, normalise, turkic=turkic)
    return list("".join(words)) if unit == "char" else words


def score(
    references: Mapping[str, str],
    hypotheses: Mapping[str, str],
    speakers: Mapping[str, Any] | None = None,
    *,
    exact: bool = False,
    normalise: str = "basic",
    unit: str | None = None,
) -> Score:
    """Compare texts by their ids.

    Args:
        references: What was said.
        hypotheses: What was recognised. A missing one counts as deleted.
        speakers: Who spoke, so that the interval can be drawn over speakers.
        exact: Is short for ``normalise="none"``.
        normalise: ``basic``, ``sclite``, ``whisper`` or ``none``.
        unit: ``word`` or ``char``. It must be given for a script without spaces between words.

    >>> score({"1": "a b", "2": ""}, {"1": "a b", "2": "x"}).wer
    50.0
    """
    normalise = "none" if exact else choose(normalise, NORMALISERS, "normaliser")
    if unit is None and (lacks_spaces(references.values()) or lacks_spaces(hypotheses.values())):
        raise TranscriptError(
            "the texts have no spaces between words; count characters with --unit char, "
            "or whole phrases with --unit word"
        )
    unit = choose(unit or "word", ("word", "char"), "unit")
    rows, confusions = [], collections.Counter[tuple[str, str]]()
    for name, reference in references.items():
        hypothesis = hypotheses.get(name, "")
        turkic = "\u0131" in reference or "\u0131" in hypothesis
        split = functools.partial(_split, normalise=normalise, unit=unit, turkic=turkic)
        with naming(name):
            words, errors = _errors(reference, hypothesis, split, normalise == "sclite")
        substituted = [pair for pair in errors if all(pair)]
        deleted = sum(not heard for _, heard in errors)
        rows.append((words, len(substituted), deleted, len(errors) - len(substituted) - deleted))
        confusions.update(substituted)
    counts = np.array(rows, int).reshape(-1, 4)
    if not counts[:, 0].any():
        raise TranscriptError("the references hold no words")

    # Copies of an utterance are no independent evidence, so they are drawn together.
    originals = [_COPY.sub("", str(name)) for name in references]
    talkers = ((speakers or {}).get(name) for name in references)
    labels = [
        f"\0{original}" if talker in (None, "") else _COPY.sub("", str(talker))
        for original, talker in zip(originals, talkers, strict=True)
    ]
    # Speakers count by their share of the words: two who say nearly everything are still two.
    shares = (
        np.bincount(np.unique(labels, return_inverse=True)[1], counts[:, 0]) / counts[:, 0].sum()
    )
    by_speaker = (
        any(label[0] != "\0" for label in labels) and 1 / (shares @ shares) >= _FEWEST_SPEAKERS
    )
    groups = np.unique(labels if by_speaker else originals, return_inverse=True)[1]
    missing = [n for n in references if n not in hypotheses]
    unexpected = [n for n in hypotheses if n not in references]
    return Score(counts, groups, by_speaker, missing, unexpected, confusions)


def pooled(scores: Sequence[Score]) -> Score:
    """Scores of the same references under several conditions, as one."""
    first = scores[0]
    confusions = sum((s.confusions for s in scores), collections.Counter[tuple[str, str]]())
    return Score(
        np.sum([s.counts for s in scores], axis=0),
        first.groups,
        first.by_speaker,
        [],
        [],
        confusions,
    )
