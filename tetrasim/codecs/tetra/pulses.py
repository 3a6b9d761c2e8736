"""The algebraic codebook: four signed pulses, their shaping response and their search.

Pulse 0 takes any even position and has amplitude sqrt(2). Pulses 1 to 3 have amplitudes -1, +1, -1
and take the eight positions 8k + 2, 8k + 4 and 8k + 6, their *tracks*. The shift bit moves all.
"""

import numpy as np

from tetrasim.codecs.tetra.constants import (
    ORDER,
    PADDED,
    PULSES,
    SHIFT,
    SIGN,
    SUBFRAME,
    WIDE,
)
from tetrasim.codecs.tetra.filters import convolve, expand, powers, respond, reverse, trim
from tetrasim.numerics.jit import inline, step
from tetrasim.numerics.vectors import (
    Pointer,
    Vector,
    address,
    as_bits,
    count_set,
    fill,
    floats,
    integers,
    largest,
    load,
    maximum,
    rearrange,
    smallest,
    store,
    vectors,
    where,
    zeros,
)

_ALPHA = np.float32(2896 / 2048)  # the amplitude of pulse 0
_TWO = np.float32(2)
_SHAPING_ZEROS, _SHAPING_POLES = powers(0.75), powers(0.85)
_TERMS = ORDER + 1
_ECHO = 0.8

_THRESHOLD = np.float32(0.586)
_BUDGET, _PAIR_COST, _TRIPLE_COST = 350, 4, 3

