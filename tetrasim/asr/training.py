"""Training the recogniser: a flat start, Viterbi passes with growing mixtures, then contexts."""

import collections
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tetrasim.asr.acoustic import Mixtures
from tetrasim.asr.language_model import NgramModel, train_ngrams
from tetrasim.asr.lexicon import Lexicon
from tetrasim.asr.recogniser import (
    MOST_FRAMES_ALIGNED,
    SILENCE,
    Recogniser,
    Topology,
    align,
    phones_in_context,
)
from tetrasim.errors import CorpusError
from tetrasim.frontend.cepstra import STATIC
from tetrasim.frontend.compensation import Codebook
from tetrasim.frontend.gaussians import normalise
from tetrasim.wording import first_of

# Chosen by cross-validation over the speakers of AN4's training set.
_PHONE_STATES, _WORD_STATES, _SILENCE_STATES = 4, 12, 3
_PASSES_BY_SIZE = {1: 5, 2: 2, 4: 2, 8: 2}  # components in a mixture, and passes with that many
_CONTEXT_PASSES = 3
_LEAST_USES = 5  # of a phone in a context, for it to get states of its own
_PRIOR_FRAMES = 6  # what the earlier model weighs against a component's own frames
_VARIANCE_FLOOR = 0.05  # of the overall variance
_WHOLE_WORD_PENALTY = 10.0
_STEPS = 3  # of expectation-maximisation in a pass
PASSES = sum(_PASSES_BY_SIZE.values()) + _CONTEXT_PASSES


