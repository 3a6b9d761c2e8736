"""Telling the noise around the talkers in logs from the radio's own, and making a channel of it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tetrasim.audio.comparison import speech_response
from tetrasim.audio.filters import apply_fir, design
from tetrasim.audio.levels import active_level_db
from tetrasim.audio.spectra import BIN_HZ, RATE
from tetrasim.calibration.activity import frame_levels
from tetrasim.calibration.logs import shared_noise
from tetrasim.calibration.parts import Table
from tetrasim.calibration.scenes import at_level

_NOISY_DB = 5  # above the background of the quietest transmissions
_ENOUGH_QUIET_SECONDS = 40
_UNDONE_HZ, _MOST_UNDONE_DB = (150, 300, 500, 800, 1300, 2000, 2800, 3400), 12
_TRIED_SNRS_DB, _TRIED_PIECES = (-5, 5, 15, 25, 35), 6


class Sorted(NamedTuple):
    """Transmissions from quiet places, and from noisy ones."""

    quiet: list[np.ndarray]
    noisy: list[np.ndarray]


def swing_db(x: np.ndarray) -> float:
    """How far the speech stands above the background."""
    return float(np.ptp(np.percentile(frame_levels(x), [5, 90])))


def by_surroundings(pieces: list[np.ndarray]) -> Sorted:
    """The radio's noise is in every transmission. What only some have above it was at the talker's.

    A higher floor alone may be a recorder's gain, and a smaller swing alone a soft talker.
    """
    floors, tops = np.array([np.percentile(frame_levels(x), [5, 90]) for x in pieces]).T
    swings = tops - floors
    excess = np.minimum(floors - np.percentile(floors, 8), np.percentile(swings, 92) - swings)
    order = np.argsort(excess, kind="stable")
    seconds_before = np.cumsum([0, *(len(pieces[i]) for i in order[:-1])]) / RATE
    noisy = set(order[(excess[order] > _NOISY_DB) & (seconds_before >= _ENOUGH_QUIET_SECONDS)])
    return Sorted(
        [x for i, x in enumerate(pieces) if i not in noisy], [pieces[i] for i in sorted(noisy)]
    )


def surroundings(
    noisy: list[np.ndarray],
    share: float,
    clean: list[np.ndarray],
    radio: Callable[[np.ndarray], np.ndarray],
) -> list[Table]:
    """The stage that, before the `radio`, gives that `share` of clean speech such noise."""
    noise = shared_noise(noisy)
    if not len(noise):
        return []
    clean = clean[:: max(1, len(clean) // _TRIED_PIECES)]
    speech, ends = np.concatenate(clean), np.cumsum(list(map(len, clean)))[:-1]
    # The noise has been through the radio once already, so its filtering is undone.
    gains_db = np.interp(_UNDONE_HZ, BIN_HZ, speech_response(speech, radio(speech)))
    undone = (np.median(gains_db) - gains_db).clip(-_MOST_UNDONE_DB, _MOST_UNDONE_DB)
    noise = apply_fir(noise, design(tuple(zip(_UNDONE_HZ, undone.tolist(), strict=True)), RATE))

    def swing_at(snr_db: float) -> float:
        mixed = [
            x + at_level(np.resize(noise, len(x)), active_level_db(x, RATE) - snr_db) for x in clean
        ]
        return float(np.median([swing_db(y) for y in np.split(radio(np.concatenate(mixed)), ends)]))

    swings = np.maximum.accumulate([swing_at(snr_db) for snr_db in _TRIED_SNRS_DB])
    found = np.interp(np.percentile([swing_db(x) for x in noisy], [10, 90]), swings, _TRIED_SNRS_DB)
    table = {"type": "noise", "label": "surroundings", "file": noise, "probability": share}
    return [table | {"snr_db": {"uniform": found.tolist()}}]
