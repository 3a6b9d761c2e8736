"""The adaptive codebook: pitch lags, their search and the vector that they select.

A lag is counted in thirds of a sample. `u` points at the present subframe's place in the
excitation, so `u[-1]` is the last sample of the subframe before.
"""

import numpy as np
from numba import literally

from tetrasim.codecs.tetra.constants import SUBFRAME, WIDE
from tetrasim.codecs.tetra.filters import convolve, dot, trim
from tetrasim.numerics.jit import inline
from tetrasim.numerics.totals import SUMS_AT_ONCE, begin_totals, finish_totals
from tetrasim.numerics.vectors import (
    LANES,
    Pointer,
    Vector,
    address,
    fill,
    floats,
    largest,
    last_set,
    load,
    merge,
    rearrange,
    sqrt,
    store,
    where,
)

_SHORTEST, _LONGEST = 20, 143
_WHOLE_FROM = 85  # the first subframe has no fractions from this lag on
_LAST_FRACTIONAL_INDEX = 197
_FIRST_CANDIDATES, _LATER_CANDIDATES = 5, 10
_MARGIN = 4  # half the length of the correlation's interpolator
_REACH = 16  # half the length of the excitation's interpolator
_SCORE_TAPS = 2 * _MARGIN
_SCORE_ROOM = 3 * SUMS_AT_ONCE
_HALF_SUMS = _SCORE_ROOM * LANES
_TWO_LANES = 2 * LANES
_LANE_NUMBERS = np.arange(LANES, dtype=np.float32)


def _interpolator(half: int, fraction: float) -> np.ndarray:
    """Hamming-windowed sinc taps for the point `fraction` past tap number `half - 1`."""
    t = np.arange(2 * half) - (half - 1) - fraction
    return (np.sinc(t) * (0.54 + 0.46 * np.cos(np.pi * t / half))).astype(np.float32)


_EXCITATION_TAPS = np.array([_interpolator(_REACH, thirds / 3) for thirds in (1, 2)])
_CORRELATION_TAPS = np.array([_interpolator(_MARGIN, thirds / 3) for thirds in (1, 2)])
_delay_1 = rearrange(range(-1, WIDE - 1))
_join = merge(range(LANES))


@inline
def whole(lag: int) -> int:
    """The nearest whole number of samples."""
    return (lag + 1) // 3


@inline
def _window_start(centre: int, candidates: int) -> int:
    return min(max(centre - candidates // 2, _SHORTEST), _LONGEST + 1 - candidates)


@inline
def decode_lag(index: int, subframe: int, first_lag: int) -> int:
    """The lag that a pitch index means. Later subframes are relative to the frame's first."""
    if subframe > 0:
        return 3 * _window_start(whole(first_lag), _LATER_CANDIDATES) + index - 2
    return index + 58 if index <= _LAST_FRACTIONAL_INDEX else 3 * (index - 112)


@inline
def encode_lag(lag: int, subframe: int, first_lag: int) -> int:
    """The inverse of `decode_lag`."""
    if subframe > 0:
        return lag - 3 * _window_start(whole(first_lag), _LATER_CANDIDATES) + 2
    return lag - 58 if lag <= 3 * _WHOLE_FROM else lag // 3 + 112


@inline
def _interpolated(source: Pointer, taps: Pointer, width: int) -> Vector:
    """In four partial sums, so that the additions need not wait for each other."""
    literally(width)
    s0 = s1 = s2 = s3 = fill(0, width)
    for i in range(0, 2 * _REACH, 4):
        s0 += taps[i] * load(source + i, width)
        s1 += taps[i + 1] * load(source + (i + 1), width)
        s2 += taps[i + 2] * load(source + (i + 2), width)
        s3 += taps[i + 3] * load(source + (i + 3), width)
    return (s0 + s1) + (s2 + s3)


@inline
def adaptive_vector(u: Pointer, lag: int) -> Vector:
    """The excitation one lag ago. It is built in place, since a short lag feeds on its start."""
    back = (lag + 2) // 3  # the last sample at or before the point that is wanted
    fraction = 3 * back - lag
    if fraction == 0:
        for n in range(0, SUBFRAME, LANES):
            store(u + n, load(u + (n - back), LANES))
    else:
        taps = address(_EXCITATION_TAPS) + 2 * _REACH * (fraction - 1)
        source, known = u - (back + _REACH - 1), back - _REACH
        # A pass is right only as far as its inputs were known; the next one redoes the rest.
        n = 0
        while n < SUBFRAME:
            if known >= _TWO_LANES:
                store(u + n, _interpolated(source + n, taps, _TWO_LANES))
                n += _TWO_LANES
            else:
                store(u + n, _interpolated(source + n, taps, LANES))
                n += min(known, LANES)
    return trim(load(u, WIDE))


@inline
def _score_lags(u: Pointer, t: Vector, h: Pointer, start: int, count: int, scores: Pointer) -> None:
    """N(k) = <t, y_k> / sqrt(<y_k, y_k>), where y_k is the filtered excitation at lag start + k."""
    halves = floats(_HALF_SUMS) + _MARGIN * LANES
    for k in range(-_MARGIN, 0):
        store(halves + k * LANES, fill(0, LANES))
    for k in range(_FIRST_CANDIDATES + 2 * _MARGIN, _SCORE_ROOM - _MARGIN):
        store(halves + k * LANES, fill(0, LANES))
    y, response = convolve(h, u - start), load(h, WIDE)
    for k in range(count):
        store(halves + k * LANES, begin_totals(t * y, trim(y * y)))
        y = _delay_1(y) + u[-(start + k + 1)] * response  # y_k(n) = y_{k-1}(n-1) + u(-k) h(n)

    for k in range(-_MARGIN, _SCORE_ROOM - _MARGIN, SUMS_AT_ONCE):
        match, energy = finish_totals(halves + k * LANES)
        store(scores + k, where(energy > 0, match / sqrt(energy), 0))


@inline
def search_lag(u: Pointer, t: Vector, h: Pointer, subframe: int, centre: int) -> int:
    """The lag near `centre` (whole samples) whose filtered excitation best matches the target.

    From time 0 on, `u` must hold the residual as a stand-in for the excitation.
    """
    candidates = _FIRST_CANDIDATES if subframe == 0 else _LATER_CANDIDATES
    start = _window_start(centre, candidates) - _MARGIN
    scores = floats(_SCORE_ROOM) + _MARGIN  # so that the first candidate begins a vector
    _score_lags(u, t, h, start, candidates + 2 * _MARGIN, scores)

    eligible = load(address(_LANE_NUMBERS), LANES) < candidates
    inner = _join(  # in the halves in which they were stored, or the processor would stall
        load(scores + _MARGIN, SUMS_AT_ONCE),
        load(scores + (_MARGIN + SUMS_AT_ONCE), SUMS_AT_ONCE),
    )
    contenders = where(eligible, inner, -np.inf)
    k = _MARGIN + last_set(contenders == largest(contenders))
    if subframe == 0 and start + k >= _WHOLE_FROM:
        return 3 * (start + k)

    best, peak = 0, np.float32(-np.inf)
    for thirds in (-1, -2, 0, 1, 2):  # a tie goes to -1/3
        score = scores[k]
        if thirds != 0:
            taps = load(address(_CORRELATION_TAPS) + _SCORE_TAPS * (thirds % 3 - 1), _SCORE_TAPS)
            score = dot(taps, load(scores + (k + thirds // 3 - _MARGIN + 1), _SCORE_TAPS))
        best = thirds if score > peak else best
        peak = max(score, peak)
    return 3 * (start + k) + best
