"""What in a received recording is not the radio's answer to the sent audio.

The rules use no fitted channel, so that a poor fit cannot excuse its own errors as flaws.
Their limits are assumed. Each gives a flag for every 10 ms of an aligned pair.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from tetrasim.audio.alignment import features
from tetrasim.audio.spectra import HOP, RATE, decibels, mel_filters, power_spectra
from tetrasim.calibration.activity import SPEECH_BAND, speech_frames
from tetrasim.calibration.probe import BURST_SAMPLES, SWEEPS, find_tones
from tetrasim.numerics.arrays import padded, runs

_SECOND = RATE // HOP  # frames
_MARGIN = 3  # frames left out on each side of a flaw
_STRONG_BELOW_DB, _STRONG_ABOVE_DB = 12, 8  # from the loudest and the quietest level nearby
_AT_FLOOR_DB, _MUTED_DB, _MISSED_DB = 3, 25, 22
_TONE_DB, _NARROW_DB, _BURST_DB = 18, 15, 12
_SAME_DB = 4.5  # within which a beep or a burst is taken to go on
_LEAST_SPEECH = 10  # frames, without which nothing shows what the radio should give
_LEAST_FRAMES, _BURST_BANDS = 5, 4
_UNRELATED_SHARE, _UNRELATED_SECONDS = 0.25, 3


class Flaw(NamedTuple):
    """Samples of the sent file that are left out of the fit, and why."""

    kind: str
    start: int
    stop: int


def _lasting(flags: np.ndarray, frames: int) -> np.ndarray:
    return ndimage.binary_opening(flags, np.ones(frames, bool))


def _nearby_most(levels: np.ndarray, frames: int) -> np.ndarray:
    return ndimage.maximum_filter1d(levels, 2 * frames + 1, axis=0)


class _Evidence:
    """The levels of a pair, in the frames that are `known` to have both sides."""

    def __init__(
        self,
        sent: np.ndarray,
        received: np.ndarray,
        known: np.ndarray,
        speech: np.ndarray,
        tones: np.ndarray,
    ) -> None:
        self.tones = tones
        self.sent, self.received, self.known = sent, received, known
        self.ours, self.theirs = (power_spectra(x)[: len(known)] for x in (sent, received))
        self.sent_db, self.received_db = (
            decibels(power[:, SPEECH_BAND].sum(axis=1)) for power in (self.ours, self.theirs)
        )
        smooth = ndimage.uniform_filter1d(self.sent_db, 7)
        above_floor_db = smooth + _nearby_most(-smooth, 2 * _SECOND)
        near_top = self.sent_db > _nearby_most(self.sent_db, _SECOND) - _STRONG_BELOW_DB
        self.strong = near_top & (above_floor_db > _STRONG_ABOVE_DB) & known & speech
        self.around_db = _nearby_most(decibels(self.ours.sum(axis=1)), 6)
        self.quietest = known & (self.around_db <= np.percentile(self.around_db[known], 10))
        self.gains_db = (self.received_db - self.sent_db)[self.strong]

    def drop_outs(self) -> np.ndarray:
        """The receiver is down to its own noise while speech is sent, or is muted altogether."""
        floor_db = np.median(self.received_db[self.quietest])
        dead = self.received_db < floor_db + _AT_FLOOR_DB
        expected_db = self.sent_db + np.percentile(self.gains_db, 75)
        missed = self.strong & dead & (expected_db > floor_db + _MISSED_DB)
        found = ndimage.binary_propagation(_lasting(missed, 3), mask=dead)

        blocks = padded(self.received, HOP // 2, len(dead) * HOP).reshape(-1, HOP)
        blocks_db = 10 * np.log10(np.square(blocks, dtype=float).mean(axis=1) + 1e-20)
        muted = blocks_db < np.median(blocks_db[self.quietest]) - _MUTED_DB
        sent_muted = self.sent_db <= np.median(self.sent_db[self.quietest]) - _MUTED_DB / 2
        return found | (muted & ~sent_muted)

    def beeps(self) -> np.ndarray:
        """A steady, narrow peak that is far above what the radio makes of the sent audio."""
        ours, theirs = decibels(self.ours), decibels(self.theirs)
        around = ndimage.maximum_filter(ours, (9, 5))
        response = np.percentile((theirs - around)[self.strong], 90, axis=0)
        expected = np.maximum(around + response, np.percentile(theirs[self.quietest], 75, axis=0))
        frames, peaks = np.arange(len(theirs)), theirs[:, 8:-8].argmax(axis=1) + 8
        level = theirs[frames, peaks]
        beside = np.maximum(theirs[frames, peaks - 4], theirs[frames, peaks + 4])
        narrow = level - beside > _NARROW_DB
        steady = ndimage.maximum_filter1d(peaks, 3) - ndimage.minimum_filter1d(peaks, 3) <= 1
        added = level - expected[frames, peaks] > _TONE_DB
        found = _lasting(narrow & steady & added, 3)
        # Over speech it stands out less, but it keeps its level to its end.
        for start, stop in runs(found):
            near, course = slice(max(0, start - _SECOND), stop + _SECOND), theirs[:, peaks[start]]
            held = ndimage.median_filter(course[near], 5) > np.median(course[start:stop]) - _SAME_DB
            found[near] = ndimage.binary_propagation(found[near], mask=held)
        return found & ~self.tones

    def bursts(self) -> np.ndarray:
        """In many bands far louder than the radio makes such a sent level, and than it makes speech."""
        ours, theirs = (decibels(power @ mel_filters()) for power in (self.ours, self.theirs))
        loud_bands = np.zeros(len(ours), int)
        for sent_db, received_db in zip(_nearby_most(ours, 4).T, theirs.T, strict=True):
            order = np.flatnonzero(self.known)[np.argsort(sent_db[self.known])]
            groups = np.array_split(order, 10)
            usual = np.maximum.accumulate([np.percentile(received_db[g], 75) for g in groups])
            expected = np.interp(sent_db, [sent_db[group].mean() for group in groups], usual)
            amplified = sent_db + np.percentile((received_db - sent_db)[self.strong], 75)
            loud_bands += received_db > np.maximum(expected, amplified) + _BURST_DB
        many = ndimage.median_filter(loud_bands, _LEAST_FRAMES)
        found = _lasting(many >= _BURST_BANDS, _LEAST_FRAMES + 2)
        # Over loud speech it stands out less, but it keeps its own spectrum to its end.
        for start, stop in runs(found):
            near = slice(max(0, start - _SECOND), stop + _SECOND)
            off_db = (theirs[near] - np.median(theirs[start:stop], axis=0)).std(axis=1)
            alike = ndimage.median_filter(off_db, 3) < _SAME_DB
            found[near] = ndimage.binary_propagation(found[near], mask=alike)
        return found & ~self.tones

    def unrelated(self) -> np.ndarray:
        """Seconds on end in which the two sides do not move together."""
        ours, theirs = (features(x)[: len(self.known)] for x in (self.sent, self.received))
        products = [
            (a * b).mean(axis=1) for a, b in ((ours, theirs), (ours, ours), (theirs, theirs))
        ]
        window = _UNRELATED_SECONDS * _SECOND
        together, own, other = (ndimage.uniform_filter1d(p * self.strong, window) for p in products)
        likeness = together / (np.sqrt(abs(own * other)) + 1e-9)
        unlike = likeness < _UNRELATED_SHARE * np.percentile(likeness[self.strong], 80)
        found = _lasting(unlike & (own > 0.2 * np.median(own[self.strong])), _SECOND)
        return _nearby_most(found, window // 2)


def find_flaws(sent: np.ndarray, received: np.ndarray, known: np.ndarray) -> list[Flaw]:
    """In an aligned pair, among the samples that are `known` to have both sides."""
    left = known[::HOP].copy()
    # A suppressor may remove the probe's bursts and tones, and a codec may make anything of them.
    tones, flaws = np.zeros_like(left), []
    if probe := find_tones(sent):
        first = max(0, probe.start - BURST_SAMPLES)
        tones[first // HOP : (probe.start + SWEEPS[-1].stop) // HOP + _SECOND // 4] = True
    speech = speech_frames(sent)[: len(left)] & ~tones
    for kind, rule in (
        ("drop-out", _Evidence.drop_outs),
        ("beep", _Evidence.beeps),
        ("noise burst", _Evidence.bursts),
        ("unrelated passage", _Evidence.unrelated),
    ):
        if left.sum() < _SECOND:
            break
        evidence = _Evidence(sent, received, left, speech, tones)
        if evidence.strong.sum() < _LEAST_SPEECH:
            break
        found = _nearby_most(rule(evidence) & left, _MARGIN) & left
        flaws += [Flaw(kind, a * HOP, min(b * HOP, len(sent))) for a, b in runs(found).tolist()]
        left = left & ~found
    return flaws
