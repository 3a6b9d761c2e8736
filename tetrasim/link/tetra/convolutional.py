"""The traffic channel's convolutional code, of rate 1/3 before it is punctured."""

from tetrasim.numerics.jit import inline
from tetrasim.numerics.vectors import Pointer

MEMORY = 4
GENERATORS = ((0, 1, 2, 3, 4), (0, 1, 3, 4), (0, 2, 4))  # the delays that each output adds up
OUTPUTS = len(GENERATORS)
SLOTS = 32  # that are coded side by side. A *word* has one bit of each.

_FIRST, _SECOND, _THIRD = GENERATORS


@inline
def _output(u: Pointer, delays: tuple[int, ...]) -> int:
    word = 0
    for delay in delays:
        word ^= u[-delay]
    return word


@inline
def encode(u: Pointer, steps: int, coded: Pointer) -> None:
    """Three words for each of `u`, before which there must be `MEMORY` zeros."""
    for t in range(steps):
        coded[OUTPUTS * t] = _output(u + t, _FIRST)
        coded[OUTPUTS * t + 1] = _output(u + t, _SECOND)
        coded[OUTPUTS * t + 2] = _output(u + t, _THIRD)
