"""Fitting a channel to pairs of sent and received audio."""

from collections.abc import Callable, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from tetrasim.audio.spectra import HOP, RATE
from tetrasim.calibration.activity import (
    frame_levels,
    join_noise,
    level_range,
    quiet_frames,
    stretches,
)
from tetrasim.calibration.chain import Chain, fit_spectra
from tetrasim.calibration.distortion import Distortion
from tetrasim.calibration.fitting import Fitter
from tetrasim.calibration.learning import learn_gain
from tetrasim.calibration.model import CODEC, LAST_ADDED
from tetrasim.calibration.parts import run_stage
from tetrasim.calibration.recordings import Pair
from tetrasim.calibration.result import Calibration, channel_tables, codec_table
from tetrasim.calibration.searching import Search
from tetrasim.calibration.source import FIT_HOP, SourceAudio
from tetrasim.calibration.stepping import Target
from tetrasim.calibration.verdict import judge_pairs, measure_conditions
from tetrasim.errors import AudioError

_MOST_FITTED_SECONDS, _LEAST_SECONDS = 200, 3
_MOST_FRAMES = 5000  # more would take longer and fit no better
_GAP = 1024  # samples between pairs, for echoes to fade
_HELD_OUT_SECONDS, _HELD_OUT_ONE_IN = 0.7, 6
_START_SECONDS, _USUAL_SECONDS, _MOST_START_WEIGHT = 1.6, 8, 10
_INDEPENDENT_PER_SECOND = 150


def pause_noise(pairs: Sequence[Pair]) -> np.ndarray:
    """What the receiver gave while the least was sent."""
    sent = [frame_levels(pair.sent) for pair in pairs]
    heard = np.concatenate([frame_levels(pair.received) for pair in pairs])
    usable = np.concatenate([np.append(pair.usable, False)[::HOP] for pair in pairs])
    ends = np.cumsum([len(levels) for levels in sent])[:-1]
    for within_db in (4, 10, 20):
        quiet = quiet_frames(np.concatenate(sent), within_db, usable)
        quiet &= heard <= np.median(heard[quiet]) + 6  # not a click
        parts = zip(pairs, np.split(quiet, ends), strict=True)
        pauses = [pause for pair, frames in parts for pause in stretches(pair.received, frames)]
        if sum(map(len, pauses)) >= 2 * RATE:
            break
    return join_noise(pauses)


def _held_out(source: SourceAudio) -> np.ndarray:
    """A flag for each sample. The start of a long pair is too rare to be spared."""
    blocks = np.arange(len(source.samples)) // round(_HELD_OUT_SECONDS * RATE)
    flags = blocks % _HELD_OUT_ONE_IN == 2
    for piece in source.pieces:
        if len(piece.samples) > 2 * _USUAL_SECONDS * RATE:
            flags[piece.span][: round(3 * _START_SECONDS * RATE)] = False
    return flags


