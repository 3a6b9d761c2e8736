"""Line spectral pairs, always as cosines: finding, quantising and decoding them.

Pointers are to vectors with one frame of a block in each lane, unless they are called rows.
"""

import numpy as np

from tetrasim.codecs.tetra.constants import BLOCK, ORDER, SUBFRAMES
from tetrasim.numerics.jit import inline, step
from tetrasim.numerics.vectors import (
    Pointer,
    Vector,
    as_floats,
    fill,
    floats,
    minimum,
    vectors,
    where,
    zero_vectors,
)

INITIAL_LSP = (
    np.array([30000, 26000, 21000, 15000, 8000, 0, -8000, -15000, -21000, -26000], np.float32)
    / 32768
)

_ROOTS = ORDER // 2  # of each of the two polynomials
_TERMS = _ROOTS + 1
_GRID_STEPS = 60
_GRID = np.cos(np.linspace(0, np.pi, _GRID_STEPS + 1)).astype(np.float32)
_BISECTIONS = 4
# The least distance across the two joins between codebooks.
_GAP_3_4 = 917 / 32768
_GAP_6_7 = 1245 / 32768


@inline
def _on_unit_circle(f: Pointer, x: Vector) -> Vector:
    """A symmetric polynomial of degree 10 at cos(w) = x, by Clenshaw's recurrence."""
    twice = x + x
    b2, b1 = f[0], twice + f[1]
    for i in range(2, _ROOTS):
        b2, b1 = b1, twice * b1 - b2 + f[i]
    return x * b1 - b2 + 0.5 * f[_ROOTS]


@step
def _find_roots(f: Pointer, q: Pointer) -> Vector:
    """Write the roots to every other `q`, largest first, and return how many there were."""
    uppers, lowers = zero_vectors(_ROOTS), zero_vectors(_ROOTS)
    found, before = fill(0, BLOCK), fill(1, BLOCK)
    for i in range(_GRID_STEPS):
        value = _on_unit_circle(f, fill(_GRID[i], BLOCK))
        found += where(value * before < 0, 1, 0)
        before = where(value == 0, before, value)
        for root in range(_ROOTS):
            ahead = found <= root
            uppers[root] = where(ahead, _GRID[i], uppers[root])
            lowers[root] = where(ahead, _GRID[i + 1], lowers[root])
    found += where(_on_unit_circle(f, fill(-1, BLOCK)) * before < 0, 1, 0)

    for root in range(_ROOTS):
        upper, lower = uppers[root], lowers[root]
        at_upper = _on_unit_circle(f, upper)
        at_lower = _on_unit_circle(f, lower)
        for _ in range(_BISECTIONS):
            middle = 0.5 * (upper + lower)
            value = _on_unit_circle(f, middle)
            above = value * at_upper <= 0
            lower = where(above, middle, lower)
            at_lower = where(above, value, at_lower)
            upper = where(above, upper, middle)
            at_upper = where(above, at_upper, value)
        rise = at_upper - at_lower
        q[2 * root] = where(rise == 0, lower, lower - at_lower * (upper - lower) / rise)
    return found


@step
def predictor_to_lsp(a: Pointer, q: Pointer) -> Vector:
    """Write the LSPs of A(z) to `q`, and return the mask of frames where all ten were found."""
    # F1 = (A(z) + z^-11 A(1/z)) / (1 + z^-1),  F2 = (A(z) - z^-11 A(1/z)) / (1 - z^-1)
    f1, f2 = vectors(_TERMS), vectors(_TERMS)
    f1[0] = f2[0] = fill(1, BLOCK)
    for i in range(1, _TERMS):
        f1[i] = a[i] + a[ORDER + 1 - i] - f1[i - 1]
        f2[i] = a[i] - a[ORDER + 1 - i] + f2[i - 1]
    return _find_roots(f1, q) + _find_roots(f2, q + 1) == ORDER


@step
def _multiply_out(q: Pointer, f: Pointer) -> None:
    """The first half of the product of (1 - 2 q z^-1 + z^-2) over every other `q`."""
    f[0], f[1] = fill(1, BLOCK), -2 * q[0]
    for i in range(2, _TERMS):
        b = -2 * q[2 * i - 2]
        f[i] = b * f[i - 1] + 2 * f[i - 2]
        for k in range(i - 1, 1, -1):
            f[k] += b * f[k - 1] + f[k - 2]
        f[1] += b


@step
def interpolate(track: Pointer, subframe: int, a: Pointer) -> None:
    """Write A(z) for a subframe. A `track` is the previous frames' LSPs, then these frames'."""
    q, f1, f2 = vectors(ORDER), vectors(_TERMS), vectors(_TERMS)
    weight = (subframe + 1) / SUBFRAMES
    for i in range(ORDER):
        q[i] = (1 - weight) * track[i] + weight * track[ORDER + i]
    _multiply_out(q, f1)
    _multiply_out(q + 1, f2)
    # A(z) = ((1 + z^-1) F1 + (1 - z^-1) F2) / 2
    a[0] = f1[0]
    for i in range(1, _TERMS):
        even, odd = f1[i] + f1[i - 1], f2[i] - f2[i - 1]
        a[i] = 0.5 * (even + odd)
        a[ORDER + 1 - i] = 0.5 * (even - odd)


@step
def extend_track(track: Pointer, frame: int, latest: Pointer, row: Pointer, usable: bool) -> None:
    """Give a frame the LSPs in `row`, or if they are not usable the `latest`, which follows."""
    lanes = as_floats(track) + frame
    for i in range(ORDER):
        lanes[i * BLOCK] = latest[i]
        if usable:
            latest[i] = row[i]
        lanes[(ORDER + i) * BLOCK] = latest[i]


@step
def nearest_rows(q: Pointer, codebook: np.ndarray) -> Vector:
    """Each frame's row at the smallest Euclidean distance, in a codebook of 3 or 4 columns."""
    best, least = fill(0, BLOCK), fill(np.inf, BLOCK)
    q0, q1, q2, q3 = q[0], q[1], q[2], q[3]
    number = fill(0, BLOCK)
    for row in range(len(codebook)):
        d0 = q0 - codebook[row, 0]
        d1 = q1 - codebook[row, 1]
        d2 = q2 - codebook[row, 2]
        distance = d0 * d0 + d1 * d1 + d2 * d2
        if codebook.shape[1] == 4:
            d3 = q3 - codebook[row, 3]
            distance += d3 * d3
        best = where(distance < least, number, best)
        least = minimum(distance, least)
        number += 1
    return best


@inline
def _keep_apart(pair: Pointer, gap: float) -> None:
    missing = max(0.0, gap - (pair[0] - pair[1]))
    pair[0] += missing / 2
    pair[1] -= missing / 2


@step
def decode_lsp(
    fields: Pointer,
    good: bool,
    codebooks: tuple[np.ndarray, ...],
    track: Pointer,
    frame: int,
    latest: Pointer,
) -> None:
    """Extend a track by the LSPs that a good frame's indices name, if they are in order."""
    q = floats(ORDER)
    column = 0
    for part in range(len(codebooks)):
        codebook = codebooks[part]
        for i in range(codebook.shape[1]):
            q[column] = codebook[fields[part], i]
            column += 1
    _keep_apart(q + 2, _GAP_3_4)
    _keep_apart(q + 5, _GAP_6_7)
    for i in range(1, ORDER):
        good &= q[i] < q[i - 1]
    extend_track(track, frame, latest, q, good)
