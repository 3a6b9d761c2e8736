"""The `saturation` stage."""

from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from tetrasim.audio.filters import SPAN, dot_taps, fetch
from tetrasim.audio.levels import amplitude
from tetrasim.numerics.arrays import round_up
from tetrasim.numerics.jit import inline, kernel
from tetrasim.numerics.networks import TANH_REACHES_ONE, tanh
from tetrasim.numerics.vectors import (
    Pointer,
    Vector,
    address,
    fill,
    floats,
    load,
    maximum,
    minimum,
    store,
    total,
    zeros,
)
from tetrasim.stages.base import Context, Gain, Level, Stage

_INNER_RATE = 64_000  # the curve is applied there, as far as `_MOST_PHASES` reach
_MOST_PHASES = 8

# The rate is doubled step by step. The first step needs a long filter, and the later ones short
# filters, given here by their pairs of taps and by the band to pass, in cycles per sample.
_UP_TAPS, _DOWN_TAPS = 32, 64  # the latter for each of two phases
_KAISER_BETA = 5.7  # 60 dB
_DOWN_CUTOFF = 0.944  # of Nyquist, so that the stop band begins there
_SHORT_FILTERS = ((4, 0.25), (2, 0.125))

# The oversampled signal is held as rows: row j has the values j / phases after each sample.
_BLOCK = 960
_MARGIN = 64  # on each side of a block, for the filters' reach
_ROW = _BLOCK + 2 * _MARGIN
_ROWS = _MOST_PHASES * _ROW + 2 * SPAN
_INPUT = _ROW + _UP_TAPS
_SUMS = 64  # partial ones, the same on every processor


def _low_pass(centre: float, taps: int, cutoff: float) -> np.ndarray:
    t = np.arange(taps) - centre
    row = np.sinc(cutoff * t) * np.i0(_KAISER_BETA * np.sqrt(1 - (2 * t / taps) ** 2))
    return (row / row.sum()).astype(np.float32)


def _midpoint_taps(pairs: int, band: float) -> tuple[np.float32, ...]:
    """Weights for pairs of samples around a point, exact at frequencies spread over the band."""
    cycles = band * np.sin(np.pi * np.arange(pairs) / (2 * pairs - 1))  # as Chebyshev's nodes are
    gains = 2 * np.cos(np.pi * np.outer(cycles, 2 * np.arange(pairs) + 1))
    return tuple(np.linalg.solve(gains, np.ones(pairs)).astype(np.float32))


