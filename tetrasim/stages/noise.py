"""The `noise` stage."""

import math
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from tetrasim.audio.filters import apply_fir, design
from tetrasim.audio.levels import amplitude, level_db, mix_in, speech_level_db, without_dc
from tetrasim.audio.loops import Loop, make_loop
from tetrasim.audio.noises import GENERATORS
from tetrasim.audio.sounds import collection, read_sound
from tetrasim.errors import SettingError
from tetrasim.settings.names import choose
from tetrasim.stages.base import Context, Curve, Gain, Hertz, Level, Stage
from tetrasim.storage.files import cached_until_changed

_NOMINAL_SPEECH_DB = -26  # the level at which ITU-T tests speech codecs
_OUT_OF_BAND_DB = 60


@cached_until_changed
def _read_loop(path: Path, rate: int) -> Loop:
    x, _ = read_sound(path, rate)
    return make_loop(without_dc(x)[0], rate)  # DC cannot be heard, and would count as noise


def _in_band(x: np.ndarray, band_hz: tuple[float, float], rate: int) -> np.ndarray:
    """Only to be measured: the band has sharp edges, and the ends wrap around."""
    from scipy import fft

    size = fft.next_fast_len(len(x), real=True)
    spectrum, hz = fft.rfft(x, size), fft.rfftfreq(size, 1 / rate)
    spectrum[(hz < band_hz[0]) | (hz > band_hz[1])] = 0
    return fft.irfft(spectrum, size)[: len(x)]


class Noise(Stage, frozen=True, kw_only=True):
    """Add a generated `kind` of noise, or a recording from `file`, at `snr_db` or `level_db`."""

    algorithm: ClassVar[int] = 3

    kind: str = "recording"
    file: Path | None = None
    snr_db: Gain | None = None
    level_db: Level | None = None
    hz: Annotated[float, Meta(ge=5, le=450)] | None = None
    talkers: Annotated[int, Meta(ge=1, le=100)] = 6
    points: Curve | None = None  # a filter for the noise, before its level is set
    band_hz: tuple[Hertz, Hertz] | None = None  # in which the levels are measured

    def __post_init__(self) -> None:
        self._set("kind", choose(self.kind, ("recording", "babble", *GENERATORS), "kind"))
        self._exactly_one("snr_db", "level_db")
        self._rising("points")
        if (self.file is None) != (self.kind in GENERATORS):
            raise SettingError(f"give a file, or else a kind out of {', '.join(GENERATORS)}")
        if self.band_hz and self.band_hz[0] >= self.band_hz[1]:
            raise SettingError(f"band_hz: the lower edge comes first, not {list(self.band_hz)}")
        if self.hz is not None and self.kind not in ("hum", "buzz"):
            raise SettingError("hz: applies only to hum and buzz")

    def files(self) -> list[Path]:
        return collection(self.file) if self.file else []

    @property
    def is_equipment(self) -> bool:
        return self.snr_db is None  # what is set against the speech is around the talker

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        noise = self._sound(len(x), context)
        if self.points:
            noise = apply_fir(np.resize(noise, len(x)), design(self.points, context.rate, phase=1))
        measured = noise
        if self.band_hz:
            measured = _in_band(np.resize(noise, len(x)), self.band_hz, context.rate)
        found = level_db(measured, len(x))
        if self.band_hz and found < level_db(noise) - _OUT_OF_BAND_DB:
            raise SettingError(f"band_hz: the noise has next to nothing in {list(self.band_hz)} Hz")
        if found > -math.inf:
            mix_in(x, noise, amplitude(self._wanted_db(x, context) - found))
        return x

    def _wanted_db(self, x: np.ndarray, context: Context) -> float:
        if self.level_db is not None:
            return self.level_db
        speech = _in_band(x, self.band_hz, context.rate) if self.band_hz else x
        level = speech_level_db(speech, context.rate) if context.has_speech else None
        if level is None:  # the surroundings are there whether or not anyone speaks
            level = _NOMINAL_SPEECH_DB
            context.events["no_speech"] = True
        return level - (self.snr_db or 0)

    def _sound(self, count: int, context: Context) -> np.ndarray:
        """`count` samples of it, or fewer that repeat."""
        rng = context.rng
        if self.kind in GENERATORS:
            return GENERATORS[self.kind](count, context.rate, rng, *filter(None, [self.hz]))
        files = self.files()
        if self.kind == "recording":
            return _read_loop(context.pick(files), context.rate).lap(count, rng)
        babble = np.zeros(count, np.float32)
        for number in context.setup_rng.choice(
            len(files), self.talkers, replace=len(files) < self.talkers
        ):
            loop = _read_loop(files[number], context.rate)
            mix_in(babble, loop.lap(count, rng), amplitude(-loop.level_db))
        return babble
