"""The two-stage Wiener filter of ETSI ES 202 050 at 8 kHz, in blocks of 80 samples."""

import functools
import math

import numpy as np
from scipy import fft

from tetrasim.numerics.arrays import frame_view
from tetrasim.numerics.jit import inline, kernel

BLOCK = 80
LOOKAHEAD = 2  # blocks, in each stage
_BINS = 65
_TINY = math.exp(-10)
_LEAST_RATIO = 0.079432823
_CENTRES = (*range(6), 7, 8, *range(10, 21, 2), 23, 26, 29, 32, 36, 39, 44, 48, 53, 58, 64)  # bins
_REACH = 8  # taps on each side
_FRAME, _FRAME_LEAD, _FFT = 200, 20, 256  # samples; a frame begins that far before its block
_AT_ONCE = 256  # frames

# Counts are in blocks. A pace is the share of the way that a tracker moves in a block; while it
# settles, it takes the plain mean instead.
_SETTLING = 10
_SLOW_PACE = 0.01

# The first stage's speech detector, whose levels are 16 log2 of the energy.
_LEAST_LEVEL, _FALLING_LEVEL_PACE = 80.0, 0.03
_TRACKED_WITHIN, _SPEECH_ABOVE = 20, 15
_NEVER_SPEECH, _RUN_FOR_HANGOVER, _HANGOVER = 4, 4, 15

_NOISE_SETTLING = 100  # in the first stage
_PRIOR_KEPT, _PRIOR_NEW = 0.98, 0.02  # of the decision-directed SNR

# The second stage works hardest near the lowest SNR of late.
_WEAKEST, _STRONGEST, _STRENGTH_UP, _STRENGTH_DOWN = 0.1, 0.8, 0.15, 0.3
_NEAR_LOWEST_DB, _TRACKED_WITHIN_DB, _FALLING_SNR_PACE = 3.5, 10, 0.05
_LEAST_CUBED_RATIO, _LEAST_SNR_DB = 1e-5, -100 / 3
_AUDIBLE = 100  # sum of amplitudes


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
    frames = frame_view(np.pad(x, (_FRAME_LEAD, 0)), _FRAME, BLOCK)[: len(x) // BLOCK - LOOKAHEAD]
    power = np.empty((len(frames), _BINS))
    for first in range(0, len(frames), _AT_ONCE):
        spectrum = fft.rfft(frames[first : first + _AT_ONCE] * _hann(_FRAME), _FFT)
        fine = spectrum.real**2 + spectrum.imag**2
        pairs = (fine[:, :-1:2] + fine[:, 1::2]) / 2
        power[first : first + _AT_ONCE] = np.column_stack([pairs, fine[:, -1]])
    return power


@inline
def _tracked(so_far: float, value: float, t: int, within: float, falling_pace: float) -> float:
    """A floor under the values, which ignores those that are not `within` its reach."""
    if t < _SETTLING:
        return so_far + 1 / t * (value - so_far)
    if value - so_far >= within:
        return so_far
    pace = falling_pace if value < so_far else _SLOW_PACE
    return so_far + pace * (value - so_far)


@kernel
def _detect_speech(levels: np.ndarray, speech: np.ndarray) -> None:
    mean, run, hangover = 0.0, 0, 0
    for j, level in enumerate(levels):
        mean = max(_LEAST_LEVEL, _tracked(mean, level, j + 1, _TRACKED_WITHIN, _FALLING_LEVEL_PACE))
        if j < _NEVER_SPEECH:
            speech[j] = False
        elif level - mean > _SPEECH_ABOVE:
            speech[j] = True
            run += 1
        else:
            if run > _RUN_FOR_HANGOVER:
                hangover = _HANGOVER
            speech[j] = hangover > 0
            run, hangover = 0, max(0, hangover - 1)


@inline
def _noise_in_pause(noise: float, power: float, t: int) -> float:
    pace = 1 / t if t < _NOISE_SETTLING else _SLOW_PACE
    return noise + (math.sqrt(power) - noise) * pace


@inline
def _noise_at_any_time(noise: float, power: float, t: int) -> float:
    if t <= _SETTLING:
        return math.sqrt((1 - 1 / t) * noise * noise + power / t)
    # R <- R (0.9 + 0.1 P / (P + R) (1 + 1 / (1 + 0.1 P / R))), for the noise's power R
    ratio = power / (noise * noise)
    return noise * math.sqrt(0.9 + 0.1 * ratio / (ratio + 1) * (1 + 1 / (1 + 0.1 * ratio)))


@inline
def _gain(amplitude: float, noise: float, denoised_before: float) -> float:
    prior = _PRIOR_KEPT * denoised_before / noise + _PRIOR_NEW * max(amplitude / noise - 1, 0)
    posterior = max(prior / (1 + prior) * amplitude / noise, _LEAST_RATIO)
    return posterior / (1 + posterior)


@kernel
def _gains(
    power: np.ndarray, speech: np.ndarray, state: np.ndarray, gains: np.ndarray, sums: np.ndarray
) -> None:
    """Each bin's gain, and the `sums` of the denoised and the noise amplitudes.

    The first stage follows the noise outside `speech`. The second, given no flags, always does.
    """
    noise, denoised = state[0], state[1]
    for j in range(len(power)):
        for i in range(_BINS):
            smooth = (power[j, i] + (power[j - 1, i] if j else 0)) / 2
            level = max(noise[i], _TINY)
            if len(speech) == 0:
                level = _noise_at_any_time(level, smooth, j + 1)
            elif not speech[j]:
                level = _noise_in_pause(level, smooth, j + 1)
            noise[i] = max(level, _TINY)
            gains[j, i] = _gain(math.sqrt(smooth), noise[i], denoised[i])
            denoised[i] = gains[j, i] * math.sqrt(power[j, i])
            sums[0, j] += denoised[i]
            sums[1, j] += noise[i]


@kernel
def _second_stage_strength(denoised: np.ndarray, noise: np.ndarray, strengths: np.ndarray) -> None:
    lowest, strength = 0.0, _STRONGEST
    for j in range(len(strengths)):
        cubed = denoised[j] * denoised[j + 1] * denoised[j + 2] / noise[j] ** 3
        snr = 20 / 3 * math.log10(cubed) if cubed > _LEAST_CUBED_RATIO else _LEAST_SNR_DB
        lowest = _tracked(lowest, snr, j + 1, _TRACKED_WITHIN_DB, _FALLING_SNR_PACE)
        if denoised[j + 2] > _AUDIBLE:
            if snr < lowest + _NEAR_LOWEST_DB:
                strength = min(_STRONGEST, strength + _STRENGTH_UP)
            else:
                strength = max(_WEAKEST, strength - _STRENGTH_DOWN)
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
