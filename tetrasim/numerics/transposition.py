"""Transposing a square of floats whose rows each fill a register."""

from typing import Any

from tetrasim.numerics.jit import inline
from tetrasim.numerics.vectors import REGISTER, Pointer, load, merge, store, vectors


def _exchange(size: int) -> Any:
    """Make a step in which rows `size` apart trade blocks of `size` lanes across the diagonal."""
    lanes = range(REGISTER)
    upper = merge(REGISTER + n - size if n & size else n for n in lanes)
    lower = merge(REGISTER + n if n & size else n + size for n in lanes)

    @inline
    def exchange(rows: Pointer) -> None:
        for i in range(REGISTER):
            if not i & size:
                rows[i], rows[i + size] = (
                    upper(rows[i], rows[i + size]),
                    lower(rows[i], rows[i + size]),
                )

    return exchange


_exchange_1, _exchange_2, _exchange_4 = (_exchange(size) for size in (1, 2, 4))
_exchange_halves = _exchange(REGISTER // 2)


@inline
def transpose(source: Pointer, source_stride: int, target: Pointer, target_stride: int) -> None:
    """The strides are the distances between rows."""
    rows = vectors(REGISTER)
    for i in range(REGISTER):
        rows[i] = load(source + i * source_stride, REGISTER)
    _exchange_halves(rows)
    if REGISTER > 8:
        _exchange_4(rows)
    _exchange_2(rows)
    _exchange_1(rows)
    for i in range(REGISTER):
        store(target + i * target_stride, rows[i])
