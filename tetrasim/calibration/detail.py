"""The fine detail of a radio's linear response: echoes, narrow resonances and phase.

A curve with a few knots cannot hold these. But a speech codec keeps enough of the waveform for
them to show in the cross-spectrum of a minute of speech.
"""

import numpy as np
from scipy import ndimage, signal

_SIZE = 4096
DETAIL_ORIGIN, _AFTER = 128, 1536  # taps kept before and after time zero
_SMOOTH_BINS = 151  # about 300 Hz; what is broader is left to the curves
_HALF_TRUSTED_COHERENCE = 0.1


def response_detail(ideal: np.ndarray, simulated: np.ndarray, real: np.ndarray) -> np.ndarray:
    """The taps that turn `simulated` into `real`.

    Both are compared with `ideal`, the simulation without its codec and noise, so that what the
    codec does to the waveform cancels.
    """
    # Even out the level, or a few loud vowels would be all that counts.
    power = ndimage.uniform_filter1d(np.square(ideal, dtype=float), _SIZE)
    weight = 1 / np.sqrt(power + 0.1 * power.mean() + 1e-20)

    def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return signal.csd(a * weight, b * weight, nperseg=_SIZE, detrend=False)[1]

    def smooth(spectrum: np.ndarray, bins: int = _SMOOTH_BINS) -> np.ndarray:
        return ndimage.gaussian_filter1d(spectrum, bins / 4)

    own, with_real = cross(ideal, ideal).real + 1e-30, cross(ideal, real)
    coherence = smooth(abs(with_real) ** 2 / (own * cross(real, real).real + 1e-60), 31)
    codec = smooth(cross(ideal, simulated) / own, 31)
    ratio = with_real / own * np.exp(-1j * np.angle(codec))
    trust = coherence**2 / (coherence**2 + _HALF_TRUSTED_COHERENCE**2)
    ratio = 1 + trust * (ratio / (smooth(abs(ratio)) + 1e-30) - 1)

    # Keep the taps that stand out of the estimate's noise, which the times far from zero show.
    taps = np.roll(np.fft.irfft(ratio), DETAIL_ORIGIN)
    noise = np.mean(taps[DETAIL_ORIGIN + _AFTER : -DETAIL_ORIGIN] ** 2)
    taps = taps[: DETAIL_ORIGIN + _AFTER]
    taps *= np.maximum(0, 1 - 2 * noise / (ndimage.uniform_filter1d(taps**2, 17) + 1e-30))
    return taps.astype(np.float32)
