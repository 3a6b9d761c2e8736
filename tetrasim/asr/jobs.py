"""Features and hypotheses for a whole corpus, on all cores."""

import itertools
import logging
import math
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tetrasim.asr.language_model import read_arpa
from tetrasim.asr.pipeline import by_speaker, compensated, recognise, training_set
from tetrasim.asr.recogniser import Recogniser, load_recogniser
from tetrasim.audio.reading import DEMO_CLIP
from tetrasim.core.errors import CorpusError, TetrasimError, describe
from tetrasim.core.files import AnyPath
from tetrasim.core.parallel import core_count, in_order
from tetrasim.corpus.listing import Recording, Utterance
from tetrasim.corpus.loading import distinct_utterances, load_utterances, sample_utterances
from tetrasim.frontend.cepstra import observations
from tetrasim.frontend.compensation import Codebook

_MOST_TOGETHER = 200  # utterances of one speaker


@dataclass
class CorpusWork:
    """Turns utterances into features or, given a model, into (id, words)."""

    source: Callable[[Utterance, np.ndarray, int], Any]  # a `FeatureSource`, or a CTC model
    compensation: str | None = None
    codebook: Codebook | None = None
    model: Recogniser | None = None

    def __call__(self, group: list[Utterance]) -> tuple[list[Any], list[str]]:
        features, errors = [], []
        for _, segments in itertools.groupby(group, lambda utterance: utterance.recording):
            try:
                features += [self.source(*speech) for speech in load_utterances(segments)]
            except (TetrasimError, OSError) as error:
                errors.append(describe(error))
        if self.model:
            return list(recognise(self.model, features, self.compensation or "none")), errors
        if self.compensation == "none":
            return [item._replace(values=observations(item.values)) for item in features], errors
        if self.compensation and self.codebook:
            return list(compensated(features, self.codebook, self.compensation)), errors
        return features, errors


class CorpusRun:
    """Goes through a corpus's results in a fixed order. A bad file is logged and counted."""

    def __init__(
        self,
        work: CorpusWork,
        source: AnyPath,
        jobs: int | None = None,
        progress: Callable[[int, int], None] = lambda *_: None,
    ) -> None:
        self._work = work
        self._jobs = jobs or core_count()
        self._progress = progress
        self.utterances, self.failed = distinct_utterances(source), 0

    def _groups(self) -> list[list[Utterance]]:
        together = self._work.compensation in ("cmvn", "cmc")

        def key(utterance: Utterance) -> object:
            return (
                utterance.speaker
                if together and utterance.speaker not in (None, "")
                else utterance.recording
            )

        ordered = by_speaker(self.utterances) if together else self.utterances
        groups = (list(group) for _, group in itertools.groupby(ordered, key))
        parts = []
        for group in groups:
            count = math.ceil(len(group) / _MOST_TOGETHER)
            parts += [group[i::count] for i in range(count)]
        return parts

    def __iter__(self) -> Iterator[Any]:
        # Compile before the workers start.
        self._work([Utterance("", Recording("", "", str(DEMO_CLIP)), offset=1, duration=0.5)])
        done = 0
        for group, (results, errors) in in_order(self._work, self._groups(), self._jobs):
            for error in errors:
                logging.getLogger("tetrasim").error("%s", error)
            self.failed, done = self.failed + len(errors), done + len(group)
            self._progress(done, len(self.utterances))
            yield from results


def adjusted(model: Recogniser, lm: Path | None, lm_weight: float | None) -> Recogniser:
    """A model with another language model or weight, where those are given."""
    model = replace(model, language_model=read_arpa(lm)) if lm else model
    return model if lm_weight is None else replace(model, lm_weight=lm_weight)


def codebook_like(path: Path, frontend: str, rate: int | None) -> tuple[Codebook, int]:
    """The codebook of a model or of a clean corpus, and the sample rate that it is for."""
    if path.is_file() and zipfile.is_zipfile(path):
        model = load_recogniser(path)
        if model.frontend != frontend:
            raise CorpusError(f"{path}: is a model for --frontend {model.frontend}")
        return model.codebook, model.rate
    pairs, _, rate = training_set(load_utterances(sample_utterances([path], 1000)), frontend, rate)
    if not pairs:
        raise CorpusError(f"{path}: holds no audio")
    return Codebook.from_features([x for x, _ in pairs]), rate
