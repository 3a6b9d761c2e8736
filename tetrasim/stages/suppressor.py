"""The `suppressor` stage: a Wiener filter on a tracked noise spectrum.

The noise is averaged where the level is near its recent minimum (Cohen and Berdugo, 2002), and the
signal-to-noise ratio is smoothed by the decision-directed rule (Ephraim and Malah, 1984).
"""

import functools
from typing import Annotated

import numpy as np
from msgspec import Meta

from tetrasim.audio.bands import BANDS, FRAME_MS, SPEECH_BANDS, Frames
from tetrasim.audio.levels import amplitude
from tetrasim.numerics.jit import kernel
from tetrasim.numerics.networks import product
from tetrasim.numerics.running import running_mean, running_minimum, share_of
from tetrasim.numerics.vectors import address, fill, load, maximum, store, where
from tetrasim.stages.base import Context, Level, Milliseconds, Share, Stage

Decibels = Annotated[float, Meta(ge=-40, le=40)]

_TRACKED_WIDTH = 0.7  # bands over which the level is smoothed before its minimum is taken
_LEAST_RATIO, _MOST_RATIO = 1e-3, 1e9
_FADED = 2  # times its length, after which nothing of a start is left


@kernel
def _track_noise(
    magnitudes: np.ndarray,
    absence: np.ndarray,
    adapt: float,
    fall: float,
    silence: float,
    backward: bool,
    noise: np.ndarray,
) -> None:
    """A mean in which each frame counts as far as speech is absent, after `silence` frames of zero."""
    frames, bands = magnitudes.shape
    for first in range(0, bands, BANDS):
        mean, weight = fill(0, BANDS), fill(silence + 1e-6, BANDS)
        for i in range(frames):
            at = (frames - 1 - i if backward else i) * bands + first
            now, counts = load(address(magnitudes) + at, BANDS), load(address(absence) + at, BANDS)
            weight = weight * (1 - adapt * counts) + counts
            share = counts / weight
            mean += where(now < mean, share + fall * (1 - share), share) * (now - mean)
            store(address(noise) + at, mean)


@kernel
def _smooth_ratios(power: np.ndarray, noise: np.ndarray, share: float, ratios: np.ndarray) -> None:
    """Mix the ratio that each frame shows with that of the speech kept from the frame before."""
    frames, bands = power.shape
    for first in range(0, bands, BANDS):
        kept = fill(0, BANDS)
        for at in range(first, frames * bands, bands):
            now, floor = load(address(power) + at, BANDS), load(address(noise) + at, BANDS)
            ratio = ((1 - share) * kept + share * maximum(now - floor, 0)) / floor + _LEAST_RATIO
            wiener = ratio / (1 + ratio)
            kept = wiener * wiener * now
            store(address(ratios) + at, ratio)


@functools.lru_cache(maxsize=16)
def _blur(bands: int, width: float) -> np.ndarray:
    distances = np.subtract.outer(np.arange(bands), np.arange(bands)) / (width + 0.01)
    weights = np.exp(-0.5 * distances**2) * (abs(distances) < 5)  # no slow, tiny numbers
    return (weights / weights.sum(axis=0)).astype(np.float32)


def _fading(milliseconds: float, frames: int) -> np.ndarray:
    """A column for the first frames, which falls from 1 to 0 around that time."""
    elapsed = np.arange(min(frames, 1 + int(_FADED * milliseconds / FRAME_MS))) * FRAME_MS
    return np.exp(-((elapsed / milliseconds) ** 4), dtype=np.float32)[:, None]


