"""Where the speech and the pauses are, and a radio's noise as heard in the pauses."""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from tetrasim.audio.bands import SPEECH_BANDS, Frames, frame_hop
from tetrasim.audio.levels import active_level_db
from tetrasim.audio.loops import crossfade
from tetrasim.audio.presence import speech_share
from tetrasim.audio.spectra import BIN_HZ, HOP, RATE, decibels, power_spectra
from tetrasim.numerics.arrays import runs

SPEECH_BAND = (BIN_HZ >= 250) & (BIN_HZ <= 3400)
_SHORTEST_PAUSE = 8  # frames
_ENOUGH_PAUSE = 250  # frames
_JOIN = 80  # samples
_MOST_NOISE = 30 * RATE
_LEVEL_PIECE = 2 * RATE
_SPEECH_SWING_DB = 12
_LEVEL_MARGIN_DB = 3


def frame_levels(x: np.ndarray) -> np.ndarray:
    """The level of the speech band every 10 ms, smoothed over one period of a radio's buzz."""
    power = power_spectra(x)[:, SPEECH_BAND].sum(axis=1)
    return decibels(np.convolve(power, np.full(6, 1 / 6, np.float32))[3 : 3 + len(power)])


def speech_frames(x: np.ndarray) -> np.ndarray:
    """A flag every 10 ms: whether the network takes most of the sound there for speech."""
    frames = Frames(x, RATE)
    power = frames.power[:, SPEECH_BANDS]
    share = (power * speech_share(frames)[:, SPEECH_BANDS]).sum(axis=1) / power.sum(axis=1)
    return share[np.rint(np.arange(len(x) // HOP + 1) * HOP / frame_hop(RATE)).astype(int)] > 0.7


def widened(flags: np.ndarray, frames: int) -> np.ndarray:
    """Each run of flags, longer by so many frames on each side."""
    return ndimage.maximum_filter1d(flags, 2 * frames + 1)


def quiet_frames(
    levels: np.ndarray, within_db: float, among: np.ndarray | None = None
) -> np.ndarray:
    """Frames near the lowest level, and clear of the onsets and the decay of speech."""
    around = ndimage.maximum_filter1d(levels, 13, origin=3)
    among = np.ones(len(levels), bool) if among is None else among
    lowest = np.percentile(around[among], min(5, 100 * _ENOUGH_PAUSE / among.sum()))
    return among & (around <= lowest + within_db)


def stretches(
    x: np.ndarray, frames: np.ndarray, shortest: int = _SHORTEST_PAUSE
) -> list[np.ndarray]:
    """The audio of each run of chosen frames that is long enough."""
    return [x[a * HOP : b * HOP] for a, b in runs(frames) if b - a >= shortest]


def join_noise(pauses: list[np.ndarray]) -> np.ndarray:
    """One recording from the longest pauses, or no samples if they are all digital silence."""
    parts, length = [np.zeros(0, np.float32)], 0
    for pause in sorted(pauses, key=len, reverse=True):
        if length < _MOST_NOISE and len(pause) >= 4 * _JOIN and pause.any():
            pause = pause[:_MOST_NOISE]
            if length:
                pause = np.append(crossfade(parts[-1][-_JOIN:], pause[:_JOIN]), pause[_JOIN:])
                parts[-1] = parts[-1][:-_JOIN]
            parts.append(pause)
            length += len(pause)
    return np.concatenate(parts)


def level_range(recordings: Iterable[np.ndarray]) -> tuple[float, float]:
    """The active levels at which these recordings have speech, with a small margin."""
    levels = []
    for x in recordings:
        levels.append(active_level_db(x, RATE))
        for piece in np.array_split(x, max(1, len(x) // _LEVEL_PIECE)):
            low, high = np.percentile(frame_levels(piece), [5, 85])
            if high - low > _SPEECH_SWING_DB:
                levels.append(active_level_db(piece, RATE))
    return round(min(levels) - _LEVEL_MARGIN_DB, 1), round(max(levels) + _LEVEL_MARGIN_DB, 1)
