"""The `room` stage."""

import math
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from tetrasim.audio.filters import Fir, apply_fir, resample_response
from tetrasim.audio.levels import amplitude
from tetrasim.audio.sounds import collection, read_sound
from tetrasim.stages.base import Context, Stage
from tetrasim.storage.files import cached_until_changed

_FIRST_REFLECTION_SECONDS = 0.003  # assumed


def _room(taps: np.ndarray) -> Fir:
    """Scale a response to unit energy, and put time zero at the direct sound."""
    strength = abs(taps)
    onset = int((strength >= strength.max() / 2).argmax())  # a reflection may be stronger still
    direct = onset + int(strength[onset : onset + 4].argmax())
    return Fir((taps / math.sqrt(np.square(taps, dtype=float).sum())).astype(np.float32), direct)


@cached_until_changed
def _read_room(path: Path, rate: int) -> Fir:
    return _room(resample_response(*read_sound(path), rate))


class Room(Stage, frozen=True, kw_only=True):
    """Reverberate by an `impulse_response`, or by noise that decays 60 dB in `rt60_s` seconds.

    `direct_db` is the energy of the direct sound over that of the generated reverberation.
    """

    algorithm: ClassVar[int] = 2

    impulse_response: Path | None = None
    rt60_s: Annotated[float, Meta(ge=0.01, le=20)] | None = None
    direct_db: Annotated[float, Meta(ge=-30, le=60)] = 6

    def __post_init__(self) -> None:
        self._exactly_one("impulse_response", "rt60_s")

    def files(self) -> list[Path]:
        return collection(self.impulse_response) if self.impulse_response else []

    @property
    def is_equipment(self) -> bool:
        return False

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        if self.rt60_s is None:
            return apply_fir(x, _read_room(context.pick(self.files()), context.rate))
        count = round(self.rt60_s * context.rate)
        taps = context.setup_rng.standard_normal(count, np.float32)
        taps *= np.exp(np.linspace(0, math.log(amplitude(-60)), count, dtype=np.float32))
        taps[: round(_FIRST_REFLECTION_SECONDS * context.rate)] = 0
        taps *= amplitude(-self.direct_db) / math.sqrt(np.square(taps, dtype=float).sum())
        taps[0] = 1
        return apply_fir(x, Fir(_room(taps).taps, 0))
