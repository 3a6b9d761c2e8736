"""The steps that all front ends share. Samples are in 16-bit units."""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft

from tetrasim.numerics.arrays import frame_view
from tetrasim.numerics.jit import kernel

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
    x: np.ndarray,
    hop: int,
    before: np.ndarray,
    emphasis: float,
    window: np.ndarray,
    out: np.ndarray,
) -> None:
    """Pre-emphasise and window as many frames as there are samples in `before`."""
    for t in range(len(before)):
        frame, target = x[t * hop :], out[t]
        target[0] = (frame[0] - emphasis * before[t]) * window[0]
        for n in range(len(window) - 1):
            target[n + 1] = (frame[n + 1] - emphasis * frame[n]) * window[n + 1]


@kernel
def _strengths(parts: np.ndarray, of_power: bool, out: np.ndarray) -> None:
    for k in range(len(out)):
        power = parts[2 * k] * parts[2 * k] + parts[2 * k + 1] * parts[2 * k + 1]
        out[k] = power if of_power else np.sqrt(power)


def cepstra(x: np.ndarray, hop: int, before: np.ndarray, analysis: Analysis) -> np.ndarray:
    """Each frame's cepstra, then its log energy. `before` is the sample that precedes each frame."""
    emphasis, window, filters, of_power, log_floor, energy_log_floor, transform = analysis
    frames, dtype = frame_view(x, len(window), hop), window.dtype
    bands, energy = np.empty((len(frames), filters.shape[1]), dtype), np.empty(len(frames), dtype)
    prepared = np.zeros((_BATCH, 2 * len(filters) - 2), dtype)
    strengths = np.empty((_BATCH, len(filters)), dtype)
    for first in range(0, len(frames), _BATCH):
        part, count = slice(first, first + _BATCH), min(_BATCH, len(frames) - first)
        energy[part] = np.einsum("ij,ij->i", frames[part], frames[part])
        _prepare(x[first * hop :], hop, before[part].copy(), dtype.type(emphasis), window, prepared)
        spectra = fft.rfft(prepared[:count])
        _strengths(spectra.view(dtype).ravel(), of_power, strengths[:count].ravel())
        np.matmul(strengths[:count], filters, out=bands[part])
    features = np.empty((len(frames), transform.shape[1] + 1), np.float32)
    features[:, :-1] = np.log(np.maximum(bands, math.exp(log_floor))) @ transform
    features[:, -1] = np.log(np.maximum(energy, math.exp(energy_log_floor)))
    return features


def cosines(bands: int, orders: np.ndarray) -> np.ndarray:
    """An unscaled DCT-II, of shape (bands, orders)."""
    return np.cos(np.pi * np.outer(np.arange(bands) + 0.5, orders) / bands)


@kernel
def _over_time(x: np.ndarray, taps: np.ndarray, y: np.ndarray) -> None:
    """Add weighted sums of each row's neighbours, with the first and last rows repeated outwards."""
    for t in range(len(x)):
        for k in range(len(taps)):
            neighbour = min(max(t + k - len(taps) // 2, 0), len(x) - 1)
            for i in range(x.shape[1]):
                y[t, i] += taps[k] * x[neighbour, i]


def with_dynamics(static: np.ndarray, taps: np.ndarray = DELTA_TAPS) -> np.ndarray:
    """The features, their deltas and their accelerations, as float32."""
    orders = np.zeros((3, *static.shape), np.float32)
    orders[0] = static
    for order in (1, 2):
        _over_time(orders[order - 1], taps.astype(np.float32), orders[order])
    return np.concatenate(orders, axis=1)


def without_c0(features: np.ndarray) -> np.ndarray:
    """The 13 of ETSI's 14 values that a recogniser uses."""
    return np.delete(features, STATIC - 1, axis=-1)


def observations(features: np.ndarray) -> np.ndarray:
    """The 39 values for our recogniser, from any front end's output or from 13 static values."""
    if features.shape[1] == 3 * STATIC:
        return features
    static = features if features.shape[1] == STATIC else without_c0(features)
    return with_dynamics(static - static.mean(axis=0) if len(static) else static)
