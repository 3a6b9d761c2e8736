"""The `noise` stage."""

import math
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from tetrasim.audio.filters import apply_fir, design
from tetrasim.audio.levels import active_level_db, amplitude, level_db, mix_in
from tetrasim.audio.loops import Loop, make_loop
from tetrasim.audio.noises import GENERATORS
from tetrasim.audio.sounds import collection, read_sound
from tetrasim.core.errors import ChannelError
from tetrasim.core.files import cached_until_changed
from tetrasim.core.names import choose
from tetrasim.stages.base import Context, Curve, Gain, Level, Stage


@cached_until_changed
def _read_loop(path: Path, rate: int) -> Loop:
    return make_loop(*read_sound(path, rate))


class Noise(Stage, frozen=True, kw_only=True):
    """Add a generated `kind` of noise, or a recording from `file`, at `snr_db` or `level_db`."""

    algorithm: ClassVar[int] = 2

    kind: str = "recording"
    file: Path | None = None
    snr_db: Gain | None = None
    level_db: Level | None = None
    hz: Annotated[float, Meta(ge=5, le=450)] | None = None
    talkers: Annotated[int, Meta(ge=1, le=100)] = 6
    points: Curve | None = None  # a filter for the noise, before its level is set

    def __post_init__(self) -> None:
        self._set("kind", choose(self.kind, ("recording", "babble", *GENERATORS), "kind"))
        self._exactly_one("snr_db", "level_db")
        self._rising("points")
        if (self.file is None) != (self.kind in GENERATORS):
            raise ChannelError(f"give a file, or else a kind out of {', '.join(GENERATORS)}")
        if self.hz is not None and self.kind not in ("hum", "buzz"):
            raise ChannelError("hz: applies only to hum and buzz")

    def files(self) -> list[Path]:
        return collection(self.file) if self.file else []

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        noise = self._sound(len(x), context)
        if self.points:
            noise = apply_fir(np.resize(noise, len(x)), design(self.points, context.rate, phase=1))
        wanted = self.level_db
        if wanted is None:
            wanted = active_level_db(x, context.rate) - (self.snr_db or 0)
        if (found := level_db(noise, len(x))) > -math.inf:
            mix_in(x, noise, amplitude(wanted - found))
        return x

    def _sound(self, count: int, context: Context) -> np.ndarray:
        """`count` samples of it, or fewer that repeat."""
        rng = context.rng
        if self.kind in GENERATORS:
            return GENERATORS[self.kind](count, context.rate, rng, *filter(None, [self.hz]))
        files = self.files()
        if self.kind == "recording":
            return _read_loop(context.pick(files), context.rate).lap(count, rng)
        babble = np.zeros(count, np.float32)
        for number in rng.choice(len(files), self.talkers, replace=len(files) < self.talkers):
            loop = _read_loop(files[number], context.rate)
            mix_in(babble, loop.lap(count, rng), amplitude(-loop.level_db))
        return babble
