"""Channel coding of TETRA speech (TCH/S, EN 300 395-2), bit for bit as the reference programs do it.

Two frames of 137 bits share a slot of 432 channel bits. In a *stolen* slot signalling has the
first half, and the second frame alone is coded into the other. Soft values run from -127 (surely
a 1) to 127 (surely a 0).
"""

import functools
from typing import NamedTuple

import numpy as np

from tetrasim.link.crc import crc_matrix
from tetrasim.link.tetra.convolutional import MEMORY, OUTPUTS, SLOTS, encode
from tetrasim.link.tetra.etsi_files import SLOT_BITS, SPEECH_BITS
from tetrasim.link.tetra.viterbi import decode
from tetrasim.numerics.arrays import writable
from tetrasim.numerics.jit import inline, kernel
from tetrasim.numerics.vectors import Pointer, address, integers

# The speech bits B1 to B137 by sensitivity: unprotected, protected, and protected with a CRC.
CLASSES = (
    (
        *range(35, 44), 47, 48, 56, *range(61, 71), 74, 75, 83, *range(88, 98), 101, 102, 110,
        *range(115, 125), 128, 129, 137,
    ),
    (
        58, 85, 112, 54, 81, 108, 135, 50, 77, 104, 131, 45, 72, 99, 126, 55, 82, 109, 136, 5,
        13, 34, 8, 16, 17, *range(22, 27), 6, 14, 7, 15, 60, 87, 114, 46, 73, 100, 127, 44, 71,
        98, 125, 33, 49, 76, 103, 130, 59, 86, 113, 57, 84, 111,
    ),
    (
        *range(18, 22), 31, 32, 53, 80, 107, 134, *range(1, 5), *range(9, 13), *range(27, 31),
        52, 79, 106, 133, 51, 78, 105, 132,
    ),
)  # fmt: skip
_PAIR_BITS = 2 * SPEECH_BITS
_SURE = 127
_NORMAL_CRC, _STOLEN_CRC = 0b10001001, 0b10011  # X^7 + X^3 + 1, and X^4 + X + 1
_MOST_STEPS = 184
_ORDERED_ROOM = _PAIR_BITS + 16  # with the check bits and the tail
_CODED_ROOM = OUTPUTS * _MOST_STEPS
_WEIGHT_ROOM = _CODED_ROOM * SLOTS


class _Layout(NamedTuple):
    """Where each bit goes, in a normal or a stolen slot."""

    order: np.ndarray  # of the slot's 274 speech bits, by class
    checks: np.ndarray  # (check bits, class 2 bits): each check bit is the parity of a row's bits
    kept: np.ndarray  # of the convolutional code's outputs, numbered 3 * step + generator
    places: np.ndarray  # in the slot, of the unprotected bits and then the kept ones


def _class_order(stolen: bool) -> np.ndarray:
    """The two frames' bits take turns. A stolen slot has only the second frame."""
    first = np.concatenate(CLASSES) - 1
    second = SPEECH_BITS + first
    return second if stolen else np.column_stack([first, second]).ravel()


def _crc(class_2: int, stolen: bool) -> np.ndarray:
    if stolen:
        return crc_matrix(class_2, _STOLEN_CRC)
    checks = crc_matrix(class_2, _NORMAL_CRC)
    overall_parity = (1 + checks.sum(axis=0)) % 2  # of class 2 and of the checks
    return np.vstack([checks, overall_parity])


def _puncturing(class_1: int, steps: int, stolen: bool) -> np.ndarray:
    """Class 1 is sent at the rate 2/3, and the rest at 8/18, or 8/17 in a stolen slot."""
    t = np.arange(steps)
    is_strong = t >= class_1
    first = np.ones(steps, bool)
    second = is_strong | (t % 2 == 0)
    third = is_strong & ((t - class_1) % (8 if stolen else 4) == 0)
    return np.flatnonzero(np.column_stack([first, second, third]))


def _interleaving(stolen: bool) -> np.ndarray:
    if stolen:  # in steps of 101 around the second half
        half = SLOT_BITS // 2
        return half + 101 * np.arange(1, half + 1) % half
    row, column = np.divmod(np.arange(SLOT_BITS), 18)  # written by rows of 18, read by columns
    return 24 * column + row


@functools.cache
def _layout(stolen: bool) -> _Layout:
    _, class_1, class_2 = ((1 if stolen else 2) * len(bits) for bits in CLASSES)
    checks = _crc(class_2, stolen)
    kept = _puncturing(class_1, class_1 + class_2 + len(checks) + MEMORY, stolen)
    return _Layout(_class_order(stolen), checks, kept, _interleaving(stolen))


@inline
def _check_word(row: np.ndarray, class_2: Pointer) -> int:
    word = 0
    for i in range(len(row)):
        word ^= class_2[i] & -row[i]
    return word


