"""The vector primitives, and the kernels that stand in for NumPy, against NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from tetrasim.audio.pcm import dequantise, quantise
from tetrasim.audio.samples import to_float, to_pcm
from tetrasim.codecs.tetra.filters import convolve
from tetrasim.numerics.totals import begin_totals, finish_totals
from tetrasim.numerics.transposition import transpose
from tetrasim.numerics.vectors import REGISTER, address, floats, load, store, total

seeds = st.integers(0, 2**32 - 1)


def noise(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@njit
def sums_both_ways(rows, together, alone):
    halves = floats(128)
    for k in range(8):
        a, b = load(address(rows[k]), 64), load(address(rows[8 + k]), 64)
        store(halves + 16 * k, begin_totals(a, b))
    first, last = finish_totals(halves)
    store(address(together), first)
    store(address(together) + 8, last)
    for k in range(16):
        alone[k] = total(load(address(rows[k]), 64))


@given(seeds)
def test_totals_round_alike_whether_taken_together_or_alone(seed):
    rows, (together, alone) = noise(seed, 16, 64), np.empty((2, 16), np.float32)
    sums_both_ways(rows, together, alone)
    while rows.shape[1] > 1:
        rows = np.add(*np.split(rows, 2, axis=1))
    assert together.tolist() == alone.tolist() == rows[:, 0].tolist()


@njit
def convolved_and_transposed(h, x, y, square, turned):
    store(address(y), convolve(address(h) + 16, address(x)))
    transpose(address(square), REGISTER, address(turned), REGISTER)


@given(seeds)
def test_convolution_and_transposition(seed):
    (h, x, y), (square, turned) = noise(seed, 3, 64), noise(seed, 2, REGISTER, REGISTER)
    convolved_and_transposed(np.pad(h, (16, 0)), x, y, square, turned)
    assert np.allclose(y[:60], np.convolve(h, x)[:60], atol=1e-4) and not y[60:].any()
    assert np.array_equal(turned, square.T)


@given(seeds, st.integers(1, 300))
def test_the_codecs_conversions_are_those_of_files(seed, count):
    x = np.append(noise(seed, count), np.float32([1, -1, 0.5 / 32768, 1.5 / 32768]))
    pcm, back = np.empty(len(x), np.int16), np.empty_like(x)
    assert quantise(x, pcm) == np.count_nonzero(abs(x) > 1)
    assert np.array_equal(pcm, to_pcm(x))
    assert dequantise(pcm, back) == np.isin(pcm, (-32768, 32767)).sum()
    assert np.array_equal(back, to_float(pcm))
