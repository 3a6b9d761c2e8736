"""MFCCs as HTK computes them for MFCC_E_D_A_Z: 25 ms every 10 ms, 26 bands, a lifter of 22."""

import functools

import numpy as np

from tetrasim.audio.samples import FULL_SCALE
from tetrasim.frontend.cepstra import STATIC, Analysis, cepstra, cosines, observations
from tetrasim.numerics.arrays import frame_view

_BANDS, _LIFTER = 26, 22


@functools.cache
def _analysis(rate: int) -> Analysis:
    length = rate // 40
    mels = np.log1p(np.fft.rfftfreq(1 << (length - 1).bit_length(), 1 / rate) / 700)
    centres = np.linspace(0, mels[-1], _BANDS + 2)  # HTK's triangles are straight in mel
    filters = np.maximum(0, 1 - abs(mels[:, None] - centres[1:-1]) / centres[1])
    orders = np.arange(1, STATIC)
    lifter = 1 + _LIFTER / 2 * np.sin(np.pi * orders / _LIFTER)
    transform = cosines(_BANDS, orders) * np.sqrt(2 / _BANDS) * lifter
    window, filters, transform = (
        a.astype(np.float32) for a in (np.hamming(length), filters, transform)
    )
    return Analysis(0.97, window, filters, False, 0.0, 0.0, transform)


def _static(x: np.ndarray, rate: int) -> np.ndarray:
    analysis, hop = _analysis(rate), round(rate / 100)
    firsts = frame_view(x, len(analysis.window), hop)[:, 0]  # HTK takes these for the sample before
    return cepstra(x, hop, firsts, analysis)


def htk(x: np.ndarray, rate: int) -> np.ndarray:
    """c1 to c12 and the log energy, less their means, with deltas and accelerations."""
    return observations(_static(x, rate))


def for_htk_files(x: np.ndarray, rate: int) -> np.ndarray:
    """The same of audio in ±1, but as HTK's own _Z has it, which leaves the energy its mean."""
    static = _static(x * FULL_SCALE, rate)
    features = observations(static)
    features[:, STATIC - 1] = static[:, -1]
    return features
