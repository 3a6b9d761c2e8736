"""Filters of order 10, and operations on one subframe held as a wide vector.

A(z) = 1 + a[1] z^-1 + ... + a[10] z^-10. The filters take pointers to vectors with one frame in each
lane, except for the synthesis filter. In a wide vector, the four lanes past the subframe are zero.
"""

import numpy as np

from tetrasim.codecs.tetra.constants import BLOCK, ORDER, SUBFRAME, WIDE
from tetrasim.numerics.jit import inline, step
from tetrasim.numerics.transposition import transpose
from tetrasim.numerics.vectors import (
    LANES,
    REGISTER,
    Pointer,
    Vector,
    as_floats,
    fill,
    first_lane,
    floats,
    floor,
    load,
    maximum,
    merge,
    minimum,
    rearrange,
    store,
    total,
    vectors,
    zero_vectors,
)

PENDING = 16  # floats in which the synthesis filter keeps its next ten outputs
_AT_ONCE = 6  # sums, so that the additions need not wait for each other
_move_on, _first_in_all = merge(range(1, 5)), rearrange([0] * 4)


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
    sums = vectors(_AT_ONCE)
    for n in range(0, SUBFRAME, _AT_ONCE):
        for k in range(_AT_ONCE):
            sums[k] = x[n + k]
        for i in range(1, ORDER + 1):
            for k in range(_AT_ONCE):
                sums[k] += a[i] * x[n + k - i]
        for k in range(_AT_ONCE):
            y[n + k] = sums[k]


@inline
def _recurse(a: Pointer, x: Pointer, pending: Pointer, y: Pointer) -> None:
    """y(n) = x(n) - a10 y(n-10) - ... - a1 y(n-1), of which `pending` has the next ten, half done."""
    for n in range(SUBFRAME):
        y[n] = newest = pending[0]
        for i in range(1, ORDER):
            pending[i - 1] = pending[i] - a[i] * newest
        pending[ORDER - 1] = x[min(n + ORDER, SUBFRAME - 1)] - a[ORDER] * newest


@step
def all_pole(a: Pointer, x: Pointer, y: Pointer) -> None:
    """Filter a subframe by 1/A(z). The ten outputs before `y` are the memory; `x` may be `y`."""
    pending = vectors(ORDER)
    for n in range(ORDER):
        pending[n] = x[n]
        for i in range(ORDER, 0, -1):
            if i > n:
                pending[n] -= a[i] * y[n - i]
    _recurse(a, x, pending, y)


@step
def respond(a: Pointer, x: Pointer, response: Pointer) -> None:
    """The response of 1/A(z) to a subframe, from rest."""
    pending = vectors(ORDER)
    for n in range(ORDER):
        pending[n] = x[n]
    _recurse(a, x, pending, response)


@step
def impulse_response(a: Pointer, response: Pointer) -> None:
    """`respond` to a unit impulse."""
    pending = zero_vectors(ORDER)
    pending[0] = fill(1, BLOCK)
    _recurse(a, zero_vectors(SUBFRAME), pending, response)


@inline
def _take_in(a: Pointer, newest: Vector, x: float, pending: Pointer) -> None:
    """One step of `_recurse`, with the pending outputs of a single frame in lanes."""
    # The nearest two each fill a vector, so that they wait for no shuffle.
    second, near, far = load(pending + 4, 4), load(pending + 8, 4), load(pending + 12, 4)
    store(pending, second - a[1] * newest)
    store(pending + 4, _first_in_all(near) - a[2] * newest)
    store(pending + 8, _move_on(near, far) - load(a + 3, 4) * newest)
    store(pending + 12, _move_on(far, fill(x, 4)) - load(a + 7, 4) * newest)


@inline
def begin_synthesis(a: Pointer, x: Pointer, y: Pointer, pending: Pointer) -> None:
    """Fill `PENDING` floats for 1/A(z) on one frame's subframe `x`, after the outputs before `y`."""
    for n in range(0, PENDING, 4):
        store(pending + n, fill(0, 4))
    for n in range(ORDER):
        _take_in(a, fill(y[n - ORDER], 4), x[n], pending)


@inline
def synthesise(a: Pointer, x: Pointer, y: Pointer, count: int, pending: Pointer) -> None:
    """Go on for `count` samples. Ten more of `x` are read, to no effect past the subframe."""
    for n in range(count):
        newest = load(pending, 4)
        y[n] = first_lane(newest)
        _take_in(a, newest, x[n + ORDER], pending)


@step
def to_rows(lanes: Pointer, count: int, rows: Pointer, stride: int) -> None:
    """Turn `count` vectors (a multiple of 16) into a row for each frame, `stride` apart."""
    for n in range(0, count, BLOCK):
        transpose(as_floats(lanes + n), BLOCK, rows + n, stride)


@step
def to_lanes(rows: Pointer, stride: int, count: int, lanes: Pointer) -> None:
    """The inverse of `to_rows`, for rows that may overlap."""
    for n in range(0, count, BLOCK):
        transpose(rows + n, stride, as_floats(lanes + n), BLOCK)


trim = rearrange(n if n < SUBFRAME else -1 for n in range(WIDE))
reverse = rearrange(SUBFRAME - 1 - n if n < SUBFRAME else -1 for n in range(WIDE))


@inline
def dot(a: Vector, b: Vector) -> float:
    """The inner product of two vectors."""
    return total(a * b)


@step
def _convolve_quarters(h: Pointer, x: Pointer, y: Pointer) -> None:
    for first in range(0, LANES, REGISTER):
        # sij is what quarter j of x brings to quarter i of y. Taps 16 apart share their loads.
        s00 = s10 = s20 = s30 = s11 = s21 = s31 = s22 = s32 = s33 = fill(0, REGISTER)
        for n in range(LANES):
            x0, x1, x2, x3 = x[n], x[LANES + n], x[2 * LANES + n], x[3 * LANES + n]
            taps = load(h + (first - n), REGISTER)
            s00, s11, s22, s33 = s00 + x0 * taps, s11 + x1 * taps, s22 + x2 * taps, s33 + x3 * taps
            taps = load(h + (first - n + LANES), REGISTER)
            s10, s21, s32 = s10 + x0 * taps, s21 + x1 * taps, s32 + x2 * taps
            taps = load(h + (first - n + 2 * LANES), REGISTER)
            s20, s31 = s20 + x0 * taps, s31 + x1 * taps
            s30 += x0 * load(h + (first - n + 3 * LANES), REGISTER)
        store(y + first, s00)
        store(y + (first + LANES), s10 + s11)
        store(y + (first + 2 * LANES), (s20 + s21) + s22)
        store(y + (first + 3 * LANES), (s30 + s31) + (s32 + s33))


@inline
def convolve(h: Pointer, x: Pointer) -> Vector:
    """The first 60 samples of h * x. There must be 16 zeros before `h`."""
    y = floats(WIDE)
    _convolve_quarters(h, x, y)
    return trim(load(y, WIDE))


@step
def write_pcm(speech: Pointer, count: int, pcm: Pointer) -> None:
    """Round and limit what the synthesis filter gave."""
    for n in range(0, count, LANES):
        rounded = floor(2 * load(speech + n, LANES) + 0.5)  # the encoder halved its input
        store(pcm + n, minimum(maximum(rounded, -32768), 32767))
