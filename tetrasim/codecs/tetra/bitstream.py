"""The 137 bits of a frame: 23 unsigned fields, most significant bit first."""

import numpy as np

from tetrasim.codecs.tetra.constants import FIELDS, FRAME_BITS, SUBFRAMES
from tetrasim.numerics.jit import step
from tetrasim.numerics.vectors import Pointer

FIELD_BITS = (8, 9, 9) + (8, 14, 1, 1, 6) + (5, 14, 1, 1, 6) * (SUBFRAMES - 1)

_FIELD = np.repeat(np.arange(FIELDS), FIELD_BITS)
_PLACE = np.concatenate([np.arange(width)[::-1] for width in FIELD_BITS])


@step
def pack(fields: Pointer, bits: Pointer) -> None:
    """Write a frame's fields as bits, one to a byte."""
    for i in range(FRAME_BITS):
        bits[i] = fields[_FIELD[i]] >> _PLACE[i] & 1


@step
def unpack(bits: Pointer, fields: Pointer) -> None:
    """Read a frame's fields. Only the lowest bit of a byte counts, so every field is in range."""
    position = 0
    for field in range(FIELDS):
        value = 0
        for _ in range(FIELD_BITS[field]):
            value = 2 * value + (bits[position] & 1)
            position += 1
        fields[field] = value