def _weighed_frames(source: SourceAudio, fitted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frames to fit on, out of those whose samples are flagged, and their weights."""
    frames = np.flatnonzero(fitted[::FIT_HOP])
    since_start = source.joined([np.arange(len(p.samples)) for p in source.pieces])[
        frames * FIT_HOP
    ]
    # How a radio starts shows once in a pair but in every utterance later, so few pairs count more.
    rarity = len(source.samples) / (len(source.pieces) * _USUAL_SECONDS * RATE)
    counts = 1 + min(rarity, _MOST_START_WEIGHT) * np.exp(-since_start / (_START_SECONDS * RATE))
    # Thin the frames out evenly. One that is kept counts for those that are not.
    chances = np.minimum(counts * _MOST_FRAMES / counts.sum(), 1)
    kept = np.diff(np.floor(np.cumsum(chances) + 1e-6), prepend=0) > 0
    squares = (counts / chances)[kept]
    return frames[kept], np.sqrt(squares / squares.mean()).astype(np.float32)


def _fit(
    chain: Chain, received: np.ndarray, fitted: np.ndarray, advance: Callable[[], None]
) -> Fitter:
    frames, weights = _weighed_frames(chain.source, fitted)
    observed = fit_spectra(received, frames)

    def measure(spectra: np.ndarray) -> np.ndarray:
        return (spectra * weights[:, None]).ravel()

    independent = _INDEPENDENT_PER_SECOND * fitted.sum() / RATE
    fitter = Fitter(chain, Target(frames, measure(observed), measure, independent), advance)
    search = Search(fitter, observed, weights)
    search.find()
    if CODEC not in chain.parts:  # a speech codec destroys more of the waveform than overdrive does
        more = Distortion(chain.source.samples, frames)
        everything = measure(fit_spectra(received, frames, more))
        fitter.target = fitter.target._replace(observed=everything, more=more)
    fitter.even_out()
    fitter.values = chain.start(*LAST_ADDED) | fitter.values
    fitter.improve(3, enough=0.005)
    search.refine(3)
    if CODEC in chain.parts:
        fitter.place_filter()
    fitter.add_detail(received, fitted)
    fitter.improve(1, enough=0.002)
    fitter.prune(0.004)
    search.refine(4)
    fitter.improve(3, enough=0.002)
    fitter.improve_receiver(2, enough=0.002)
    learn_gain(fitter, observed)
    return fitter


def _shortened(pairs: Sequence[Pair]) -> list[Pair]:
    total = sum(len(pair.sent) for pair in pairs)
    lengths = (round(min(1, _MOST_FITTED_SECONDS * RATE / total) * len(p.sent)) for p in pairs)
    return [
        pair._replace(sent=pair.sent[:n], received=pair.received[:n], usable=pair.usable[:n])
        for pair, n in zip(pairs, lengths, strict=True)
    ]


def fit_pairs(
    pairs: Sequence[Pair], codec: str = "tetra", advance: Callable[[], None] = lambda: None
) -> Calibration:
    """Fit the whole chain. A sixth of the audio is left out, to judge the result on."""
    used = _shortened(pairs)
    if (seconds := sum(pair.usable.sum() for pair in used) / RATE) < _LEAST_SECONDS:
        raise AudioError(f"the pairs hold {seconds:.1f} s; at least {_LEAST_SECONDS} s are needed")
    source, table = SourceAudio([pair.sent for pair in used], _GAP), codec_table(codec)
    received = source.joined([pair.received for pair in used])
    usable = source.joined([pair.usable for pair in used])
    held_out = _held_out(source)
    chain = Chain(source, table, pause_noise(pairs))
    with threadpool_limits(1):  # the threads are ours, and sums must keep their order
        values = _fit(chain, received, usable & ~held_out, advance).values

    description = f"Fitted to {seconds:.0f} s of sent and received audio"
    stages = channel_tables(chain, values, level_range(pair.sent for pair in used))
    signals = {"sent": source.samples, "real": received}
    signals["plain"] = run_stage(table, source.samples) if table else source.samples
    signals["fitted"], signals["again"] = (chain.exact(values, seed) for seed in (4, 5))
    spans = (piece.span for piece in source.pieces)
    flawed = sum(flaw.stop - flaw.start for pair in pairs for flaw in pair.flaws)
    whole = flawed + sum(pair.usable.sum() for pair in pairs)
    verdict = judge_pairs(measure_conditions(signals, spans, usable, held_out), flawed / whole)
    result = Calibration(stages, description, verdict, verdict.findings())
    for number, pair in enumerate(pairs, 1):
        result.findings[f"Pair {number}"] = pair.describe()
        result.findings |= (
            {f"Left out of pair {number}": pair.describe_flaws()} if pair.flaws else {}
        )
    examples = {"clean": source.samples, "real": received, "simulated": signals["fitted"]}
    result.examples = {name: x[usable] for name, x in examples.items()}
    return result
