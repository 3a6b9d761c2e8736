"""The `compressor` stage."""

import functools
import math
from typing import Annotated

import numpy as np
from msgspec import Meta

from tetrasim.audio.filters import Fir, apply_fir, design
from tetrasim.audio.noises import modulate
from tetrasim.core.jit import kernel
from tetrasim.stages.base import Context, Gain, Level, Stage

Milliseconds = Annotated[float, Meta(ge=0, le=10_000)]
_CONTROL_SECONDS = 0.001
_QUIETEST = 1e-7
_NEPERS = math.log(10) / 20  # in a decibel


# A Hilbert transformer. With it a tone has a steady magnitude; its rectified wave would alias.
_OFFSETS = np.arange(-31, 32)
_QUADRATURE = Fir(
    (_OFFSETS % 2 * 2 / (np.pi * _OFFSETS + 1e-30) * np.kaiser(63, 6)).astype(np.float32), 31
)


@functools.lru_cache(maxsize=16)
def _high_pass(hz: float, rate: int) -> Fir:
    """The gain of a fourth-order crossover without its phase, so that the two bands add up."""
    ratios = np.geomspace(1 / 8, 8, 13)
    return design(tuple(zip(hz * ratios, -20 * np.log10(1 + ratios**-4), strict=True)), rate)


@kernel
def _follow(
    x: np.ndarray,
    turned: np.ndarray,
    envelope: float,
    attack: float,
    release: float,
    every: int,
    levels: np.ndarray,
) -> None:
    """The mean of the envelope over each `every` samples, from its starting value on."""
    for point in range(len(levels)):
        start, total = min(point * every, len(x) - 1), 0.0
        end = min(start + every, len(x))
        for n in range(start, end):
            sample = np.sqrt(x[n] * x[n] + turned[n] * turned[n]) + _QUIETEST
            rising = (1 - attack) * envelope + attack * sample
            falling = (1 - release) * envelope + release * sample
            # The faster of the two gets nearer to the sample, from below or from above.
            envelope = max(rising, falling) if attack >= release else min(rising, falling)
            total += envelope
        levels[point] = total / (end - start)


@kernel
def _look_up(levels: np.ndarray, knots: np.ndarray, gains: np.ndarray) -> None:
    """Replace each level by the gain of a curve that is straight between knots and level beyond."""
    for point in range(len(levels)):
        level, gain = levels[point], gains[0]
        for k in range(len(knots) - 1):
            slope = (gains[k + 1] - gains[k]) / (knots[k + 1] - knots[k])
            gain += slope * (min(max(level, knots[k]), knots[k + 1]) - knots[k])
        levels[point] = gain


class Compressor(Stage, frozen=True, kw_only=True):
    """Control the level: by `ratio` above `threshold_db`, or by a `curve` of [level, gain] in dB.

    The level is the envelope (for a tone, its peak). It begins at `start_db`, rises with
    `attack_ms` and falls with `release_ms`. `lookahead_ms` lets the gain change early. With
    `above_hz`, only the band above is measured and changed.
    """

    threshold_db: Level | None = None
    ratio: Annotated[float, Meta(ge=1, le=1000)] = 4
    curve: Annotated[tuple[tuple[Level, Gain], ...], Meta(min_length=1, max_length=64)] | None = (
        None
    )
    attack_ms: Milliseconds = 5
    release_ms: Milliseconds = 100
    lookahead_ms: Milliseconds = 0
    start_db: Level = -150
    above_hz: Annotated[float, Meta(ge=200, le=20_000)] | None = None
    gain_db: Gain = 0

    def __post_init__(self) -> None:
        self._exactly_one("threshold_db", "curve")
        self._rising("curve")

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        if self.above_hz is None:
            return self._control(x, context)
        high = apply_fir(x, _high_pass(self.above_hz, context.rate))
        x -= high
        x += self._control(high, context)
        return x

    def _control(self, x: np.ndarray, context: Context) -> np.ndarray:
        threshold = self.threshold_db or 0
        curve = self.curve or ((threshold, 0), (threshold + 200, 200 / self.ratio - 200))
        knots, gains = np.array(curve).T.copy() * _NEPERS
        every = round(_CONTROL_SECONDS * context.rate)
        attack, release = (
            -math.expm1(-1000 / (context.rate * max(milliseconds, 1e-3)))
            for milliseconds in (self.attack_ms, self.release_ms)
        )
        course = np.empty(len(x) // every + 2, np.float32)
        _follow(
            x, apply_fir(x, _QUADRATURE), 10 ** (self.start_db / 20), attack, release, every, course
        )
        _look_up(np.log(course, out=course), knots, gains + self.gain_db * _NEPERS)
        if self.lookahead_ms:
            points = np.arange(len(course))
            course = np.interp(
                points + self.lookahead_ms / 1000 * context.rate / every, points, course
            )
        modulate(x, np.exp(course, dtype=float), float(every))
        return x
