"""Audio as overlapping frames of 32 ms in mel bands, for stages that set a gain in each band."""

import functools

import numpy as np

from tetrasim.numerics.arrays import frame_view, padded, round_up
from tetrasim.numerics.networks import WIDTH, product

FRAME_MS = 16  # from one frame to the next
BANDS = 32  # up to 4 kHz; a higher sample rate has as many again above
LEAST_POWER = np.float32(1e-12)
SPEECH_BANDS = slice(3, 29)  # about 200 to 3400 Hz
_LOWEST_HZ, _TOP_HZ = 60, 4000
_MEL_CORNER_HZ = 900


def frame_hop(rate: int) -> int:
    """The samples from one frame to the next: a multiple of 8."""
    return round_up(rate * FRAME_MS // 1000, 8)


def power_db(power: np.ndarray) -> np.ndarray:
    return np.float32(10 / np.log(10)) * np.log(power + LEAST_POWER)


def centres_hz(rate: int) -> np.ndarray:
    """The middle of each band."""
    centres = np.geomspace(_MEL_CORNER_HZ + _LOWEST_HZ, _MEL_CORNER_HZ + _TOP_HZ, BANDS)
    if rate > 2 * _TOP_HZ:
        above = np.geomspace(centres[-1], _MEL_CORNER_HZ + rate / 2, BANDS + 1)
        centres = np.append(centres, above[1:])
    return centres - _MEL_CORNER_HZ


@functools.lru_cache(maxsize=8)
def _tables(rate: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The window, the weights from bins to bands, and those from bands to bins."""
    size, centres = 2 * frame_hop(rate), centres_hz(rate)
    window = np.sin(np.pi * (np.arange(size) + 0.5) / size)  # its squares overlap to 1
    hz = np.fft.rfftfreq(size, 1 / rate)
    spread = np.array([np.interp(hz, centres, band) for band in np.eye(len(centres))])
    gather = spread.T / np.maximum(spread.sum(axis=1), 1e-9)
    spread = np.pad(spread, ((0, 0), (0, -len(hz) % WIDTH)))
    return np.float32(window), np.float32(gather).copy(), np.float32(spread)  # type: ignore


class Frames:
    """Frame t is centred on sample t * hop. White noise has its own power in each bin and band."""

    def __init__(self, x: np.ndarray, rate: int) -> None:
        self._window, gather, self._spread = _tables(rate)
        self._length, hop = len(x), frame_hop(rate)
        frames = frame_view(padded(x, hop, round_up(len(x), hop) + 2 * hop), 2 * hop, hop)
        # NumPy's FFT keeps to float32 only if it has to scale; NumPy 1 never does.
        spectra = np.fft.rfft(frames * self._window, norm="ortho")
        self._spectra = spectra.astype(np.complex64, copy=False)
        squares = np.square(self._spectra.view(np.float32))
        self.bin_power = 2 * (squares[:, ::2] + squares[:, 1::2])
        self.power = product(self.bin_power, gather) + LEAST_POWER

    def weighted(self, gains: np.ndarray) -> np.ndarray:
        """The audio with a factor on each band of each frame, in time with the original."""
        in_bins = product(gains, self._spread)[:, : self._spectra.shape[1]]
        frames = np.fft.irfft(self._spectra * in_bins, norm="ortho").astype(np.float32, copy=False)
        frames *= self._window
        hop = len(self._window) // 2
        return (frames[:-1, hop:] + frames[1:, :hop]).ravel()[: self._length]
