"""A slot's way through the air: scrambling, the burst, pi/4-DQPSK and differential detection.

The burst is that of the continuous downlink, with random bits outside the two blocks. The
standard prescribes no receiver; this one has no equaliser and no frequency error.
"""

import functools
import math

import numpy as np

from tetrasim.audio.levels import amplitude, mix_in
from tetrasim.audio.noises import hiss
from tetrasim.link.tetra.etsi_files import SLOT_BITS
from tetrasim.link.tetra.propagation import BURST, REACH, SYMBOL_RATE, RadioPath
from tetrasim.numerics.jit import inline, kernel
from tetrasim.numerics.vectors import address

_SYMBOLS = 255
_BLOCK_STARTS, _BLOCK_SYMBOLS = (7, 141), 108  # the symbols that carry the slot's bits
_BLOCK_BITS = 2 * _BLOCK_SYMBOLS
_TRAFFIC_FRAMES, _FRAME_SYMBOLS = 17, 1020  # the 18th frame of a multiframe carries control
_TURNS = np.array([1, 3, 7, 5], np.uint8)  # eighths of a circle, for the bits 00, 01, 10, 11
_POINTS = np.array([f(np.arange(8) * np.pi / 4) for f in (np.cos, np.sin)], np.float32)
_SCRAMBLER_DELAYS = (1, 2, 4, 5, 7, 8, 10, 11, 12, 16, 22, 23, 26, 32)
_SOFT_SCALE = 64
_BATCH = 128


@functools.cache
def scrambling_sequence() -> np.ndarray:
    """The 432 bits for the country, network and colour codes 0. Which codes has no audible effect."""
    p = [1, 1] + [0] * 30
    for _ in range(SLOT_BITS):
        p.append(sum(p[-delay] for delay in _SCRAMBLER_DELAYS) % 2)
    return np.array(p[32:], np.uint8)


@kernel
def _modulate(bits: np.ndarray, symbols: np.ndarray) -> None:
    """From bursts (slots, bits) to symbols (slots, 2, REACH + BURST + REACH), real and imaginary."""
    for slot in range(len(bits)):
        phase = 0
        for k in range(_SYMBOLS):
            phase = phase + _TURNS[2 * bits[slot, 2 * k] + bits[slot, 2 * k + 1]] & 7
            symbols[slot, 0, REACH + k] = _POINTS[0, phase]
            symbols[slot, 1, REACH + k] = _POINTS[1, phase]


@inline
def _soft_value(z: float) -> float:
    size = min(max(np.ceil(abs(z) * np.float32(_SOFT_SCALE)), 1), 127)  # 0 would lose the sign
    return math.copysign(size, z)


@kernel
def _detect(received: np.ndarray, scrambler: np.ndarray, soft: np.ndarray) -> None:
    """z(k) = r(k) r*(k-1), unscrambled. Its size tells the decoder of fades, so it is not normalised."""
    for slot in range(len(soft)):
        for block, first in enumerate(_BLOCK_STARTS):
            re, im = address(received[slot, 0]) + first, address(received[slot, 1]) + first
            values = address(soft[slot]) + 2 * block * _BLOCK_SYMBOLS
            for k in range(_BLOCK_SYMBOLS):
                values[2 * k] = _soft_value(im[k] * re[k - 1] - re[k] * im[k - 1])
                values[2 * k + 1] = _soft_value(re[k] * re[k - 1] + im[k] * im[k - 1])
        for i in range(SLOT_BITS):
            soft[slot, i] = -soft[slot, i] if scrambler[i] else soft[slot, i]


def _bursts(
    count: int, rng: "np.random.Generator", payload: np.ndarray | None = None
) -> np.ndarray:
    """The symbols of `count` bursts, with random bits wherever there is no payload."""
    octets = rng.bit_generator.random_raw((count, 2 * BURST // 64)).view(np.uint8)
    bits = np.unpackbits(octets, axis=1)
    if payload is not None:
        for block, first in enumerate(_BLOCK_STARTS):
            own = payload[:, block * _BLOCK_BITS : (block + 1) * _BLOCK_BITS]
            bits[:, 2 * first : 2 * first + _BLOCK_BITS] = own
    _modulate(bits, symbols := np.zeros((count, 2, BURST + 2 * REACH), np.float32))
    return symbols


@functools.lru_cache(maxsize=64)
def _starts(first: int) -> np.ndarray:
    """The symbols at which a batch of traffic slots begin."""
    multiframe, frame = np.divmod(first + np.arange(_BATCH), _TRAFFIC_FRAMES)
    return _FRAME_SYMBOLS * ((_TRAFFIC_FRAMES + 1) * multiframe + frame)


def send(
    bits: np.ndarray,
    wanted: RadioPath,
    interferer: RadioPath | None,
    es_n0_db: float | None,
    rng: "np.random.Generator",
) -> np.ndarray:
    """The soft values (slots, 432) that arrive for the bits of consecutive traffic slots."""
    soft, scrambler = np.empty(bits.shape, np.int8), scrambling_sequence()
    for first in range(0, len(bits), _BATCH):
        scrambled = bits[first : first + _BATCH] ^ scrambler
        starts = _starts(first)[: len(scrambled)]
        received = np.zeros((len(starts), 2, BURST), np.float32)
        if es_n0_db is not None:
            noise = hiss(received.size, SYMBOL_RATE, rng)
            mix_in(received.ravel(), noise, amplitude(-es_n0_db) / math.sqrt(2))
        wanted.add(_bursts(len(starts), rng, scrambled), starts, received)
        if interferer:
            interferer.add(_bursts(len(starts), rng), starts, received)
        _detect(received, scrambler, soft[first : first + _BATCH])
    return soft