@dataclass
class _Trainer:
    utterances: list[tuple[np.ndarray, list[str]]]
    topology: Topology

    def __post_init__(self) -> None:
        self.frames = np.concatenate([x for x, _ in self.utterances])
        count = sum(map(len, self.topology.units.values()))
        self.variance = self.frames.var(axis=0) + 1e-6
        means, variances = (
            np.tile(v, (1, count, 1)).astype(float)
            for v in (self.frames.mean(axis=0), self.variance)
        )
        self.mixtures = Mixtures(np.ones((1, count)), means, variances)
        self.stay = np.full(count, 0.7)
        self.counts: np.ndarray = np.ones(count)

    def flat_start(self, x: np.ndarray, words: list[str]) -> np.ndarray:
        """The words spread evenly over the loud part, and silence on either side."""
        energy = x[:, STATIC - 1]
        loud = np.flatnonzero(energy >= np.percentile(energy, [5, 95]).mean())
        first, last = (loud[0], loud[-1] + 1) if words else (0, 0)
        said = [s for word in words for s in self.topology.chains(word)[0]]
        silence = self.topology.units[SILENCE]
        parts = zip((silence, said, silence), (first, last - first, len(x) - last), strict=True)
        return np.concatenate(
            [np.array(states, int)[np.arange(n) * len(states) // max(n, 1)] for states, n in parts]
        )

    def align(self, x: np.ndarray, words: list[str]) -> np.ndarray:
        """Each frame's state, or -1 throughout if the utterance is too short for its words."""
        found = align(x, words, self.topology, self.mixtures, self.stay)
        return found.states if found else np.full(len(x), -1)

    def update(self, label: Callable[..., np.ndarray], prior: Mixtures | None = None) -> None:
        """Align, and fit each state to its frames. Few frames move it little from the `prior`."""
        labels = np.concatenate([label(x, words) for x, words in self.utterances])
        old, prior = self.mixtures, prior or self.mixtures
        self.counts = np.bincount(labels + 1, minlength=len(self.stay) + 1)[1:]
        visits = np.bincount(
            labels[np.diff(labels, append=-2) != 0] + 1, minlength=len(self.stay) + 1
        )[1:]
        self.stay = (1 - (visits + 3) / (self.counts + 10)).clip(0.05, 0.98)
        groups = np.split(
            self.frames[np.argsort(labels, kind="stable")],
            np.cumsum([(labels < 0).sum(), *self.counts]),
        )[1:-1]
        for _ in range(_STEPS if len(old.weights) > 1 else 1):
            mass = np.zeros_like(old.weights)
            sums = np.zeros_like(old.means)
            squares = np.zeros_like(old.means)
            for state, x in enumerate(groups):
                normalise(shares := old.joint(x, slice(state, state + 1))[:, 0])
                mass[:, state] = shares.sum(axis=1)
                sums[:, state] = shares @ x
                squares[:, state] = shares @ (x * x)
            total = (mass + _PRIOR_FRAMES)[..., None]
            means = (sums + _PRIOR_FRAMES * prior.means) / total
            variances = (
                squares + _PRIOR_FRAMES * (prior.variances + prior.means**2)
            ) / total - means**2
            weights = mass + _PRIOR_FRAMES * prior.weights + 1e-3
            old = Mixtures(
                weights / weights.sum(axis=0),
                means,
                np.maximum(variances, _VARIANCE_FLOOR * self.variance),
            )
        self.mixtures = old

    def split(self, rng: np.random.Generator) -> None:
        """Make two components of each."""
        old = self.mixtures
        nudge = 0.2 * np.sqrt(old.variances) * rng.choice([-1, 1], old.means.shape)
        self.mixtures = Mixtures(
            np.vstack([old.weights / 2] * 2),
            np.vstack([old.means + nudge, old.means - nudge]),
            np.vstack([old.variances] * 2),
        )

    def add_contexts(self) -> None:
        """Give each phone that is common in some context a copy of its states for that context."""
        said = collections.Counter(word for _, words in self.utterances for word in words)
        uses = collections.Counter[tuple[str, str]]()
        for word, count in said.items():
            for phones in self.topology.pronunciations(word):
                uses.update(
                    dict.fromkeys(zip(phones, phones_in_context(phones), strict=True), count)
                )
        units, parents = self.topology.units, list(range(len(self.stay)))
        for (phone, name), count in uses.items():
            if count >= _LEAST_USES:
                units[name] = list(range(len(parents), len(parents) + len(units[phone])))
                parents += units[phone]
        old, self.stay = self.mixtures, self.stay[parents]
        self.mixtures = Mixtures(
            old.weights[:, parents], old.means[:, parents], old.variances[:, parents]
        )


def train_recogniser(
    utterances: Sequence[tuple[np.ndarray, str]],
    frontend: str,
    rate: int,
    *,
    lexicon: Lexicon | None = None,
    whole_words: bool = False,
    language_model: NgramModel | None = None,
    advance: Callable[[], None] = lambda: None,
) -> Recogniser:
    """Train on (observations, transcript), which came from this front end at this rate.

    Without a lexicon, letters stand for phones. Without a language model, a trigram is trained.
    """
    topology = Topology({}, lexicon, whole_words)
    sentences = [text.split() for _, text in utterances]
    vocabulary = sorted({word for words in sentences for word in words})
    unknown = {word for word in vocabulary if not topology.pronunciations(word)}
    if lacking := sum(not unknown.isdisjoint(words) for words in sentences):
        logging.getLogger("tetrasim").warning(
            "Left out %d of the utterances, for words that the lexicon lacks: %s",
            lacking,
            first_of(sorted(unknown), 10),
        )
    usable = [
        (x, words)
        for (x, _), words in zip(utterances, sentences, strict=True)
        if len(x) and words and not unknown.intersection(words)
    ]
    if any(len(x) > MOST_FRAMES_ALIGNED for x, _ in usable):
        minutes = MOST_FRAMES_ALIGNED // 6000
        raise CorpusError(f"an utterance is over the limit of {minutes} minutes; segment it")
    if not usable:
        raise CorpusError("no utterance has audio and a transcript whose words can be pronounced")
    units = sorted(
        {p for word in vocabulary for phones in topology.pronunciations(word) for p in phones}
    )
    size = _WORD_STATES if whole_words else _PHONE_STATES
    topology.units = {SILENCE: list(range(_SILENCE_STATES))}
    topology.units |= {
        unit: list(range(_SILENCE_STATES + i * size, _SILENCE_STATES + (i + 1) * size))
        for i, unit in enumerate(units)
    }

    trainer, rng = _Trainer(usable, topology), np.random.default_rng(0)
    trainer.update(trainer.flat_start)
    for components, passes in _PASSES_BY_SIZE.items():
        if components > len(trainer.mixtures.weights):
            trainer.split(rng)
        for _ in range(passes):
            trainer.update(trainer.align)
            advance()
    if not whole_words:
        trainer.add_contexts()
    phones = trainer.mixtures
    for _ in range(_CONTEXT_PASSES):
        trainer.update(trainer.align, phones)
        advance()

    final = trainer.mixtures
    means, variances = (a.reshape(-1, a.shape[-1]) for a in (final.means, final.variances))
    codebook = Codebook.from_means(means, variances, (final.weights * trainer.counts).ravel())
    return Recogniser(
        frontend,
        rate,
        topology,
        final,
        trainer.stay,
        codebook,
        language_model or train_ngrams(sentences),
        word_penalty=_WHOLE_WORD_PENALTY * whole_words,
    )
