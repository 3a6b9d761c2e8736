"""The search for a subframe's four pulses, which maximises C^2 / D.

C is the correlation of the filtered pulses with the target, a sum of d(m) at their positions. D is
their energy, a sum of phi(m, m'). Only pairs and then triples of pulses that already correlate well
are *admitted*, until a budget is spent. Each admitted triple is scored with every last pulse.

Pulse 0 is at 2 p0, and pulses 1 to 3 at the places k1, k2 and k3 of their tracks. A pair has the
number 8 p0 + k1. Even positions are kept in *track order*, so that a track is eight neighbours.
"""

from typing import TypeAlias

import numpy as np

from tetrasim.codecs.tetra.constants import PULSES, SHIFT, SIGN, SUBFRAME, WIDE
from tetrasim.codecs.tetra.filters import convolve, reverse
from tetrasim.codecs.tetra.pulses import ALPHA
from tetrasim.numerics.jit import inline, step
from tetrasim.numerics.vectors import (
    LANES,
    Pointer,
    Vector,
    address,
    as_bits,
    fill,
    floats,
    integers,
    largest,
    load,
    maximum,
    octets,
    rearrange,
    smallest,
    store,
    store_octets,
    where,
)

# Eight entries for each admitted pair: by k2 the shift (as an offset into d), C and D of the triple,
# and by k3 what pulse 3 adds to D with this pair.
Sums: TypeAlias = tuple[Pointer, Pointer, Pointer, Pointer]
Triples: TypeAlias = tuple[Pointer, Pointer]  # of each: its pair's place in the list, and k2

_TWO = np.float32(2)
_THRESHOLD = np.float32(0.586)
_BUDGET, _PAIR_COST, _TRIPLE_COST = 350, 4, 3