@kernel
def _protect(
    pairs: np.ndarray,
    slots: np.ndarray,
    order: np.ndarray,
    checks: np.ndarray,
    kept: np.ndarray,
    places: np.ndarray,
    soft: np.ndarray,
) -> None:
    """Code the rows `slots` of `pairs` into those of `soft`. Other places are left as they are."""
    unprotected = len(places) - len(kept)
    protected = len(order) - unprotected
    speech, sent = integers(_PAIR_BITS), integers(SLOT_BITS)
    u, coded = integers(_ORDERED_ROOM) + MEMORY, integers(_CODED_ROOM)
    for first in range(0, len(slots), SLOTS):
        group = slots[first : first + SLOTS]
        for i in range(_PAIR_BITS):
            speech[i] = 0
        for k, slot in enumerate(group):
            for i in range(_PAIR_BITS):
                speech[i] |= (pairs[slot, i] & 1) << k

        steps = protected + len(checks) + MEMORY
        for t in range(-MEMORY, steps):  # zeros are the initial state, and the tail
            u[t] = speech[order[unprotected + t]] if 0 <= t < protected else 0
        for j in range(len(checks)):
            u[protected + j] = _check_word(checks[j], u + (protected - checks.shape[1]))
        encode(u, steps, coded)

        for i in range(len(places)):
            sent[places[i]] = speech[order[i]] if i < unprotected else coded[kept[i - unprotected]]
        for k, slot in enumerate(group):
            for i in range(SLOT_BITS - len(places), SLOT_BITS):
                (address(soft) + slot * SLOT_BITS)[i] = -_SURE if sent[i] >> k & 1 else _SURE


@kernel
def _recover(
    soft: np.ndarray,
    slots: np.ndarray,
    order: np.ndarray,
    checks: np.ndarray,
    kept: np.ndarray,
    places: np.ndarray,
    pairs: np.ndarray,
    bad: np.ndarray,
) -> None:
    """Decode the rows `slots` of `soft` into those of `pairs`, and flag failed checks in `bad`."""
    unprotected = len(places) - len(kept)
    weights, ordered, speech = integers(_WEIGHT_ROOM), integers(_ORDERED_ROOM), integers(_PAIR_BITS)
    for i in range(_WEIGHT_ROOM):
        weights[i] = 0
    for i in range(_PAIR_BITS):
        speech[i] = 0
    for first in range(0, len(slots), SLOTS):
        group = slots[first : first + SLOTS]
        for i in range(len(places)):
            received = address(soft) + places[i]
            if i < unprotected:
                ordered[i] = 0
                for k, slot in enumerate(group):
                    ordered[i] |= (received[slot * SLOT_BITS] < 0) << k
            else:
                row = weights + kept[i - unprotected] * SLOTS
                for k, slot in enumerate(group):
                    row[k] = 2 * received[slot * SLOT_BITS] - 1
        decode(weights, len(order) - unprotected + len(checks) + MEMORY, ordered + unprotected)

        failed, class_2 = 0, ordered + (len(order) - checks.shape[1])
        for j in range(len(checks)):
            failed |= ordered[len(order) + j] ^ _check_word(checks[j], class_2)
        for i in range(len(order)):
            speech[order[i]] = ordered[i]
        for k, slot in enumerate(group):
            bad[slot, 0] = bad[slot, 1] = failed >> k & 1
            for i in range(_PAIR_BITS):
                pairs[slot, i] = speech[i] >> k & 1


def _by_kind(stolen: np.ndarray | bool, count: int) -> list[tuple[np.ndarray, _Layout]]:
    """The numbers of the normal slots and of the stolen ones, with their layouts."""
    if not np.count_nonzero(stolen):
        return [(np.arange(count), _layout(False))]
    flags = np.broadcast_to(stolen, count)
    return [(np.flatnonzero(flags == kind), _layout(kind)) for kind in (False, True)]


def protect(frames: np.ndarray, stolen: np.ndarray | bool = False) -> np.ndarray:
    """Soft values (slots, 432) for frames (count, 137). A last frame with no partner is doubled.

    The stolen half of a slot is 0.
    """
    if len(frames) % 2:
        frames = np.concatenate([frames, frames[-1:]])
    pairs = writable(frames, np.uint8).reshape(len(frames) // 2, _PAIR_BITS)
    soft = np.zeros((len(pairs), SLOT_BITS), np.int8)
    for slots, layout in _by_kind(stolen, len(pairs)):
        _protect(pairs, slots, *layout, soft)
    return soft


def recover(soft: np.ndarray, stolen: np.ndarray | bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The frames (2 * slots, 137) and their bad-frame flags. Errors outside class 2 go unnoticed."""
    soft = writable(soft, np.int8).reshape(len(soft), SLOT_BITS)
    pairs = np.empty((len(soft), _PAIR_BITS), np.uint8)
    bad = np.empty((len(soft), 2), bool)
    for slots, layout in _by_kind(stolen, len(soft)):
        _recover(soft, slots, *layout, pairs, bad)
    bad[:, 0] |= stolen
    return pairs.reshape(-1, SPEECH_BITS), bad.ravel()
