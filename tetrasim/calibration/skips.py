"""Following a recording through the places where its recorder skipped or stalled."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal

from tetrasim.audio.alignment import MAX_DRIFT, best_lag, features, peak_place
from tetrasim.audio.spectra import HOP

_PIECE = 100  # frames of 10 ms
_LONGEST_SKIP = 1000  # frames
_JUMP_COST, _SLIP_COST = 0.8, 0.02  # in units of a perfect match of one piece
_CLEAR_MATCH = 0.4  # of the usual match
_LEAST_SKIP = 1.2  # frames
_SIDE = 3  # pieces on each side of a skip that must agree


class Stretch(NamedTuple):
    """Sent samples that arrive without a skip, and roughly how many samples later."""

    start: int
    stop: int
    delay: int


def _matches(ours: np.ndarray, theirs: np.ndarray, lag: int, reach: int) -> np.ndarray:
    """For each piece of the sent audio, how well it matches at each lag within `reach` of `lag`."""
    margin = len(ours) + reach
    scale = _PIECE * ours.shape[1] * ours.std() * theirs.std() + 1e-20
    theirs, rows = np.pad(theirs, ((margin, margin), (0, 0))), []
    for start in range(0, len(ours) - _PIECE + 1, _PIECE):
        around = theirs[margin + start + lag - reach :][: _PIECE + 2 * reach]
        backward = ours[start : start + _PIECE][::-1]
        rows.append(signal.fftconvolve(around, backward, "valid", axes=0).sum(axis=1))
    return np.array(rows) / scale


def _best_path(matches: np.ndarray) -> np.ndarray:
    """The lag of each piece, by Viterbi's algorithm: it may slip by a frame, and seldom jumps."""
    totals = matches.copy()
    for i in range(1, len(totals)):
        slipped = ndimage.maximum_filter1d(totals[i - 1], 3) - _SLIP_COST
        totals[i] += np.maximum(
            np.maximum(totals[i - 1], slipped), totals[i - 1].max() - _JUMP_COST
        )
    path, lags = [int(totals[-1].argmax())], np.arange(matches.shape[1])
    for row in totals[-2::-1]:
        moved = abs(lags - path[-1])
        path.append(int((row - np.where(moved > 1, _JUMP_COST, _SLIP_COST * moved)).argmax()))
    return np.array(path[::-1])


def stretches_in_step(sent: np.ndarray, received: np.ndarray) -> list[Stretch]:
    """The stretches between skips, without the seconds around each. None if there is no skip."""
    ours, theirs = features(sent), features(received)
    if len(ours) < 2 * _SIDE * _PIECE:
        return []
    lag, reach = best_lag(ours, theirs), _LONGEST_SKIP + round(MAX_DRIFT * len(ours))
    matches = _matches(ours, theirs, lag, reach)
    path = _best_path(matches).clip(2, 2 * reach - 2)
    strengths = matches[np.arange(len(path)), path]
    clear = np.flatnonzero(strengths > _CLEAR_MATCH * np.percentile(strengths, 70))
    if len(clear) < 2 * _SIDE:
        return []
    lags = np.array(
        [path[i] - 2 + peak_place(matches[i, path[i] - 2 : path[i] + 3]) for i in clear]
    )
    drift = np.clip(
        np.median(np.diff(lags) / np.diff(clear)), -MAX_DRIFT * _PIECE, MAX_DRIFT * _PIECE
    )
    steady = ndimage.median_filter(lags - drift * clear, 2 * _SIDE - 1, mode="mirror")
    cuts = np.flatnonzero(abs(np.diff(steady)) > _LEAST_SKIP) + 1
    if not len(cuts):
        return []

    found = []
    for first, end in zip([0, *cuts], [*cuts, len(clear)], strict=True):
        # The skip may lie in the last clear piece before it, or in the first one after it.
        start = (clear[first] + 1) * _PIECE * HOP if first else 0
        stop = clear[end - 1] * _PIECE * HOP if end < len(clear) else len(sent)
        delay = round((np.median(lags[first:end]) + lag - reach) * HOP)
        found += [Stretch(int(start), int(stop), delay)] if stop > start else []
    return found
