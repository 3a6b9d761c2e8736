"""FIR filters: designing them from a curve or a measurement, and applying them without delay."""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tetrasim.numerics.arrays import frame_view, padded, round_up
from tetrasim.numerics.jit import inline, kernel, step
from tetrasim.numerics.vectors import REGISTER, Pointer, Vector, address, fill, floats, load, store

SPAN = 4 * REGISTER  # outputs that `dot_taps` gives at once
TAP_GROUP = 32  # it takes a multiple of this many taps
_DIRECT_TAPS = 320  # beyond this the FFT is faster
_DIRECT_BLOCK = 1024
_DIRECT_ROOM = _DIRECT_BLOCK + _DIRECT_TAPS
_FFT_BATCH = 1 << 16
_FFT_LANES = 4  # frames that the FFT takes at once, in less time than two on their own
_LONGEST_SECONDS = 0.5  # of a designed filter, which sets how fine a curve can be
_CORNERS = 2
_TOLERANCE, _FLOOR = 0.02, 1e-4  # of a shortened design: 0.17 dB, or 80 dB below its peak


class Fir:
    """Float32 taps, and which of them is at time zero."""

    def __init__(self, taps: np.ndarray, origin: int) -> None:
        self.taps, self.origin = taps, origin
        self.nbytes = 12 * taps.nbytes  # with its spectra at every size
        self._spectra: dict[int, np.ndarray] = {}

    def spectrum(self, size: int) -> np.ndarray:
        if size not in self._spectra:
            self._spectra[size] = np.fft.rfft(self.taps, size).astype(np.complex64)
        return self._spectra[size]


@step
def fetch(x: np.ndarray, start: int, count: int, target: Pointer) -> None:
    """Copy `count` samples from `start` on, with zeros for those before or after `x`."""
    first = min(max(-start, 0), count)
    last = max(min(len(x) - start, count), first)
    for n in range(first):
        target[n] = 0
    for n in range(first, last):
        target[n] = (address(x) + start)[n]
    for n in range(last, count):
        target[n] = 0


@inline
def dot_taps(x: Pointer, taps: Pointer, count: int, stride: int = 1) -> Vector:
    """Lane n is the sum of taps[k] * x[n + k], over every `stride`-th k."""
    near, far = fill(0, SPAN), fill(0, SPAN)
    for group in range(0, count, TAP_GROUP):
        for k in range(0, 16, stride):  # taps 16 apart share most of their loads
            near += taps[group + k] * load(x + (group + k), SPAN)
            far += taps[group + k + 16] * load(x + (group + k + 16), SPAN)
    return near + far


@kernel
def _correlate(x: np.ndarray, history: int, taps: np.ndarray, y: np.ndarray) -> None:
    """y(n) = sum of taps(k) x(n - history + k)."""
    block = floats(_DIRECT_ROOM)
    for start in range(0, len(y), _DIRECT_BLOCK):
        count = min(_DIRECT_BLOCK, len(y) - start)
        fetch(x, start - history, count + len(taps), block)
        for n in range(0, count, SPAN):
            store(address(y) + (start + n), dot_taps(block + n, address(taps), len(taps)))


