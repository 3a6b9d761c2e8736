"""The `compressor` stage."""

import functools
import math
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from tetrasim.audio.bands import FRAME_MS
from tetrasim.audio.filters import SPAN, Fir, apply_fir, design, dot_taps, fetch
from tetrasim.audio.levels import amplitude, modulate
from tetrasim.numerics.arrays import round_up
from tetrasim.numerics.jit import kernel
from tetrasim.numerics.running import share_of
from tetrasim.numerics.vectors import (
    LANES,
    address,
    fill,
    floats,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    total,
)
from tetrasim.stages.base import Context, Gain, Level, Milliseconds, Stage

_CONTROL_SECONDS = 0.001
_MOST_POINTS = 64
_QUIETEST = 1e-7
_ENVELOPE_DB = 3  # above the rms level
_NEPERS = math.log(10) / 20  # in a decibel


# A Hilbert transformer. With it a tone has a steady magnitude; its rectified wave would alias.
_REACH = 31
_OFFSETS = np.arange(-_REACH, _REACH + 2)  # every second tap is zero
_QUADRATURE = _OFFSETS % 2 * 2 / (np.pi * _OFFSETS + 1e-30) * np.append(np.kaiser(63, 6), 0)
_QUADRATURE = _QUADRATURE.astype(np.float32)
_BLOCK = 1024
_ROOM = _BLOCK + len(_QUADRATURE)


@functools.lru_cache(maxsize=16)
def _high_pass(hz: float, rate: int) -> Fir:
    """The gain of a fourth-order crossover without its phase, so that the two bands add up."""
    ratios = np.geomspace(1 / 8, 8, 13)
    return design(tuple(zip(hz * ratios, -20 * np.log10(1 + ratios**-4), strict=True)), rate)


@kernel
def _follow(
    x: np.ndarray, envelope: float, attack: float, release: float, every: int, levels: np.ndarray
) -> None:
    """The envelope after each `every` samples, a multiple of 8, from its starting value on."""
    samples, magnitudes = floats(_ROOM), floats(_BLOCK)
    points, at_once = len(x) // every, _BLOCK // every
    for first in range(0, points, at_once):
        count = min(at_once, points - first)
        fetch(x, first * every - _REACH, _ROOM, samples)
        for n in range(0, count * every, SPAN):
            real = load(samples + (n + _REACH), SPAN)
            imaginary = dot_taps(samples + n, address(_QUADRATURE), len(_QUADRATURE), 2)
            store(magnitudes + n, sqrt(real * real + imaginary * imaginary))
        for point in range(count):
            sums = load(magnitudes + point * every, 8) + _QUIETEST
            for n in range(8, every, 8):
                sums += load(magnitudes + (point * every + n), 8)
            mean = total(sums) * (1 / every)
            rising = (1 - attack) * envelope + attack * mean
            falling = (1 - release) * envelope + release * mean
            # The quicker of the two has moved further. Unlike a branch, this is never mispredicted.
            envelope = max(rising, falling) if attack > release else min(rising, falling)
            levels[first + point] = envelope
    for point in range(points, len(levels)):
        levels[point] = envelope


@kernel
def _follow_frames(levels: np.ndarray, envelope: float, attack: float, release: float) -> None:
    for t in range(len(levels)):
        envelope += (attack if levels[t] > envelope else release) * (levels[t] - envelope)
        levels[t] = envelope


@kernel
def _look_up(levels: np.ndarray, knots: np.ndarray, gains: np.ndarray) -> None:
    """Replace each level by the gain of a curve that is straight between knots and level beyond."""
    slopes = floats(_MOST_POINTS)
    for k in range(len(knots) - 1):
        slopes[k] = (gains[k + 1] - gains[k]) / (knots[k + 1] - knots[k])
    for point in range(0, len(levels), LANES):
        level = load(address(levels) + point, LANES)
        gain = fill(gains[0], LANES)
        for k in range(len(knots) - 1):
            gain += slopes[k] * (minimum(maximum(level, knots[k]), knots[k + 1]) - knots[k])
        store(address(levels) + point, gain)


class Compressor(Stage, frozen=True, kw_only=True):
    """Control the level: by `ratio` above `threshold_db`, or by a `curve` of [level, gain] in dB.

    The level is the envelope (for a tone, its peak). It begins at `start_db`, rises with
    `attack_ms` and falls with `release_ms`. `lookahead_ms` lets the gain change early. With
    `above_hz`, only the band above is measured and changed.
    """

    algorithm: ClassVar[int] = 2

    threshold_db: Level | None = None
    ratio: Annotated[float, Meta(ge=1, le=1000)] = 4
    curve: (
        Annotated[tuple[tuple[Level, Gain], ...], Meta(min_length=1, max_length=_MOST_POINTS)]
        | None
    ) = None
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

    def frame_gains_db(self, levels_db: np.ndarray) -> np.ndarray:
        """About the gain for frames of these rms levels, without their waveform."""
        envelope = np.exp((levels_db + _ENVELOPE_DB) * _NEPERS)
        attack, release = (share_of(FRAME_MS, ms) for ms in (self.attack_ms, self.release_ms))
        _follow_frames(envelope, amplitude(self.start_db), attack, release)
        knots, gains, *_ = _derived(self, 8000)
        course, frames = np.interp(np.log(envelope), knots, gains), np.arange(len(envelope))
        return np.interp(frames + self.lookahead_ms / FRAME_MS, frames, course) / _NEPERS

    def _control(self, x: np.ndarray, context: Context) -> np.ndarray:
        knots, gains, every, attack, release = _derived(self, context.rate)
        course = np.empty(round_up(len(x) // every + 2, LANES), np.float32)
        _follow(x, amplitude(self.start_db), attack, release, every, course)
        _look_up(np.log(course, out=course), knots, gains)
        if self.lookahead_ms:
            points = np.arange(len(course))
            course = np.interp(
                points + self.lookahead_ms / 1000 * context.rate / every, points, course
            )
        modulate(x, np.exp(course, dtype=np.float32), every)
        return x


@functools.lru_cache(maxsize=16)
def _derived(stage: Compressor, rate: int) -> tuple[np.ndarray, np.ndarray, int, float, float]:
    """The curve in nepers, the samples between control points, and how far the envelope moves."""
    threshold = stage.threshold_db or 0
    curve = stage.curve or ((threshold, 0), (threshold + 200, 200 / stage.ratio - 200))
    knots, gains = np.array(curve).T.copy() * _NEPERS
    every = round_up(round(_CONTROL_SECONDS * rate), 8)
    attack, release = (
        -math.expm1(-1000 * every / (rate * max(milliseconds, 1e-3)))
        for milliseconds in (stage.attack_ms, stage.release_ms)
    )
    return knots, gains + stage.gain_db * _NEPERS, every, attack, release
