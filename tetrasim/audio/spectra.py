"""Short-time spectra of 8 kHz audio, and the log-mel distance between two signals."""

import functools

import numpy as np
from scipy import fft

from tetrasim.numerics.arrays import frame_view, padded

RATE = 8000
HOP = 80  # 10 ms
FLOOR = 1e-10
_SIZE = 256
_WINDOW = np.pad(np.hanning(201)[:-1], 28).astype(np.float32)  # 25 ms
_LOWEST_HZ = 64
_BATCH = 256
BIN_HZ = np.fft.rfftfreq(_SIZE, 1 / RATE)


def _frames(x: np.ndarray, hop: int) -> np.ndarray:
    return frame_view(padded(x, _SIZE // 2, len(x) + _SIZE), _SIZE, hop)


def complex_spectra(x: np.ndarray, hop: int, only: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Those of `power_spectra`, with their phases."""
    return fft.rfft(_frames(x, hop)[only] * _WINDOW)


def power_spectra(
    x: np.ndarray, hop: int = HOP, only: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """An array (frames, 129), of all frames or `only` some. Frame t is centred on sample t * hop."""
    frames = _frames(x, hop)[only]
    power = np.empty((len(frames), len(BIN_HZ)), np.float32)
    for first in range(0, len(frames), _BATCH):
        squares = fft.rfft(frames[first : first + _BATCH] * _WINDOW).view(np.float32) ** 2
        np.add(squares[:, ::2], squares[:, 1::2], out=power[first : first + _BATCH])
    return power


@functools.cache
def mel_filters(bands: int = 23) -> np.ndarray:
    """An array (129, bands): librosa's default filters, from 64 Hz."""
    from librosa.filters import mel

    return mel(sr=RATE, n_fft=_SIZE, n_mels=bands, fmin=_LOWEST_HZ).T.copy()


def decibels(power: np.ndarray) -> np.ndarray:
    return np.float32(10 / np.log(10)) * np.log(power + np.float32(FLOOR))


def log_mel(x: np.ndarray) -> np.ndarray:
    """23 bands in dB, every 10 ms."""
    return decibels(power_spectra(x) @ mel_filters())


def log_mel_distance(
    a: np.ndarray, b: np.ndarray, frames: np.ndarray | slice = slice(None)
) -> float:
    """The rms difference in dB between two aligned signals, with each band's mean removed.

    That is what a recogniser with mean removal sees. `frames` selects among the 10 ms frames.
    """
    return float(np.sqrt((log_mel(a) - log_mel(b))[frames].var(axis=0).mean()))
