"""Cutting a recorder's log into its transmissions, without their beeps and squelch tails."""

import numpy as np
from scipy import ndimage

from tetrasim.audio.spectra import BIN_HZ, HOP, RATE, power_spectra
from tetrasim.calibration.activity import SPEECH_BAND, speech_frames, widened
from tetrasim.numerics.arrays import runs

_SECOND = RATE // HOP  # lengths are in frames
_SHORTEST_LOG, _LEAST_IDLE = 30 * _SECOND, 0.1  # and the share of it in gaps of a second or more
_PART, _MOST_PARTS = 600 * _SECOND, 6
_AT_FLOOR_DB, _SPEECH_ABOVE_DB = 2.5, 10
_SHORTEST_GAP, _TAIL, _SHORTEST_VOICED = 15, 15, 5
_LEAST_PAUSE, _MOST_PAUSE = 12, 35  # that are kept on each side of speech
_LOWEST_TONE_HZ, _TONE_BINS, _TONE_SHARE, _TONE_EDGE = 520, 5, 0.98, 3
_STEADY = 0.03  # of the power, from frame to frame


def _at_floor(levels: np.ndarray, shortest: int) -> np.ndarray:
    """Where only the recorder's own noise is heard, for so long at least."""
    low = levels < np.percentile(levels, 5) + _AT_FLOOR_DB
    return ndimage.binary_opening(low, np.ones(shortest))


def is_log(levels: np.ndarray) -> bool:
    """Whether a recording with these frame levels is long, and idle for some of the time."""
    return len(levels) >= _SHORTEST_LOG and _at_floor(levels, _SECOND).mean() >= _LEAST_IDLE


def _tones(x: np.ndarray) -> np.ndarray:
    """Nearly all is in one narrow, steady peak, above a voice's strongest harmonics."""
    power = power_spectra(x)
    bands = _TONE_BINS * ndimage.uniform_filter1d(power[:, BIN_HZ > _LOWEST_TONE_HZ], _TONE_BINS)
    peaks = bands.max(axis=1)
    narrow = peaks > _TONE_SHARE * power[:, SPEECH_BAND].sum(axis=1)
    steady = narrow & np.roll(narrow, 1) & (abs(peaks - np.roll(peaks, 1)) < _STEADY * peaks)
    return widened(ndimage.binary_propagation(steady, mask=narrow), _TONE_EDGE)


def turns(x: np.ndarray, levels: np.ndarray, audible: np.ndarray) -> list[np.ndarray]:
    """The speech of each transmission, with pauses in which the radio is still heard.

    Of a log of many hours, parts from all over it are taken. `audible` is false in digital silence.
    """
    starts = range(0, len(levels), _PART)
    busy = [n for n in starts if np.ptp(levels[n : n + _PART]) > _SPEECH_ABOVE_DB]
    found = []
    for start in busy[:: 1 + len(busy) // _MOST_PARTS]:
        frames = slice(start, start + _PART)
        if len(part := x[start * HOP :][: _PART * HOP]) >= RATE and audible[frames].any():
            found += _turns_in(part, levels[frames], audible[frames])
    return found


def _turns_in(x: np.ndarray, levels: np.ndarray, audible: np.ndarray) -> list[np.ndarray]:
    tones = _tones(x)[: len(levels)]
    loud = levels > np.percentile(levels[audible], 5) + _SPEECH_ABOVE_DB
    gaps = _at_floor(levels, _SHORTEST_GAP)
    gaps[[0, -1]] = True
    keyed = ~widened(gaps, _TAIL)
    voiced = speech_frames(x)[: len(levels)] & loud & keyed & ~tones
    voiced = ndimage.binary_opening(voiced, np.ones(_SHORTEST_VOICED))
    # A radio that is as quiet as the recorder has its pauses taken for gaps, so some always stay.
    kept = widened(voiced, _LEAST_PAUSE) | (widened(voiced, _MOST_PAUSE) & keyed)
    found = []
    for start, end in runs(kept & audible):
        frames = x[start * HOP :][: (end - start) * HOP]
        found.append(frames[np.repeat(~tones[start:end], HOP)[: len(frames)]])
    return found
