"""What Stein et al. measure with the probe's silence and sweeps, and their channel."""

from typing import NamedTuple

import numpy as np
from scipy import signal

from tetrasim.audio.filters import curve_at
from tetrasim.audio.levels import level_db
from tetrasim.audio.spectra import RATE
from tetrasim.calibration.model import NOISE
from tetrasim.calibration.parts import noise_tables
from tetrasim.calibration.probe import SILENCE, SWEEP_HZ, SWEEP_LEVELS_DB, SWEEP_SECONDS, SWEEPS
from tetrasim.calibration.result import Calibration, codec_table
from tetrasim.calibration.verdict import Verdict
from tetrasim.stages.harmonics import HARMONICS

_WINDOW = 512
_LOBE = 3  # bins
_UNTESTED = Verdict(
    "rough",
    "The paper's channel is measured with tones, and is not tested against the radio on speech.",
    "Leave out --paper for a channel that is.",
)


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
    """Follow each sweep and its multiples through the spectrogram of an aligned pair.

    Both start where the probe's tones do.
    """
    window = signal.windows.blackmanharris(_WINDOW)
    noise = received[SILENCE][RATE:]  # after the level control has let go

    def spectra(x: np.ndarray) -> np.ndarray:
        return signal.spectrogram(x, RATE, window, noverlap=_WINDOW // 2, detrend=False)[2].T

    floor, bins = spectra(noise).mean(axis=0), np.arange(_WINDOW // 2 + 1)
    responses, harmonics = [], []
    for sweep in SWEEPS:
        ours, theirs = spectra(sent[sweep]), spectra(received[sweep]) - floor
        centres = (1 + np.arange(len(ours))) * _WINDOW / 2 / (SWEEP_SECONDS * RATE)
        hz = SWEEP_HZ[0] + centres * np.diff(SWEEP_HZ)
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
        *noise_tables(NOISE, measured.noise),
    ]
    description = "The channel of Stein et al., measured with the probe"
    return Calibration(stages, description, _UNTESTED, _UNTESTED.findings())
