"""The encoder's work on the input alone: DC removal, linear prediction and open-loop pitch.

It runs on a block of frames at once, one in each lane. Time 0 is a frame's first coded sample.
"""

import numpy as np

from tetrasim.codecs.tetra.constants import (
    BLOCK,
    FRAME,
    LOOKAHEAD,
    ORDER,
    RATE,
    SUBFRAME,
    SUBFRAMES,
)
from tetrasim.codecs.tetra.filters import all_pole, all_zero, expand, powers
from tetrasim.codecs.tetra.lsp import extend_track, interpolate, predictor_to_lsp
from tetrasim.numerics.jit import inline, step
from tetrasim.numerics.vectors import (
    LANES,
    Pointer,
    Vector,
    address,
    as_bits,
    as_floats,
    fill,
    floats,
    load,
    maximum,
    merge,
    rearrange,
    sqrt,
    store,
    vectors,
    where,
    zero_vectors,
)

_DC_POLE = 32735 / 32768
_DC_DECAY = np.cumprod(np.full(LANES, _DC_POLE)).astype(np.float32)
_INAUDIBLE = 1e-6  # in silence s(n) would decay into denormal numbers, which are slow

_WINDOW = np.concatenate(
    [
        0.54 - 0.46 * np.cos(np.pi * np.arange(216) / 215),
        0.54 + 0.46 * np.cos(np.pi * np.arange(40) / 39),
    ]
).astype(np.float32)
_WINDOW_LENGTH = len(_WINDOW)
_WINDOW_START = FRAME + LOOKAHEAD - _WINDOW_LENGTH
_WINDOW_ROOM = ORDER + _WINDOW_LENGTH
_TERMS = ORDER + 1
_LAG_WINDOW = np.exp(-0.5 * (2 * np.pi * 60 * np.arange(_TERMS) / RATE) ** 2) / 1.00005
_MAX_REFLECTION = 0.99945

_WEIGHTING_ZEROS, _WEIGHTING_POLES = powers(0.95), powers(0.60)
_ALL_POLES = SUBFRAMES * _TERMS
_ENDING_ROOM = ORDER + SUBFRAME
_LAG_RANGES = ((80, 142), (40, 79), (20, 39))
_LONGEST_LAG = 142
_SHORTER_LAG_WINS_ABOVE = 0.85
_WEIGHTED_ROOM = _LONGEST_LAG + FRAME
_LAGS_AT_ONCE = 8
_CORRELATION_ROOM = _LONGEST_LAG + 1
PITCH_MEMORY = ORDER + _LONGEST_LAG  # vectors that `open_loop_pitch` keeps between blocks

_later_1, _later_2, _later_4, _later_8 = (
    rearrange(max(lane - lanes, -1) for lane in range(LANES)) for lanes in (1, 2, 4, 8)
)
_last_lane = rearrange([LANES - 1] * LANES)
_sample_before = merge(range(LANES - 1, 2 * LANES - 1))
_lane_before = merge(range(BLOCK - 1, 2 * BLOCK - 1))


@step
def remove_dc(x: Pointer, before: int, count: int, s: Pointer) -> None:
    """s(n) = (x(n) - x(n-1)) / 2 + pole * s(n-1), continuing from x(-1) = `before` and s[-1]."""
    decay = load(address(_DC_DECAY), LANES)
    earlier, carried = fill(before, LANES), fill(s[-1], LANES)
    for n in range(0, count, LANES):
        # The recursion over 16 samples, in four doublings.
        now = load(x + n, LANES)
        run = 0.5 * (now - _sample_before(earlier, now))
        run += _DC_DECAY[0] * _later_1(run)
        run += _DC_DECAY[1] * _later_2(run)
        run += _DC_DECAY[3] * _later_4(run)
        run += _DC_DECAY[7] * _later_8(run)
        y = run + decay * carried
        earlier, carried = now, _last_lane(run) + _DC_DECAY[LANES - 1] * carried
        if as_bits(abs(y) < _INAUDIBLE):  # rare, so the recursion does not wait for the answer
            y = where(abs(y) < _INAUDIBLE, 0, y)
            carried = _last_lane(y)
        store(s + n, y)


@step
def _autocorrelate(s: Pointer, r: Pointer) -> None:
    windowed = zero_vectors(_WINDOW_ROOM) + ORDER
    sums = zero_vectors(_TERMS)
    for n in range(_WINDOW_LENGTH):
        windowed[n] = _WINDOW[n] * s[_WINDOW_START + n]
    for n in range(_WINDOW_LENGTH):
        for i in range(_TERMS):
            sums[i] += windowed[n] * windowed[n - i]
    r[0] = sums[0] + 1
    for i in range(1, _TERMS):
        r[i] = sums[i] * _LAG_WINDOW[i]


