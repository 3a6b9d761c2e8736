"""The `harmonics` stage: distortion by shifting the bins of a short-time spectrum.

After D. Stein, T. Winkler, J. Schwenninger and R. Bardeli, "TETRA Channel Simulation for
Automatic Speech Recognition". A partial at frequency f and phase p gains copies at n f and n p.
"""

import functools
import math
from typing import Annotated

import numpy as np
from msgspec import Meta
from scipy import fft

from tetrasim.numerics.arrays import frame_view, padded
from tetrasim.numerics.jit import kernel
from tetrasim.settings.names import choose
from tetrasim.stages.base import Context, Stage

HARMONICS = 20  # the 2nd to the 21st
# By method: the window in seconds, and the frames that overlap. Those of "printed" are the paper's.
_FRAMING = {"true-frequency": (0.064, 4), "printed": (0.128, 8)}
_PRINTED_FACTOR = 0.02
_LOBE = 2  # bins on each side of a peak that move with it
_FAINTEST_PEAK = 1e-7  # of the frame's strongest, in power
_BATCH_SAMPLES = 1 << 16


def _offset_loss() -> float:
    """A lobe moved d bins off its true place comes out 1 + this * d^2 times too weak."""
    t = np.linspace(-0.5, 0.5, 1001)
    weight = np.cos(np.pi * t) ** 4  # the analysis and the synthesis window
    return float((weight.sum() / (weight * np.cos(np.pi * t)).sum() - 1) / 0.25)


_OFFSET_LOSS = _offset_loss()


@kernel
def _shift_bins(
    spectra: np.ndarray, gains: np.ndarray, work: np.ndarray, added: np.ndarray
) -> None:
    """As printed: bin b adds to bin n b, with its phase times n."""
    top = spectra.shape[1] - 1
    re, im, turn_re, turn_im = work[0], work[1], work[2], work[3]
    for frame in range(len(spectra)):
        spectrum, target = spectra[frame], added[frame]
        for b in range(top // 2 + 1):
            re[b], im[b] = spectrum[b].real, spectrum[b].imag
        for b in range(top // 2 + 1):
            magnitude = np.sqrt(re[b] * re[b] + im[b] * im[b]) + np.float32(1e-18)
            turn_re[b], turn_im[b] = re[b] / magnitude, im[b] / magnitude
        for n in range(2, len(gains) + 2):
            for b in range(top // n + 1):
                re[b], im[b] = (
                    re[b] * turn_re[b] - im[b] * turn_im[b],
                    re[b] * turn_im[b] + im[b] * turn_re[b],
                )
            for b in range(1, top // n + 1):
                target[n * b] += complex(gains[n - 2] * re[b], gains[n - 2] * im[b])


@kernel
def _shift_lobes(
    spectra: np.ndarray, gains: np.ndarray, power: np.ndarray, added: np.ndarray
) -> None:
    """Each peak's lobe moves by the bins nearest to (n - 1) f, with its central phase times n."""
    top = spectra.shape[1] - 1
    for frame in range(len(spectra)):
        spectrum, target, strongest = spectra[frame], added[frame], 0.0
        for b in range(len(power)):
            power[b] = spectrum[b].real ** 2 + spectrum[b].imag ** 2
            strongest = max(strongest, power[b])
        for b in range(_LOBE, top // 2 + 1):
            if power[b] <= max(power[b - 1], _FAINTEST_PEAK * strongest) or power[b] < power[b + 1]:
                continue
            below = math.sqrt(power[b - 1])
            peak = math.sqrt(power[b])
            above = math.sqrt(power[b + 1])
            f = b + 2 * (above - below) / (below + 2 * peak + above)  # exact for a Hann window
            # Measuring phase at the frame's centre instead of its start flips every other bin.
            turn = spectrum[b] * ((1 - 2 * (b & 1)) / peak)
            rotation = 1 + 0j
            for n in range(2, len(gains) + 2):
                if n * f >= top:
                    break
                rotation *= turn
                shift = int((n - 1) * f + 0.5)
                boost = 1 + _OFFSET_LOSS * ((n - 1) * f - shift) ** 2
                factor = np.complex64(rotation * (gains[n - 2] * boost * (1 - 2 * (shift & 1))))
                for k in range(b - _LOBE, b + _LOBE + 1):
                    moved = factor * spectrum[k]
                    if k + shift <= top:
                        target[k + shift] += moved
                    if k + shift >= top:  # the skirt of a harmonic that is itself below Nyquist
                        target[2 * top - k - shift] += moved.conjugate()


@kernel
def _overlap_add(frames: np.ndarray, window: np.ndarray, hop: int, y: np.ndarray) -> None:
    for frame in range(len(frames)):
        source, target = frames[frame], y[frame * hop :]
        for n in range(len(window)):
            target[n] += source[n] * window[n]


@functools.cache
def _windows(size: int, overlap: int) -> tuple[np.ndarray, np.ndarray]:
    analysis = np.hanning(size + 1)[:-1].astype(np.float32)
    return analysis, analysis / np.float32(overlap * 3 / 8)


class Harmonics(Stage, frozen=True, kw_only=True):
    """Add harmonics from the 2nd up, at `levels_db` relative to the fundamental.

    Or give `thd_percent`, their joint rms over the fundamental's, each `slope_db` from the last.
    """

    levels_db: (
        Annotated[
            list[Annotated[float, Meta(ge=-300, le=40)]], Meta(min_length=1, max_length=HARMONICS)
        ]
        | None
    ) = None
    thd_percent: Annotated[float, Meta(ge=0, le=1000)] | None = None
    slope_db: Annotated[float, Meta(ge=-60, le=6)] = -6
    method: str = "true-frequency"

    def __post_init__(self) -> None:
        self._exactly_one("levels_db", "thd_percent")
        self._set("method", choose(self.method, _FRAMING, "method"))

    def _gains(self) -> np.ndarray:
        gains = 10 ** (np.array(self.levels_db or self.slope_db * np.arange(HARMONICS)) / 20)
        if self.thd_percent is not None:
            gains *= self.thd_percent / 100 / math.hypot(*gains)
        return (gains * (_PRINTED_FACTOR if self.method == "printed" else 1)).astype(np.float32)

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        seconds, overlap = _FRAMING[self.method]
        hop = fft.next_fast_len(round(seconds * context.rate / overlap), real=True)
        size, gains = hop * overlap, self._gains()
        analysis, synthesis = _windows(size, overlap)
        y = padded(x, size - hop, (len(x) // hop + 2 * overlap - 1) * hop)
        frames = frame_view(y.copy(), size, hop)
        batch = max(4, _BATCH_SAMPLES // size)
        work = np.empty((4, size // 4 + 2), np.float32)
        for first in range(0, len(frames), batch):
            spectra = fft.rfft(frames[first : first + batch] * analysis)
            added = np.zeros_like(spectra)
            if self.method == "printed":
                _shift_bins(spectra, gains, work, added)
            else:
                _shift_lobes(spectra, gains, work[0], added)
            _overlap_add(fft.irfft(added, overwrite_x=True), synthesis, hop, y[first * hop :])
        return y[size - hop :][: len(x)]
