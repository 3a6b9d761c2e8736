"""What lies between clean speech and an aligned, received version of it, at 8 kHz."""

import numpy as np

from tetrasim.audio.spectra import decibels, power_spectra


def speech_spectrum(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean spectrum in dB of the loudest third of the frames, and of the quietest tenth."""
    power = power_spectra(x)
    ranked = power[np.argsort(power.sum(axis=1))]
    loud, quiet = ranked[-len(ranked) // 3 :], ranked[: len(ranked) // 10 + 1]
    return decibels(loud.mean(axis=0)), decibels(quiet.mean(axis=0))


def speech_response(clean: np.ndarray, received: np.ndarray) -> np.ndarray:
    """The gain in dB at `BIN_HZ`: the median over the frames in which each bin is strong."""
    ours = decibels(power_spectra(clean))
    theirs = decibels(power_spectra(received))
    strongest = np.argsort(ours, axis=0)[-len(ours) // 10 :]
    return np.median(np.take_along_axis(theirs - ours, strongest, axis=0), axis=0)


def level_curve(clean: np.ndarray, received: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The level of each clean frame and of its received one, in dB of full scale."""
    size = min(200, len(clean))
    frames = (x[: len(x) // size * size].reshape(-1, size) for x in (clean, received))
    ours, theirs = (decibels(np.square(f).mean(axis=1)) for f in frames)
    return ours, theirs


def harmonic_levels(tone: np.ndarray, hz: int, rate: int) -> np.ndarray:
    """The level of harmonics 2 to 21 below Nyquist, relative to the fundamental of a steady tone."""
    power = abs(np.fft.rfft(tone[-rate:] * np.hanning(rate))) ** 2  # bins of 1 Hz
    orders = range(1, min(21, (rate // 2 - 4) // hz) + 1)
    levels = decibels(np.array([power[n * hz - 3 : n * hz + 4].sum() for n in orders]))
    return levels[1:] - levels[0]
