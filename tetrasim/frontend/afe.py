"""The advanced front end of ETSI ES 202 050 at 8 kHz, without its frame dropping."""

import math

import numpy as np

from tetrasim.frontend.cepstra import STATIC, cepstra
from tetrasim.frontend.es201108 import analysis_at, frames_of, remove_offset
from tetrasim.frontend.wiener import BLOCK, LOOKAHEAD, denoise
from tetrasim.numerics.jit import kernel, step

_FRAME = 200
_PERIODS = 25, 79  # the distances at which the next pitch pulse is sought
_EQUALISER_PACE, _EQUALISER_FROM = 0.0087890625, 211 / 64
_BATCH = 4096


@step
def _next_peak(contour: np.ndarray, peak: int, direction: int) -> int:
    """The maximum a pitch period away, and the farther one on a tie."""
    best = peak + direction * _PERIODS[0]
    for distance in range(_PERIODS[0], _PERIODS[1] + 1):
        n = peak + direction * distance
        if 0 <= n < _FRAME and contour[n] >= contour[best]:
            best = n
    return best


@kernel
def _stress_pitch_pulses(frames: np.ndarray, work: np.ndarray, peaks: np.ndarray) -> None:
    """Raise the part of each pitch period that has most energy, and lower the rest. In place."""
    teager, contour, weights = work[0], work[1], work[2]
    for s in frames:
        energy, first = 0.0, 0
        for n in range(_FRAME):
            energy += s[n] * s[n]
            teager[n] = math.floor(
                abs(s[n] * s[n] - s[max(n - 1, 0)] * s[min(n + 1, _FRAME - 1)]) / 4 + 0.5
            )
        if energy < 100:
            continue
        for n in range(_FRAME):
            contour[n] = weights[n] = 0
            for k in range(n - 4, n + 5):
                contour[n] += teager[min(max(k, 0), _FRAME - 1)]
            first = n if contour[n] > contour[first] else first

        low = high = len(peaks) // 2  # the peaks grow outwards from the middle of their array
        peaks[low] = first
        while contour[first] > 0 and peaks[high] + _PERIODS[0] < _FRAME:
            high += 1
            peaks[high] = _next_peak(contour, peaks[high - 1], 1)
        while contour[first] > 0 and peaks[low] > _PERIODS[0]:
            low -= 1
            peaks[low] = _next_peak(contour, peaks[low + 1], -1)
        for i in range(low, high + 1 if high > low else low):
            period = peaks[i + 1] - peaks[i] if i < high else peaks[i] - peaks[i - 1]
            for n in range(max(peaks[i] - 4, 0), min(peaks[i] - 4 + (4 * period + 4) // 5, _FRAME)):
                weights[n] = 1
        for n in range(_FRAME):
            s[n] *= 0.8 + 0.2 * (weights[n] + weights[min(n + 1, _FRAME - 1)])


@kernel
def _equalise(features: np.ndarray, flat: np.ndarray, bias: np.ndarray) -> None:
    """Move c1 to c12 slowly toward the cepstrum of a flat spectrum. In place."""
    for row in features:
        pace = _EQUALISER_PACE * min(max(row[STATIC] - _EQUALISER_FROM, 0.0), 1.0)
        for i in range(len(bias)):
            row[i] -= bias[i]
            bias[i] += pace * (row[i] - flat[i])


def afe(x: np.ndarray, rate: int) -> np.ndarray:
    """c1 to c12, c0 and the log energy, in as many frames as ES 201 108 gives."""
    z = denoise(np.pad(x.astype(float), (0, -len(x) % BLOCK + (2 * LOOKAHEAD + 1) * BLOCK)))
    remove_offset(z, 1023 / 1024)
    window = 0.54 - 0.46 * np.cos(2 * np.pi * (np.arange(_FRAME) + 0.5) / _FRAME)
    analysis = analysis_at(rate)._replace(
        emphasis=0.9, window=window, of_power=True, log_floor=-10.0
    )
    frames, before = frames_of(z[: len(x)], rate)
    features = np.empty((len(frames), STATIC + 1), np.float32)
    for first in range(0, len(frames), _BATCH):
        part = slice(first, first + _BATCH)
        batch = frames[part].copy()
        _stress_pitch_pulses(batch, np.empty((3, _FRAME)), np.empty(20, np.int64))
        features[part] = cepstra(batch.ravel(), _FRAME, before[part], analysis)
    flat = np.log(analysis.filters.sum(axis=0, dtype=float)) @ analysis.transform
    _equalise(features, flat, np.zeros(STATIC - 1))
    return features
