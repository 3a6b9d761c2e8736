"""The `saturation` stage."""

import functools
import math
from typing import Annotated

import numpy as np
from msgspec import Meta

from tetrasim.audio.filters import SPAN, dot_taps
from tetrasim.audio.levels import amplitude
from tetrasim.core.arrays import padded, round_up
from tetrasim.core.jit import inline, kernel
from tetrasim.core.vectors import (
    Vector,
    address,
    fill,
    floats,
    load,
    maximum,
    minimum,
    store,
    total,
)
from tetrasim.stages.base import Context, Gain, Level, Stage

_INNER_RATE = 64_000  # at least; the curve is applied there, and what lies above Nyquist removed
_UP_TAPS, _DOWN_TAPS = 32, 64  # in each phase
_KAISER_BETA = 5.7  # 60 dB
_DOWN_CUTOFF = 0.944  # of Nyquist, so that the stop band begins there
_DELAY = (_UP_TAPS + _DOWN_TAPS) // 2
_BLOCK = 16 * SPAN
_ROOM = _BLOCK + _DOWN_TAPS
_TANH_REACHES_ONE = 4.97


@functools.cache
def _phases(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Windowed-sinc taps that give each of `count` points between samples, and that go back."""

    def low_pass(offsets: np.ndarray, taps: int, cutoff: float) -> np.ndarray:
        t = np.arange(taps) - offsets[:, None]
        window = np.i0(_KAISER_BETA * np.sqrt(np.maximum(0, 1 - (2 * t / taps) ** 2)))
        rows = np.sinc(cutoff * t) * window
        return rows / rows.sum(axis=1, keepdims=True)

    fractions = (np.arange(count) + 0.5) / count
    up = low_pass(_UP_TAPS // 2 - 1 + fractions, _UP_TAPS, 1)
    down = low_pass(_DOWN_TAPS // 2 - fractions, _DOWN_TAPS, _DOWN_CUTOFF) / count
    return up.astype(np.float32), down.astype(np.float32)


@inline
def _curve(u: Vector, hardness: float) -> Vector:
    """From tanh, by Lambert's continued fraction, to a hard limit at ±1."""
    u = minimum(maximum(u, -_TANH_REACHES_ONE), _TANH_REACHES_ONE)
    s = u * u
    soft = u * (135135 + s * (17325 + s * (378 + s))) / (135135 + s * (62370 + s * (3150 + 28 * s)))
    return soft + hardness * (minimum(maximum(u, -1), 1) - soft)


@kernel
def _saturate(
    u: np.ndarray, bias: float, hardness: float, up: np.ndarray, down: np.ndarray, y: np.ndarray
) -> None:
    """y(n) = curve(u(n + _DELAY - 1) + bias) - curve(bias), with nothing folded over Nyquist."""
    rest = _curve(fill(bias, SPAN), hardness)
    # The part that is a plain copy of the input skips the filters, and so keeps its full band.
    product = energy = 1e-30
    for n in range(0, len(u), SPAN):
        sample = load(address(u) + n, SPAN)
        product += total(sample * (_curve(sample + bias, hardness) - rest))
        energy += total(sample * sample)
    slope = product / energy

    distortion = floats(_ROOM)
    for start in range(0, len(y), _BLOCK):
        count = min(_BLOCK, len(y) - start)
        source = address(u) + start
        target = address(y) + start
        for n in range(0, count, SPAN):
            store(target + n, slope * load(source + (n + _DELAY - 1), SPAN))
        for phase in range(len(up)):
            for n in range(0, count + _DOWN_TAPS, SPAN):
                between = dot_taps(source + n, address(up) + phase * _UP_TAPS, _UP_TAPS)
                store(distortion + n, _curve(between + bias, hardness) - rest - slope * between)
            for n in range(0, count, SPAN):
                kept = dot_taps(distortion + n, address(down) + phase * _DOWN_TAPS, _DOWN_TAPS)
                store(target + n, load(target + n, SPAN) + kept)


class Saturation(Stage, frozen=True, kw_only=True):
    """Amplify by `gain_db`, and round peaks off toward `ceiling_db`.

    `hardness` runs from tanh (0) to hard clipping (1). `bias` shifts the working point by that
    share of the ceiling, which adds even harmonics.
    """

    ceiling_db: Level = 0
    gain_db: Gain = 0
    bias: Annotated[float, Meta(ge=-1, le=1)] = 0
    hardness: Annotated[float, Meta(ge=0, le=1)] = 0

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        y = np.empty(round_up(len(x), SPAN), np.float32)
        u = padded(x, _DELAY - 1, len(y) + 2 * _DOWN_TAPS)
        u *= amplitude(self.gain_db - self.ceiling_db)
        phases = _phases(max(2, math.ceil(_INNER_RATE / context.rate)))
        _saturate(u, float(self.bias), float(self.hardness), *phases, y)
        y *= amplitude(self.ceiling_db)
        return y[: len(x)]
