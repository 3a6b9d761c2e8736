"""A channel as a Lhotse transform. Import this module wherever such manifests are read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from lhotse import CutSet, Recording
from lhotse.augmentation import AudioTransform
from lhotse.cut import MixedCut, PaddingCut
from lhotse.utils import fastcopy

from tetrasim.integrations.common import Rank, channel_name, each_row, named_channel, torch_draw
from tetrasim.numerics.seeds import Seeds, hash_samples
from tetrasim.storage.files import AnyPath
from tetrasim.storage.versions import check_version


@dataclass
class TetrasimChannel(AudioTransform):
    """What a recording stores. `with_channel` makes one."""

    channel: str
    sampling_rate: int  # Lhotse passes the recording's final rate, not that of the samples
    num_samples: int
    key: str
    seed: int = 0
    copy: int = 0
    overrides: dict[str, Any] | None = None
    version: int = 1

    def __call__(self, samples: np.ndarray, sampling_rate: int) -> np.ndarray:
        check_version("a stored TetrasimChannel", self.version, 1)
        # Parts of a recording come without their offset, and must not share their noise.
        whole = samples.shape[-1] == self.num_samples
        key = self.key if whole else f"{self.key}@{hash_samples([samples])}"
        channel = named_channel(self.channel, self.overrides, self.sampling_rate)
        return each_row(channel, samples, self.sampling_rate, key, seed=self.seed, copy=self.copy)

    def reverse_timestamps(
        self, offset: float, duration: float | None, sampling_rate: int
    ) -> tuple[float, float | None]:
        return offset, duration


def _carrying(item: Any, *settings: Any) -> Any:
    """A recording or a mixed cut, with the transform last in its list."""
    channel, overrides, seed, copy = settings
    added = TetrasimChannel(
        channel, item.sampling_rate, item.num_samples, item.id, seed, copy, dict(overrides or {})
    )
    return fastcopy(item, transforms=[*(item.transforms or []), added])


def with_channel(
    recording: Recording,
    channel: AnyPath = "tetra",
    *,
    seed: int = 0,
    copy: int = 0,
    overrides: Mapping[str, Any] | None = None,
) -> Recording:
    """The recording, going through the channel whenever it is loaded. It keeps its sample rate."""
    return _carrying(recording, channel_name(channel, overrides), overrides, seed, copy)


class RadioChannel:
    """A cut transform, for a dataset's `cut_transforms`: each cut has the chance `p` of the channel.

    Each batch draws anew from PyTorch's generator. Stored features are dropped from changed cuts.
    """

    def __init__(
        self,
        channel: AnyPath = "tetra-field",
        *,
        p: float = 1.0,
        seed: int = 0,
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        self._channel = channel_name(channel, overrides)
        self._overrides = overrides
        self.p, self.seed, self._rank = p, seed, Rank()

    def __call__(self, cuts: CutSet) -> CutSet:
        copy = self._rank.copy_number(torch_draw())
        chosen = ((cut, Seeds(self.seed, cut.id, copy).fraction("p") < self.p) for cut in cuts)
        return CutSet.from_cuts(self._changed(cut, copy) if yes else cut for cut, yes in chosen)

    def _changed(self, cut: Any, copy: int) -> Any:
        settings = self._channel, self._overrides, self.seed, copy
        if isinstance(cut, PaddingCut):
            return cut
        cut = cut.drop_features() if cut.has_features else cut
        if not isinstance(cut, MixedCut):
            return fastcopy(cut, recording=_carrying(cut.recording, *settings))
        if sum(not isinstance(track.cut, PaddingCut) for track in cut.tracks) > 1:
            return _carrying(cut, *settings)  # the radio hears the mix
        return fastcopy(
            cut, tracks=[fastcopy(t, cut=self._changed(t.cut, copy)) for t in cut.tracks]
        )
