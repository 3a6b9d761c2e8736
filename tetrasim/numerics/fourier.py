"""An FFT for convolution only, which does that faster than NumPy's.

Its spectra are in no useful order, which does not matter to a product and spares all sorting. A
*signal* is a row of real parts, then one of imaginary parts. Sizes are powers of two.

The forward transform halves the problem by butterflies, until there is a part for each lane of a
register. Those parts are then turned to lie side by side, so that no butterfly needs a shuffle.
"""

import functools

import numpy as np

from tetrasim.numerics.jit import inline, step
from tetrasim.numerics.transposition import transpose
from tetrasim.numerics.vectors import LANES, REGISTER, Pointer, Vector, load, store

SMALLEST = LANES * LANES
GAP = LANES  # after each row, or real and imaginary parts would compete for the cache's places


def new_signals(count: int, size: int) -> np.ndarray:
    """Room for signals, each of which begins a line of the cache."""
    length = count * 2 * (size + GAP)
    room = np.empty(length + LANES, np.float32)
    first = -room.ctypes.data // room.itemsize % LANES
    return room[first : first + length].reshape(count, 2, size + GAP)


@functools.lru_cache(maxsize=8)
def twiddles(size: int) -> np.ndarray:
    """Two signals, for before and after the turn. A round's factors begin at its `half`."""
    factors = new_signals(2, size)
    for table, repeats in zip(factors, (1, REGISTER), strict=True):
        half = REGISTER
        while half < size:
            angles = np.pi * (np.arange(half) // repeats) / (half // repeats)
            table[:, half : 2 * half] = np.cos(angles), -np.sin(angles)
            half *= 2
    return factors


@inline
def _at(x: Pointer, row: int) -> tuple[Vector, Vector]:
    return load(x, REGISTER), load(x + row, REGISTER)


@inline
def _split(x: Pointer, size: int, half: int, table: Pointer) -> None:
    """One round of butterflies: a, b = a + b, (a - b) w."""
    row = size + GAP
    for start in range(0, size, 2 * half):
        for n in range(0, half, REGISTER):
            a, b, w = x + (start + n), x + (start + half + n), table + (half + n)
            (a_re, a_im), (b_re, b_im), (w_re, w_im) = _at(a, row), _at(b, row), _at(w, row)
            re, im = a_re - b_re, a_im - b_im
            store(a, a_re + b_re)
            store(a + row, a_im + b_im)
            store(b, re * w_re - im * w_im)
            store(b + row, re * w_im + im * w_re)


@inline
def _join(x: Pointer, size: int, half: int, table: Pointer) -> None:
    """Twice the inverse of `_split`."""
    row = size + GAP
    for start in range(0, size, 2 * half):
        for n in range(0, half, REGISTER):
            a, b, w = x + (start + n), x + (start + half + n), table + (half + n)
            (a_re, a_im), (b_re, b_im), (w_re, w_im) = _at(a, row), _at(b, row), _at(w, row)
            re, im = b_re * w_re + b_im * w_im, b_im * w_re - b_re * w_im
            store(a, a_re + re)
            store(a + row, a_im + im)
            store(b, a_re - re)
            store(b + row, a_im - im)


@step
def forward(x: Pointer, size: int, factors: Pointer, spectrum: Pointer) -> None:
    """The spectrum of `x`, which is used up."""
    part, row = size // REGISTER, size + GAP
    half = size // 2
    while half >= part:
        _split(x, size, half, factors)
        half //= 2
    for first in (0, row):
        for n in range(0, part, REGISTER):
            transpose(x + (first + n), part, spectrum + (first + n * REGISTER), REGISTER)
    half = size // 2
    while half >= REGISTER:
        _split(spectrum, size, half, factors + 2 * row)
        half //= 2


@step
def backward(spectrum: Pointer, size: int, factors: Pointer, x: Pointer) -> None:
    """`size` times the signal that has this spectrum, which is used up."""
    part, row = size // REGISTER, size + GAP
    half = REGISTER
    while half < size:
        _join(spectrum, size, half, factors + 2 * row)
        half *= 2
    for first in (0, row):
        for n in range(0, part, REGISTER):
            transpose(spectrum + (first + n * REGISTER), REGISTER, x + (first + n), part)
    half = part
    while half < size:
        _join(x, size, half, factors)
        half *= 2


@step
def multiply(x: Pointer, size: int, other: Pointer) -> None:
    """Multiply one spectrum by another, in place."""
    row = size + GAP
    for n in range(0, size, REGISTER):
        (re, im), (by_re, by_im) = _at(x + n, row), _at(other + n, row)
        store(x + n, re * by_re - im * by_im)
        store(x + (row + n), re * by_im + im * by_re)