_UP = _low_pass(_UP_TAPS // 2 - 0.5, _UP_TAPS, 1)
_DOWN = np.array([_low_pass(_DOWN_TAPS // 2 - t, _DOWN_TAPS, _DOWN_CUTOFF) / 2 for t in (0, 0.5)])
_SECOND, _THIRD = (_midpoint_taps(*settings) for settings in _SHORT_FILTERS)


@inline
def _curve(u: Vector, hardness: float) -> Vector:
    """From tanh to a hard limit at ±1."""
    u = minimum(maximum(u, -TANH_REACHES_ONE), TANH_REACHES_ONE)
    soft = tanh(u)
    if hardness == 0:
        return soft
    return soft + hardness * (minimum(maximum(u, -1), 1) - soft)


@inline
def _row(rows: Pointer, phases: int, j: int) -> Pointer:
    """Row j, which past either end is that of a neighbouring sample."""
    return rows + (j % phases * _ROW + j // phases)


@inline
def _from_neighbours(rows: Pointer, phases: int, j: int, gap: int, taps: tuple, n: int) -> Vector:
    """Row j as interpolated from those 1, 3, 5... gaps away."""
    value = fill(0, SPAN)
    for i in range(len(taps)):
        before = _row(rows, phases, j - (2 * i + 1) * gap)
        after = _row(rows, phases, j + (2 * i + 1) * gap)
        value += taps[i] * (load(before + n, SPAN) + load(after + n, SPAN))
    return value


@inline
def _double(rows: Pointer, phases: int, gap: int, taps: tuple, length: int) -> None:
    """Fill in the rows halfway between those that are two gaps apart."""
    for j in range(gap, phases, 2 * gap):
        for n in range(0, length, SPAN):
            store(rows + (j * _ROW + n), _from_neighbours(rows, phases, j, gap, taps, n))


@inline
def _halve(rows: Pointer, phases: int, gap: int, taps: tuple, length: int) -> None:
    """Make the rows that are two gaps apart stand for all, by a half-band filter."""
    for j in range(0, phases, 2 * gap):
        for n in range(0, length, SPAN):
            own = rows + (j * _ROW + n)
            store(own, 0.5 * (load(own, SPAN) + _from_neighbours(rows, phases, j, gap, taps, n)))


@inline
def _mean_slope(x: np.ndarray, drive: float, bias: float, hardness: float) -> float:
    """The gain that best explains the output as a plain copy of the input."""
    rest, block = _curve(fill(bias, _SUMS), hardness), floats(_BLOCK)
    product = energy = 1e-30
    for start in range(0, len(x), _BLOCK):
        fetch(x, start, _BLOCK, block)
        products, squares = fill(0, _SUMS), fill(0, _SUMS)
        for n in range(0, min(_BLOCK, len(x) - start), _SUMS):
            u = drive * load(block + n, _SUMS)
            products += u * (_curve(u + bias, hardness) - rest)
            squares += u * u
        product, energy = product + total(products), energy + total(squares)
    return product / energy


@kernel
def _saturate(
    x: np.ndarray,
    drive: float,
    bias: float,
    hardness: float,
    ceiling: float,
    phases: int,
    y: np.ndarray,
) -> None:
    """y = ceiling (curve(drive x + bias) - curve(bias)), with nothing folded over Nyquist."""
    rest = _curve(fill(bias, SPAN), hardness)
    # The part that is a plain copy of the input skips the filters, and so keeps its full band.
    slope = _mean_slope(x, drive, bias, hardness)
    samples, rows = floats(_INPUT), zeros(_ROWS) + SPAN
    whole, half = samples + (_UP_TAPS // 2 - 1), rows + phases // 2 * _ROW
    for start in range(0, len(y), _BLOCK):
        count = min(_BLOCK, len(y) - start)
        length = count + 2 * _MARGIN
        fetch(x, start - _MARGIN - (_UP_TAPS // 2 - 1), length + _UP_TAPS, samples)

        for n in range(0, length, SPAN):
            store(rows + n, drive * load(whole + n, SPAN))
            store(half + n, drive * dot_taps(samples + n, address(_UP), _UP_TAPS))
        if phases >= 4:
            _double(rows, phases, phases // 4, _SECOND, length)
        if phases == 8:
            _double(rows, phases, 1, _THIRD, length)

        for j in range(phases):
            for n in range(j * _ROW, j * _ROW + length, SPAN):
                u = load(rows + n, SPAN)
                store(rows + n, _curve(u + bias, hardness) - rest - slope * u)

        if phases == 8:
            _halve(rows, phases, 1, _THIRD, length)
        if phases >= 4:
            _halve(rows, phases, phases // 4, _SECOND, length)
        for n in range(0, count, SPAN):
            first = n + _MARGIN - _DOWN_TAPS // 2
            distortion = dot_taps(rows + first, address(_DOWN), _DOWN_TAPS)
            distortion += dot_taps(half + first, address(_DOWN) + _DOWN_TAPS, _DOWN_TAPS)
            copy = slope * drive * load(whole + (n + _MARGIN), SPAN)
            store(address(y) + (start + n), ceiling * (copy + distortion))


class Saturation(Stage, frozen=True, kw_only=True):
    """Amplify by `gain_db`, and round peaks off toward `ceiling_db`.

    `hardness` runs from tanh (0) to hard clipping (1). `bias` shifts the working point by that
    share of the ceiling, which adds even harmonics.
    """

    algorithm: ClassVar[int] = 2

    ceiling_db: Level = 0
    gain_db: Gain = 0
    bias: Annotated[float, Meta(ge=-1, le=1)] = 0
    hardness: Annotated[float, Meta(ge=0, le=1)] = 0

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        y = np.empty(round_up(len(x), SPAN), np.float32)
        drive, ceiling = amplitude(self.gain_db - self.ceiling_db), amplitude(self.ceiling_db)
        phases = next((n for n in (2, 4) if n * context.rate >= _INNER_RATE), _MOST_PHASES)
        _saturate(x, drive, float(self.bias), float(self.hardness), ceiling, phases, y)
        return y[: len(x)]
