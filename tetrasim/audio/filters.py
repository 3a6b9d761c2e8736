"""FIR filters: designing them from a curve or a measurement, and applying them without delay."""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tetrasim.numerics.arrays import padded, round_up, writable
from tetrasim.numerics.fourier import (
    GAP,
    SMALLEST,
    backward,
    forward,
    multiply,
    new_signals,
    twiddles,
)
from tetrasim.numerics.jit import inline, kernel, step
from tetrasim.numerics.vectors import REGISTER, Pointer, Vector, address, fill, floats, load, store

SPAN = 4 * REGISTER  # outputs that `dot_taps` gives at once
TAP_GROUP = 32  # it takes a multiple of this many taps
_DIRECT_TAPS = 128  # beyond this the FFT is faster
_DIRECT_BLOCK = 1024
_DIRECT_ROOM = _DIRECT_BLOCK + _DIRECT_TAPS
_FFT_LENGTHS = 4  # of the filter, in a frame
_LONGEST_SECONDS = 0.5  # of a designed filter, which sets how fine a curve can be
_CORNERS = 2
_TOLERANCE, _FLOOR = 0.02, 1e-4  # of a shortened design: 0.17 dB, or 80 dB below its peak


class Fir:
    """Float32 taps, and which of them is at time zero."""

    def __init__(self, taps: np.ndarray, origin: int) -> None:
        self.taps, self.origin = writable(taps, np.float32), origin
        self.nbytes = self.taps.nbytes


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


@kernel
def _overlap_save(
    x: np.ndarray,
    history: int,
    taps: np.ndarray,
    factors: np.ndarray,
    room: np.ndarray,
    y: np.ndarray,
) -> None:
    """Convolve, with two frames at a time as the real and imaginary parts of one signal."""
    size, overlap = room.shape[2] - GAP, len(taps) - 1
    frames, spectrum, response = address(room[0]), address(room[1]), address(room[2])
    parts = frames, frames + (size + GAP)
    scale = np.float32(1 / size)  # which `backward` leaves out
    for n in range(size):
        parts[0][n] = scale * taps[n] if n <= overlap else 0
        parts[1][n] = 0
    forward(frames, size, address(factors), response)

    hop = size - overlap
    for start in range(0, len(y), 2 * hop):
        for k in range(2):
            fetch(x, start + k * hop - history, size, parts[k])
        forward(frames, size, address(factors), spectrum)
        multiply(spectrum, size, response)
        backward(spectrum, size, address(factors), frames)
        for k in range(2):
            valid, target = parts[k] + overlap, address(y) + (start + k * hop)
            for n in range(min(hop, len(y) - start - k * hop)):
                target[n] = valid[n]


def apply_fir(x: np.ndarray, fir: Fir) -> np.ndarray:
    """Filter, giving as many samples as `x` has and in time with it."""
    if len(fir.taps) > 2 * len(x):  # taps further away than the length cannot matter
        skipped = max(0, fir.origin - len(x))
        fir = Fir(fir.taps[skipped : fir.origin + len(x)], fir.origin - skipped)
    history = len(fir.taps) - 1 - fir.origin
    x, y = np.ascontiguousarray(x, np.float32), np.empty(round_up(len(x), SPAN), np.float32)
    if len(fir.taps) > _DIRECT_TAPS:
        least = min(_FFT_LENGTHS * len(fir.taps), len(fir.taps) + len(x) // 2)
        size = max(SMALLEST, 1 << (least - 1).bit_length())
        _overlap_save(x, history, fir.taps, twiddles(size), new_signals(3, size), y[: len(x)])
    else:
        _correlate(x, history, padded(fir.taps[::-1], 0, round_up(len(fir.taps), TAP_GROUP)), y)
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
