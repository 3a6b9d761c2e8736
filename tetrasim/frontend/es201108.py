"""The front end of ETSI ES 201 108, for distributed speech recognition."""

import functools

import numpy as np

from tetrasim.frontend.cepstra import STATIC, Analysis, cepstra, cosines
from tetrasim.numerics.arrays import frame_view
from tetrasim.numerics.jit import kernel

_FRAMING = {8000: (200, 256), 11000: (256, 256), 16000: (400, 512)}  # frame and FFT length
_BANDS, _LOWEST_HZ, _LOG_FLOOR = 23, 64, -50.0


@kernel
def remove_offset(x: np.ndarray, pole: float) -> None:
    """s(n) = x(n) - x(n-1) + pole s(n-1), in place."""
    before = s = 0.0
    for start in range(0, len(x), 256):
        s = s if abs(s) > 1e-12 else 0.0  # silence would decay into slow, denormal numbers
        for n in range(start, min(start + 256, len(x) - 1), 2):  # in pairs, to halve the waiting
            first, second = x[n] - before, x[n + 1] - np.float64(x[n])
            before, x[n] = x[n + 1], first + pole * s
            x[n + 1] = s = (second + pole * first) + pole * pole * s
    if len(x) % 2:
        x[-1] = (x[-1] - before) + pole * s


@functools.cache
def analysis_at(rate: int) -> Analysis:
    """The standard's settings. Its bands end on whole bins, which have weights above zero."""
    length, size = _FRAMING[rate]
    hz = np.geomspace(700 + _LOWEST_HZ, 700 + rate / 2, _BANDS + 2) - 700  # evenly spaced in mel
    edges = np.floor(hz * size / rate + 0.5)
    bins = np.arange(size // 2 + 1)[:, None]
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    rising = (bins - low + 1) / (centre - low + 1)
    falling = 1 - (bins - centre) / (high - centre + 1)
    filters = np.minimum(rising, falling).clip(0)
    transform = cosines(_BANDS, np.roll(np.arange(STATIC), -1))
    window = np.hamming(length).astype(np.float32)
    filters = filters.astype(np.float32)
    return Analysis(0.97, window, filters, False, _LOG_FLOOR, _LOG_FLOOR, transform)


def frames_of(s: np.ndarray, rate: int) -> tuple[np.ndarray, np.ndarray]:
    """The frames, and the sample before each."""
    frames = frame_view(s, _FRAMING[rate][0], hop := rate // 100)
    return frames, np.append(s.dtype.type(0), frames[:, hop - 1])[:-1]


def es201108(x: np.ndarray, rate: int) -> np.ndarray:
    """c1 to c12, c0 and the log energy."""
    remove_offset(x, 0.999)
    return cepstra(x, rate // 100, frames_of(x, rate)[1], analysis_at(rate))
