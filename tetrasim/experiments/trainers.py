"""The recognisers of a recipe behind one interface: how each is trained, and how it then decodes."""

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from cachetools import LRUCache

from tetrasim.asr.adapt.job import Model, adapt_model
from tetrasim.asr.jobs import Work
from tetrasim.asr.language_model import read_arpa, to_arpa, train_ngrams
from tetrasim.asr.lexicon import read_lexicon
from tetrasim.asr.pipeline import Features, FeatureSource, recognise, training_set
from tetrasim.asr.recogniser import load_recogniser
from tetrasim.asr.recognisers import CONFIG, JUDGES, judge_kind, open_judge, weights_key
from tetrasim.asr.training import train_recogniser
from tetrasim.dsr.quantisers import load_dsr_codebooks, train_dsr_codebooks
from tetrasim.dsr.scheme import DsrScheme
from tetrasim.experiments.material import Material, Part
from tetrasim.experiments.recipe import OURS, UNTRAINED, Neural
from tetrasim.link.links import Pattern
from tetrasim.storage.files import digest_files, write_bytes

_FEATURE_CACHE_BYTES = 256 << 20


class Training(NamedTuple):
    """What makes one model."""

    recogniser: str
    part: Part
    channel: str
    frontend: str
    for_packets: bool  # whether DSR codebooks are needed
    seed: int


class Decoding(NamedTuple):
    """One model on one part of the speech, through the channel `test`."""

    training: Training
    test: str
    part: Part
    compensation: str
    scheme: str
    losses: Pattern | None


class Trainer(ABC):
    """A kind of recogniser. Each model has a `path` of its own, without a suffix, in the cache."""

    has_threads: bool  # whether it uses all cores by itself

    def __init__(self, material: Material) -> None:
        self.material, self.recipe = material, material.recipe
        data = self.recipe.data
        self._lexicon = material.data / data.lexicon if data.lexicon else None
        self._lm = material.data / data.lm if data.lm else None

    def identity(self) -> list[Any]:
        """What its models depend on, besides their `Training` and the speech."""
        return [digest_files(filter(None, (self._lexicon, self._lm)))]

    @abstractmethod
    def is_ready(self, training: Training, path: Path) -> bool:
        """Whether the model needs no more training."""

    @abstractmethod
    def train(self, training: Training, path: Path) -> None: ...

    @abstractmethod
    def decode(self, job: Decoding, path: Path) -> list[dict[str, str]]:
        """The words by id, once for each pattern of losses."""


class OwnTrainer(Trainer):
    """Our GMM-HMM."""

    has_threads = False

    def __init__(self, material: Material) -> None:
        super().__init__(material)
        self._features: Any = LRUCache(_FEATURE_CACHE_BYTES, _size_of)

    def identity(self) -> list[Any]:
        return [*super().identity(), self.recipe.whole_words]

    def is_ready(self, training: Training, path: Path) -> bool:
        return path.with_suffix(".npz").exists()

    def train(self, training: Training, path: Path) -> None:
        speech = functools.partial(
            self.material.heard, training.channel, training.part, training.seed
        )
        pairs, frontend, rate = training_set(speech(), training.frontend)
        if training.for_packets:
            features = [FeatureSource(frontend, rate)(*spoken).values for spoken in speech()]
            train_dsr_codebooks(features).save(path.with_suffix(".dsr"))
        train_recogniser(
            pairs,
            frontend,
            rate,
            lexicon=read_lexicon(self._lexicon) if self._lexicon else None,
            whole_words=self.recipe.whole_words,
            language_model=read_arpa(self._lm) if self._lm else None,
        ).save(path.with_suffix(".npz"))

    def _features_of(self, job: Decoding, source: FeatureSource) -> Iterator[Features]:
        """Neighbouring jobs mostly share them, so they are kept while there is room."""
        for utterance in self.material.speech(job.part):
            key = job.test, job.part, source, utterance.id
            if (found := self._features.get(key)) is None:
                found = source(*self.material.through(job.test, utterance, self.recipe.seed))
                if _size_of(found) < _FEATURE_CACHE_BYTES:
                    self._features[key] = found
            yield found

    def decode(self, job: Decoding, path: Path) -> list[dict[str, str]]:
        model, scheme = load_recogniser(path.with_suffix(".npz")), None
        if job.scheme:
            scheme = DsrScheme(job.scheme, load_dsr_codebooks(path.with_suffix(".dsr")))
        plain, runs = FeatureSource(model.frontend, model.rate), []
        for pattern in range(self.recipe.loss_patterns if job.losses else 1):
            seed = 1000 * self.recipe.seed + pattern
            link = dataclasses.replace(plain, scheme=scheme, losses=job.losses, seed=seed)
            received = map(link.sent, self._features_of(job, plain))
            runs.append(dict(recognise(model, received, job.compensation)))
        return runs


def _size_of(features: Features) -> int:
    return features.values.nbytes


class NeuralTrainer(Trainer):
    """A pretrained model, as it comes or adapted to the training channel."""

    has_threads = True

    def __init__(self, material: Material, settings: Neural) -> None:
        super().__init__(material)
        kind, name = judge_kind(settings.model) or ("ctc", settings.model)
        self._model, self._plan = Model(kind, name, settings.language), settings.adapt
        self._judges: Any = LRUCache(1)

    def identity(self) -> list[Any]:
        kind, name, language, _ = self._model
        return [*super().identity(), kind, weights_key(name), language, self._plan]

    def _is_adapted(self, training: Training) -> bool:
        return training.channel != UNTRAINED

    def is_ready(self, training: Training, path: Path) -> bool:
        return not self._is_adapted(training) or (path / CONFIG).exists()

    def train(self, training: Training, path: Path) -> None:
        assert self._plan
        speech, channel = (
            self.material.speech(training.part),
            self.material.channel(training.channel),
        )
        adapt_model(
            self._model, speech, path, channel, self._plan, seed=training.seed, measure=False
        )

    @functools.cached_property
    def _language_model(self) -> Path | None:
        """For a kind that takes one: the recipe's, or else a trigram of the training texts."""
        if not JUDGES[self._model.kind].takes_lm:
            return None
        if self._lm or not self.recipe.data.train:
            return self._lm
        sentences = [u.text.split() for u in self.material.speech(Part("train")) if u.text]
        if not sentences:
            return None
        write_bytes(
            path := self.material.scratch / "lm.arpa", to_arpa(train_ngrams(sentences)).encode()
        )
        return path

    def _judge(self, name: str) -> Work:
        if name not in self._judges:
            options = {"lm": self._language_model, "language": self._model.language}
            self._judges[name] = open_judge(self._model.kind, name, **options)
        return self._judges[name]

    def decode(self, job: Decoding, path: Path) -> list[dict[str, str]]:
        judge = self._judge(str(path) if self._is_adapted(job.training) else self._model.name)
        return [dict(judge(self.material.heard(job.test, job.part, self.recipe.seed)))]


def trainer_for(name: str, material: Material) -> Trainer:
    """By its name in the recipe."""
    if name == OURS:
        return OwnTrainer(material)
    return NeuralTrainer(material, material.recipe.recognisers[name])
