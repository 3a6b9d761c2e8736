"""How much of the sent waveform an overdriven radio destroys, which band levels do not show.

Hard clipping fills a vowel's bands with about the power that they had, but with other phases. A
filter or a changing gain leaves the phase between the two sides steady from frame to frame, and
distortion does not.
"""

import numpy as np
from scipy import ndimage

from tetrasim.audio.spectra import BIN_HZ, complex_spectra, decibels
from tetrasim.calibration.source import FIT_HOP

_EDGES_HZ = (350, 700, 1200, 2000, 3000)
_GROUPS = (np.digitize(BIN_HZ, _EDGES_HZ)[:, None] == np.arange(1, len(_EDGES_HZ))).astype("f4")
_LOUD_DB = 15  # below the loudest nearby frame; in the others, the radio's noise turns the phase
_NEARBY = 60  # frames
_LEAST = 0.02  # less distortion than this is not told apart
_WEIGHT = 2.5  # of each group against one band's level


class Distortion:
    """Measures it in dB, for a few groups of bands in each of some frames of the source."""

    def __init__(self, source: np.ndarray, frames: np.ndarray) -> None:
        spectra = complex_spectra(source, FIT_HOP)
        levels = decibels(np.square(abs(spectra)).sum(axis=1))
        loud = levels > ndimage.maximum_filter1d(levels, 2 * _NEARBY + 1) - _LOUD_DB
        loud[:-1] &= loud[1:]
        loud[-1] = False
        self._rows, self._count = np.flatnonzero(loud[frames]), len(frames)
        self._frames = frames[self._rows]
        self._turn = spectra[self._frames].conj() * spectra[self._frames + 1]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        now, then = (complex_spectra(x, FIT_HOP, self._frames + later) for later in (0, 1))
        turns = now * then.conj() * self._turn
        # The root keeps one strong harmonic from speaking for its whole group.
        weights = np.sqrt(abs(turns)) + np.float32(1e-15)
        steadiness = (turns.real / weights) @ _GROUPS / (weights @ _GROUPS)
        result = np.zeros((self._count, _GROUPS.shape[1]), np.float32)
        result[self._rows] = _WEIGHT * decibels(1 - steadiness + _LEAST)
        return result
