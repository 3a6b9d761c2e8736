"""Generated noises of many kinds, and one voice as several, for the probe. All shapes are assumed."""

import functools
from collections.abc import Callable

import numpy as np
from scipy import signal

from tetrasim.audio import noises
from tetrasim.audio.filters import apply_fir, design
from tetrasim.audio.levels import active_level_db, amplitude, level_db
from tetrasim.audio.reading import DEMO_CLIP, read_audio
from tetrasim.audio.resampling import resample
from tetrasim.audio.spectra import RATE

_COLOUR_HZ = (60, 150, 350, 700, 1300, 2300, 4000)
_BABBLERS = 7


def at_level(x: np.ndarray, db: float) -> np.ndarray:
    """Noise at an rms level."""
    return (x * amplitude(db - level_db(x))).astype(np.float32)


def coloured(
    x: np.ndarray, rng: np.random.Generator, tilt_db: float, bumps_db: float
) -> np.ndarray:
    """Through a filter that rises by `tilt_db` over the band, with random bumps."""
    gains = np.linspace(0, tilt_db, len(_COLOUR_HZ)) + rng.normal(0, bumps_db, len(_COLOUR_HZ))
    points = tuple(zip(_COLOUR_HZ, gains.tolist(), strict=True))
    return apply_fir(x.astype(np.float32), design(points, RATE))


@functools.cache
def _clip() -> np.ndarray:
    return read_audio(DEMO_CLIP, 2 * RATE)[0]


def voice(speed: float, tilt_db: float, db: float) -> np.ndarray:
    """The demo clip as another talker: faster and so higher, and with a tilted spectrum."""
    x = resample(_clip(), round(2 * RATE * speed), RATE)
    x = apply_fir(x, design(((400, 0), (3000, tilt_db)), RATE, phase=1))
    return x * np.float32(amplitude(db - active_level_db(x, RATE)))


def _drift(count: int, seconds: float, rng: np.random.Generator) -> np.ndarray:
    return noises.wander(np.arange(count) / RATE, seconds, rng)


def steady(count: int, rng: np.random.Generator) -> np.ndarray:
    """A fan, or distant traffic."""
    return coloured(rng.standard_normal(count), rng, rng.uniform(-35, -5), 4)


def bright(count: int, rng: np.random.Generator) -> np.ndarray:
    """Spray, or escaping air."""
    return coloured(rng.standard_normal(count), rng, rng.uniform(-8, 6), 3)


def swell(count: int, rng: np.random.Generator) -> np.ndarray:
    """Vehicles that pass."""
    return steady(count, rng) * amplitude(rng.uniform(2, 5) * _drift(count, 1.2, rng))


def rotor(count: int, rng: np.random.Generator) -> np.ndarray:
    """Noise that blades or pistons chop."""
    beat = np.cos(2 * np.pi * rng.uniform(5, 28) * np.arange(count) / RATE)
    return steady(count, rng) * amplitude(rng.uniform(2, 8) * beat)


def crackle(count: int, rng: np.random.Generator) -> np.ndarray:
    """Knocks and drops of all sizes, over a rumble."""
    struck = rng.random(count) < 10 ** rng.uniform(0.5, 2.3) / RATE
    impulses = struck * amplitude(rng.normal(0, 7, count))
    envelope = signal.lfilter([1], [1, -np.exp(-1 / rng.uniform(8, 100))], impulses)
    knocks = coloured(envelope * rng.standard_normal(count), rng, rng.uniform(-10, 5), 4)
    return at_level(knocks + 1e-9, 0) + at_level(steady(count, rng), rng.uniform(-6, 8))


def motor(count: int, rng: np.random.Generator) -> np.ndarray:
    """A small, fast engine: many harmonics of a wandering pitch."""
    revs = _drift(count, rng.uniform(0.4, 2), rng) * rng.uniform(0.02, 0.25)
    turns = np.cumsum(rng.uniform(50, 220) * np.exp(revs)) / RATE
    pulses = np.diff(turns % 1, prepend=0)
    whine = coloured(pulses * np.exp(2 * revs), rng, rng.uniform(-18, 0), 5)
    return at_level(whine, 0) + at_level(bright(count, rng), rng.uniform(-16, -3))


def babble(count: int, rng: np.random.Generator) -> np.ndarray:
    """A crowd. Its voices run backward, so that none can be taken for the talker."""
    talkers = (voice(round(rng.uniform(0.9, 1.8), 1), 0, -26) for _ in range(_BABBLERS))
    return np.sum([np.resize(np.roll(x[::-1], rng.integers(len(x))), count) for x in talkers], 0)


def _of_the_noise_stage(kind: str) -> Callable[[int, np.random.Generator], np.ndarray]:
    return lambda count, rng: noises.GENERATORS[kind](count, RATE, rng)


NOISES: dict[str, Callable[..., np.ndarray]] = {
    f.__name__: f for f in (steady, bright, swell, rotor, crackle, motor, babble)
}
NOISES |= {kind: _of_the_noise_stage(kind) for kind in ("engine", "wind", "siren")}
