"""Channel coding of TETRA speech (TCH/S, EN 300 395-2), bit for bit as the reference programs do it.

Two frames of 137 bits share a slot of 432 channel bits. In a *stolen* slot signalling has the
first half, and the second frame alone is coded into the other. Soft values run from -127 (surely
a 1) to 127 (surely a 0).
"""

import functools
from typing import NamedTuple

import numpy as np

from tetrasim.link.crc import crc_matrix
from tetrasim.link.tetra.convolutional import GENERATORS, MEMORY, encode
from tetrasim.link.tetra.etsi_files import SLOT_BITS, SPEECH_BITS

# The speech bits B1 to B137 by sensitivity: unprotected, protected, and protected with a CRC.
CLASSES = (
    (
        *(*range(35, 44), 47, 48, 56, *range(61, 71), 74, 75, 83, *range(88, 98), 101, 102, 110),
        *(*range(115, 125), 128, 129, 137),
    ),
    (
        *(58, 85, 112, 54, 81, 108, 135, 50, 77, 104, 131, 45, 72, 99, 126, 55, 82, 109, 136, 5),
        *(13, 34, 8, 16, 17, *range(22, 27), 6, 14, 7, 15, 60, 87, 114, 46, 73, 100, 127, 44, 71),
        *(98, 125, 33, 49, 76, 103, 130, 59, 86, 113, 57, 84, 111),
    ),
    (
        *(*range(18, 22), 31, 32, 53, 80, 107, 134, *range(1, 5), *range(9, 13), *range(27, 31)),
        *(52, 79, 106, 133, 51, 78, 105, 132),
    ),
)
_BATCH = 2048  # slots, so that the work stays in the cache


class _Layout(NamedTuple):
    """Where each bit goes, in a normal or a stolen slot."""

    order: np.ndarray  # of the slot's 274 speech bits, by class
    unprotected: int
    checks: np.ndarray  # (check bits, class 2 bits): each check bit is the parity of a row's bits
    steps: int  # of the convolutional code, with its tail
    kept: np.ndarray  # of its outputs, numbered 3 * step + generator
    places: np.ndarray  # in the slot, of the unprotected bits and then the kept ones


@functools.cache
def _layout(stolen: bool) -> _Layout:
    by_class = np.concatenate(CLASSES) - 1
    frames = 1 if stolen else 2
    unprotected, class_1, class_2 = (frames * len(bits) for bits in CLASSES)
    if stolen:
        order, checks = SPEECH_BITS + by_class, crc_matrix(class_2, 0b10011)
        places = SLOT_BITS // 2 + 101 * np.arange(1, 217) % 216
    else:
        order = np.column_stack([by_class, SPEECH_BITS + by_class]).ravel()
        checks = crc_matrix(class_2, 0b10001001)
        checks = np.vstack([checks, (1 + checks.sum(axis=0)) % 2])  # and the parity of everything
        places = np.arange(SLOT_BITS) % 18 * 24 + np.arange(SLOT_BITS) // 18
    t = np.arange(class_1 + class_2 + len(checks) + MEMORY)
    strong = t >= class_1
    third = strong & ((t - class_1) % (8 if stolen else 4) == 0)
    kept = np.flatnonzero(np.column_stack([t >= 0, strong | (t % 2 == 0), third]))
    return _Layout(order, unprotected, checks.astype(np.float32), len(t), kept, places)


def _check_bits(ordered: np.ndarray, layout: _Layout) -> np.ndarray:
    sums = layout.checks @ ordered[-layout.checks.shape[1] :].astype(np.float32)
    return sums.astype(np.uint8) & 1


def _encode(speech: np.ndarray, layout: _Layout) -> np.ndarray:
    """Here and in `_decode`, a row is one bit and a column one slot."""
    ordered = speech[layout.order]
    plain, protected = ordered[: layout.unprotected], ordered[layout.unprotected :]
    coded = encode(np.concatenate([protected, _check_bits(ordered, layout)]))
    slots = np.zeros((SLOT_BITS, speech.shape[1]), np.uint8)
    slots[layout.places] = np.concatenate([plain, coded[layout.kept]])
    return slots


def _decode(soft: np.ndarray, layout: _Layout) -> tuple[np.ndarray, np.ndarray]:
    from tetrasim.link.tetra.viterbi import (
        decode,  # here, so that `codec protect` starts without Numba
    )

    received = soft[layout.places]
    weights = np.zeros((layout.steps * len(GENERATORS), soft.shape[1]), np.int16)
    weights[layout.kept] = 2 * received[layout.unprotected :].astype(np.int16) - 1
    decided = np.vstack([received[: layout.unprotected] < 0, decode(weights)])
    ordered, checks = np.split(decided[:-MEMORY], [len(layout.order)])
    speech = np.zeros((2 * SPEECH_BITS, soft.shape[1]), np.uint8)
    speech[layout.order] = ordered
    return speech, (_check_bits(ordered, layout) != checks).any(axis=0)


def _batches(stolen: np.ndarray) -> list[tuple[np.ndarray, _Layout]]:
    groups = [(np.flatnonzero(stolen == kind), _layout(kind)) for kind in (False, True)]
    return [
        (slots[i : i + _BATCH], layout)
        for slots, layout in groups
        for i in range(0, len(slots), _BATCH)
    ]


def protect(frames: np.ndarray, stolen: np.ndarray | bool = False) -> np.ndarray:
    """Soft values (slots, 432) for frames (count, 137). A last frame with no partner is doubled.

    The stolen half of a slot is 0.
    """
    pairs = np.concatenate([frames, frames[len(frames) // 2 * 2 :]]).reshape(-1, 2 * SPEECH_BITS)
    soft = np.empty((len(pairs), SLOT_BITS), np.int8)
    stolen = np.broadcast_to(stolen, len(pairs))
    for slots, layout in _batches(stolen):
        bits = _encode(pairs[slots].T.astype(np.uint8, order="C"), layout)
        soft[slots] = (127 + 2 * bits).view(np.int8).T  # 129 is -127
    soft[stolen, : SLOT_BITS // 2] = 0
    return soft


def recover(soft: np.ndarray, stolen: np.ndarray | bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The frames (2 * slots, 137) and their bad-frame flags. Errors outside class 2 go unnoticed."""
    pairs = np.empty((len(soft), 2 * SPEECH_BITS), np.uint8)
    bad = np.empty((len(soft), 2), bool)
    stolen = np.broadcast_to(stolen, len(soft))
    for slots, layout in _batches(stolen):
        speech, failed = _decode(np.ascontiguousarray(soft[slots].T), layout)
        pairs[slots], bad[slots] = speech.T, failed[:, None]
    bad[:, 0] |= stolen
    return pairs.reshape(-1, SPEECH_BITS), bad.ravel()
