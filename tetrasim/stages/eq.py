"""The `eq` stage."""

import functools
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from tetrasim.audio.curves import Points, read_curve
from tetrasim.audio.filters import (
    Fir,
    apply_fir,
    curve_at,
    design,
    resample_response,
    without_delay,
)
from tetrasim.audio.sounds import collection, read_sound
from tetrasim.errors import SettingError
from tetrasim.settings.names import choose
from tetrasim.stages.base import Context, Curve, Hertz, Stage
from tetrasim.storage.files import cached_until_changed

_PHASES = {"linear": 0, "minimum": 1}
_MAX_GAIN_DB, _MIN_GAIN_DB = 60, -200


@cached_until_changed
def _read_response(path: Path, rate: int) -> Fir:
    return without_delay(resample_response(*read_sound(path), rate), rate)


@functools.lru_cache(maxsize=64)
def _design(points: Points, rate: int, phase: float) -> Fir:
    fir = design(points, rate, phase)
    return without_delay(fir.taps, rate) if phase else fir


class Eq(Stage, frozen=True, kw_only=True):
    """Filter by `points` of [Hz, dB], a table in the file `curve`, or an `impulse_response`."""

    algorithm: ClassVar[int] = 2

    points: Curve | None = None
    curve: Path | None = None
    impulse_response: Path | None = None
    phase: str | Annotated[float, Meta(ge=0, le=1)] = 0
    reference_hz: Hertz | None = None

    def __post_init__(self) -> None:
        self._exactly_one("points", "curve", "impulse_response")
        if isinstance(self.phase, str):
            self._set("phase", _PHASES[choose(self.phase, _PHASES, "phase")])
        self._rising("points")
        if self.impulse_response and (self.phase or self.reference_hz is not None):
            raise SettingError("phase and reference_hz apply only to points and curve")

    def files(self) -> list[Path]:
        if self.impulse_response:
            return collection(self.impulse_response)
        return [self.curve] if self.curve else []

    def prepare(self) -> None:
        if self.impulse_response:
            self.files()
        elif (highest := max(db for _, db in self._points())) > _MAX_GAIN_DB:
            raise SettingError(
                f"the curve reaches {highest:+.0f} dB, more than any gain; if these are sound "
                "pressure levels, set reference_hz = 1000 to make that frequency 0 dB"
            )

    def _points(self) -> Points:
        points = read_curve(self.curve) if self.curve else self.points or ()
        if self.reference_hz is None and min(db for _, db in points) >= _MIN_GAIN_DB:
            return points
        offset = 0.0
        if self.reference_hz is not None:
            offset = curve_at(np.array([self.reference_hz]), np.array(points))[0]
        return tuple((hz, max(db - offset, _MIN_GAIN_DB)) for hz, db in points)

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        if self.impulse_response:
            return apply_fir(x, _read_response(context.pick(self.files()), context.rate))
        return apply_fir(x, _design(self._points(), context.rate, float(self.phase)))