class Suppressor(Stage, frozen=True, kw_only=True):
    """Turn down each band by up to `depth_db` while it holds little but noise.

    The manual's page on channels explains the other fields, of which `margin_db` and `adapt_ms`
    matter most.
    """

    depth_db: Annotated[float, Meta(ge=0, le=80)] = 15
    margin_db: Decibels = 3
    tilt_db: Decibels = 0
    least_noise_db: Level = -150
    # How the noise is tracked.
    adapt_ms: Milliseconds = 500
    fall_ms: Milliseconds = 1000
    window_ms: Milliseconds = 1000
    smoothing_ms: Milliseconds = 60
    speech_above_db: Decibels = 6
    learn_ms: Milliseconds = 0
    from_silence: Share = 0
    hindsight: Share = 0
    network: Share = 0
    network_margin_db: Decibels = 0
    # How the gain follows from it.
    memory_ms: Milliseconds = 60
    steepness: Annotated[float, Meta(ge=0.1, le=10)] = 1
    linked: Share = 0.2
    width_bands: Annotated[float, Meta(ge=0, le=BANDS)] = 0.5
    release_ms: Milliseconds = 0
    settle_ms: Milliseconds = 0
    settle_db: Annotated[float, Meta(ge=0, le=60)] = 20

    def fingerprint(self) -> str:
        from tetrasim.audio.presence import WEIGHTS
        from tetrasim.storage.files import digest_files

        return digest_files([WEIGHTS])

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        frames, shares = Frames(x, context.rate), None
        if self.network:
            from tetrasim.audio.presence import speech_share

            shares = speech_share(frames)
        return frames.weighted(self.gains(frames.power, shares))

    def gains(self, power: np.ndarray, speech_shares: np.ndarray | None) -> np.ndarray:
        """The factor for each band of each frame. `speech_shares` is needed with `network`."""
        ratios = np.ones_like(power)
        if self.network < 1:
            _smooth_ratios(power, self._noise(power), share_of(FRAME_MS, self.memory_ms), ratios)
            np.minimum(ratios, _MOST_RATIO, out=ratios)
        if self.network and speech_shares is not None:
            heard = (speech_shares + 1e-6) / (1.001 - speech_shares)
            heard *= 10 ** (-self.network_margin_db / 10)
            heard = np.pad(heard, ((0, 0), (0, power.shape[1] - BANDS)), "edge")
            ratios *= np.exp(self.network * np.log(heard / ratios))
        if self.settle_ms:
            unsettled = _fading(self.settle_ms, len(power))
            start = ratios[: len(unsettled)]
            start += (10 ** (self.settle_db * unsettled / 10) - 1) * (1 + start)

        overall = ratios[:, SPEECH_BANDS].mean(axis=1, keepdims=True)
        own, shared = (np.log(ratio / (1 + ratio)) for ratio in (ratios, overall))
        wiener = np.exp(np.maximum(self.steepness * (own + self.linked * (shared - own)), -20))
        least = amplitude(-self.depth_db)
        gains = least + (1 - least) * product(wiener, _blur(power.shape[1], self.width_bands))
        if self.release_ms:
            gains = running_mean(gains, share_of(FRAME_MS, self.release_ms))
        return gains

    def _noise(self, power: np.ndarray) -> np.ndarray:
        bands = power.shape[1]
        level = product(power, _blur(bands, _TRACKED_WIDTH))
        level = running_mean(level, share_of(FRAME_MS, self.smoothing_ms))
        least = running_minimum(level, round(self.window_ms / FRAME_MS))
        excess = np.minimum(level / least * 10 ** (-self.speech_above_db / 10), 1e3)
        absence = 1 / (1 + np.square(np.square(excess)))
        if self.learn_ms:
            learning = _fading(self.learn_ms, len(power))
            np.maximum(absence[: len(learning)], learning, out=absence[: len(learning)])

        magnitudes, adapt = np.sqrt(power), share_of(FRAME_MS, self.adapt_ms)
        speeds = adapt, share_of(FRAME_MS, self.fall_ms), self.from_silence / adapt
        _track_noise(magnitudes, absence, *speeds, False, noise := np.empty_like(power))
        if self.hindsight:
            _track_noise(magnitudes, absence, *speeds, True, later := np.empty_like(power))
            noise += self.hindsight * (later - noise)
        margins_db = self.margin_db + self.tilt_db * (np.minimum(np.arange(bands) / BANDS, 1) - 0.5)
        margins = (10 ** (margins_db / 10)).astype(np.float32)
        return (noise * noise + 10 ** (self.least_noise_db / 10)) * margins
