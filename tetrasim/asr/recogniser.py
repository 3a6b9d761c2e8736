"""A GMM-HMM recogniser for small and medium vocabularies."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tetrasim.asr.acoustic import Mixtures
from tetrasim.asr.language_model import (
    NgramModel,
    parse_arpa,
    to_arpa,
    words_in,
)
from tetrasim.asr.lexicon import Lexicon, spelled
from tetrasim.asr.search import (
    Grammar,
    Network,
    best_states,
    best_words,
    network,
    ngram_grammar,
    sentence_grammar,
)
from tetrasim.errors import FormatError
from tetrasim.frontend.compensation import Codebook, most_likely_transform, transformed
from tetrasim.storage.archives import open_archive, save_archive
from tetrasim.storage.files import AnyPath

FORMAT_VERSION = 1
MOST_FRAMES_ALIGNED = 60_000  # ten minutes; aligning takes the frames times the words
SILENCE = " "  # no phone or word can have this name


def phones_in_context(phones: Sequence[str]) -> list[str]:
    """Names for each phone with its neighbours inside the word."""
    edged = ["", *phones, ""]
    return [" ".join(edged[i : i + 3]) for i in range(len(phones))]


@dataclass
class Topology:
    """Which states say a word. A unit is a phone, a phone in context, or a whole word."""

    units: dict[str, list[int]]
    lexicon: Lexicon | None
    whole_words: bool

    def pronunciations(self, word: str) -> list[tuple[str, ...]]:
        if self.whole_words:
            return [(word.lower(),)]
        return (
            [spelled(word.lower())] if self.lexicon is None else self.lexicon.get(word.lower(), [])
        )

    def chains(self, word: str) -> list[list[int]]:
        """The states of each pronunciation whose units were trained."""
        known = (p for p in self.pronunciations(word) if all(phone in self.units for phone in p))
        return [
            [
                s
                for phone, name in zip(p, phones_in_context(p), strict=True)
                for s in self.units.get(name, self.units[phone])
            ]
            for p in known
        ]

    def network(self, words: Sequence[str], stay: np.ndarray) -> Network:
        chains = [
            (number, chain) for number, word in enumerate(words) for chain in self.chains(word)
        ]
        return network(chains, self.units[SILENCE], stay)


class Alignment(NamedTuple):
    """For each frame: its state, and the number of its word, which is -1 in silence."""

    states: np.ndarray
    words: np.ndarray


def align(
    x: np.ndarray, words: Sequence[str], topology: Topology, mixtures: Mixtures, stay: np.ndarray
) -> Alignment | None:
    """The most likely way to say the words, or None if there are too few frames for them."""
    net = topology.network(words, stay)
    states, rows = np.unique(net.emitters, return_inverse=True)
    scores = mixtures.scores(x, states)
    path = best_states(scores, net._replace(emitters=rows), sentence_grammar(len(words)))
    if path is None:
        return None
    chains = np.searchsorted(net.starts, path, "right") - 1
    is_pause = path >= net.starts[chains + 1] - net.pause
    return Alignment(net.emitters[path], np.where(is_pause, -1, net.words[chains]))


@dataclass
class Recogniser:
    """A trained model. `train_recogniser` makes one; `dataclasses.replace` gives it other settings."""

    frontend: str
    rate: int
    topology: Topology
    mixtures: Mixtures
    stay: np.ndarray  # each state's probability of staying for another frame
    codebook: Codebook  # for compensation
    language_model: NgramModel = field(repr=False)
    lm_weight: float = 11.0
    word_penalty: float = 0.0

    @functools.cached_property
    def _search(self) -> tuple[list[str], Network, Grammar]:
        words = list(filter(self.topology.chains, words_in(self.language_model)))
        if not words:
            raise FormatError("the language model has no word that the recogniser can say")
        grammar = ngram_grammar(self.language_model, words, self.lm_weight, self.word_penalty)
        return words, self.topology.network(words, self.stay), grammar

    def decode(self, x: np.ndarray, reliabilities: np.ndarray | None = None) -> str:
        """The words in observations (frames, 39), each weighted from 0 to 1 by `reliabilities`."""
        words, net, grammar = self._search
        scores = self.mixtures.scores(x, slice(None), reliabilities)
        return " ".join(words[number] for number in best_words(scores, net, grammar))

    def align(self, x: np.ndarray, words: Sequence[str]) -> Alignment | None:
        """Where the words are, if they fit."""
        return align(x, words, self.topology, self.mixtures, self.stay)

    def refitted(self, utterances: list[np.ndarray]) -> list[np.ndarray]:
        """One speaker's observations, transformed to fit the states of the words heard in them."""
        usable = [x for x in utterances if 0 < len(x) <= MOST_FRAMES_ALIGNED]
        found = [(x, self.align(x, self.decode(x).split())) for x in usable]
        if not (known := [(x, alignment.states) for x, alignment in found if alignment]):
            return utterances
        frames, states = map(np.concatenate, zip(*known, strict=True))
        expect = functools.partial(self.mixtures.expected, states=states)
        transform = most_likely_transform(frames.astype(float), self.codebook, expect)
        return [transformed(x, transform).astype(np.float32) for x in utterances]

    def save(self, path: AnyPath) -> None:
        """Write the model as one file."""
        facts = {
            name: getattr(self, name) for name in ("frontend", "rate", "lm_weight", "word_penalty")
        }
        facts |= {"topology": vars(self.topology), "language_model": to_arpa(self.language_model)}
        arrays = {name: getattr(self.mixtures, name) for name in ("weights", "means", "variances")}
        arrays |= {f"codebook_{name}": array for name, array in self.codebook._asdict().items()}
        save_archive(path, "recogniser", FORMAT_VERSION, facts, arrays | {"stay": self.stay})


def load_recogniser(path: AnyPath) -> Recogniser:
    """Read a model. Its `decode` takes rows of 39 features, and gives the words.

    Args:
        path: What ``tetrasim asr train`` wrote.

    >>> load_recogniser("model.npz").decode(extract_features(x, 8000))  # doctest: +SKIP
    'go forward ten metres'
    """
    with open_archive(path, "recogniser", FORMAT_VERSION) as (facts, arrays):
        topology = Topology(**facts["topology"])
        mixtures = Mixtures(arrays["weights"], arrays["means"], arrays["variances"])
        states = {state for own in topology.units.values() for state in own}
        if not states <= set(range(mixtures.weights.shape[1])) or not all(topology.units.values()):
            raise ValueError("states out of range")  # the search does not check
        return Recogniser(
            frontend=facts["frontend"],
            rate=facts["rate"],
            topology=topology,
            mixtures=mixtures,
            stay=arrays["stay"],
            codebook=Codebook(*(arrays[f"codebook_{name}"] for name in Codebook._fields)),
            language_model=parse_arpa(enumerate(facts["language_model"].split("\n"), 1)),
            lm_weight=facts["lm_weight"],
            word_penalty=facts["word_penalty"],
        )
