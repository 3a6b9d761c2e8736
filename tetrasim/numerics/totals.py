"""`total` of many vectors of 64 lanes at once: the same sums, with fewer shuffles."""

from tetrasim.numerics.jit import inline
from tetrasim.numerics.vectors import LANES, Pointer, Vector, fold_pair, rearrange

SUMS_AT_ONCE = LANES // 2  # pairs of them

_fold_16, _fold_8, _fold_4, _fold_2 = (fold_pair(size) for size in (16, 8, 4, 2))
_quarter_0, _quarter_1, _quarter_2, _quarter_3 = (
    rearrange(range(n, n + LANES)) for n in range(0, 4 * LANES, LANES)
)
_even, _odd = rearrange(range(0, LANES, 2)), rearrange(range(1, LANES, 2))


@inline
def _fold_wide(x: Vector) -> Vector:
    return (_quarter_0(x) + _quarter_2(x)) + (_quarter_1(x) + _quarter_3(x))


@inline
def begin_totals(a: Vector, b: Vector) -> Vector:
    """The sums of two vectors, half done."""
    return _fold_16(_fold_wide(a), _fold_wide(b))


@inline
def finish_totals(halves: Pointer) -> tuple[Vector, Vector]:
    """From eight results of `begin_totals`, the totals of each `a` and those of each `b`."""
    first = _fold_4(_fold_8(halves[0], halves[1]), _fold_8(halves[2], halves[3]))
    last = _fold_4(_fold_8(halves[4], halves[5]), _fold_8(halves[6], halves[7]))
    sums = _fold_2(first, last)
    return _even(sums), _odd(sums)
