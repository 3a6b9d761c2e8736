"""The signal to send through a radio, and the paper's measurements on what comes back."""

import functools
from typing import NamedTuple

import numpy as np
from scipy import signal

from tetrasim.audio.filters import apply_fir, curve_at, design
from tetrasim.audio.levels import active_level_db, amplitude, level_db
from tetrasim.audio.reading import DEMO_CLIP, read_audio
from tetrasim.audio.resampling import resample
from tetrasim.audio.samples import check_rate
from tetrasim.audio.spectra import RATE
from tetrasim.calibration.result import Calibration, codec_table, noise_table
from tetrasim.errors import AudioError
from tetrasim.numerics.arrays import padded
from tetrasim.stages.harmonics import HARMONICS

SWEEP_LEVELS_DB = (-36, -26, -16)  # the middle one is the level of ordinary speech
_SWEEP_SECONDS, _SWEEP_HZ = 4, (60, 3950)
_SILENCE_SECONDS, _GAP_SECONDS = 4, 0.4
# The clip again as other voices: its speed, the tilt of its spectrum in dB, and its level.
_VOICES = ((1.0, 0, -26), (1.55, 6, -34), (1.2, -5, -20), (1.4, 10, -25), (1.7, -3, -40))
_BURSTS, _BURST_HZ = 25, (50, 120, 300, 700, 1500, 2600, 4000)
_WINDOW = 512
_LOBE = 3  # bins


class Probe(NamedTuple):
    samples: np.ndarray
    silence: slice
    sweeps: list[slice]


def _faded(x: np.ndarray) -> np.ndarray:
    return x * signal.windows.tukey(len(x), 160 / len(x))