def _overlap_save(x: np.ndarray, history: int, fir: Fir) -> np.ndarray:
    overlap = len(fir.taps) - 1
    least = min(4 * overlap, overlap + len(x) // _FFT_LANES + 1)
    size = 1 << (least - 1).bit_length()
    size = 3 * size // 4 if 3 * size // 4 >= least else size
    hop, batch = size - overlap, round_up(1 + _FFT_BATCH // size, _FFT_LANES)
    y = np.empty((round_up(-(-len(x) // hop), _FFT_LANES), hop), np.float32)
    for first in range(0, len(y), batch):
        rows, start = y[first : first + batch], first * hop - history
        span = padded(x[max(start, 0) :], max(-start, 0), rows.size + overlap)
        # NumPy's FFT spares a command SciPy's import. It keeps to float32 only if it has to scale.
        spectra = np.fft.rfft(frame_view(span, size, hop), norm="ortho")
        spectra *= fir.spectrum(size)
        rows[:] = np.fft.irfft(spectra, size, norm="ortho")[:, overlap:]
    return y.ravel()


def apply_fir(x: np.ndarray, fir: Fir) -> np.ndarray:
    """Filter, giving as many samples as `x` has and in time with it."""
    if len(fir.taps) > 2 * len(x):  # taps further away than the length cannot matter
        skipped = max(0, fir.origin - len(x))
        fir = Fir(fir.taps[skipped : fir.origin + len(x)], fir.origin - skipped)
    history = len(fir.taps) - 1 - fir.origin
    if len(fir.taps) > _DIRECT_TAPS:
        return _overlap_save(x, history, fir)[: len(x)]
    backward = padded(fir.taps[::-1], 0, round_up(len(fir.taps), TAP_GROUP))
    y = np.empty(round_up(len(x), SPAN), np.float32)
    _correlate(np.ascontiguousarray(x, np.float32), history, backward, y)
    return y[: len(x)]


def _axis(hz: np.ndarray, lowest: float) -> np.ndarray:
    """Logarithmic from `lowest` on, and linear below."""
    return np.log(np.maximum(hz, lowest) / lowest) + np.minimum(hz / lowest, 1)


def _lowest(hz: Iterable[float]) -> float:
    return min((f for f in hz if f > 0), default=1)


def curve_at(hz: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A curve of (Hz, dB) rows: straight on a logarithmic frequency axis, and level past its ends.

    From a point at 0 Hz, which that axis lacks, it runs straight on a linear one.
    """
    lowest = _lowest(points[:, 0])
    return np.interp(_axis(hz, lowest), _axis(points[:, 0], lowest), points[:, 1])


class _Grid(NamedTuple):
    """What designs share whose curves differ only in their gains, as drawn ones do."""

    bins: np.ndarray  # the FFT's, on the curve's axis
    knots: np.ndarray  # on that axis
    corners: np.ndarray  # the bins of 0 Hz and of the lowest knots, where short filters fail first
    circle: np.ndarray  # (cosine, sine) at as many angles as the FFT has samples


@functools.lru_cache(maxsize=16)
def _grid(knots_hz: tuple[float, ...], rate: int) -> _Grid:
    size = 1 << math.ceil(math.log2(_LONGEST_SECONDS * rate))
    knots, lowest = np.array(knots_hz, float), _lowest(knots_hz)
    corners = np.rint(np.append(0, knots[:_CORNERS]).clip(max=rate / 2) * size / rate).astype(int)
    angles = 2 * np.pi * np.arange(size) / size
    bins = _axis(np.fft.rfftfreq(size, 1 / rate), lowest)
    return _Grid(
        bins, _axis(knots, lowest), corners, np.column_stack([np.cos(angles), np.sin(angles)])
    )


@functools.lru_cache(maxsize=64)
def design(points: tuple[tuple[float, float], ...], rate: int, phase: float = 0) -> Fir:
    """The shortest filter that follows a curve of (Hz, dB) with rising frequencies.

    `phase` runs from linear (0) to minimum (1), which is what analogue filters have.
    """
    knots_hz, knots_db = zip(*points, strict=True)
    grid = _grid(knots_hz, rate)
    size = len(grid.circle)
    log_gain = np.interp(grid.bins, grid.knots, knots_db) * (math.log(10) / 20)
    gain = np.exp(log_gain)
    spectrum = gain.astype(complex)
    if phase:  # the minimum phase is that of the cepstrum folded onto positive times
        cepstrum = np.fft.irfft(log_gain)[: size // 2]
        spectrum *= np.exp(2j * phase * np.fft.rfft(cepstrum, size).imag)
    response = np.fft.irfft(spectrum)
    allowed = _TOLERANCE * gain + _FLOOR * gain.max()
    around_zero = np.concatenate([response[size // 2 :], response])
    length = 2 * TAP_GROUP
    while True:
        origin = 0 if phase == 1 else length // 2
        taps = around_zero[size // 2 - origin :][:length]
        if length == size or _follows(taps, gain, allowed, grid):
            return Fir(taps.astype(np.float32), origin)
        length *= 2


@kernel
def _follows_at(
    bins: np.ndarray, taps: np.ndarray, gain: np.ndarray, allowed: np.ndarray, circle: np.ndarray
) -> bool:
    for k in bins:
        real = imaginary = 0.0
        for n in range(len(taps)):
            angle = k * n & len(circle) - 1
            real += taps[n] * address(circle)[2 * angle]
            imaginary += taps[n] * address(circle)[2 * angle + 1]
        if abs(math.sqrt(real * real + imaginary * imaginary) - gain[k]) > allowed[k]:
            return False
    return True


def _follows(taps: np.ndarray, gain: np.ndarray, allowed: np.ndarray, grid: _Grid) -> bool:
    if not _follows_at(grid.corners, taps, gain, allowed, grid.circle):  # which spares most the FFT
        return False
    return bool((abs(abs(np.fft.rfft(taps, len(grid.circle))) - gain) <= allowed).all())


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
