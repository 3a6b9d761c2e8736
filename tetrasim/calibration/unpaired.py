"""Fitting a channel to recordings of radio traffic, for which nobody has the clean speech.

A clean corpus through the chain is given the statistics of the recordings.
"""

from collections.abc import Callable, Iterable

import numpy as np
from threadpoolctl import threadpool_limits

from tetrasim.audio.levels import amplitude
from tetrasim.audio.spectra import RATE
from tetrasim.calibration.activity import level_range
from tetrasim.calibration.chain import Chain, fit_spectra
from tetrasim.calibration.concealment import find_link
from tetrasim.calibration.fitting import Fitter
from tetrasim.calibration.logs import shared_noise, speech_pieces
from tetrasim.calibration.model import CODEC
from tetrasim.calibration.result import Calibration, channel_tables, codec_table
from tetrasim.calibration.source import SourceAudio
from tetrasim.calibration.spreads import extra_spreads
from tetrasim.calibration.statistics import Statistics
from tetrasim.calibration.stepping import Target
from tetrasim.calibration.surroundings import by_surroundings, surroundings
from tetrasim.calibration.verdict import Verdict, judge_logs

_MOST_LOG_SECONDS, _MOST_CLEAN_SECONDS = 900, 150
_INDEPENDENT = 60
_HELD_OUT_ONE_IN = 6
_STEPS = 2


def _by_piece(pieces: list[np.ndarray], x: np.ndarray | None = None) -> np.ndarray:
    return Statistics(pieces).by_piece(fit_spectra(np.concatenate(pieces) if x is None else x))


def _at_one_gain(logs: list[np.ndarray], clean: list[np.ndarray]) -> list[np.ndarray]:
    """Logs that were recorded at different gains. The radio's noise is the steadiest mark of those."""
    as_recorded = _by_piece(logs)
    if not extra_spreads(as_recorded, _by_piece(clean)).gain:
        return logs
    gains_db = (as_recorded.mean(axis=0) - as_recorded) @ [0.3, 0.7, 0]
    return [x * np.float32(amplitude(db)) for x, db in zip(logs, gains_db, strict=True)]


def _fit(
    logs: list[np.ndarray],
    clean: list[np.ndarray],
    codec: str,
    advance: Callable[[], None],
) -> Fitter:
    chain = Chain(SourceAudio(clean), codec_table(codec), shared_noise(logs))
    theirs, ours = Statistics(logs), Statistics(clean)
    ours.widest_spread = theirs.widest_spread = _by_piece(clean)[:, 0].std()
    target = Target(slice(None), theirs(fit_spectra(np.concatenate(logs))), ours, _INDEPENDENT)
    fitter = Fitter(chain, target, advance)
    fitter.even_out()
    fitter.improve(_STEPS, enough=0.002)
    if CODEC in chain.parts and (link := find_link(chain, fitter.values, np.concatenate(logs))):
        fitter.values = fitter.values | {CODEC: {"link": link}}
    fitter.improve(_STEPS, enough=0.002)
    return fitter


def _judged(fitter: Fitter, held_out: list[np.ndarray], clean: list[np.ndarray]) -> Verdict:
    """By the statistics of the logs that were left out."""
    if not held_out:
        return judge_logs(None)
    statistics = Statistics(held_out)
    statistics.widest_spread = _by_piece(clean)[:, 0].std()
    unseen = statistics(fit_spectra(np.concatenate(held_out)))
    simulated = fitter.target.measure(fitter.spectra(fitter.values, 3))
    ours, others = (
        np.sqrt(np.square(unseen - x).mean()) for x in (simulated, fitter.target.observed)
    )
    return judge_logs((float(ours), float(others)))


def fit_unpaired(
    logs: Iterable[np.ndarray],
    clean: Iterable[np.ndarray],
    codec: str = "tetra",
    advance: Callable[[], None] = lambda: None,
) -> Calibration:
    """Fit a chain that makes `clean` utterances like the `logs`, and that varies as they do."""
    heard = speech_pieces(logs, _MOST_LOG_SECONDS, "the recordings")
    pieces = speech_pieces(clean, _MOST_CLEAN_SECONDS, "the clean corpus")
    quiet, noisy = by_surroundings(heard)
    evened = _at_one_gain(quiet, pieces)
    held_out = evened[_HELD_OUT_ONE_IN - 1 :: _HELD_OUT_ONE_IN]
    fitted = [x for number, x in enumerate(evened, 1) if number % _HELD_OUT_ONE_IN]
    with threadpool_limits(1):  # the threads are ours, and sums must keep their order
        fitter = _fit(fitted, pieces, codec, advance)
    chain, values = fitter.chain, fitter.values

    simulated = chain.exact(values, 3)
    spreads = extra_spreads(_by_piece(quiet), _by_piece(pieces, simulated))
    spreads.add_to(stages := channel_tables(chain, values, level_range(pieces)))
    seconds, verdict = sum(map(len, heard)) / RATE, _judged(fitter, held_out, pieces)
    description = f"Fitted to {seconds:.0f} s of received audio, without the sent audio"
    result = Calibration(stages, description, verdict, verdict.findings(), paired=False)
    result.examples = {
        "clean": chain.source.samples,
        "real": np.concatenate(evened),
        "simulated": simulated,
    }
    if CODEC in values:
        link = values[CODEC].get("link")
        result.findings["Lost frames"] = f"about {link['rate']:.1%}" if link else "none found"
    if noisy:
        result.surroundings = surroundings(noisy, len(noisy) / len(heard), pieces, result.through)
        result.findings["Surroundings"] = (
            f"{len(noisy)} of {len(heard)} stretches of speech are from noisy places, "
            "and are kept apart from the radio"
        )
    result.findings |= spreads.findings()
    return result
