"""A channel as a Lhotse transform. Import this module wherever such manifests are read."""

import functools
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from lhotse import CutSet, Recording
from lhotse.augmentation import AudioTransform
from lhotse.cut import MixedCut, PaddingCut
from lhotse.utils import fastcopy

from tetrasim.channel import Channel
from tetrasim.composition.files import preset_name
from tetrasim.errors import SettingError
from tetrasim.integrations.common import (
    Rank,
    check_chance,
    each_row,
    for_speaker,
    is_chosen,
    prepared,
    torch_draw,
)
from tetrasim.numerics.seeds import hash_samples
from tetrasim.storage.files import AnyPath, stamp
from tetrasim.storage.versions import check_version

Names = AnyPath | Sequence[AnyPath]


@functools.lru_cache(maxsize=32)
def _load(name_and_overrides: str) -> tuple[Channel, dict[Path, object]]:
    name, overrides = json.loads(name_and_overrides)
    channel = prepared(name, overrides)
    return channel, {path: stamp(path) for path in channel.sources}


def _named(name: str | list[str], overrides: Mapping[str, Any] | None) -> Channel:
    """A channel that is loaded once in each process, and again when one of its files changes."""
    asked = json.dumps([name, dict(overrides or {})], default=str)
    if any(stamp(path) != then for path, then in _load(asked)[1].items()):
        _load.cache_clear()
    return _load(asked)[0]


def _stored_name(source: Names) -> str | list[str]:
    """A name that holds in any working folder."""
    if isinstance(source, Channel):
        raise SettingError("Lhotse stores a channel by its name; give presets or files")
    if isinstance(source, str | os.PathLike):
        return preset_name(source) or str(Path(source).absolute())
    return [str(_stored_name(part)) for part in source]


@dataclass
class TetrasimChannel(AudioTransform):
    """What a recording stores. `with_channel` makes one."""

    channel: str | list[str]
    sampling_rate: int  # Lhotse passes the recording's final rate, not that of the samples
    num_samples: int
    key: str
    seed: int = 0
    copy: int = 0
    overrides: dict[str, Any] | None = None
    version: int = 1
    speaker: str | None = None

    def __call__(self, samples: np.ndarray, sampling_rate: int) -> np.ndarray:
        check_version("a stored TetrasimChannel", self.version, 1)
        # Parts of a recording come without their offset, and must not share their noise.
        whole = samples.shape[-1] == self.num_samples
        key = self.key if whole else f"{self.key}@{hash_samples([samples])}"
        channel = _named(self.channel, self.overrides).at_rate(self.sampling_rate)
        seeds = {"seed": self.seed, "copy": self.copy, "speaker": self.speaker}
        return each_row(channel, samples, self.sampling_rate, key, **seeds)

    def reverse_timestamps(
        self, offset: float, duration: float | None, sampling_rate: int
    ) -> tuple[float, float | None]:
        return offset, duration


def _carrying(item: Any, **settings: Any) -> Any:
    """A recording or a mixed cut, with the transform last in its list."""
    settings = {"key": item.id} | settings
    added = TetrasimChannel(
        sampling_rate=item.sampling_rate, num_samples=item.num_samples, **settings
    )
    return fastcopy(item, transforms=[*(item.transforms or []), added])


def with_channel(
    recording: Recording,
    channel: Names = "tetra",
    *,
    p: float = 1.0,
    seed: int = 0,
    copy: int = 0,
    speaker: str | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Recording:
    """The recording, going through the channel whenever it is loaded. It keeps its sample rate.

    With the chance 1 - `p`, drawn from its id, it is returned as it is.
    """
    name, overrides = _stored_name(channel), dict(overrides or {})
    _named(name, overrides)
    if not is_chosen(check_chance(p), seed, recording.id, copy):
        return recording
    return _carrying(
        recording, channel=name, overrides=overrides, seed=seed, copy=copy, speaker=speaker
    )


class RadioChannel:
    """A cut transform, for a dataset's `cut_transforms`: each cut has the chance `p` of the channel.

    Each batch draws anew from PyTorch's generator. Stored features are dropped from changed cuts.
    """

    def __init__(
        self,
        channel: Names = "tetra-field",
        *,
        p: float = 1.0,
        seed: int = 0,
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        self._name, self._overrides = _stored_name(channel), dict(overrides or {})
        self._follows_speaker = _named(self._name, self._overrides).follows_speaker
        self.p, self.seed, self._rank = check_chance(p), seed, Rank()

    def __call__(self, cuts: CutSet) -> CutSet:
        copy = self._rank.copy_number(torch_draw())
        chosen = ((cut, is_chosen(self.p, self.seed, cut.id, copy)) for cut in cuts)
        return CutSet.from_cuts(self._changed(cut, copy) if yes else cut for cut, yes in chosen)

    def _added_to(self, item: Any, cut: Any, copy: int) -> Any:
        speakers = {supervision.speaker for supervision in cut.supervisions}
        speaker = speakers.pop() if self._follows_speaker and len(speakers) == 1 else None
        key, copy = for_speaker(item.id, copy, speaker)
        settings = {"channel": self._name, "overrides": dict(self._overrides), "seed": self.seed}
        return _carrying(item, key=key, copy=copy, speaker=speaker, **settings)

    def _changed(self, cut: Any, copy: int) -> Any:
        if isinstance(cut, PaddingCut):
            return cut
        cut = cut.drop_features() if cut.has_features else cut
        if not isinstance(cut, MixedCut):
            return fastcopy(cut, recording=self._added_to(cut.recording, cut, copy))
        if sum(not isinstance(track.cut, PaddingCut) for track in cut.tracks) > 1:
            return self._added_to(cut, cut, copy)  # the radio hears the mix
        return fastcopy(
            cut, tracks=[fastcopy(t, cut=self._changed(t.cut, copy)) for t in cut.tracks]
        )
