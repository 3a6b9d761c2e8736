"""A slot's way through the air: scrambling, the burst, pi/4-DQPSK and differential detection.

The burst is that of the continuous downlink, with random bits outside the two blocks. The
standard prescribes no receiver; this one has no equaliser and no frequency error.
"""

import functools

import numpy as np

from tetrasim.link.etsi_files import SLOT_BITS
from tetrasim.link.propagation import BURST, REACH, RadioPath

_SYMBOLS = 255
_BLOCKS = slice(7, 115), slice(141, 249)  # the symbols that carry the slot's bits
_DATA = np.r_[_BLOCKS]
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


def _modulate(dibits: np.ndarray) -> np.ndarray:
    phases = np.cumsum(_TURNS[dibits], axis=1, dtype=np.uint8) & 7
    symbols = np.zeros((len(dibits), 2, BURST + 2 * REACH), np.float32)
    for part, points in enumerate(_POINTS):
        symbols[:, part, REACH : REACH + _SYMBOLS] = points.take(phases)
    return symbols


def _detect(received: np.ndarray) -> np.ndarray:
    """z(k) = r(k) r*(k-1). Its size tells the decoder of fades, so it is not normalised."""
    (re, im), (re_before, im_before) = (
        received[:, :, at].swapaxes(0, 1) for at in (_DATA, _DATA - 1)
    )
    z = np.stack([im * re_before - re * im_before, re * re_before + im * im_before], axis=-1)
    size = np.ceil(abs(z) * _SOFT_SCALE).clip(1, 127)  # never 0, which would lose the sign
    return np.copysign(size, z).astype(np.int8).reshape(len(z), SLOT_BITS)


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
        multiframe, frame = np.divmod(first + np.arange(len(scrambled)), _TRAFFIC_FRAMES)
        starts = _FRAME_SYMBOLS * ((_TRAFFIC_FRAMES + 1) * multiframe + frame)
        dibits = rng.integers(0, 4, (len(starts), _SYMBOLS), np.uint8)
        dibits[:, _DATA] = 2 * scrambled[:, ::2] + scrambled[:, 1::2]

        received = np.zeros((len(starts), 2, BURST), np.float32)
        if es_n0_db is not None:
            rng.standard_normal(dtype=np.float32, out=received)
            received *= (10 ** (-es_n0_db / 10) / 2) ** 0.5
        wanted.add(_modulate(dibits), starts, received)
        if interferer:
            interferer.add(_modulate(rng.integers(0, 4, dibits.shape, np.uint8)), starts, received)
        soft[first : first + _BATCH] = _detect(received) * (1 - 2 * scrambler.view(np.int8))
    return soft
