"""Features and hypotheses for a whole corpus, on all cores."""

import collections
import functools
import itertools
import logging
import math
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tetrasim.asr.language_model import read_arpa, words_in
from tetrasim.asr.pipeline import by_speaker, compensated, recognise, training_set
from tetrasim.asr.recogniser import Recogniser, load_recogniser
from tetrasim.audio.reading import DEMO_CLIP
from tetrasim.audio.writing import float_wav
from tetrasim.corpus.audio import Audio
from tetrasim.corpus.formats import Source, open_listing
from tetrasim.corpus.listing import Listing, Recording, Utterance
from tetrasim.corpus.loading import (
    by_recording,
    distinct_utterances,
    load_utterances,
    sample_utterances,
)
from tetrasim.errors import CorpusError, describe
from tetrasim.frontend.cepstra import observations
from tetrasim.frontend.compensation import Codebook
from tetrasim.wording import first_of
from tetrasim.workers.pools import core_count, in_order

_MOST_TOGETHER = 200  # utterances of one speaker


class Failures(list[tuple[int, str]]):
    """For `load_utterances`: how many utterances failed, and why."""

    def __call__(self, utterances: list[Utterance], error: Exception) -> None:
        self.append((len(utterances), describe(error)))


class _Done(NamedTuple):
    results: list[Any]
    failures: Failures
    rates: dict[int, str]  # each sample rate that was met, with an id that has it


@dataclass
class CorpusWork:
    """Turns utterances into features or, given a model, into (id, words)."""

    source: Callable[[Utterance, np.ndarray, int], Any]  # a `FeatureSource`, or a CTC model
    compensation: str | None = None
    codebook: Codebook | None = None
    model: Recogniser | None = None

    def __call__(self, group: list[Utterance]) -> _Done:
        features, failures, rates = {}, Failures(), dict[int, str]()
        for utterance, x, rate in load_utterances(group, failed=failures):
            features[utterance.id] = self.source(utterance, x, rate)
            rates.setdefault(rate, utterance.id)
        as_listed = [features[u.id] for u in group if u.id in features]
        return _Done(self._finished(as_listed), failures, rates)

    def _finished(self, features: list[Any]) -> list[Any]:
        if self.model:
            return list(recognise(self.model, features, self.compensation or "none"))
        if self.compensation == "none":
            return [item._replace(values=observations(item.values)) for item in features]
        if self.compensation and self.codebook:
            return list(compensated(features, self.codebook, self.compensation))
        return features


def _cut_apart(folder: str, segments: list[Utterance]) -> tuple[dict[str, Audio], Failures]:
    """Write a recording's segments into one archive, from which each can be read alone."""
    found, failures = {}, Failures()
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as archive:
        for utterance, x, rate in load_utterances(segments, failed=failures):
            start = archive.tell()
            found[utterance.id] = Audio(
                archive.name, packed=(start, archive.write(float_wav(x, rate)))
            )
    return found, failures


class CorpusRun:
    """Goes through a corpus's results in a fixed order. A bad file is logged and counted.

    `check_rates` is shown each sample rate so far, with an id that has it.
    """

    def __init__(
        self,
        work: CorpusWork,
        source: Source,
        jobs: int | None = None,
        progress: Callable[[int, int], None] = lambda *_: None,
        check_rates: Callable[[dict[int, str]], None] = lambda _: None,
    ) -> None:
        self._work = work
        self._jobs = jobs or core_count()
        self._progress, self._check_rates = progress, check_rates
        # What a format keeps for writing back would be sent to the workers with each utterance.
        self.utterances = [u._replace(place=None) for u in distinct_utterances(source)]
        self.failed = 0

    def _groups(self) -> list[list[Utterance]]:
        """What one worker takes at once: a speaker's utterances, or else a recording's."""
        if self._work.compensation not in ("cmvn", "cmc"):
            groups = by_recording(self.utterances)
            if not self._work.model:
                return groups  # features cost less than cutting a recording apart would
        else:
            known = by_speaker(u for u in self.utterances if u.speaker not in (None, ""))
            groups = [list(own) for _, own in itertools.groupby(known, lambda u: str(u.speaker))]
            groups += by_recording(u for u in self.utterances if u.speaker in (None, ""))
        parts = []
        for group in groups:
            count = math.ceil(len(group) / _MOST_TOGETHER)
            parts += [group[i::count] for i in range(count)]
        return parts

    def _apart(self, groups: list[list[Utterance]], folder: str) -> list[list[Utterance]]:
        """The groups, of which no two read the same recording, so that none is decoded twice."""
        readers = collections.Counter(
            a for group in groups for a in {u.recording.audio for u in group}
        )
        shared = by_recording(u for u in self.utterances if readers[u.recording.audio] > 1)
        cut: dict[str, Audio] = {}
        for _, (found, failures) in in_order(
            functools.partial(_cut_apart, folder), shared, self._jobs
        ):
            cut |= found
            self._report(failures)

        def alone(u: Utterance) -> list[Utterance]:
            if readers[u.recording.audio] == 1:
                return [u]
            if u.id not in cut:
                return []
            recording = u.recording._replace(audio=cut[u.id])
            return [u._replace(recording=recording, offset=None, duration=None)]

        return [[new for u in group for new in alone(u)] for group in groups]

    def _report(self, failures: Failures) -> None:
        for count, reason in failures:
            logging.getLogger("tetrasim").error("%s", reason)
            self.failed += count

    def __iter__(self) -> Iterator[Any]:
        # Compile before the workers start.
        self._work(
            [Utterance("", Recording("", "", Audio(str(DEMO_CLIP))), offset=1, duration=0.5)]
        )
        with tempfile.TemporaryDirectory() as folder:
            groups, rates = self._apart(self._groups(), folder), dict[int, str]()
            done = self.failed
            for group, (results, failures, own) in in_order(self._work, groups, self._jobs):
                self._report(failures)
                self._check_rates(rates := own | rates)
                self._progress(done := done + len(group), len(self.utterances))
                yield from results


def adjusted(model: Recogniser, lm: Path | None, lm_weight: float | None) -> Recogniser:
    """A model with another language model or weight, where those are given."""
    model = replace(model, language_model=read_arpa(lm)) if lm else model
    if lacking := [
        w for w in words_in(model.language_model) if lm and not model.topology.chains(w)
    ]:
        logging.getLogger("tetrasim").warning(
            "Left out (words of %s that the recogniser cannot say): %s", lm, first_of(lacking)
        )
    return model if lm_weight is None else replace(model, lm_weight=lm_weight)


def codebook_like(
    path: Path, frontend: str, rate: int | None
) -> tuple[Codebook, int, Listing | None]:
    """The codebook of a model or of a clean corpus, the sample rate that it is for, and the corpus."""
    if path.is_file() and zipfile.is_zipfile(path):
        model = load_recogniser(path)
        if model.frontend != frontend or rate not in (None, model.rate):
            raise CorpusError(
                f"{path}: is a model for --frontend {model.frontend} --rate {model.rate}"
            )
        return model.codebook, model.rate, None
    listing = open_listing(path)
    pairs, _, rate = training_set(
        load_utterances(sample_utterances([listing], 1000)), frontend, rate
    )
    if not pairs:
        raise CorpusError(f"{path}: holds no audio")
    return Codebook.from_features([x for x, _ in pairs]), rate, listing
