"""From a corpus to features, models and hypotheses."""

import collections
import functools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tetrasim.asr.recogniser import Recogniser
from tetrasim.audio.resampling import resample
from tetrasim.corpus.listing import Utterance
from tetrasim.dsr.scheme import DsrScheme
from tetrasim.errors import CorpusError, SettingError
from tetrasim.frontend import extract_features, frontend_rate
from tetrasim.frontend.cepstra import observations
from tetrasim.frontend.compensation import Codebook, compensate
from tetrasim.frontend.htk import for_htk_files
from tetrasim.link.links import Pattern
from tetrasim.numerics.seeds import Seeds
from tetrasim.wording import first_of

Speech = Iterable[tuple[Utterance, np.ndarray, int]]
_LEAST_RELIABILITY = 0.15
_MOST_FRAMES_TOGETHER = 60_000  # of one speaker; ten minutes fix a transform


class Features(NamedTuple):
    """An utterance's features and, after packet loss, how far they can be trusted."""

    utterance: Utterance
    values: np.ndarray
    reliabilities: np.ndarray | None = None
    uncertainties: np.ndarray | None = None


@dataclass(frozen=True)
class FeatureSource:
    """A front end at a sample rate, perhaps followed by packets and their loss."""

    frontend: str = "htk"
    rate: int | None = None  # by default each utterance's own
    scheme: DsrScheme | None = None
    losses: Pattern | None = None
    seed: int = 0
    for_htk_files: bool = False

    def __post_init__(self) -> None:
        if self.scheme and self.frontend == "htk":
            raise SettingError("DSR sends the features of es201108 or afe, not those of htk")

    def __call__(self, utterance: Utterance, x: np.ndarray, rate: int) -> Features:
        wanted = frontend_rate(self.frontend, self.rate or rate)
        x = resample(x, rate, wanted)
        if self.for_htk_files and self.frontend == "htk":
            return Features(utterance, for_htk_files(x, wanted))
        return self.sent(Features(utterance, extract_features(x, wanted, self.frontend)))

    def check_rates(self, found: dict[int, str]) -> None:
        """Refuse a corpus whose features would not be alike. `found` has an id for each rate."""
        used = {frontend_rate(self.frontend, self.rate or rate): rate for rate in found}
        if len(used) > 1:
            low, high = (used[rate] for rate in (min(used), max(used)))
            raise CorpusError(
                f"{found[low]} has {low} Hz and {found[high]} {high} Hz, so their features would "
                f"differ; give --rate, such as --rate {min(used)}"
            )
        trained_for = self.scheme and self.scheme.codebooks.trained_for
        if trained_for and used and trained_for != (own := (self.frontend, min(used))):
            raise SettingError(
                "the DSR codebooks are for {} at {} Hz, not {} at {} Hz; make others with "
                "`tetrasim dsr train`".format(*trained_for, *own)
            )

    def sent(self, features: Features) -> Features:
        """What arrives of a front end's output."""
        if not self.scheme:
            return features
        lose: Callable[[int], np.ndarray] = functools.partial(np.zeros, dtype=bool)
        if self.losses:
            rng = Seeds(self.seed, features.utterance.id).generator("packets")
            lose = functools.partial(self.losses.hits, rng=rng)
        return Features(features.utterance, *self.scheme.transmit(features.values, lose))


def by_speaker(utterances: Iterable[Utterance]) -> list[Utterance]:
    """In an order that brings each speaker's together."""
    groups = collections.defaultdict[str, list[Utterance]](list)
    for utterance in utterances:
        groups[str(utterance.speaker)].append(utterance)
    return [utterance for group in groups.values() for utterance in group]


def speaker_groups(features: Iterable[Features]) -> Iterator[list[Features]]:
    """Neighbouring utterances of one speaker. One whose speaker is not known is on its own."""
    group: list[Features] = []
    frames = 0
    for item in features:
        speaker = item.utterance.speaker
        if group and (
            speaker in (None, "")
            or str(speaker) != str(group[0].utterance.speaker)
            or frames > _MOST_FRAMES_TOGETHER
        ):
            yield group
            group, frames = [], 0
        group.append(item)
        frames += len(item.values)
    if group:
        yield group


def compensated(
    features: Iterable[Features], codebook: Codebook, method: str
) -> Iterator[Features]:
    """The recogniser's 39 values, compensated for each speaker."""
    for group in speaker_groups(features):
        values = compensate([observations(item.values) for item in group], codebook, method)
        yield from (item._replace(values=x) for item, x in zip(group, values, strict=True))


def recognise(
    model: Recogniser, features: Iterable[Features], compensation: str
) -> Iterator[tuple[str, str]]:
    """Each utterance's id and words."""
    for group in speaker_groups(features):
        values = compensate([observations(f.values) for f in group], model.codebook, compensation)
        # After packet loss the states are too unsure to fit to.
        if compensation == "cmc" and group[0].reliabilities is None:
            values = model.refitted(values)
        for (utterance, _, reliabilities, uncertainties), x in zip(group, values, strict=True):
            if reliabilities is not None and uncertainties is not None:
                # An estimate shrinks toward the mean as it gets less sure; give it its spread back.
                x = x / np.sqrt(np.maximum(reliabilities, _LEAST_RELIABILITY))
            yield utterance.id, model.decode(x, reliabilities)


def training_set(
    speech: Speech, frontend: str, rate: int | None = None
) -> tuple[Sequence[tuple[np.ndarray, str]], str, int]:
    """The first arguments of `train_recogniser`. The rate is by default the first utterance's."""
    pairs, narrower = [], []
    for utterance, x, own_rate in speech:
        rate = frontend_rate(frontend, rate or own_rate)
        narrower += [utterance.id] * (own_rate < rate)
        features = FeatureSource(frontend, rate)(utterance, x, own_rate)
        pairs.append((observations(features.values), utterance.text))
    if narrower and len(narrower) < len(pairs):
        logging.getLogger("tetrasim").warning(
            "Recorded below the model's %d Hz, unlike the rest: %s", rate, first_of(narrower)
        )
    return pairs, frontend, rate or 0
