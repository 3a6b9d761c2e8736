"""Stretches of speech out of a radio's traffic, and the noise in their pauses."""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from tetrasim.audio.spectra import HOP, RATE, decibels, log_mel
from tetrasim.calibration.activity import (
    frame_levels,
    join_noise,
    quiet_frames,
    speech_frames,
    stretches,
    widened,
)
from tetrasim.calibration.source import FIT_HOP
from tetrasim.calibration.turns import is_log, turns
from tetrasim.errors import AudioError

_LEAST_SECONDS = 10
_LONGEST_PIECE = 15 * RATE
_PIECES_OF_ONE = 20
_KEPT_PAUSE = 60  # frames on each side of speech
_SQUELCH_EDGE = 7  # frames; those at the edge hold some digital silence, which no chain can match
_SPEECH_ABOVE_DB = 6
_LEAST_SPOKEN, _LEAST_CHANGE_DB = 0.12, 3.0


def _is_speech(x: np.ndarray) -> bool:
    """Unlike noise it sounds like a voice, and unlike beeps its spectrum keeps changing."""
    spoken = speech_frames(x)
    if spoken.mean() < _LEAST_SPOKEN:
        return False
    shapes = log_mel(x)
    shapes = ndimage.uniform_filter(shapes - shapes.mean(axis=1, keepdims=True), (5, 3))
    changes = (shapes[10:] - shapes[:-10])[spoken[10:] & spoken[:-10]]
    return len(changes) > 0 and np.median(changes.std(axis=1)) > _LEAST_CHANGE_DB


def _stretches(x: np.ndarray) -> list[np.ndarray]:
    """Long pauses go, since traffic has far more of them than a corpus."""
    levels = frame_levels(x)
    open_ = levels > decibels(np.zeros(1))[0] + 1  # not the digital silence of a squelch
    open_ = ndimage.minimum_filter1d(open_, _SQUELCH_EDGE)
    if open_.sum() < RATE // HOP // 2:
        return []
    if is_log(levels):
        return turns(x, levels, open_)
    loud = levels > np.percentile(levels[open_], 5) + _SPEECH_ABOVE_DB
    near = widened(loud, _KEPT_PAUSE) & open_
    return [x[np.repeat(near, HOP)[: len(x)]]]


def speech_pieces(
    recordings: Iterable[np.ndarray], most_seconds: int, what: str
) -> list[np.ndarray]:
    """Stretches of speech, up to so many seconds in all."""
    pieces: list[np.ndarray] = []
    for x in recordings:
        kept = [stretch for stretch in _stretches(x) if len(stretch) >= RATE // 2]
        found = [p for own in kept for p in np.array_split(own, -(-len(own) // _LONGEST_PIECE))]
        whole_pieces = -(-sum(map(len, found)) // _LONGEST_PIECE)
        found = found[:: 1 + whole_pieces // _PIECES_OF_ONE]
        pieces += [p[: len(p) // FIT_HOP * FIT_HOP] for p in found if _is_speech(p)]
        if sum(map(len, pieces)) >= most_seconds * RATE:
            break
    if (seconds := sum(map(len, pieces)) / RATE) < _LEAST_SECONDS:
        raise AudioError(
            f"found {seconds:.0f} s of speech in {what}; {_LEAST_SECONDS} s are needed"
        )
    return pieces[: np.searchsorted(np.cumsum(list(map(len, pieces))), most_seconds * RATE) + 1]


def _pauses(x: np.ndarray, within_db: float) -> list[np.ndarray]:
    return stretches(x, quiet_frames(frame_levels(x), within_db))


def shared_noise(pieces: list[np.ndarray]) -> np.ndarray:
    """The pauses, all brought to the level of the median recording's."""
    for within_db in (3, 6, 10):
        found = [pauses for x in pieces if (pauses := _pauses(x, within_db))]
        if sum(len(pause) for pauses in found for pause in pauses) >= 2 * RATE:
            break
    levels = [np.concatenate(pauses).std() + 1e-12 for pauses in found]
    usual = np.median(levels) if levels else 0
    evened = zip(found, levels, strict=True)
    return join_noise([p * np.float32(usual / level) for pauses, level in evened for p in pauses])
