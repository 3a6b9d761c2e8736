"""Features and hypotheses for a whole corpus, on all cores."""

import collections
import functools
import itertools
import logging
import math
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from tetrasim.asr.language_model import read_arpa, words_in
from tetrasim.asr.pipeline import (
    Features,
    FeatureSource,
    by_speaker,
    compensated,
    recognise,
    training_set,
)
from tetrasim.asr.recogniser import Recogniser, load_recogniser
from tetrasim.audio.reading import DEMO_CLIP
from tetrasim.corpus.audio import Audio
from tetrasim.corpus.formats import Source, open_listing
from tetrasim.corpus.listing import Listing, Recording, Utterance
from tetrasim.corpus.loading import (
    Spoken,
    by_recording,
    distinct_utterances,
    load_utterances,
    sample_utterances,
)
from tetrasim.corpus.shelf import shelve
from tetrasim.errors import CorpusError, describe
from tetrasim.frontend.cepstra import observations
from tetrasim.frontend.compensation import Codebook
from tetrasim.wording import first_of
from tetrasim.workers.pools import core_count, in_order

_MOST_TOGETHER = 200  # utterances of one speaker
_BY_SPEAKER = ("cmvn", "cmc")


class Failures(list[tuple[int, str]]):
    """For `load_utterances`: how many utterances failed, and why."""

    def __call__(self, utterances: list[Utterance], error: Exception) -> None:
        self.append((len(utterances), describe(error)))


class _Done(NamedTuple):
    results: list[Any]
    failures: Failures
    rates: dict[int, str]  # each sample rate that was met, with an id that has it


class Work(Protocol):
    """What is done with each batch of utterances: extracting features, or recognising."""

    @property
    def has_threads(self) -> bool:
        """Whether it uses all cores by itself, and so needs no workers."""

    def groups(self, utterances: list[Utterance]) -> list[list[Utterance]]:
        """The batches."""

    def __call__(self, speech: Iterable[Spoken]) -> list[Any]:
        """A result for each utterance. A recogniser's is its id and its words."""


@dataclass
class FeatureWork:
    """Turns utterances into features, compensated for each speaker if asked."""

    source: FeatureSource
    compensation: str | None = None
    codebook: Codebook | None = None
    has_threads = False

    def groups(self, utterances: list[Utterance]) -> list[list[Utterance]]:
        if self.compensation not in _BY_SPEAKER:
            # Features cost less than cutting a recording apart would.
            return by_recording(utterances)
        return _in_parts(_speakers(utterances))

    def __call__(self, speech: Iterable[Spoken]) -> list[Any]:
        features = _as_listed(self.source, speech)
        if self.compensation == "none":
            return [item._replace(values=observations(item.values)) for item in features]
        if self.compensation and self.codebook:
            return list(compensated(features, self.codebook, self.compensation))
        return features


@dataclass
class OwnRecogniser:
    """Our GMM-HMM, behind its front end and compensation."""

    model: Recogniser
    source: FeatureSource
    compensation: str
    has_threads = False

    def groups(self, utterances: list[Utterance]) -> list[list[Utterance]]:
        together = _speakers if self.compensation in _BY_SPEAKER else by_recording
        return _in_parts(together(utterances))

    def features(self, speech: Iterable[Spoken]) -> list[Features]:
        return _as_listed(self.source, speech)

    def __call__(self, speech: Iterable[Spoken]) -> list[Any]:
        return list(recognise(self.model, self.features(speech), self.compensation))


def _as_listed(source: FeatureSource, speech: Iterable[Spoken]) -> list[Features]:
    """Audio is read recording by recording, which must not change the order of a speaker's sums."""
    return sorted((source(*spoken) for spoken in speech), key=lambda item: item.utterance.place)


def _speakers(utterances: Iterable[Utterance]) -> list[list[Utterance]]:
    """Each speaker's utterances, and each recording's of those without one."""
    known = by_speaker(u for u in utterances if u.speaker not in (None, ""))
    groups = [list(own) for _, own in itertools.groupby(known, lambda u: str(u.speaker))]
    return groups + by_recording(u for u in utterances if u.speaker in (None, ""))


def _in_parts(groups: list[list[Utterance]]) -> list[list[Utterance]]:
    counted = ((group, math.ceil(len(group) / _MOST_TOGETHER)) for group in groups)
    return [group[i::count] for group, count in counted for i in range(count)]


def _load_and_do(work: Work, group: list[Utterance]) -> _Done:
    failures, rates = Failures(), dict[int, str]()

    def speech() -> Iterator[Spoken]:
        for spoken in load_utterances(group, failed=failures):
            rates.setdefault(spoken[2], spoken[0].id)
            yield spoken

    return _Done(work(speech()), failures, rates)


def _cut_apart(folder: str, segments: list[Utterance]) -> tuple[dict[str, Utterance], Failures]:
    failures = Failures()
    return {u.id: u for u in shelve(load_utterances(segments, failed=failures), folder)}, failures


class CorpusRun:
    """Goes through a corpus's results in a fixed order. A bad file is logged and counted.

    `check_rates` is shown each sample rate so far, with an id that has it.
    """

    def __init__(
        self,
        work: Work,
        source: Source,
        jobs: int | None = None,
        progress: Callable[[int, int], None] = lambda *_: None,
        check_rates: Callable[[dict[int, str]], None] = lambda _: None,
    ) -> None:
        self._work = work
        self._jobs = 1 if work.has_threads else jobs or core_count()
        self._progress, self._check_rates = progress, check_rates
        # What a format keeps for writing back would be sent to the workers, so a number takes its place.
        self.utterances = [u._replace(place=n) for n, u in enumerate(distinct_utterances(source))]
        self.failed = 0

    def _apart(self, groups: list[list[Utterance]], folder: str) -> list[list[Utterance]]:
        """The groups, of which no two read the same recording, so that none is decoded twice."""
        readers = collections.Counter(
            a for group in groups for a in {u.recording.audio for u in group}
        )
        shared = by_recording(u for u in self.utterances if readers[u.recording.audio] > 1)
        cut: dict[str, Utterance] = {}
        for _, (found, failures) in in_order(
            functools.partial(_cut_apart, folder), shared, self._jobs
        ):
            cut |= found
            self._report(failures)

        def alone(u: Utterance) -> list[Utterance]:
            if readers[u.recording.audio] == 1:
                return [u]
            return [cut[u.id]] if u.id in cut else []

        return [[new for u in group for new in alone(u)] for group in groups]

    def _report(self, failures: Failures) -> None:
        for count, reason in failures:
            logging.getLogger("tetrasim").error("%s", reason)
            self.failed += count

    def __iter__(self) -> Iterator[Any]:
        do = functools.partial(_load_and_do, self._work)
        if not self._work.has_threads:  # compile before the workers start
            do([Utterance("", Recording("", "", Audio(str(DEMO_CLIP))), offset=1, duration=0.5)])
        with tempfile.TemporaryDirectory() as folder:
            groups = self._apart(self._work.groups(self.utterances), folder)
            rates: dict[int, str] = {}
            done = self.failed
            for group, (results, failures, own) in in_order(do, groups, self._jobs):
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
