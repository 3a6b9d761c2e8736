"""The files of ETSI's TETRA programs: little-endian 16-bit words without a header."""

import logging

import numpy as np

from tetrasim.errors import FormatError

SPEECH_BITS = 137
SLOT_BITS = 432
_GROUPS, _GROUP_WORDS, _MARKER = 6, 115, 0x6B21
_SERIAL_WORDS = 1 + SPEECH_BITS
_MOSTLY = 0.9


def _words(data: bytes, per_block: int, block: str) -> np.ndarray:
    """The whole blocks. A capture may end inside one."""
    count = len(data) // (2 * per_block)
    if data and not count:
        raise FormatError(f"{len(data)} bytes are less than one {block} of {2 * per_block} bytes")
    return np.frombuffer(data, "<i2", count * per_block).reshape(-1, per_block)


def _warn_of_rest(size: int, words: np.ndarray, block: str) -> None:
    if rest := size - words.nbytes:
        logging.getLogger("tetrasim").warning(
            "The file ends inside a %s; its last %d bytes are left out.", block, rest
        )


def to_serial(bits: np.ndarray, bad: np.ndarray | None = None) -> bytes:
    """A serial file: for each frame the bad-frame flag, then its 137 bits, one to a word."""
    words = np.zeros((len(bits), _SERIAL_WORDS), "<i2")
    words[:, 1:] = bits
    if bad is not None:
        words[:, 0] = bad
    return words.tobytes()


def from_serial(data: bytes) -> tuple[np.ndarray, np.ndarray]:
    """The bits (frames, 137) and the bad-frame flags. As in ETSI's decoder, only 1 counts as 1."""
    words = _words(data, _SERIAL_WORDS, "frame")
    if words.size and np.mean(words >> 1 == 0) < _MOSTLY:
        raise FormatError("not a TETRA serial file, whose 16-bit words are 0 or 1")
    _warn_of_rest(len(data), words, "frame")
    return (words[:, 1:] == 1).view(np.uint8), words[:, 0] != 0


def to_slot_file(soft: np.ndarray) -> bytes:
    """What ``ccoder`` writes: six groups of a marker and 114 words a slot, with values in the low byte."""
    values = np.zeros((len(soft), _GROUPS * (_GROUP_WORDS - 1)), np.uint8)
    values[:, :SLOT_BITS] = soft.view(np.uint8)
    words = np.empty((len(soft), _GROUPS, _GROUP_WORDS), "<i2")
    words[:, :, 0] = _MARKER + np.arange(_GROUPS)
    words[:, :, 1:] = values.reshape(len(soft), _GROUPS, _GROUP_WORDS - 1)
    return words.tobytes()


def from_slot_file(data: bytes) -> np.ndarray:
    """The soft values (slots, 432). As in ETSI's decoder, all before the first marker is skipped."""
    start = data.find(_MARKER.to_bytes(2, "little")) if data else 0
    words = _words(data[max(start, 0) :], _GROUPS * _GROUP_WORDS, "slot") if start >= 0 else None
    if words is None or (words[:, 0] != _MARKER).any():
        raise FormatError("not a file of TETRA slots, each of which begins with 0x6B21")
    _warn_of_rest(len(data) - start, words, "slot")
    values = words.reshape(-1, _GROUPS, _GROUP_WORDS)[:, :4, 1:].astype(np.int8)
    return values.reshape(len(words), 4 * (_GROUP_WORDS - 1))[:, :SLOT_BITS]