_TRACK = 8  # positions in a track
_EVEN = 4 * _TRACK  # even positions in a wide vector
_FIRST_PLACES = SUBFRAME // 2  # of pulse 0
_PHI_ROOM = _EVEN * _EVEN
_ALL_PAIRS = _EVEN * _TRACK
# The budget ends the search before these lists are full.
_PAIR_ROOM = (_BUDGET // _PAIR_COST + 1) * _TRACK
_TRIPLE_ROOM = _BUDGET // _TRIPLE_COST + 2 * _TRACK

# In this order, two samples on from the first register is the second one, without any shuffle.
_TRACK_ORDER = (0, 2, 1, 3)
_POSITIONS = [8 * k + 2 * track for track in _TRACK_ORDER for k in range(_TRACK)]
_TRACK_1, _TRACK_2, _TRACK_3 = (_TRACK * _TRACK_ORDER.index(track) for track in (1, 2, 3))
_LANE = np.argsort(_POSITIONS).astype(np.uint8)  # of position 2p
_PLACES = np.arange(_TRACK, dtype=np.float32)
_even, _odd = rearrange(_POSITIONS), rearrange(m + 1 for m in _POSITIONS)
_even_low, _even_high = rearrange(_POSITIONS[:LANES]), rearrange(_POSITIONS[LANES:])
_odd_low = rearrange(m + 1 for m in _POSITIONS[:LANES])
_odd_high = rearrange(m + 1 for m in _POSITIONS[LANES:])
_two_after_high = rearrange(
    _POSITIONS.index(m + 2) if m + 2 < WIDE else -1 for m in _POSITIONS[LANES:]
)
_track_1 = rearrange(range(_TRACK_1, _TRACK_1 + _TRACK))
_track_2 = rearrange(range(_TRACK_2, _TRACK_2 + _TRACK))

# Byte i of entry b is the i-th bit that is set in b, so admitted places are listed without branches.
_SET_BITS = (
    np.array(
        [sorted(range(_TRACK), key=lambda k: -(bits >> k & 1)) for bits in range(256)], np.uint8
    )
    .view(np.int64)[:, 0]
    .copy()
)
_BIT_COUNT = np.array([bits.bit_count() for bits in range(256)], np.uint8)
_EACH_BYTE = 0x0101_0101_0101_0101


@inline
def _correlate_response(h: Pointer, phi: Pointer, diagonal: Pointer) -> None:
    """phi(m, m') at even positions: row m/2 holds all m'. Both it and phi(m, m) are in track order."""
    # With r(m) = h(59 - m):  phi(m, m') = phi(m+2, m'+2) + r(m) r(m') + r(m+1) r(m'+1)
    r = reverse(load(h, WIDE))
    even_low, even_high, odd_low, odd_high = _even_low(r), _even_high(r), _odd_low(r), _odd_high(r)
    low = high = fill(0, LANES)
    for p in range(_FIRST_PLACES, _EVEN):
        store(phi + p * _EVEN, fill(0, _EVEN))
    for p in range(_FIRST_PLACES - 1, -1, -1):
        r0, r1 = h[SUBFRAME - 1 - 2 * p], h[SUBFRAME - 2 - 2 * p]
        low, high = (
            high + (r0 * even_low + r1 * odd_low),
            _two_after_high(low) + (r0 * even_high + r1 * odd_high),
        )
        store(phi + p * _EVEN, low)
        store(phi + (p * _EVEN + LANES), high)
    for p in range(_EVEN):
        diagonal[_LANE[p]] = phi[p * _EVEN + _LANE[p]]


@inline
def _thresholds(mean: Vector) -> tuple[np.float32, np.float32]:
    """What a pair and a triple of pulses must exceed to be admitted."""
    nothing = np.float32(0)
    high = ALPHA * max(largest(mean), nothing) - min(smallest(_track_1(mean)), nothing)
    low = ALPHA * min(smallest(mean), nothing) - max(largest(_track_1(mean)), nothing)
    high_3 = high + max(largest(_track_2(mean)), nothing)
    low_3 = low + min(smallest(_track_2(mean)), nothing)
    return _THRESHOLD * max(high, -low), _THRESHOLD * max(high_3, -low_3)


@inline
def _admit_pairs(mean: Vector, threshold: np.float32, pairs: Pointer) -> int:
    """List the admitted pairs in the order of the search, and return how many there are."""
    first, second = floats(_EVEN), _track_1(mean)
    store(first, ALPHA * mean)
    count = 0
    for p0 in range(_FIRST_PLACES):
        admitted = as_bits(abs(first[_LANE[p0]] - second) > threshold)  # a bit for each k1
        store_octets(pairs + count, _SET_BITS[admitted] + _EACH_BYTE * _TRACK * p0)
        count += _BIT_COUNT[admitted]
    return count


@inline
def _admit_triples(
    pairs: Pointer,
    pair_count: int,
    d: Pointer,
    threshold: np.float32,
    admitted: Pointer,
    sums: Sums,
) -> tuple[int, int]:
    """Go through the pairs until the budget is spent. Returns how many pairs and triples count.

    Each pair gets a bit in `admitted` for each k2, with that triple's shift and C.
    """
    shifts, c_triple, _, _ = sums
    even_2, odd_2 = load(d + _TRACK_2, _TRACK), load(d + (_EVEN + _TRACK_2), _TRACK)
    first = floats(WIDE)
    store(first, ALPHA * load(d, WIDE))
    count, budget = 0, _BUDGET
    for pair in range(pair_count):
        lane_0, lane_1 = _LANE[pairs[pair] >> 3], _TRACK_1 + (pairs[pair] & 7)
        c_even = (fill(first[lane_0], _TRACK) - d[lane_1]) + even_2
        c_odd = (fill(first[_EVEN + lane_0], _TRACK) - d[_EVEN + lane_1]) + odd_2
        shifted = abs(c_odd) > abs(c_even)
        store(shifts + _TRACK * pair, where(shifted, _EVEN, 0))
        store(c_triple + _TRACK * pair, where(shifted, c_odd, c_even))

        admitted[pair] = as_bits(abs(c_even + c_odd) > _TWO * threshold)
        count += _BIT_COUNT[admitted[pair]]
        budget -= _TRIPLE_COST * _BIT_COUNT[admitted[pair]] + _PAIR_COST
        if budget <= 0:
            # Drop the triples that would have begun with nothing left to spend.
            return pair + 1, count - max(0, -(budget + _PAIR_COST)) // _TRIPLE_COST
    return pair_count, count


@inline
def _list_triples(
    pairs: Pointer,
    pair_count: int,
    admitted: Pointer,
    phi: Pointer,
    diagonal: Pointer,
    sums: Sums,
    triples: Triples,
) -> None:
    """List the admitted triples, with their D and what each k3 adds to D with their pair."""
    _, _, d_triple, d_last = sums
    pair_of, k2_of = triples
    own_2, own_3 = load(diagonal + _TRACK_2, _TRACK), load(diagonal + _TRACK_3, _TRACK)
    count = 0
    for pair in range(pair_count):
        p0, k1 = pairs[pair] >> 3, pairs[pair] & 7
        lane_0, lane_1 = _LANE[p0], _TRACK_1 + k1
        row_0, row_1 = phi + p0 * _EVEN, phi + (4 * k1 + 1) * _EVEN
        d_pair = ALPHA * (ALPHA * diagonal[lane_0] - _TWO * row_0[lane_1]) + diagonal[lane_1]
        with_2 = ALPHA * load(row_0 + _TRACK_2, _TRACK) - load(row_1 + _TRACK_2, _TRACK)
        with_3 = ALPHA * load(row_0 + _TRACK_3, _TRACK) - load(row_1 + _TRACK_3, _TRACK)
        store(d_triple + _TRACK * pair, d_pair + (own_2 + 2 * with_2))
        store(d_last + _TRACK * pair, own_3 - 2 * with_3)

        store_octets(pair_of + count, _EACH_BYTE * pair)
        store_octets(k2_of + count, _SET_BITS[admitted[pair]])
        count += _BIT_COUNT[admitted[pair]]


@inline
def _best_of(count: int, d: Pointer, phi: Pointer, sums: Sums, triples: Triples) -> int:
    """8 times the winning triple's place in the list, plus k3; or -1 if none scores above zero."""
    shifts, c_triple, d_triple, d_last = sums
    pair_of, k2_of = triples
    number = load(address(_PLACES), _TRACK)  # each lane has one position of pulse 3
    best, peak = fill(-1, _TRACK), fill(0, _TRACK)
    for i in range(count):
        place, k2 = _TRACK * pair_of[i], k2_of[i]
        c = c_triple[place + k2] - load(d + (shifts[place + k2] + _TRACK_3), _TRACK)
        with_2 = load(phi + ((4 * k2 + 2) * _EVEN + _TRACK_3), _TRACK)
        energy = d_triple[place + k2] + load(d_last + place, _TRACK) - 2 * with_2
        score = c * c / energy
        best = where(score > peak, number, best)
        peak = maximum(score, peak)
        number += _TRACK
    return int(smallest(where(peak == largest(peak), best, np.inf)))  # the earliest wins a tie


@step
def search_pulses(target: Vector, h: Pointer, fields: Pointer) -> None:
    """Set the pulse, sign and shift fields.

    `h` is the padded response of the weighted synthesis filter to one shaped pulse.
    """
    backward, phi, diagonal = floats(WIDE), floats(_PHI_ROOM), floats(_EVEN)
    store(backward, reverse(target))
    _correlate_response(h, phi, diagonal)  # first, since it need not wait for the target
    correlation = reverse(convolve(h, backward))
    d = floats(WIDE)  # at the even positions, then at the odd ones
    store(d, _even(correlation))
    store(d + _EVEN, _odd(correlation))
    mean = 0.5 * (_even(correlation) + _odd(correlation))
    pair_threshold, triple_threshold = _thresholds(mean)

    pairs = octets(_ALL_PAIRS)
    pair_count = _admit_pairs(mean, pair_threshold, pairs)
    shifts, c_triple = integers(_PAIR_ROOM), floats(_PAIR_ROOM)
    sums = shifts, c_triple, floats(_PAIR_ROOM), floats(_PAIR_ROOM)
    pair_of, k2_of = triples = octets(_TRIPLE_ROOM), octets(_TRIPLE_ROOM)
    admitted = octets(_ALL_PAIRS)
    pair_count, count = _admit_triples(pairs, pair_count, d, triple_threshold, admitted, sums)
    _list_triples(pairs, pair_count, admitted, phi, diagonal, sums, triples)
    winner = _best_of(count, d, phi, sums, triples)

    fields[PULSES] = fields[SIGN] = fields[SHIFT] = 0
    if winner >= 0:
        pair, k2, k3 = pair_of[winner >> 3], k2_of[winner >> 3], winner & 7
        triple = _TRACK * pair + k2
        fields[PULSES] = pairs[pair] >> 3 | (pairs[pair] & 7) << 5 | k2 << 8 | k3 << 11
        fields[SHIFT] = shifts[triple] != 0
        fields[SIGN] = c_triple[triple] < d[shifts[triple] + _TRACK_3 + k3]
