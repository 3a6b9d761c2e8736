"""The signal to send through a radio."""

import functools
from typing import NamedTuple

import numpy as np
from scipy import signal

from tetrasim.audio.filters import apply_fir, design
from tetrasim.audio.levels import amplitude
from tetrasim.audio.resampling import resample
from tetrasim.audio.samples import check_rate
from tetrasim.audio.spectra import RATE
from tetrasim.calibration.scenes import NOISES, at_level, voice
from tetrasim.errors import AudioError

# The tones are silence and three sweeps. Recordings that users keep have them, so they never change.
SWEEP_LEVELS_DB = (-36, -26, -16)  # the middle one is the level of ordinary speech
SWEEP_SECONDS, SWEEP_HZ = 4, (60, 3950)
_GAP = 4 * RATE // 10
SILENCE = slice(0, 4 * RATE)
_SWEEP_STARTS = (SILENCE.stop + _GAP + i * (SWEEP_SECONDS * RATE + _GAP) for i in range(3))
SWEEPS = [slice(start, start + SWEEP_SECONDS * RATE) for start in _SWEEP_STARTS]
_SAME_TONES = 0.9  # their correlation with a file that holds them

_SCENE_SECONDS = 6
_FADE_SECONDS = 0.03
_BURSTS, _BURST_HZ = 15, (50, 120, 300, 700, 1500, 2600, 4000)
BURST_SAMPLES = _BURSTS * RATE // 5  # just before the tones


class Scene(NamedTuple):
    """A voice (its speed, the tilt of its spectrum and its level) in a noise."""

    speed: float
    tilt_db: float
    level_db: float
    noise: str | None = None
    snr_db: float = 0


# It starts in noise, to show how the radio finds its noise and its gain when the key is pressed.
_SCENES = (
    Scene(1.0, 0, -24, "steady", 10),
    Scene(1.4, 6, -22, "motor", 10),
    Scene(1.0, 8, -18, "engine", 8),
    Scene(0.9, 10, -26, "wind", 10),
    Scene(1.4, 0, -31, "swell", 6),
    Scene(1.5, -3, -24, "babble", 14),
    Scene(1.2, -5, -30, "crackle", 10),
    Scene(1.3, -5, -34, "bright", 7),
    Scene(1.1, 8, -24, "crackle", 18),
    Scene(0.9, 3, -28, "bright", 20),
    Scene(1.0, -3, -33, "motor", 17),
    Scene(1.3, 10, -36, "rotor", 15),
    Scene(1.5, 3, -28, "siren", 12),
    Scene(1.1, 3, -25),
    Scene(1.2, 6, -40),
    Scene(1.55, 0, -20),
)


def _sweep(level_db: float) -> np.ndarray:
    times = np.arange(SWEEP_SECONDS * RATE) / RATE
    chirp = signal.chirp(times, SWEEP_HZ[0], SWEEP_SECONDS, SWEEP_HZ[1])
    return chirp * signal.windows.tukey(len(chirp), 160 / len(chirp)) * amplitude(level_db + 3.01)


@functools.cache
def _tones() -> np.ndarray:
    tones = np.zeros(SWEEPS[-1].stop, np.float32)
    for place, level_db in zip(SWEEPS, SWEEP_LEVELS_DB, strict=True):
        tones[place] = _sweep(level_db)
    return tones


def _scene(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    """The noise is heard alone at the start, in a pause and at the end."""
    times = np.arange(_SCENE_SECONDS * RATE) / RATE
    speech = voice(scene.speed, scene.tilt_db, scene.level_db)
    speech = np.resize(np.roll(speech, rng.integers(len(speech))), len(times))
    onset, pause, half_pause = rng.uniform((0.25, 2.4, 0.1), (0.55, 3.8, 0.35))
    inside = np.min([times - onset, abs(times - pause) - half_pause, times[-1] - 0.2 - times], 0)
    speech = speech * (inside / _FADE_SECONDS).clip(0, 1)
    if scene.noise:
        speech += at_level(NOISES[scene.noise](len(times), rng), scene.level_db - scene.snr_db)
    return speech


def _burst(rng: np.random.Generator) -> np.ndarray:
    """Like the hisses, breaths and rumble that one clean voice lacks."""
    shape = tuple(zip(_BURST_HZ, rng.uniform(-25, 0, len(_BURST_HZ)).tolist(), strict=True))
    burst = apply_fir(rng.standard_normal(RATE // 5, np.float32), design(shape, RATE))
    return at_level(burst, rng.uniform(-55, -20)) * np.hanning(len(burst))


@functools.cache
def make_probe() -> np.ndarray:
    """Two minutes at 8 kHz: speech in quiet and in noises, bursts of noise, silence and sweeps."""
    rng = np.random.default_rng(1)
    parts = [_scene(scene, rng) for scene in _SCENES] + [_burst(rng) for _ in range(_BURSTS)]
    return np.concatenate([*parts, _tones(), np.zeros(_GAP)], dtype=np.float32)


def probe_at(rate: int) -> np.ndarray:
    """The probe at any rate from 8 kHz up, with the top of its sweeps intact."""
    if check_rate(rate) < RATE:
        raise AudioError(f"the probe needs a sample rate of at least {RATE} Hz, not {rate}")
    x = make_probe()
    return resample(signal.resample(x, 2 * len(x)).astype(np.float32), 2 * RATE, rate)


class Tones(NamedTuple):
    """Where the probe's silence starts in some audio, and how like the original the sweeps are."""

    start: int
    likeness: float


def find_tones(x: np.ndarray) -> Tones | None:
    """If this is a probe, of whichever release, with all of its silence and sweeps."""
    tones = _tones()
    if len(x) < len(tones):
        return None
    start = int(signal.correlate(x, tones, "valid", "fft").argmax())
    there = x[start : start + len(tones)].astype(float)
    likeness = there @ tones / (np.linalg.norm(there) * np.linalg.norm(tones) + 1e-20)
    return Tones(start, float(likeness)) if likeness > _SAME_TONES else None
