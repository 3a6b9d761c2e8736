"""Fitting a channel to recordings of radio traffic, for which nobody has the clean speech.

A clean corpus through the chain is given the statistics of the recordings. Its talkers and
microphones are taken to be like those before the radio.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy import ndimage

from tetrasim.audio.levels import amplitude
from tetrasim.audio.spectra import HOP, RATE, decibels
from tetrasim.calibration.activity import (
    frame_levels,
    join_noise,
    level_range,
    quiet_frames,
    stretches,
)
from tetrasim.calibration.chain import FIT_HOP, Chain, fit_spectra, run_stage
from tetrasim.calibration.fitting import LINEAR, Fitter, Target
from tetrasim.calibration.model import NOISE, OUTPUT, OUTPUT_PHASE
from tetrasim.calibration.result import Calibration, codec_table, fitted
from tetrasim.errors import AudioError

_MOST_LOG_SECONDS, _MOST_CLEAN_SECONDS, _LEAST_SECONDS = 900, 150, 10
_LONGEST_PIECE = 15 * RATE
_PIECES_OF_ONE = 20
_KEPT_PAUSE = 60  # frames on each side of speech
_SQUELCH_EDGE = 7  # frames; those at the edge hold some digital silence, which no chain can match
_SPEECH_ABOVE_DB = 6
_QUANTILES = np.array([0, 5, 15, 30, 45, 60, 75, 88, 96, 100]) / 100
_INDEPENDENT = 60
_FLOOR_WEIGHT, _TOGETHER_WEIGHT, _DYNAMICS_WEIGHT = 1.5, 2, 3  # against the spectra
_STEPS = 4
_LEAST_SPREAD_DB = 1
_PARTS = ("microphone", "level control", "amplifier", OUTPUT_PHASE, *LINEAR)


def _pieces(recordings: Iterable[np.ndarray], most_seconds: int, what: str) -> list[np.ndarray]:
    """Stretches of speech. Long pauses go, since traffic has far more of them than a corpus."""
    pieces: list[np.ndarray] = []
    for x in recordings:
        levels = frame_levels(x)
        open_ = levels > decibels(np.zeros(1))[0] + 1  # not the digital silence of a squelch
        open_ = ndimage.minimum_filter1d(open_, _SQUELCH_EDGE)
        if open_.sum() < RATE // HOP // 2:
            continue
        speech = levels > np.percentile(levels[open_], 5) + _SPEECH_ABOVE_DB
        near = ndimage.maximum_filter1d(speech, 2 * _KEPT_PAUSE + 1) & open_
        kept = x[np.repeat(near, HOP)[: len(x)]]
        if len(kept) >= RATE // 2:
            found = np.array_split(kept, -(-len(kept) // _LONGEST_PIECE))
            pieces += [
                p[: len(p) // FIT_HOP * FIT_HOP] for p in found[:: 1 + len(found) // _PIECES_OF_ONE]
            ]
        if sum(map(len, pieces)) >= most_seconds * RATE:
            break
    if (seconds := sum(map(len, pieces)) / RATE) < _LEAST_SECONDS:
        raise AudioError(
            f"found {seconds:.0f} s of speech in {what}; {_LEAST_SECONDS} s are needed"
        )
    return pieces[: np.searchsorted(np.cumsum(list(map(len, pieces))), most_seconds * RATE) + 1]


class _Statistics:
    """Measures the spectrogram of these pieces, one after the other."""

    def __init__(self, pieces: list[np.ndarray]) -> None:
        self._lengths = np.array([len(piece) // FIT_HOP for piece in pieces])
        self._starts = np.cumsum(self._lengths) - self._lengths
        self._owners = np.repeat(np.arange(len(pieces)), self._lengths)
        counts = self._lengths // 8 + 1  # of each piece's frames, the quietest
        self._quiet = np.concatenate(
            [s + np.arange(n) for s, n in zip(self._starts, counts, strict=True)]
        )
        self._quiet_starts = np.cumsum(counts) - counts
        self._quiet_counts = counts[:, None]
        self.widest_spread = np.inf

    def _split(self, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each piece's level, and the spectra and loudness of the frames relative to it."""
        spectra = spectra[: self._lengths.sum()]
        power = np.exp(spectra * np.float32(np.log(10) / 10)).mean(axis=1)
        levels = decibels(np.add.reduceat(power, self._starts) / self._lengths.astype(np.float32))
        own = np.repeat(levels - levels.mean(), self._lengths)
        return levels, spectra - own[:, None], decibels(power) - own

    def __call__(self, spectra: np.ndarray) -> np.ndarray:
        absolute = spectra
        levels, spectra, loudness = self._split(spectra)
        order = np.argsort(loudness)
        distribution = _bin_means(np.sort(np.ascontiguousarray(spectra.T)))  # of each band
        shapes = _bin_means(spectra[order].T)  # the spectrum of quiet to loud frames
        changes = [_bin_means(np.sort(loudness[lag:] - loudness[:-lag])) for lag in (1, 3, 10)]
        # How a piece begins, and how the level moves on from quiet to loud frames, show the level
        # control's times. How the bands move together shows distortion.
        onsets = loudness[self._starts[:, None] + np.arange(0, 24, 3)].mean(axis=0)
        moves = [
            _bin_means((np.roll(loudness, -lag) - loudness)[order]) for lag in (-8, -3, -1, 1, 3, 8)
        ]
        groups = spectra[order[len(order) // 2 :]].reshape(-1, 8, 4).mean(axis=2)
        differences = (groups[:, :, None] - groups[:, None]).std(axis=0)[np.triu_indices(8, 1)]
        # One-sided: a wider spread of levels than the corpus has is left to a drawn gain.
        spread = np.full(8, min(levels.std(), self.widest_spread))
        # A radio's noise is the same in every piece; the talkers' own backgrounds are not.
        quietest = order[np.argsort(self._owners[order], kind="stable")][self._quiet]
        floors = np.add.reduceat(absolute[quietest], self._quiet_starts) / self._quiet_counts
        floors = np.percentile(floors, (5, 25, 50, 75, 95), axis=0)
        dynamics = _DYNAMICS_WEIGHT * np.concatenate([*changes, onsets, *moves])
        spectral = [distribution, shapes, _FLOOR_WEIGHT * floors, _TOGETHER_WEIGHT * differences]
        return np.concatenate([*map(np.ravel, spectral), dynamics, spread], dtype=np.float32)

    def by_piece(self, spectra: np.ndarray) -> np.ndarray:
        """Each piece's speech level, noise level and spectral tilt, in dB."""
        levels, rows = self._split(spectra)[0], []
        for level, piece in zip(levels, np.split(spectra, self._starts[1:]), strict=True):
            ranked = piece[np.argsort(piece.mean(axis=1))]
            quiet = ranked[: len(piece) // 10 + 1]
            loud = ranked[-len(piece) // 3 :].mean(axis=0)
            rows.append((level, quiet.mean(), loud[20:29].mean() - loud[3:10].mean()))
        return np.array(rows)


def _bin_means(rows: np.ndarray) -> np.ndarray:
    edges = (_QUANTILES * rows.shape[-1]).astype(int)
    return np.add.reduceat(rows, edges[:-1], axis=-1) / np.diff(edges)


def _half_widths(real: np.ndarray, simulated: np.ndarray) -> tuple[float, ...]:
    """Of the uniform draws that make up the extra spread: overall gain, speech, noise and tilt."""
    if min(len(real), len(simulated)) < 3:
        return 0, 0, 0, 0
    extra = np.cov(real.T) - np.cov(simulated.T)
    shared = max(0, min(extra[0, 1], extra[0, 0], extra[1, 1]))
    variances = np.array([shared, extra[0, 0] - shared, extra[1, 1] - shared, extra[2, 2]])
    # What two samples of talkers would differ by anyway is not the radio's doing.
    chance = np.cov(real.T).diagonal()[[0, 0, 1, 2]] * np.sqrt(2 / len(real) + 2 / len(simulated))
    widths = np.sqrt(3 * variances.clip(0)) * (variances > 2 * chance)
    return tuple(float(min(width, 30)) if width >= _LEAST_SPREAD_DB else 0 for width in widths)


def _pause_noise(pieces: list[np.ndarray]) -> np.ndarray:
    """The pauses, all brought to the level of the median recording's."""
    for within_db in (3, 6, 10):
        found = [(stretches(x, quiet_frames(frame_levels(x), within_db)), x) for x in pieces]
        found = [(pauses, np.concatenate(pauses).std() + 1e-12) for pauses, _ in found if pauses]
        if sum(len(pause) for pauses, _ in found for pause in pauses) >= 2 * RATE:
            break
    usual = np.median([level for _, level in found]) if found else 0
    return join_noise(
        [pause * np.float32(usual / level) for pauses, level in found for pause in pauses]
    )


def fit_unpaired(
    logs: Iterable[np.ndarray],
    clean: Iterable[np.ndarray],
    codec: str = "tetra",
    advance: Callable[[], None] = lambda: None,
) -> Calibration:
    """Fit a chain that makes `clean` utterances like the `logs`, and that varies as they do."""
    real_pieces = _pieces(logs, _MOST_LOG_SECONDS, "the recordings")
    pieces = _pieces(clean, _MOST_CLEAN_SECONDS, "the clean corpus")
    real = np.concatenate(real_pieces)
    theirs = _Statistics(real_pieces)
    ours = _Statistics(pieces)
    as_recorded = theirs.by_piece(fit_spectra(real))
    if _half_widths(as_recorded, ours.by_piece(fit_spectra(np.concatenate(pieces))))[0]:
        # Recorded at different gains. The radio's noise is the steadiest mark to even them out by.
        gains_db = (as_recorded.mean(axis=0) - as_recorded) @ [0.3, 0.7, 0]
        real_pieces = [
            x * np.float32(amplitude(g)) for x, g in zip(real_pieces, gains_db, strict=True)
        ]
    chain = Chain(pieces, codec_table(codec), _pause_noise(real_pieces))
    real_spectra = fit_spectra(np.concatenate(real_pieces))
    ours.widest_spread = theirs.widest_spread = ours.by_piece(fit_spectra(chain.source))[:, 0].std()

    fitter = Fitter(chain, Target(theirs(real_spectra), ours, _INDEPENDENT), advance)
    fitter.begin()
    fitter.values = {part: v for part, v in fitter.values.items() if part in _PARTS}
    fitter.improve(_STEPS, enough=0.002)
    simulated = chain.exact(fitter.values, 3)
    gain, speech, noise, tilt = _half_widths(as_recorded, ours.by_piece(fit_spectra(simulated)))
    if speech or noise:  # let the rest of the fit see that spread of signal-to-noise ratios
        offsets = np.hypot(speech, noise) * (2 * (np.arange(len(pieces)) * 0.618 % 1) - 1)
        chain.set_noise_gain(
            np.repeat(amplitude(offsets), list(map(len, pieces))).astype(np.float32)
        )
    fitter.improve(_STEPS, enough=0.002)

    description = f"Fitted to {len(real) / RATE:.0f} s of received audio, without the sent audio"
    result = fitted(chain, fitter.values, level_range(pieces), description)
    _add_draws(result.stages, gain, speech, noise, tilt)
    simulated = chain.exact(fitter.values, 3)
    plain = run_stage(chain.codec, chain.source) if chain.codec else chain.source
    for name, x in (("before the fit", plain), ("with the fitted channel", simulated)):
        errors = fitter.target.observed - ours(fit_spectra(x))
        result.findings[f"Difference in the fitted statistics, {name}"] = f"{errors.std():.2f} dB"
    spreads = {"gain": gain, "speech level": speech, "noise level": noise, "tilt": tilt}
    result.findings |= {
        f"Drawn {name}": f"±{width:.1f} dB" for name, width in spreads.items() if width
    }
    result.examples = {"clean": chain.source, "real": real, "simulated": simulated}
    result.paired = False
    return result


def _add_draws(
    stages: list[dict[str, Any]], gain: float, speech: float, noise: float, tilt: float
) -> None:
    def around(centre: float, width: float) -> dict[str, Any]:
        return {"uniform": [max(centre - width, -150.0), centre + width]}

    after = 1 + next(i for i, table in enumerate(stages) if table.get("label") == OUTPUT)
    if noise and stages[-1].get("label") == NOISE:
        stages[-1]["level_db"] = around(stages[-1]["level_db"], noise)
    if speech:
        stages.insert(
            after, {"type": "level", "label": "speech-level", "gain_db": around(0.0, speech)}
        )
    if tilt:
        points = [[600, 0], [2400, around(0.0, tilt)]]
        stages.insert(after, {"type": "eq", "label": "tilt", "points": points})
    if gain:
        stages.append({"type": "level", "label": "recording-level", "gain_db": around(0.0, gain)})
