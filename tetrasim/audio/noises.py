"""Generated noises, at no particular level. Their shapes are assumed, not measured."""

import functools
import math
import statistics
from collections.abc import Callable

import numpy as np

from tetrasim.audio.filters import apply_fir, design
from tetrasim.audio.levels import amplitude, level_db, mix_in, modulate
from tetrasim.audio.samples import MAX_RATE
from tetrasim.numerics.arrays import round_up
from tetrasim.numerics.jit import kernel
from tetrasim.numerics.vectors import address, floats, integers

TDMA_HZ = 300 / 17  # specified: a TETRA radio sends one burst in each frame of 56.67 ms
_TABLE = 16384
_QUANTILES = 2048
_WORDS = 256
_SPLITMIX = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)
_CONTROL_HZ = 100  # how often a slowly changing quantity is given
_MOST_BETWEEN = MAX_RATE // _CONTROL_HZ + 1  # samples
_RUMBLE = ((0, -6), (60, 0), (150, 0), (500, -14), (4000, -40))
_WIND = ((0, 0), (80, 0), (400, -16), (4000, -46))


@kernel
def _oscillate(
    table: np.ndarray, cycles: np.ndarray, every: float, phase: float, y: np.ndarray
) -> None:
    """Play one period over and over. `cycles` is the frequency per sample, given every so often."""
    wave, indices, fractions = address(table), integers(_MOST_BETWEEN), floats(_MOST_BETWEEN)
    for point in range(len(cycles) - 1):
        start, end = int(point * every), min(int((point + 1) * every), len(y))
        speed = cycles[point] * _TABLE
        change = (cycles[point + 1] - cycles[point]) * _TABLE / every
        # Positions first, in a loop without look-ups, which becomes vector code.
        for n in range(end - start):
            position = (phase + n * (speed + 0.5 * change * n)) + _TABLE
            indices[n] = np.int32(position)
            fractions[n] = position - indices[n]
        for n in range(end - start):
            low, high = wave[indices[n] & _TABLE - 1], wave[indices[n] + 1 & _TABLE - 1]
            (address(y) + start)[n] = low + fractions[n] * (high - low)
        phase = (phase + (end - start) * (speed + 0.5 * change * (end - start))) % _TABLE


@kernel
def _add_quantiles(seed: np.uint64, quantiles: np.ndarray, y: np.ndarray) -> None:
    """Fill `y` with sums of two random quantiles."""
    words, table = integers(_WORDS), address(quantiles)
    for start in range(0, len(y), _WORDS):
        # SplitMix64 hashes a counter, so unlike NumPy's generators it becomes vector code.
        for n in range(_WORDS):
            z = seed + np.uint64(start + n) * _SPLITMIX[0]
            z = (z ^ z >> np.uint64(30)) * _SPLITMIX[1]
            words[n] = ((z ^ z >> np.uint64(27)) * _SPLITMIX[2]) >> np.uint64(32)
        for n in range(min(_WORDS, len(y) - start)):
            first, second = words[n] & _QUANTILES - 1, words[n] >> 16 & _QUANTILES - 1
            (address(y) + start)[n] = table[first] + table[second]


@functools.cache
def _quantiles() -> np.ndarray:
    normal = statistics.NormalDist(sigma=0.5**0.5)
    return np.array([normal.inv_cdf((i + 0.5) / _QUANTILES) for i in range(_QUANTILES)], np.float32)


