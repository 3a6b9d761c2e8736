"""The steps that all front ends share. Samples are in 16-bit units."""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft

from tetrasim.core.jit import kernel

STATIC = 13  # twelve cepstra and the log energy
DELTA_TAPS = np.array([-2, -1, 0, 1, 2]) / 10  # HTK's regression over five frames
_BATCH = 128


class Analysis(NamedTuple):
    """From frames to cepstra. The arrays' type sets the precision."""

    emphasis: float
    window: np.ndarray
    filters: np.ndarray  # (FFT bins, bands)
    of_power: bool  # or else of the magnitude
    log_floor: float  # of a band
    energy_log_floor: float
    transform: np.ndarray  # (bands, cepstra)


@kernel
def _prepare(
    frames: np.ndarray, before: np.ndarray, emphasis: float, window: np.ndarray, out: np.ndarray
) -> None:
    for t in range(len(frames)):
        frame, target = frames[t], out[t]
        target[0] = (frame[0] - emphasis * before[t]) * window[0]
        for n in range(len(window) - 1):
            target[n + 1] = (frame[n + 1] - emphasis * frame[n]) * window[n + 1]


@kernel
def _strengths(parts: np.ndarray, of_power: bool, out: np.ndarray) -> None:
    for k in range(len(out)):
        power = parts[2 * k] * parts[2 * k] + parts[2 * k + 1] * parts[2 * k + 1]
        out[k] = power if of_power else np.sqrt(power)


def cepstra(frames: np.ndarray, before: np.ndarray, analysis: Analysis) -> np.ndarray:
    """Each frame's cepstra, then its log energy. `before` is the sample that precedes each frame."""
    bins, dtype = len(analysis.filters), analysis.window.dtype
    bands = np.empty((len(frames), analysis.filters.shape[1]), dtype)
    energy = np.empty(len(frames), dtype)
    prepared = np.zeros((_BATCH, 2 * bins - 2), dtype)
    strengths = np.empty((_BATCH, bins), dtype)
    for first in range(0, len(frames), _BATCH):
        part = slice(first, first + _BATCH)
        batch = frames[part].copy()
        energy[part] = np.einsum("ij,ij->i", batch, batch)
        _prepare(
            batch, before[part].copy(), dtype.type(analysis.emphasis), analysis.window, prepared
        )
        _strengths(
            fft.rfft(prepared[: len(batch)]).view(dtype).ravel(),
            analysis.of_power,
            strengths[: len(batch)].ravel(),
        )
        np.matmul(strengths[: len(batch)], analysis.filters, out=bands[part])
    log_bands = np.log(np.maximum(bands, math.exp(analysis.log_floor)))
    log_energy = np.log(np.maximum(energy, math.exp(analysis.energy_log_floor)))
    return np.column_stack([log_bands @ analysis.transform, log_energy]).astype(
        np.float32, copy=False
    )


def cosines(bands: int, orders: np.ndarray) -> np.ndarray:
    """An unscaled DCT-II, of shape (bands, orders)."""
    return np.cos(np.pi * np.outer(np.arange(bands) + 0.5, orders) / bands)


def over_time(x: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """A weighted sum of each row's neighbours, with the first and last rows repeated outwards."""
    half = len(taps) // 2
    padded = np.concatenate([x[:1]] * half + [x] + [x[-1:]] * half)
    return sum((tap * padded[i : i + len(x)] for i, tap in enumerate(taps.tolist()) if tap), 0 * x)


def with_dynamics(static: np.ndarray, taps: np.ndarray = DELTA_TAPS) -> np.ndarray:
    """The features, their deltas and their accelerations."""
    deltas = over_time(static, taps)
    return np.hstack([static, deltas, over_time(deltas, taps)])


def without_c0(features: np.ndarray) -> np.ndarray:
    """The 13 of ETSI's 14 values that a recogniser uses."""
    return np.delete(features, STATIC - 1, axis=-1)


def observations(features: np.ndarray) -> np.ndarray:
    """The 39 values for our recogniser, from any front end's output or from 13 static values."""
    if features.shape[1] == 3 * STATIC:
        return features
    static = features if features.shape[1] == STATIC else without_c0(features)
    return with_dynamics(static - static.mean(axis=0) if len(static) else static)
