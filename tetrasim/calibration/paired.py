"""Fitting a channel to pairs of sent and received audio."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tetrasim.audio.alignment import MOST_RECEIVED_SECONDS, MOST_SENT_SECONDS, Alignment, align
from tetrasim.audio.levels import active_level_db
from tetrasim.audio.reading import read_audio
from tetrasim.audio.spectra import HOP, RATE, log_mel_distance
from tetrasim.calibration.activity import (
    frame_levels,
    join_noise,
    level_range,
    quiet_frames,
    stretches,
)
from tetrasim.calibration.chain import FIT_HOP, Chain, fit_spectra, run_stage
from tetrasim.calibration.fitting import RECEIVER, Fitter, Target
from tetrasim.calibration.result import Calibration, codec_table, fitted
from tetrasim.errors import AudioError, naming
from tetrasim.storage.files import AnyPath

_MOST_FITTED_SECONDS, _LEAST_SECONDS = 120, 3
_GAP = 4000  # samples between pairs, for compressors to let go
_HELD_OUT_SECONDS, _HELD_OUT_ONE_IN = 0.7, 6
_START_SECONDS, _USUAL_SECONDS = 0.6, 8
_INDEPENDENT_PER_SECOND = 150


class Pair(NamedTuple):
    """What was sent and what was received, aligned and as far as there are both."""

    sent: np.ndarray
    received: np.ndarray
    alignment: Alignment
    start: int  # of these samples in the sent file
    ignored: slice = slice(0)  # samples that are no use for fitting

    def describe(self) -> str:
        gain_db = active_level_db(self.received, RATE) - active_level_db(self.sent, RATE)
        return f"{self.alignment.describe()}, gain {gain_db:+.1f} dB"


def read_pair(sent_path: AnyPath, received_path: AnyPath) -> Pair:
    """Read two files of any sample rates, and align them."""
    sent, received = (read_audio(path, RATE)[0] for path in (sent_path, received_path))
    with naming(f"{sent_path} and {received_path}"):
        return aligned_pair(sent, received)


def aligned_pair(sent: np.ndarray, received: np.ndarray) -> Pair:
    """Find the one in the other."""
    sent = sent[: MOST_SENT_SECONDS * RATE]
    received = received[: MOST_RECEIVED_SECONDS * RATE]
    alignment = align(sent, received)
    both = alignment.covered(len(received), len(sent))
    return Pair(sent[both], alignment.apply(received, len(sent))[both], alignment, both.start)


def pause_noise(pairs: Sequence[Pair]) -> np.ndarray:
    """What the receiver gave while the least was sent."""
    sent, received = zip(
        *((frame_levels(p.sent), frame_levels(p.received)) for p in pairs), strict=True
    )
    ends = np.cumsum([len(levels) for levels in sent])[:-1]
    for within_db in (4, 10, 20):
        quiet = quiet_frames(np.concatenate(sent), within_db)
        heard = np.concatenate(received)
        quiet &= heard <= np.median(heard[quiet]) + 6  # not a click or a talk-permit tone
        parts = zip(pairs, np.split(quiet, ends), strict=True)
        pauses = [pause for pair, frames in parts for pause in stretches(pair.received, frames)]
        if sum(map(len, pauses)) >= 2 * RATE:
            break
    return join_noise(pauses)


def fit_pairs(
    pairs: Sequence[Pair], codec: str = "tetra", advance: Callable[[], None] = lambda: None
) -> Calibration:
    """Fit the whole chain. A sixth of the audio is left out, to measure the result on."""
    total = sum(len(pair.sent) for pair in pairs)
    if total < _LEAST_SECONDS * RATE:
        raise AudioError(
            f"the pairs hold {total / RATE:.1f} s; at least {_LEAST_SECONDS} s are needed"
        )
    share = min(1, _MOST_FITTED_SECONDS * RATE / total)
    used = [
        (p.sent[: round(share * len(p.sent))], p.received[: round(share * len(p.sent))])
        for p in pairs
    ]

    def joined(pieces: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([np.pad(piece, (0, _GAP)) for piece in pieces])

    sent = joined([x for x, _ in used])
    received = joined([y for _, y in used])
    masks = [np.pad(np.ones(max(0, len(x) - 256), bool), 128)[: len(x)] for x, _ in used]
    for mask, pair in zip(masks, pairs, strict=True):
        mask[pair.ignored] = False
    usable = joined(masks)
    held_out = np.arange(len(sent)) // round(_HELD_OUT_SECONDS * RATE) % _HELD_OUT_ONE_IN == 2
    fitted_frames = np.flatnonzero((usable & ~held_out)[::FIT_HOP])
    # How a radio starts shows once in a pair but in every utterance later, so few pairs count more.
    starts = joined([np.arange(len(x)) < _START_SECONDS * RATE for x, _ in used])
    repeats = int(min(4, len(sent) / (len(used) * _USUAL_SECONDS * RATE)))
    fitted_frames = np.append(
        fitted_frames, np.tile(fitted_frames[starts[::FIT_HOP][fitted_frames]], repeats)
    )

    def measure(spectra: np.ndarray) -> np.ndarray:
        return spectra[fitted_frames].ravel()

    chain = Chain([np.pad(x, (0, _GAP)) for x, _ in used], codec_table(codec), pause_noise(pairs))
    independent = _INDEPENDENT_PER_SECOND * len(fitted_frames) * FIT_HOP / RATE
    fitter = Fitter(chain, Target(measure(fit_spectra(received)), measure, independent), advance)
    fitter.begin()
    fitter.improve(5, enough=0.005)
    if chain.codec:
        fitter.place_filter()
    fitter.add_detail(received, usable & ~held_out)
    fitter.improve(3, enough=0.002)
    fitter.prune(0.004)
    fitter.improve(6, enough=0.002)
    fitter.improve(4, RECEIVER, enough=0.002)

    values = fitter.values
    description = f"Fitted to {share * total / RATE:.0f} s of sent and received audio"
    result = fitted(chain, values, level_range(x for x, _ in used), description)
    simulated, again = (chain.exact(values, seed) for seed in (4, 5))  # frames far from ours
    frames = np.flatnonzero((usable & held_out)[::HOP])
    distances = {
        "with the codec alone" if chain.codec else "unprocessed": (
            received,
            run_stage(chain.codec, sent) if chain.codec else sent,
        ),
        "with the fitted channel": (received, simulated),
        "between two runs of the channel": (again, simulated),
    }
    result.findings |= {f"Pair {number}": pair.describe() for number, pair in enumerate(pairs, 1)}
    for name, signals in distances.items():
        result.findings[f"Distance on audio left out of the fit, {name}"] = (
            f"{log_mel_distance(*signals, frames):.2f} dB"
        )
    examples = {"clean": sent, "real": received, "simulated": simulated}
    result.examples = {name: x[usable] for name, x in examples.items()}
    return result