@functools.lru_cache(maxsize=256)  # an engine's number of harmonics differs with each draw
def _period(shape: Callable[[np.ndarray], np.ndarray], harmonics: int) -> np.ndarray:
    """One period of the wave whose harmonic k has the complex amplitude `shape(k)`."""
    spectrum = np.append(0, shape(np.arange(1.0, max(1, min(harmonics, _TABLE // 16)) + 1)))
    return np.fft.irfft(spectrum, _TABLE, norm="forward").astype(np.float32)


def _times(count: int, rate: int) -> np.ndarray:
    return np.arange(count * _CONTROL_HZ // rate + 3) / _CONTROL_HZ


def _tone(
    shape: Callable[[np.ndarray], np.ndarray], hz: np.ndarray, count: int, rate: int, phase: float
) -> np.ndarray:
    y = np.zeros(count, np.float32)
    table = _period(shape, math.floor(0.49 * rate / hz.max()))
    _oscillate(table, hz / rate, rate / _CONTROL_HZ, phase * _TABLE, y)
    return y


def wander(times: np.ndarray, seconds: float, rng: np.random.Generator) -> np.ndarray:
    """A random course of about ±1 that takes some `seconds` to change."""
    knots = rng.standard_normal(int(times[-1] / seconds) + 3)
    return np.interp(times / seconds + rng.random(), np.arange(len(knots)), knots)


def _mains(k: np.ndarray) -> np.ndarray:
    return np.where(k % 2, 1, 0.4) * k**-1.3 * np.exp(1j * k * k)


def _bursts(k: np.ndarray) -> np.ndarray:
    """A pulse for one slot in four, through a coupling capacitor that leaves mostly its edges."""
    return np.sinc(k / 4) * 1j * k / (1j * k + 15)


def _horn(k: np.ndarray) -> np.ndarray:
    return np.where(k % 2, 1, 0.3) / k * -1j


def _firing(k: np.ndarray) -> np.ndarray:
    return np.exp(2j * np.sqrt(k)) / (1 + (k / 3) ** 2) ** 0.6


def hiss(count: int, rate: int, rng: np.random.Generator) -> np.ndarray:
    """White noise of variance 1 that is Gaussian out to about 4, and ten times as fast as NumPy's."""
    seed = np.uint64(rng.bit_generator.random_raw())
    _add_quantiles(seed, _quantiles(), y := np.empty(count, np.float32))
    return y


def hum(count: int, rate: int, rng: np.random.Generator, hz: float = 50) -> np.ndarray:
    """Mains hum with its harmonics."""
    return _tone(_mains, np.full_like(_times(count, rate), hz), count, rate, rng.random())


def buzz(count: int, rate: int, rng: np.random.Generator, hz: float = TDMA_HZ) -> np.ndarray:
    """The transmitter's bursts, picked up by the audio circuits."""
    return _tone(_bursts, np.full_like(_times(count, rate), hz), count, rate, rng.random())


def siren(count: int, rate: int, rng: np.random.Generator) -> np.ndarray:
    """A two-tone horn, a slow wail or a fast yelp."""
    times = _times(count, rate) + rng.uniform(0, 60)
    courses = (
        np.where(times % 1.5 < 0.75, 440.0, 585.0),
        1050 - 400 * np.cos(2 * np.pi * times / 4.5),
        1050 - 400 * np.cos(2 * np.pi * times / 0.3),
    )
    hz = courses[rng.integers(len(courses))] * rng.uniform(0.95, 1.05)
    return _tone(_horn, hz, count, rate, rng.random())


def engine(count: int, rate: int, rng: np.random.Generator) -> np.ndarray:
    """An engine whose speed wanders, over the rumble of a vehicle."""
    hz = rng.uniform(30, 80) * np.exp(0.1 * wander(_times(count, rate), 2, rng))
    firing = _tone(_firing, hz, count, rate, rng.random())
    rumble = apply_fir(hiss(count, rate, rng), design(_RUMBLE, rate, phase=1))
    mix_in(firing, rumble, 0.7 * amplitude(level_db(firing) - level_db(rumble)))
    return firing


def wind(count: int, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Low noise in gusts."""
    y = apply_fir(hiss(count, rate, rng), design(_WIND, rate, phase=1))
    times = _times(count, rate)
    gusts = np.exp(0.6 * wander(times, 1.5, rng) + 0.25 * wander(times, 0.1, rng))
    modulate(y, gusts.astype(np.float32), round_up(math.ceil(rate / _CONTROL_HZ), 8))
    return y


GENERATORS: dict[str, Callable[..., np.ndarray]] = {
    generate.__name__: generate for generate in (hiss, hum, buzz, siren, engine, wind)
}