_TRACK = 8  # positions in a track
_EVEN = 4 * _TRACK  # even positions in a wide vector
_PHI_ROOM = _EVEN * _EVEN
_ALL_PAIRS = _EVEN * _TRACK
# The budget ends the search before these lists are full.
_PAIR_ROOM = (_BUDGET // _PAIR_COST + 1) * _TRACK
_TRIPLE_ROOM = _BUDGET // _TRIPLE_COST + 2 * _TRACK

# The search keeps even positions in *track order*, so that a track is eight neighbouring lanes.
_POSITIONS = [8 * k + 2 * track for track in range(4) for k in range(_TRACK)]
_LANE = np.argsort(_POSITIONS)  # of position 2p
_even = rearrange(_POSITIONS)
_odd = rearrange(m + 1 for m in _POSITIONS)
_two_later = rearrange(_POSITIONS.index(m + 2) if m + 2 < WIDE else -1 for m in _POSITIONS)
_track_1, _track_2, _track_3 = (rearrange(range(t * _TRACK, (t + 1) * _TRACK)) for t in (1, 2, 3))
# Row b lists the bits that are set in b, so admitted positions are gathered without branches.
_SET_BITS = np.array(
    [sorted(range(_TRACK), key=lambda k: -(bits >> k & 1)) for bits in range(256)], np.int8
)


@step
def shaping_response(a: Pointer, f: Pointer) -> None:
    """The impulse response of A(z/0.75) / A(z/0.85), for a block of frames in lanes."""
    numerator, denominator = vectors(_TERMS), vectors(_TERMS)
    expand(a, _SHAPING_ZEROS, numerator)
    expand(a, _SHAPING_POLES, denominator)
    respond(denominator, numerator, _TERMS, f)


@step
def add_echoes(response: Vector, period: int) -> Vector:
    """Filter by 1 / (1 - 0.8 z^-period). At most three echoes fit into a subframe."""
    if period >= SUBFRAME:
        return response
    padded = zeros(PADDED) + WIDE
    store(padded, response)
    gain = _ECHO
    for echo in range(1, 4):
        response += gain * load(padded - min(echo * period, WIDE), WIDE)
        gain *= _ECHO
    return trim(response)


@step
def place_pulses(response: Vector, fields: Pointer) -> Vector:
    """The sum of four copies of a response, placed and signed as a subframe's fields say."""
    padded = zeros(PADDED) + WIDE
    store(padded, response)
    index, shifted = fields[PULSES], padded - fields[SHIFT]
    pulses = (
        _ALPHA * load(shifted - 2 * (index & 31), WIDE)
        - load(shifted - (8 * (index >> 5 & 7) + 2), WIDE)
        + load(shifted - (8 * (index >> 8 & 7) + 4), WIDE)
        - load(shifted - (8 * (index >> 11 & 7) + 6), WIDE)
    )
    return trim(pulses * (1 - 2 * fields[SIGN]))


@inline
def _correlate_response(h: Vector, phi: Pointer, diagonal: Pointer) -> None:
    """phi(m, m') at even positions: row m/2 holds all m', in track order."""
    # With r(m) = h(59 - m):  phi(m, m') = phi(m+2, m'+2) + r(m) r(m') + r(m+1) r(m'+1)
    r = floats(WIDE)
    store(r, reverse(h))
    r_even, r_odd = _even(reverse(h)), _odd(reverse(h))
    row = fill(0, _EVEN)
    for p in range(_EVEN - 1, -1, -1):
        row = _two_later(row) + (r[2 * p] * r_even + r[2 * p + 1] * r_odd)
        store(phi + p * _EVEN, row)
    for p in range(_EVEN):
        diagonal[_LANE[p]] = phi[p * _EVEN + _LANE[p]]


@inline
def _thresholds(mean: Vector) -> tuple[np.float32, np.float32]:
    """What a pair and a triple of pulses must exceed to be admitted."""
    nothing = np.float32(0)
    high = _ALPHA * max(largest(mean), nothing) - min(smallest(_track_1(mean)), nothing)
    low = _ALPHA * min(smallest(mean), nothing) - max(largest(_track_1(mean)), nothing)
    high_3 = high + max(largest(_track_2(mean)), nothing)
    low_3 = low + min(smallest(_track_2(mean)), nothing)
    return _THRESHOLD * max(high, -low), _THRESHOLD * max(high_3, -low_3)


@inline
def _append(numbers: Pointer, admitted: Vector, base: int) -> int:
    """Write `base` plus the number of each admitted lane, and return how many there are."""
    store(numbers, load(address(_SET_BITS) + _TRACK * as_bits(admitted), _TRACK) + base)
    return count_set(admitted)


@step
def search_pulses(target: Vector, h: Vector, fields: Pointer) -> None:
    """Set the pulse, sign and shift fields that maximise C^2 / D among the admitted triples.

    `h` is the response of the weighted synthesis filter to one shaped pulse. C is the correlation
    of the filtered pulses with the target, and D their energy.
    """
    phi, diagonal = floats(_PHI_ROOM), floats(_EVEN)
    _correlate_response(h, phi, diagonal)
    correlation = reverse(convolve(h, reverse(target)))  # d(m)
    d_even, d_odd = _even(correlation), _odd(correlation)
    d_mean = 0.5 * (d_even + d_odd)
    d, mean = floats(WIDE), floats(_EVEN)
    store(d, d_even)
    store(d + _EVEN, d_odd)
    store(mean, d_mean)
    pair_threshold, triple_threshold = _thresholds(d_mean)

    # Admitted pairs, numbered 8 * (m0 / 2) + k1, in the order of the search.
    pairs, pair_count = integers(_ALL_PAIRS), 0
    for p0 in range(SUBFRAME // 2):
        admitted = abs(_ALPHA * mean[_LANE[p0]] - _track_1(d_mean)) > pair_threshold
        pair_count += _append(pairs + pair_count, admitted, _TRACK * p0)

    # Admitted triples, numbered 8 * (place in `pairs`) + k2, until the budget is spent.
    triples, triple_count, budget = integers(_TRIPLE_ROOM), 0, _BUDGET
    shifts, c_triple = integers(_PAIR_ROOM), floats(_PAIR_ROOM)
    d_triple, d_last = floats(_PAIR_ROOM), floats(_PAIR_ROOM)
    for pair in range(pair_count):
        p0, k1, place = pairs[pair] >> 3, pairs[pair] & 7, _TRACK * pair
        lane_0, lane_1 = _LANE[p0], _TRACK + k1
        row_0, row_1 = phi + p0 * _EVEN, phi + (4 * k1 + 1) * _EVEN

        c_even = (_ALPHA * d[lane_0] - d[lane_1]) + _track_2(d_even)
        c_odd = (_ALPHA * d[_EVEN + lane_0] - d[_EVEN + lane_1]) + _track_2(d_odd)
        shifted = abs(c_odd) > abs(c_even)
        store(shifts + place, where(shifted, 1, 0))
        store(c_triple + place, where(shifted, c_odd, c_even))

        d_pair = _ALPHA * (_ALPHA * diagonal[lane_0] - _TWO * row_0[lane_1]) + diagonal[lane_1]
        cross = 2 * (_ALPHA * load(row_0, _EVEN) - load(row_1, _EVEN))
        store(d_triple + place, d_pair + (load(diagonal + 2 * _TRACK, _TRACK) + _track_2(cross)))
        store(d_last + place, load(diagonal + 3 * _TRACK, _TRACK) - _track_3(cross))

        admitted = abs(c_even + c_odd) > _TWO * triple_threshold
        found = _append(triples + triple_count, admitted, place)
        triple_count += found
        budget -= _TRIPLE_COST * found + _PAIR_COST
        if budget <= 0:
            # Drop the triples that would have begun with nothing left to spend.
            triple_count -= max(0, -(budget + _PAIR_COST)) // _TRIPLE_COST
            break

    # Each triple with the eight positions of pulse 3, one to a lane.
    best, peak = fill(0, _TRACK), fill(0, _TRACK)
    for i in range(triple_count):
        triple = triples[i]
        k2 = triple & 7
        c = c_triple[triple] - load(d + (shifts[triple] * _EVEN + 3 * _TRACK), _TRACK)
        with_pulse_2 = load(phi + ((4 * k2 + 2) * _EVEN + 3 * _TRACK), _TRACK)
        energy = d_triple[triple] + load(d_last + (triple - k2), _TRACK) - 2 * with_pulse_2
        score = c * c / energy
        best = where(score > peak, triple, best)
        peak = maximum(score, peak)

    fields[PULSES] = fields[SIGN] = fields[SHIFT] = 0
    if largest(peak) > 0:
        order = _TRACK * best + load(address(_SET_BITS), _TRACK)  # the earliest wins a tie
        winner = int(smallest(where(peak == largest(peak), order, np.inf)))
        triple, k3 = winner >> 3, winner & 7
        pair = pairs[triple >> 3]
        fields[PULSES] = pair >> 3 | (pair & 7) << 5 | (triple & 7) << 8 | k3 << 11
        fields[SHIFT] = shifts[triple]
        fields[SIGN] = c_triple[triple] < d[shifts[triple] * _EVEN + 3 * _TRACK + k3]
