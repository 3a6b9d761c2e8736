"""Filters of order 10, and operations on one subframe held as a wide vector.

A(z) = 1 + a[1] z^-1 + ... + a[10] z^-10. The recursive filters take pointers either to numbers or
to vectors with one frame in each lane. In a wide vector, the four lanes past the subframe are zero.
"""

import numpy as np

from tetrasim.codecs.tetra.constants import BLOCK, ORDER, QUARTERS, SUBFRAME, WIDE
from tetrasim.numerics.jit import inline, step
from tetrasim.numerics.vectors import (
    LANES,
    Pointer,
    Vector,
    as_floats,
    floor,
    load,
    maximum,
    minimum,
    rearrange,
    store,
    total,
    transpose,
    zero_vectors,
)

_SUMS_ROOM = QUARTERS * QUARTERS


def powers(gamma: float) -> np.ndarray:
    """The factors that turn the coefficients of A(z) into those of A(z/gamma)."""
    return np.cumprod([1.0] + [gamma] * ORDER).astype(np.float32)


@step
def expand(a: Pointer, factors: np.ndarray, expanded: Pointer) -> None:
    """Bandwidth expansion: A(z/gamma), given `powers(gamma)`."""
    for i in range(ORDER + 1):
        expanded[i] = a[i] * factors[i]


@step
def all_zero(a: Pointer, x: Pointer, y: Pointer) -> None:
    """Filter a subframe by A(z). The ten inputs before `x` are the memory."""
    for n in range(SUBFRAME):
        sample = x[n]
        for i in range(1, ORDER + 1):
            sample += a[i] * x[n - i]
        y[n] = sample


@inline
def _recurse(a: Pointer, x: Pointer, past: Pointer, y: Pointer, count: int) -> None:
    """y(n) = x(n) - a1 y(n-1) - ... - a10 y(n-10), after the ten outputs before `past`."""
    # In variables, and the newest one last, so that each sample waits for little of the one before.
    a1, a2, a3, a4, a5, a6, a7, a8, a9, a10 = (
        a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]
    )  # fmt: skip
    y1, y2, y3, y4, y5 = past[-1], past[-2], past[-3], past[-4], past[-5]
    y6, y7, y8, y9, y10 = past[-6], past[-7], past[-8], past[-9], past[-10]
    for n in range(count):
        older = x[n] - a10 * y10 - a9 * y9 - a8 * y8 - a7 * y7 - a6 * y6
        y0 = older - a5 * y5 - a4 * y4 - a3 * y3 - a2 * y2 - a1 * y1
        y[n] = y0
        y1, y2, y3, y4, y5, y6, y7, y8, y9, y10 = y0, y1, y2, y3, y4, y5, y6, y7, y8, y9


@step
def all_pole(a: Pointer, x: Pointer, y: Pointer, count: int = SUBFRAME) -> None:
    """Filter a subframe by 1/A(z). The ten outputs before `y` are the memory; `x` may be `y`."""
    _recurse(a, x, y, y, count)


@step
def respond(a: Pointer, x: Pointer, response: Pointer) -> None:
    """The response of 1/A(z) to a subframe, from rest. In lanes."""
    _recurse(a, x, zero_vectors(ORDER) + ORDER, response, SUBFRAME)


@step
def to_rows(lanes: Pointer, count: int, rows: Pointer, stride: int) -> None:
    """Turn `count` vectors (a multiple of 16) into a row for each frame, `stride` apart."""
    for n in range(0, count, LANES):
        transpose(as_floats(lanes + n), BLOCK, rows + n, stride)


@step
def to_lanes(rows: Pointer, stride: int, count: int, lanes: Pointer) -> None:
    """The inverse of `to_rows`, for rows that may overlap."""
    for n in range(0, count, LANES):
        transpose(rows + n, stride, as_floats(lanes + n), BLOCK)


trim = rearrange(n if n < SUBFRAME else -1 for n in range(WIDE))
reverse = rearrange(SUBFRAME - 1 - n if n < SUBFRAME else -1 for n in range(WIDE))


@inline
def dot(a: Vector, b: Vector) -> float:
    """The inner product of two vectors."""
    return total(a * b)


@inline
def convolve(h: Pointer, x: Pointer) -> Vector:
    """The first 60 samples of h * x. There must be 16 zeros before `h`."""
    # Row j of `sums` is what quarter j of x brings to the output. Taps 16 apart share their loads.
    sums = zero_vectors(_SUMS_ROOM)
    for n in range(LANES):
        for j in range(QUARTERS):
            for i in range(QUARTERS):
                if i + j < QUARTERS:
                    sums[j * QUARTERS + i + j] += x[j * LANES + n] * load(
                        h + (i * LANES - n), LANES
                    )
    rows = as_floats(sums)
    first_half = load(rows, WIDE) + load(rows + WIDE, WIDE)
    second_half = load(rows + 2 * WIDE, WIDE) + load(rows + 3 * WIDE, WIDE)
    return trim(first_half + second_half)


@step
def write_pcm(speech: Pointer, count: int, pcm: Pointer) -> None:
    """Round and limit what the synthesis filter gave."""
    for n in range(0, count, LANES):
        rounded = floor(2 * load(speech + n, LANES) + 0.5)  # the encoder halved its input
        store(pcm + n, minimum(maximum(rounded, -32768), 32767))