@functools.cache
def make_probe() -> Probe:
    """About a minute at 8 kHz: marks, silence, sweeps and speech at several levels, noises."""
    parts: list[np.ndarray] = []

    def add(x: np.ndarray) -> slice:
        start = sum(map(len, parts))
        parts.extend([x, np.zeros(round(_GAP_SECONDS * RATE))])
        return slice(start, start + len(x))

    def chirp(seconds: float, low: float, high: float, level: float, method: str) -> np.ndarray:
        times = np.arange(round(seconds * RATE)) / RATE
        return _faded(signal.chirp(times, low, seconds, high, method)) * amplitude(level + 3.01)

    marks = np.concatenate(
        [chirp(0.15, *hz, -22, "linear") for hz in ((400, 2800), (2800, 400)) * 2]
    )
    add(np.zeros(RATE // 2))  # for the channel to open
    add(marks)
    silence = add(np.zeros(_SILENCE_SECONDS * RATE))
    sweeps = [add(chirp(_SWEEP_SECONDS, *_SWEEP_HZ, level, "linear")) for level in SWEEP_LEVELS_DB]
    speech = read_audio(DEMO_CLIP, 2 * RATE)[0]
    for speed, tilt_db, level in _VOICES:
        voice = resample(speech, round(2 * RATE * speed), RATE)
        voice = apply_fir(voice, design(((400, 0), (3000, tilt_db)), RATE, phase=1))
        add(_faded(voice) * amplitude(level - active_level_db(voice, RATE)))
    rng = np.random.default_rng(0)
    bursts = []  # like the hisses, breaths and rumble that one clean voice lacks
    for _ in range(_BURSTS):
        shape = tuple(zip(_BURST_HZ, rng.uniform(-25, 0, len(_BURST_HZ)).tolist(), strict=True))
        burst = apply_fir(rng.standard_normal(RATE // 5, np.float32), design(shape, RATE))
        bursts.append(
            burst * np.hanning(len(burst)) * amplitude(rng.uniform(-55, -20) - level_db(burst))
        )
    add(np.concatenate(bursts))
    add(marks)
    return Probe(np.concatenate(parts).astype(np.float32), silence, sweeps)


def probe_at(rate: int) -> np.ndarray:
    """The probe at any rate from 8 kHz up, with the top of its sweeps intact."""
    if check_rate(rate) < RATE:
        raise AudioError(f"the probe needs a sample rate of at least {RATE} Hz, not {rate}")
    x = make_probe().samples
    return resample(signal.resample(x, 2 * len(x)).astype(np.float32), 2 * RATE, rate)


def is_probe(sent: np.ndarray, start: int) -> bool:
    """Whether this is the probe from sample `start` on, with all of its silence and sweeps."""
    probe = make_probe()
    if start > probe.silence.start or start + len(sent) < probe.sweeps[-1].stop:
        return False
    return np.corrcoef(padded(probe.samples[start:], 0, len(sent)), sent)[0, 1] > 0.9


class Measurements(NamedTuple):
    """What the paper measures. The first axis of the curves is the sweep's level."""

    noise: np.ndarray
    hz: np.ndarray
    response_db: np.ndarray
    harmonics_db: np.ndarray  # the 2nd to the 21st, relative to the fundamental
    thd_percent: np.ndarray
    levels_db: tuple[int, ...] = SWEEP_LEVELS_DB

    def findings(self) -> dict[str, str]:
        found = {"Noise while silence is sent": f"{max(level_db(self.noise), -150):.1f} dB"}
        for level, response, harmonics, thd in zip(
            self.levels_db, self.response_db, self.harmonics_db, self.thd_percent, strict=True
        ):
            gains = (
                f"{hz} Hz {np.interp(hz, self.hz, response):+.1f}"
                for hz in (200, 300, 500, 1000, 2000, 3000, 3400)
            )
            found[f"Response to the sweep at {level} dB"] = ", ".join(gains) + " dB"
            levels = " ".join(f"{db:.0f}" if db > -100 else "." for db in harmonics)
            found[f"Harmonics 2 to 21 of the sweep at {level} dB"] = (
                f"{levels} dB (THD {thd:.1f} %; a dot is under the noise)"
            )
        return found


def measure_probe(sent: np.ndarray, received: np.ndarray) -> Measurements:
    """Follow each sweep and its multiples through the spectrogram of the aligned, whole probe."""
    probe, window = make_probe(), signal.windows.blackmanharris(_WINDOW)
    noise = received[probe.silence][RATE:]  # after the level control has let go

    def spectra(x: np.ndarray) -> np.ndarray:
        return signal.spectrogram(x, RATE, window, noverlap=_WINDOW // 2, detrend=False)[2].T

    floor, bins = spectra(noise).mean(axis=0), np.arange(_WINDOW // 2 + 1)
    responses, harmonics = [], []
    for sweep in probe.sweeps:
        ours, theirs = spectra(sent[sweep]), spectra(received[sweep]) - floor
        centres = (1 + np.arange(len(ours))) * _WINDOW / 2 / (_SWEEP_SECONDS * RATE)
        hz = _SWEEP_HZ[0] + centres * np.diff(_SWEEP_HZ)
        orders = np.arange(1, HARMONICS + 2)[:, None]
        # The n-th harmonic sweeps n times as fast, so it is spread more widely.
        distance = abs(bins - (orders * hz * _WINDOW / RATE)[..., None])
        reach = np.minimum(_LOBE + orders, hz * _WINDOW / RATE / 2)[..., None]
        power = (
            theirs * (distance <= np.maximum(reach, (orders == 1)[..., None] * (_LOBE + 1)))
        ).sum(axis=2)
        responses.append(10 * np.log10(np.maximum(power[0] / ours.sum(axis=1), 1e-10)))

        # Where both the tone and its harmonic get through, and less what the response adds.
        curve = np.column_stack([hz, responses[-1]])
        tilt = 10 ** ((curve_at(orders * hz, curve) - responses[-1]) / 10)
        passes = responses[-1].max() - 25
        heard = (
            (hz >= 150)
            & (orders * hz <= 3700)
            & (np.minimum(responses[-1], curve_at(orders * hz, curve)) > passes)
        )
        shares = (power / tilt * heard).sum(axis=1) / ((power[0] * heard).sum(axis=1) + 1e-30)
        harmonics.append(10 * np.log10(np.maximum(shares[1:], 1e-10)))
    thd = 100 * np.sqrt((10 ** (np.array(harmonics) / 10)).sum(axis=1))
    return Measurements(noise, hz, np.array(responses), np.array(harmonics), thd)


def paper_channel(measured: Measurements, codec: str) -> Calibration:
    """Harmonics as printed, the codec, the response and the noise, from the middle sweep."""
    points = np.column_stack([measured.hz, measured.response_db[1].clip(max=59)])[::2]
    stages = [
        {"type": "level", "target_db": SWEEP_LEVELS_DB[1], "rate": RATE},
        {
            "type": "harmonics",
            "method": "printed",
            "levels_db": measured.harmonics_db[1].clip(max=40).tolist(),
        },
        *filter(None, [codec_table(codec)]),
        {"type": "eq", "points": points.tolist()},
        *noise_table(measured.noise),
    ]
    description = "The channel of Stein et al., measured with the probe"
    return Calibration(stages, measured.noise, description, measured.findings())
