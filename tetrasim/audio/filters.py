"""FIR filters: designing them from a curve or a measurement, and applying them without delay."""

import functools
import math
from typing import NamedTuple

import numpy as np

from tetrasim.core.arrays import frame_view, padded, round_up
from tetrasim.core.jit import kernel, step
from tetrasim.core.vectors import Pointer, Vector, address, fill, load, store

SPAN = 64  # outputs that `dot_taps` gives at once
TAP_GROUP = 32  # it takes a multiple of this many taps
_DIRECT_TAPS = 320  # beyond this the FFT is faster
_FFT_BATCH = 1 << 17
_LONGEST_SECONDS = 0.5  # of a designed filter, which sets how fine a curve can be
_TOLERANCE, _FLOOR = 0.02, 1e-4  # of a shortened design: 0.17 dB, or 80 dB below its peak


class Fir(NamedTuple):
    """Taps, and which of them is at time zero."""

    taps: np.ndarray
    origin: int

    @property
    def nbytes(self) -> int:
        return self.taps.nbytes


@step
def dot_taps(x: Pointer, taps: Pointer, count: int) -> Vector:
    """Lane n is the sum of taps[k] * x[n + k]."""
    near, far = fill(0, SPAN), fill(0, SPAN)
    for group in range(0, count, TAP_GROUP):
        for k in range(group, group + TAP_GROUP // 2):  # taps 16 apart share most of their loads
            near += taps[k] * load(x + k, SPAN)
            far += taps[k + 16] * load(x + (k + 16), SPAN)
    return near + far


@kernel
def _correlate(x: np.ndarray, taps: np.ndarray, y: np.ndarray) -> None:
    for n in range(0, len(y), SPAN):
        store(address(y) + n, dot_taps(address(x) + n, address(taps), len(taps)))


def apply_fir(x: np.ndarray, fir: Fir) -> np.ndarray:
    """Filter, giving as many samples as `x` has and in time with it."""
    skipped = max(0, fir.origin - len(x))  # taps further away than the length cannot matter
    taps = fir.taps[skipped : fir.origin + len(x)]
    origin = fir.origin - skipped
    history = len(taps) - 1 - origin
    if len(taps) <= _DIRECT_TAPS:
        backward = padded(taps[::-1], 0, round_up(len(taps), TAP_GROUP))
        y = np.empty(round_up(len(x), SPAN), np.float32)
        _correlate(padded(x, history, len(y) + len(backward)), backward, y)
        return y[: len(x)]

    from scipy import fft

    # Overlap-save, with many frames to a call, since the FFT then works on several at once.
    size = 1 << math.ceil(math.log2(min(4 * len(taps), len(taps) + len(x))))
    hop = size - len(taps) + 1
    y = np.empty((-(-len(x) // hop), hop), np.float32)
    frames = frame_view(padded(x, history, y.size + len(taps) - 1), size, hop)
    response, batch = fft.rfft(taps, size), max(4, _FFT_BATCH // size)
    for first in range(0, len(y), batch):
        spectra = fft.rfft(frames[first : first + batch])
        spectra *= response
        y[first : first + batch] = fft.irfft(spectra, overwrite_x=True)[:, -hop:]
    return y.ravel()[: len(x)]


def curve_at(hz: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A curve of (Hz, dB) rows: straight on a logarithmic frequency axis, and level past its ends.

    From a point at 0 Hz, which that axis lacks, it runs straight on a linear one.
    """
    lowest = points[points[:, 0] > 0, 0].min(initial=math.inf if points[-1, 0] else 1)

    def axis(f: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(f, lowest) / lowest) + np.minimum(f / lowest, 1)

    return np.interp(axis(hz), axis(points[:, 0]), points[:, 1])


@functools.lru_cache(maxsize=64)
def design(points: tuple[tuple[float, float], ...], rate: int, phase: float = 0) -> Fir:
    """The shortest filter that follows a curve of (Hz, dB) with rising frequencies.

    `phase` runs from linear (0) to minimum (1), which is what analogue filters have.
    """
    size = 1 << math.ceil(math.log2(_LONGEST_SECONDS * rate))
    hz = np.fft.rfftfreq(size, 1 / rate)
    log_gain = curve_at(hz, np.array(points, float)) * (math.log(10) / 20)
    gain = np.exp(log_gain)
    spectrum = gain.astype(complex)
    if phase:  # the minimum phase is that of the cepstrum folded onto positive times
        cepstrum = np.fft.irfft(log_gain)[: size // 2]
        spectrum *= np.exp(2j * phase * np.fft.rfft(cepstrum, size).imag)
    response = np.fft.irfft(spectrum)

    length = 2 * TAP_GROUP
    while True:
        origin = 0 if phase == 1 else length // 2
        taps = response[np.arange(length) - origin]
        error = abs(abs(np.fft.rfft(taps, size)) - gain)
        if length == size or (error <= _TOLERANCE * gain + _FLOOR * gain.max()).all():
            break
        length *= 2
    return Fir(taps.astype(np.float32), origin)


def without_delay(taps: np.ndarray, rate: int) -> Fir:
    """Put time zero where speech through the filter is most like the speech itself."""
    size = 1 << math.ceil(math.log2(2 * len(taps) + 256))
    hz = np.fft.rfftfreq(size, 1 / rate)
    speech_power = hz**2 / (hz**2 + 150**2) / (1 + (hz / 700) ** 2)  # assumed: a typical spectrum
    likeness = np.fft.irfft(np.fft.rfft(taps, size) * speech_power)[: len(taps)]
    return Fir(taps, int(abs(likeness).argmax()))


def resample_response(taps: np.ndarray, rate: int, new_rate: int) -> np.ndarray:
    """An impulse response at another rate, with the same gain right up to the Nyquist frequency."""
    if rate == new_rate:
        return taps
    lead = rate // 50  # room for the ringing that cutting the band brings
    size = round_up(len(taps) + 2 * lead, 2 * rate // math.gcd(rate, new_rate))
    spectrum = np.fft.rfft(padded(taps, lead, size))
    kept = (len(taps) + 2 * lead) * new_rate // rate
    return np.fft.irfft(spectrum, size * new_rate // rate)[:kept].astype(np.float32)
