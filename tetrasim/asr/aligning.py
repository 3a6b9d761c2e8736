"""Finding when each word of a transcript is said."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tetrasim.asr.ctc import CtcRecogniser
from tetrasim.asr.jobs import OwnRecogniser, Work
from tetrasim.asr.pipeline import FeatureSource, compensated
from tetrasim.asr.pretrained import SHORTEST_SECONDS
from tetrasim.asr.recogniser import MOST_FRAMES_ALIGNED, load_recogniser
from tetrasim.asr.recognisers import judge_kind
from tetrasim.asr.words import words_of
from tetrasim.audio.resampling import resample
from tetrasim.corpus.listing import Utterance, Word
from tetrasim.corpus.loading import Spoken
from tetrasim.errors import SettingError, TranscriptError
from tetrasim.numerics.arrays import fit_length
from tetrasim.numerics.jit import kernel

_FRAMES = 100  # in a second, of features and of levels
_FLOOR_PERCENTILE, _ABOVE_FLOOR_DB, _BELOW_PEAK_DB = 2, 4, 60
_MOST_GROWTH, _LONGEST_CLOSURE = 40, 4  # frames: of a word at either end, and of a stop inside it
_IMPOSSIBLE = -1e30
Aligned = tuple[str, list[Word] | str]  # an id with its words, or with why they were not found


@kernel
def _best_labels(
    scores: np.ndarray, labels: np.ndarray, best: np.ndarray, steps: np.ndarray, path: np.ndarray
) -> bool:
    """Viterbi through `labels`, which have a blank before, between and after the letters."""
    for t in range(len(scores)):
        for s in range(len(labels) - 1, -1, -1):
            arriving, step = best[s], 0
            if s > 0 and best[s - 1] > arriving:
                arriving, step = best[s - 1], 1
            # A blank may be skipped between different letters.
            if s > 1 and labels[s] != labels[s - 2] and best[s - 2] > arriving:
                arriving, step = best[s - 2], 2
            best[s], steps[t, s] = arriving + scores[t, labels[s]], step
    s = len(labels) - 1
    if best[s - 1] > best[s]:
        s -= 1
    fits = best[s] > _IMPOSSIBLE / 2
    for t in range(len(scores) - 1, -1, -1):
        path[t] = s
        s -= steps[t, s]
    return fits


def ctc_frames(scores: np.ndarray, tokens: Sequence[int], blank: int) -> np.ndarray | None:
    """For logits (frames, labels), each frame's place among the tokens or -1, if they fit."""
    labels = np.full(2 * len(tokens) + 1, blank)
    labels[1::2] = tokens
    best = np.full(len(labels), _IMPOSSIBLE)
    best[0] = 0
    steps, path = np.empty((len(scores), len(labels)), np.uint8), np.empty(len(scores), np.int64)
    if not _best_labels(np.ascontiguousarray(scores, np.float32), labels, best, steps, path):
        return None
    return np.where(path % 2, path // 2, -1)


def spans_of(owners: np.ndarray, frame_seconds: float) -> np.ndarray:
    """The start and end of each word, given each frame's word or -1."""
    frames = np.flatnonzero(owners >= 0)
    firsts = np.flatnonzero(np.diff(owners[frames], prepend=-1))
    lasts = np.append(firsts[1:], len(frames)) - 1
    return np.column_stack([frames[firsts], frames[lasts] + 1]) * frame_seconds


def _reach(sounding: np.ndarray) -> int:
    """How many frames from the start belong to the word before them."""
    reach = 0
    for frame in np.flatnonzero(sounding[:_MOST_GROWTH]).tolist():
        if frame - reach > _LONGEST_CLOSURE:
            break
        reach = frame + 1
    return reach


def _levels_of(x: np.ndarray, rate: int) -> np.ndarray:
    """In dB, for each frame."""
    edges = np.arange(max(1, len(x) * _FRAMES // rate)) * rate // _FRAMES
    frames = fit_length(x, len(x) + rate)[edges[:, None] + np.arange(rate // _FRAMES)]
    return 10 * np.log10(frames.var(axis=1) + 1e-12)


def grown(spans: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Spans that reach out to where the sound ends, or between two words to where it is faintest.

    Both kinds of model make words too short: a CTC model marks a letter somewhere inside its
    sound, and a GMM takes faint edges for silence.
    """
    floor = np.percentile(levels, _FLOOR_PERCENTILE)
    sounding = levels > max(floor + _ABOVE_FLOOR_DB, levels.max() - _BELOW_PEAK_DB)
    edges = np.round(spans * _FRAMES).astype(int).clip(0, len(levels))
    gaps = np.concatenate([[0], edges.ravel(), [len(levels)]]).reshape(-1, 2)
    for number, (start, end) in enumerate(gaps.tolist()):
        after = start + _reach(sounding[start:end]) * (number > 0)
        before = end - _reach(sounding[start:end][::-1]) * (number < len(spans))
        if after > before:
            after = before = before + int(levels[before:after].argmin())
        gaps[number] = after, before
    return gaps.ravel()[1:-1].reshape(-1, 2) / _FRAMES


def _outcome(utterance: Utterance, seconds: float, spans: Callable[[list[str]], Any]) -> Aligned:
    try:
        if seconds * _FRAMES > MOST_FRAMES_ALIGNED:
            minutes = MOST_FRAMES_ALIGNED // _FRAMES // 60
            raise TranscriptError(f"is over the limit of {minutes} minutes; segment it")
        # Tags and bare punctuation are not said.
        if not (words := [word for word in utterance.text.split() if words_of(word)]):
            return utterance.id, []
        if seconds < SHORTEST_SECONDS or (found := spans(words)) is None:
            raise TranscriptError("is too short for its words")
    except TranscriptError as error:
        return utterance.id, str(error)
    return utterance.id, [Word(w, *span) for w, span in zip(words, found.tolist(), strict=True)]


@dataclass
class CtcAligner:
    """A `Work` that aligns with a CTC model."""

    model: CtcRecogniser
    has_threads = True

    def groups(self, utterances: list[Utterance]) -> list[list[Utterance]]:
        return self.model.groups(utterances)

    def _spans(self, x: np.ndarray, rate: int, words: list[str]) -> np.ndarray | None:
        tokens, owners = list[int](), list[int]()
        for number, word in enumerate(words):
            if not (own := self.model.tokens_of(word)):
                raise TranscriptError(f"has the word {word!r}, whose characters the model lacks")
            gap = self.model.between_words if number else []
            tokens += [*gap, *own]
            owners += [-1] * len(gap) + [number] * len(own)
        logits = self.model.logits(resample(x, rate, self.model.rate))
        if (places := ctc_frames(logits, tokens, self.model.blank)) is None:
            return None
        spans = spans_of(np.array([*owners, -1])[places], len(x) / rate / len(logits))
        return grown(spans, _levels_of(x, rate))

    def __call__(self, speech: Iterable[Spoken]) -> list[Aligned]:
        return [_outcome(u, len(x) / r, functools.partial(self._spans, x, r)) for u, x, r in speech]


class OwnAligner(OwnRecogniser):
    """The same with our GMM-HMM."""

    def _spelling(self, word: str) -> str:
        for spelling in (word, "".join(words_of(word))):
            if self.model.topology.chains(spelling):
                return spelling
        raise TranscriptError(f"has the word {word!r}, which the recogniser cannot say")

    def _spans(self, values: np.ndarray, levels: np.ndarray, words: list[str]) -> np.ndarray | None:
        if not (found := self.model.align(values, [self._spelling(word) for word in words])):
            return None
        # The middle of a window of 25 ms lies in the frame after its first.
        return grown(spans_of(np.append(-1, found.words), 1 / _FRAMES), levels)

    def __call__(self, speech: Iterable[Spoken]) -> list[Aligned]:
        levels = {}

        def measured() -> Iterator[Spoken]:
            for utterance, x, rate in speech:
                levels[utterance.id] = _levels_of(x, rate)
                yield utterance, x, rate

        features = compensated(self.features(measured()), self.model.codebook, self.compensation)
        return [
            _outcome(u, len(values) / _FRAMES, functools.partial(self._spans, values, levels[u.id]))
            for u, values, *_ in features
        ]


def open_aligner(model: str, device: str | None) -> Work:
    """For a model as `asr decode` takes it."""
    if judge := judge_kind(model):
        if judge[0] != "ctc":
            raise SettingError(f"{model}: only a CTC model or our own recogniser can align")
        return CtcAligner(CtcRecogniser(judge[1], device=device))
    if device:
        raise SettingError("--device is for pretrained models")
    ours = load_recogniser(model)
    return OwnAligner(ours, FeatureSource(ours.frontend, ours.rate), "cmc")
