"""`total` of many vectors of 64 lanes at once: the same sums, with fewer shuffles."""

from typing import Any

from tetrasim.numerics.jit import inline
from tetrasim.numerics.vectors import LANES, Pointer, Vector, load, merge, rearrange

SUMS_AT_ONCE = LANES // 2  # pairs of them


def _fold(lanes: list[int], half: int) -> Any:
    """Make a function that adds to these lanes of two vectors the ones `half` further on."""
    low, high = merge(lanes), merge(lane + half for lane in lanes)

    @inline
    def fold(a: Vector, b: Vector) -> Vector:
        return low(a, b) + high(a, b)

    return fold


def _within_fours(first: int, second: int) -> list[int]:
    """Two of every four lanes, from each vector. Shuffles that stay within four are the cheapest."""
    picks = first, second, LANES + first, LANES + second
    return [four + pick for four in range(0, LANES, 4) for pick in picks]


_fold_16 = _fold([lane for lane in range(2 * LANES) if lane % 16 < 8], 8)
_fold_8 = _fold([lane for lane in range(2 * LANES) if lane % 8 < 4], 4)
_fold_4, _fold_2 = _fold(_within_fours(0, 1), 2), _fold(_within_fours(0, 2), 1)
_quarter_0, _quarter_1, _quarter_2, _quarter_3 = (
    rearrange(range(n, n + LANES)) for n in range(0, 4 * LANES, LANES)
)
_of_a, _of_b = (rearrange(n for n in range(LANES) if n // 4 % 2 == side) for side in (0, 1))


@inline
def _fold_wide(x: Vector) -> Vector:
    return (_quarter_0(x) + _quarter_2(x)) + (_quarter_1(x) + _quarter_3(x))


@inline
def begin_totals(a: Vector, b: Vector) -> Vector:
    """The sums of two vectors, half done: a row of `LANES` floats."""
    return _fold_16(_fold_wide(a), _fold_wide(b))


@inline
def _two_rows(rows: Pointer, first: int) -> Vector:
    return _fold_8(load(rows + first * LANES, LANES), load(rows + (first + 4) * LANES, LANES))


@inline
def finish_totals(rows: Pointer) -> tuple[Vector, Vector]:
    """From eight rows of `begin_totals`, the totals of each `a` and those of each `b`."""
    first = _fold_4(_two_rows(rows, 0), _two_rows(rows, 1))
    last = _fold_4(_two_rows(rows, 2), _two_rows(rows, 3))
    sums = _fold_2(first, last)
    return _of_a(sums), _of_b(sums)