@step
def _levinson(r: Pointer, a: Pointer) -> Vector:
    """Solve for A(z), and return the mask of frames where it is safely stable."""
    lower_order = vectors(_TERMS)
    a[0] = fill(1, BLOCK)
    error, worst = r[0], fill(0, BLOCK)
    for order in range(1, _TERMS):
        residue = r[order]
        for i in range(1, order):
            residue += a[i] * r[order - i]
            lower_order[i] = a[i]
        reflection = -residue / error
        for i in range(1, order):
            a[i] += reflection * lower_order[order - i]
        a[order] = reflection
        error *= 1 - reflection * reflection
        if order > 1:
            worst = maximum(worst, abs(reflection))
    return worst <= _MAX_REFLECTION


@step
def find_lsp(s: Pointer, track: Pointer, latest: Pointer) -> None:
    """Fill a track with the unquantised LSPs of the speech. A frame that fails repeats the last."""
    r = vectors(_TERMS)
    a = vectors(_TERMS)
    q = vectors(ORDER)
    row = floats(ORDER)
    _autocorrelate(s, r)
    usable = as_bits(_levinson(r, a) & predictor_to_lsp(a, q))
    for frame in range(BLOCK):
        for i in range(ORDER):
            row[i] = as_floats(q + i)[frame]
        extend_track(track, frame, latest, row, usable >> frame & 1 == 1)


@step
def _hand_on(ends: Pointer, count: int, kept: Pointer, past: Pointer) -> None:
    """Make the end of each frame the past of the next, and keep it for the next block."""
    for n in range(count):
        past[n] = _lane_before(kept[n], ends[n])
        kept[n] = ends[n]


@step
def _weight_speech(s: Pointer, track: Pointer, memory: Pointer, weighted: Pointer) -> None:
    """Filter the speech by A(z/0.95) / A(z/0.60), and put its past before it."""
    a = vectors(_TERMS)
    numerator = vectors(_TERMS)
    poles = vectors(_ALL_POLES)
    for j in range(SUBFRAMES):
        interpolate(track, j, a)
        expand(a, _WEIGHTING_ZEROS, numerator)
        expand(a, _WEIGHTING_POLES, poles + j * _TERMS)
        all_zero(numerator, s + j * SUBFRAME, weighted + j * SUBFRAME)

    # A frame needs the last outputs of the frame before, which is still being filtered in the next
    # lane. But these poles forget at least as fast as 0.6^n, so the last subframe alone gives them.
    ending = zero_vectors(_ENDING_ROOM) + ORDER
    all_pole(poles + (SUBFRAMES - 1) * _TERMS, weighted + (FRAME - SUBFRAME), ending)
    _hand_on(ending + (SUBFRAME - ORDER), ORDER, memory, weighted - ORDER)
    for j in range(SUBFRAMES):
        all_pole(poles + j * _TERMS, weighted + j * SUBFRAME, weighted + j * SUBFRAME)
    past = weighted - _LONGEST_LAG
    _hand_on(past + FRAME, _LONGEST_LAG, memory + ORDER, past)


@inline
def _correlate(weighted: Pointer, correlation: Pointer, energy: Pointer) -> None:
    """R(lag), and the energy of the delayed signal, over the frame's even samples."""
    for top in range(_LONGEST_LAG, _LAG_RANGES[-1][0] - 1, -_LAGS_AT_ONCE):
        sums = zero_vectors(_LAGS_AT_ONCE)
        for n in range(0, FRAME, 2):
            for i in range(_LAGS_AT_ONCE):
                sums[i] += weighted[n] * weighted[n - top + i]
        for i in range(_LAGS_AT_ONCE):
            correlation[top - i] = sums[i]

    # Sums of squares before and after time 0. Nothing is subtracted, so quiet frames stay exact.
    for parity in range(2):
        running = fill(0, BLOCK)
        for lag in range(2 - parity, _LONGEST_LAG + 1, 2):
            running += weighted[-lag] * weighted[-lag]
            energy[lag] = running
        running = fill(0, BLOCK)
        for n in range(parity, FRAME - 2, 2):
            running += weighted[n] * weighted[n]
            if FRAME - 2 - n <= _LONGEST_LAG:
                energy[FRAME - 2 - n] += running


@step
def open_loop_pitch(s: Pointer, track: Pointer, memory: Pointer) -> Vector:
    """Each frame's whole-sample pitch estimate."""
    weighted = vectors(_WEIGHTED_ROOM) + _LONGEST_LAG
    correlation = vectors(_CORRELATION_ROOM)
    energy = vectors(_CORRELATION_ROOM)
    _weight_speech(s, track, memory, weighted)
    _correlate(weighted, correlation, energy)

    favourite, favourite_score = fill(0, BLOCK), fill(-np.inf, BLOCK)
    for shortest, longest in _LAG_RANGES:
        best = fill(shortest, BLOCK)
        peak = correlation[shortest]
        its_energy = energy[shortest]
        for lag in range(shortest + 1, longest + 1):
            better = correlation[lag] > peak
            best = where(better, lag, best)
            its_energy = where(better, energy[lag], its_energy)
            peak = maximum(correlation[lag], peak)
        score = where(its_energy > 0, peak / sqrt(its_energy), 0)
        takes_over = score > _SHORTER_LAG_WINS_ABOVE * favourite_score
        favourite = where(takes_over, best, favourite)
        favourite_score = where(takes_over, score, favourite_score)
    return favourite
