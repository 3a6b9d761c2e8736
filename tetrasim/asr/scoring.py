"""Word error rates, with bootstrap intervals."""

import collections
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jiwer
import numpy as np

from tetrasim.core.errors import CorpusError

_RESAMPLINGS = 2000
_MOST_GROUPS = 2000
_FEWEST_SPEAKERS = 4.5


def words_of(text: str, *, exact: bool = False) -> list[str]:
    """The words as they are compared: unless `exact`, without case and the punctuation around them."""
    if exact:
        return text.split()
    words = unicodedata.normalize("NFC", text).lower().replace("\u2019", "'").split()
    return [
        bare
        for word in words
        if (bare := word.strip('.,;:!?"\u201c\u201d\u201e\u00ab\u00bb\u00bf\u00a1\u2026'))
    ]


@dataclass
class Score:
    """`counts` has a row for each reference: its words, substitutions, deletions and insertions."""

    counts: np.ndarray
    groups: np.ndarray  # what the bootstrap draws: each row's speaker or, with too few, itself
    by_speaker: bool
    missing: list[str]  # references without a hypothesis, which count as deleted
    unexpected: list[str]  # hypotheses without a reference, which are ignored
    confusions: collections.Counter[tuple[str, str]]

    @property
    def words(self) -> int:
        return int(self.counts[:, 0].sum())

    @property
    def errors(self) -> int:
        return int(self.counts[:, 1:].sum())

    @property
    def wer(self) -> float:
        """In percent."""
        return 100 * self.errors / self.words

    def resampled(self) -> np.ndarray:
        """The WER in each resampling. They are the same for all scores of the same references."""
        groups = self.groups % _MOST_GROUPS
        words, errors = (
            np.bincount(groups, v) for v in (self.counts[:, 0], self.counts[:, 1:].sum(axis=1))
        )
        picks = np.random.default_rng(0).integers(len(words), size=(_RESAMPLINGS, len(words)))
        return 100 * errors[picks].sum(axis=1) / np.maximum(words[picks].sum(axis=1), 1)

    def interval(self) -> tuple[float, float]:
        """95 % for the WER."""
        return central_95(self.resampled())

    def against(self, other: "Score") -> tuple[float, float, float]:
        """This WER less another's on the same references, and the paired 95 % interval."""
        return self.wer - other.wer, *central_95(self.resampled() - other.resampled())

    def as_dict(self) -> dict[str, Any]:
        names = ("words", "substitutions", "deletions", "insertions")
        return {
            **{"wer": self.wer, "interval": self.interval()},
            **dict(zip(names, self.counts.sum(axis=0).tolist(), strict=True)),
            **{
                "utterances": len(self.counts),
                "missing": self.missing,
                "unexpected": self.unexpected,
            },
            "resampled": "speakers" if self.by_speaker else "utterances",
            "confusions": [[*pair, count] for pair, count in self.confusions.most_common(10)],
        }


def central_95(values: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(values, [2.5, 97.5])
    return float(low), float(high)


def score(
    references: Mapping[str, str],
    hypotheses: Mapping[str, str],
    speakers: Mapping[str, Any] | None = None,
    *,
    exact: bool = False,
) -> Score:
    """Compare texts by their ids.

    >>> score({"1": "a b", "2": ""}, {"1": "a b", "2": "x"}).wer
    50.0
    """
    said = [words_of(text, exact=exact) for text in references.values()]
    heard = [words_of(hypotheses.get(name, ""), exact=exact) for name in references]
    if not any(said):
        raise CorpusError("the references hold no words")
    counts = np.zeros((len(said), 4), int)
    confusions = collections.Counter[tuple[str, str]]()
    counts[:, 0] = list(map(len, said))
    aligned = jiwer.process_words(list(map(" ".join, said)), list(map(" ".join, heard))).alignments
    for row, chunks in enumerate(aligned):
        for chunk in chunks:
            ours = said[row][chunk.ref_start_idx : chunk.ref_end_idx]
            theirs = heard[row][chunk.hyp_start_idx : chunk.hyp_end_idx]
            if chunk.type != "equal":
                counts[row, {"substitute": 1, "delete": 2, "insert": 3}[chunk.type]] += max(
                    len(ours), len(theirs)
                )
                confusions.update(zip(ours, theirs, strict=False))

    labels = [str((speakers or {}).get(name) or f"\0{name}") for name in references]
    # Speakers count by their share of the words: two who say nearly everything are still two.
    shares = (
        np.bincount(np.unique(labels, return_inverse=True)[1], counts[:, 0]) / counts[:, 0].sum()
    )
    by_speaker = (
        any(label[0] != "\0" for label in labels) and 1 / (shares @ shares) >= _FEWEST_SPEAKERS
    )
    groups = np.unique(labels if by_speaker else list(references), return_inverse=True)[1]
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
