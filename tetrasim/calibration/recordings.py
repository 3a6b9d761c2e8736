"""Pairs of sent and received audio as they really come: aligned, and with their flaws marked."""

import itertools
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tetrasim.audio.alignment import MOST_RECEIVED_SECONDS, MOST_SENT_SECONDS, Alignment, align
from tetrasim.audio.comparison import speech_response
from tetrasim.audio.levels import active_level_db
from tetrasim.audio.reading import read_audio
from tetrasim.audio.spectra import BIN_HZ, RATE, decibels, power_spectra
from tetrasim.calibration.flaws import Flaw, find_flaws
from tetrasim.calibration.probe import find_tones
from tetrasim.calibration.skips import Stretch, stretches_in_step
from tetrasim.errors import AudioError, naming
from tetrasim.storage.files import AnyPath
from tetrasim.wording import count, first_of

_EDGE = 128  # samples at either end, whose frames reach outside
_NOTED_SAMPLES = RATE  # less than this, missing at either end, is not worth a word
_TAIL_SAMPLES = RATE // 2  # before a call's end, where a squelch tail would be
_LOW_BAND, _MIDDLE_BAND = (BIN_HZ > 80) & (BIN_HZ < 220), (BIN_HZ > 500) & (BIN_HZ < 2500)
_HIGH_BAND = (BIN_HZ > 3600) & (BIN_HZ < 3900)
_RESTORED_DB = 8


class Pair(NamedTuple):
    """What was sent and what was received, aligned and as far as there are both."""

    sent: np.ndarray
    received: np.ndarray
    usable: np.ndarray  # a flag for each sample
    alignment: Alignment
    flaws: list[Flaw]

    def describe(self) -> str:
        sent, received = (active_level_db(x[self.usable], RATE) for x in (self.sent, self.received))
        return f"{self.alignment.describe()}, gain {received - sent:+.1f} dB"

    def describe_flaws(self) -> str:
        """Each kind, with its times in the sent file."""
        phrases = []
        for kind, group in itertools.groupby(sorted(self.flaws), lambda flaw: flaw.kind):
            times = [f"{flaw.start / RATE:.1f}-{flaw.stop / RATE:.1f}" for flaw in group]
            phrases.append(f"{count(len(times), kind)} at {first_of(times)} s")
        return "; ".join(phrases)


def read_pair(sent_path: AnyPath, received_path: AnyPath, *, check_order: bool = True) -> Pair:
    """Read two files of any sample rates, and align them."""
    sent, received = (read_audio(path, RATE)[0] for path in (sent_path, received_path))
    with naming(f"{sent_path} and {received_path}"):
        pair = aligned_pair(sent, received)
        if check_order and _is_swapped(pair):
            raise AudioError(
                "these seem to be swapped, since the second is the cleaner; name the sent file "
                "first, or give --force if it is"
            )
    return pair


def _is_swapped(pair: Pair) -> bool:
    """A radio takes the edges of the band away, and never gives them back."""
    sent, received = pair.sent[pair.usable], pair.received[pair.usable]
    ours, theirs = (find_tones(x) for x in (pair.sent, pair.received))
    if theirs and theirs.likeness > max(0.999, ours.likeness + 1e-4 if ours else 0):
        return True  # the second file is the probe itself
    gains_db = speech_response(received, sent)  # the other way round, where `received` is strong
    low, middle, high = (-gains_db[band].mean() for band in (_LOW_BAND, _MIDDLE_BAND, _HIGH_BAND))
    power = power_spectra(received)
    levels = [decibels(power[:, band].sum(axis=1)) for band in (_LOW_BAND, _MIDDLE_BAND)]
    is_speech = np.corrcoef(levels)[0, 1] > 0.5  # and not a hum
    return bool(is_speech and low > middle and (low + high) / 2 > middle + _RESTORED_DB)


def _stitched(
    sent: np.ndarray, received: np.ndarray, stretches: list[Stretch]
) -> tuple[np.ndarray, np.ndarray, list[Alignment]]:
    """The received audio on the sender's clock, where there is any, and how each stretch lies."""
    whole, known, alignments = np.zeros_like(sent), np.zeros(len(sent), bool), []
    for start, stop, delay in stretches:
        first = max(0, start + delay - RATE)
        heard = received[first : max(0, stop + delay + RATE)]
        with suppress(AudioError):  # then it stays unknown, and is reported
            found = align(sent[start:stop], heard)
            whole[start:stop] = found.apply(heard, stop - start)
            known[start:stop][found.covered(len(heard), stop - start)] = True
            alignments.append(found._replace(delay=found.delay + first - start * (1 + found.drift)))
    return whole, known, alignments


def aligned_pair(sent: np.ndarray, received: np.ndarray) -> Pair:
    """Find the one in the other, and what is wrong with it."""
    sent = sent[: MOST_SENT_SECONDS * RATE]
    received = received[: MOST_RECEIVED_SECONDS * RATE]
    whole, known, alignments = _stitched(sent, received, stretches_in_step(sent, received))
    if not alignments:
        alignments = [align(sent, received)]
        whole = alignments[0].apply(received, len(sent))
        known[alignments[0].covered(len(received), len(sent))] = True
    start, stop = int(known.argmax()), len(known) - int(known[::-1].argmax())
    gaps = np.flatnonzero(np.diff(known[start:stop])).reshape(-1, 2) + start + 1
    flaws = [Flaw("skip", *gap) for gap in gaps.tolist()] + find_flaws(sent, whole, known)

    usable = known.copy()
    for flaw in flaws:
        usable[flaw.start : flaw.stop] = False
    heard_until = len(usable) - int(usable[::-1].argmax())
    if len(sent) - heard_until > _NOTED_SAMPLES:
        stop = max(start, heard_until - _TAIL_SAMPLES)
        flaws = [flaw for flaw in flaws if flaw.start < stop] + [Flaw("early end", stop, len(sent))]
    if start > _NOTED_SAMPLES:
        flaws.append(Flaw("late start", 0, start))
    usable[: start + _EDGE] = usable[max(0, stop - _EDGE) :] = False
    if usable.sum() < RATE // 4:
        raise AudioError("next to nothing of the sent audio arrived without a flaw")
    both = slice(start, stop)
    return Pair(sent[both], whole[both], usable[both], alignments[0], flaws)
