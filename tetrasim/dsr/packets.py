"""Which frames each packet carries, and its octets.

The plain packet is the frame pair of RFC 3557. Replicas, the interleaver and the double stream
follow A. M. Gómez, A. M. Peinado, V. Sánchez and A. J. Rubio, "An Integrated Scheme for Robust
Distributed Speech Recognition over Lossy Packet Networks".
"""

import math
from typing import NamedTuple

import numpy as np

from tetrasim.link.crc import crc_matrix

_DATA_BITS, _CRC_BITS, _CRC_POLYNOMIAL = 88, 4, 0b10011
_SPREAD = 4


# Data and check bits both start at the highest power. RFC 3557 leaves this open.
_CRC = crc_matrix(_DATA_BITS, _CRC_POLYNOMIAL)[::-1, ::-1].T.astype(np.float32)


class Slot(NamedTuple):
    """A field of every packet: the quantiser, and for each packet the frame, or -1 for none."""

    quantiser: str
    frames: np.ndarray


def sending_order(side: int) -> np.ndarray:
    """The frame at each position of an interleaved block of side² frames."""
    i, j = np.divmod(np.arange(side * side), side)
    return (side - 1 - j) * side + i


class Layout(NamedTuple):
    """`reach` is how many frames of 10 ms a description may travel from its own packet."""

    replica_bits: int = 0
    interleaved: bool = False
    spread: bool = False
    reach: int = 0

    @property
    def has_crc(self) -> bool:
        return not (self.replica_bits or self.spread)

    @property
    def octets(self) -> int:
        return 13 if self.replica_bits == 8 or self.spread else 12

    def slots(self, frame_count: int) -> list[Slot]:
        """The fields, in the order of their bits. Copies of the last frame fill up blocks and pairs."""
        side = round(0.5 + math.sqrt(self.reach + 0.25)) if self.interleaved else 1
        blocks = np.arange(0, frame_count, side * side)
        order = (blocks[:, None] + sending_order(side)).ravel()
        order = np.minimum(
            np.append(order, [frame_count] * (len(order) % 2)), frame_count - 1
        ).astype(int)
        first = np.arange(0, len(order), 2)

        def at(offset: int) -> np.ndarray:
            return np.where(
                (first + offset >= 0) & (first + offset < frame_count), first + offset, -1
            )

        if self.spread:  # evenly over the reach, and by turns the first and the second of a pair
            offsets = (
                2 * np.linspace(-self.reach / 2, self.reach / 2, _SPREAD).round()
                + np.arange(_SPREAD) % 2
            )
            return [Slot(f"spread{i}", at(int(offset))) for i, offset in enumerate(offsets)]
        slots = [Slot("split", order[::2]), Slot("split", order[1::2])]
        replicas = [
            Slot(f"replica{self.replica_bits}", at(o)) for o in (-self.reach, 1 + self.reach)
        ]
        return slots + replicas * bool(self.replica_bits)


def _crc(bits: np.ndarray) -> np.ndarray:
    return (bits[:, :_DATA_BITS] @ _CRC).astype(np.uint8) & 1


def _places(widths: list[int]) -> np.ndarray:
    return np.concatenate([np.arange(width) for width in widths])


def pack(indices: np.ndarray, widths: list[int], layout: Layout) -> np.ndarray:
    """Octets (packets, 12 or 13) from indices. Octets and indices both start at their lowest bit."""
    bits = (indices.repeat(widths, axis=1) >> _places(widths) & 1).astype(np.uint8)
    return np.packbits(
        np.hstack([bits, _crc(bits)]) if layout.has_crc else bits, axis=1, bitorder="little"
    )


def unpack(octets: np.ndarray, widths: list[int], layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """The indices, and which packets fail their CRC."""
    bits = np.unpackbits(octets, axis=1, bitorder="little")
    values = bits[:, : sum(widths)].astype(np.int64) << _places(widths)
    indices = np.add.reduceat(values, np.cumsum(widths) - widths, axis=1)
    checks = bits[:, _DATA_BITS : _DATA_BITS + _CRC_BITS]
    return indices, (_crc(bits) != checks).any(axis=1) & layout.has_crc
