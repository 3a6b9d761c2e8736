"""The two-stage Wiener filter of ETSI ES 202 050 at 8 kHz, in blocks of 80 samples."""

import functools
import math

import numpy as np
from scipy import fft

from tetrasim.numerics.arrays import frame_view
from tetrasim.numerics.jit import kernel

BLOCK = 80
LOOKAHEAD = 2  # blocks, in each stage
_BINS = 65
_TINY = math.exp(-10)
_LEAST_RATIO = 0.079432823
_CENTRES = (*range(6), 7, 8, *range(10, 21, 2), 23, 26, 29, 32, 36, 39, 44, 48, 53, 58, 64)  # bins
_REACH = 8  # taps on each side


def _hann(length: int) -> np.ndarray:
    return 0.5 - 0.5 * np.cos(2 * np.pi * (np.arange(length) + 0.5) / length)


@functools.cache
def _smoothing() -> tuple[np.ndarray, np.ndarray]:
    """From the gains of the bins to those of the mel bands, and from those to the filter's taps."""
    bins = np.arange(_BINS)
    bands = np.array([np.interp(bins, _CENTRES, row) for row in np.eye(len(_CENTRES))])
    bands /= bands.sum(axis=1, keepdims=True)
    hz = np.concatenate([[0], 62.5 * bands[1:-1] @ bins, [4000]])
    edged = np.pad(hz, 1, "edge")
    waves = np.cos(2 * np.pi * np.outer(hz, np.arange(-_REACH, _REACH + 1)) / 8000)
    return bands.T, (edged[2:] - edged[:-2])[:, None] / 8000 * waves * _hann(2 * _REACH + 1)


def _spectra(x: np.ndarray) -> np.ndarray:
    """The power spectrum around each block that has its look-ahead, at half resolution."""
    frames = frame_view(np.pad(x, (20, 0)), 200, BLOCK)[: len(x) // BLOCK - LOOKAHEAD]
    power = np.empty((len(frames), _BINS))
    for first in range(0, len(frames), 256):
        spectrum = fft.rfft(frames[first : first + 256] * _hann(200), 256)
        fine = spectrum.real**2 + spectrum.imag**2
        power[first : first + 256] = np.column_stack(
            [(fine[:, :-1:2] + fine[:, 1::2]) / 2, fine[:, -1]]
        )
    return power


@kernel
def _detect_speech(levels: np.ndarray, speech: np.ndarray) -> None:
    mean, run, hangover = 0.0, 0, 0
    for j, level in enumerate(levels):
        t = j + 1
        if t < 10 or level - mean < 20:
            pace = 1 / t if t < 10 else 0.03 if level < mean else 0.01
            mean = max(80.0, mean + pace * (level - mean))
        if t <= 4:
            speech[j] = False
        elif level - mean > 15:
            speech[j], run = True, run + 1
        else:
            hangover, run = 15 if run > 4 else hangover, 0
            speech[j], hangover = hangover > 0, max(0, hangover - 1)


@kernel
def _gains(
    power: np.ndarray, speech: np.ndarray, state: np.ndarray, gains: np.ndarray, sums: np.ndarray
) -> None:
    """Each bin's gain, and the `sums` of the denoised and the noise amplitudes.

    The first stage follows the noise outside `speech`. The second, given no flags, always does.
    """
    noise, denoised = state[0], state[1]
    for j in range(len(power)):
        t = j + 1
        for i in range(_BINS):
            smooth = (power[j, i] + (power[j - 1, i] if j else 0)) / 2
            amplitude, n = math.sqrt(smooth), max(noise[i], _TINY)
            if len(speech) == 0 and t < 11:
                n = math.sqrt((1 - 1 / t) * n * n + smooth / t)
            elif len(speech) == 0:
                ratio = smooth / (n * n)
                n *= math.sqrt(0.9 + 0.1 * ratio / (ratio + 1) * (1 + 1 / (1 + 0.1 * ratio)))
            elif not speech[j]:
                n += (amplitude - n) * (1 / t if t < 100 else 0.01)
            n = noise[i] = max(n, _TINY)
            prior = 0.98 * denoised[i] / n + 0.02 * max(amplitude / n - 1, 0)
            posterior = max(prior / (1 + prior) * amplitude / n, _LEAST_RATIO)
            gains[j, i] = posterior / (1 + posterior)
            denoised[i] = gains[j, i] * math.sqrt(power[j, i])
            sums[0, j] += denoised[i]
            sums[1, j] += n


@kernel
def _second_stage_strength(denoised: np.ndarray, noise: np.ndarray, strengths: np.ndarray) -> None:
    tracked, strength = 0.0, 0.8
    for j in range(len(strengths)):
        t = j + 1
        ratio = denoised[j] * denoised[j + 1] * denoised[j + 2] / noise[j] ** 3
        snr = 20 / 3 * math.log10(ratio) if ratio > 1e-5 else -100 / 3
        if t < 10 or snr - tracked < 10:
            tracked += (1 / t if t < 10 else 0.05 if snr < tracked else 0.01) * (snr - tracked)
        if denoised[j + 2] > 100:
            strength = (
                min(0.8, strength + 0.15) if snr < tracked + 3.5 else max(0.1, strength - 0.3)
            )
        strengths[j] = strength


@kernel
def _filter_blocks(padded: np.ndarray, taps: np.ndarray, y: np.ndarray) -> None:
    for j in range(len(taps)):
        target = y[j]
        for k in range(2 * _REACH + 1):
            tap, source = taps[j, k], padded[j * BLOCK + k :]
            for m in range(BLOCK):
                target[m] += tap * source[m]


def _stage(x: np.ndarray, first_denoised: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    power = _spectra(x)
    speech = np.empty(len(power) if first_denoised is None else 0, bool)
    blocks = x[: len(speech) * BLOCK].reshape(-1, BLOCK)
    _detect_speech(0.5 + 16 * np.log2(1 + np.einsum("ij,ij->i", blocks, blocks) / 64), speech)
    gains, sums = np.empty_like(power), np.zeros((2, len(power)))
    _gains(power, speech, np.zeros((2, _BINS)), gains, sums)
    to_bands, to_taps = _smoothing()
    bands = gains @ to_bands
    if first_denoised is not None:
        _second_stage_strength(first_denoised, sums[1], strengths := np.empty(len(power)))
        bands = 1 + strengths[:, None] * (bands - 1)
    y = np.zeros((len(power), BLOCK))
    _filter_blocks(np.pad(x, (_REACH, 0)), bands @ to_taps, y)
    return y.ravel(), sums[0]


def denoise(x: np.ndarray) -> np.ndarray:
    """Both stages, on more than four whole blocks. The result is four blocks shorter."""
    return _stage(*_stage(x, None))[0]
