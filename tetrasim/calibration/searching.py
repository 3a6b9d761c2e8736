"""Finding a radio's noise suppressor and AGC, whose fit has many false minima.

The search runs on the sketch of the chain, in which thousands of settings can be tried.
"""

import numpy as np
from scipy import ndimage, optimize

from tetrasim.audio.spectra import RATE
from tetrasim.calibration.chain import Sketch
from tetrasim.calibration.fitting import Fitter, with_output, without
from tetrasim.calibration.model import (
    AGC,
    HISS,
    LEVEL_CONTROL,
    LINEAR,
    MICROPHONE,
    OUTPUT,
    SUPPRESSOR,
)
from tetrasim.calibration.parts import Setting, Values
from tetrasim.calibration.stepping import Stepper, Target, Unknowns

Scored = tuple[float, Values]

# A part is kept if it lowers the misfit by this share. Less is what it gains by mimicking others.
# Fewer seconds than these need more, since a part can then learn the talkers instead of the radio.
_SUPPRESSOR_GAINS, _AGC_GAINS, _AMPLE_SECONDS = 0.06, 0.02, 160
_MOST_DEMANDED = 0.3
_GENERATIONS, _POPULATION = 60, 4  # of the differential evolution; the latter for each parameter
_SETTLING_MS = 100, 600, 1600
_HISS_BELOW_DB, _GATE_BELOW_DB = 42, 38  # the source's peaks
_SLOW_FRAMES = 12  # over which the gain that stands in for any AGC is smoothed
_AGC_PRIOR = 1 / 500
_SKETCHED = HISS, SUPPRESSOR, MICROPHONE, AGC, LEVEL_CONTROL

# Families of suppressors, by what their noise is. Times are powers of two, as in `Suppression`.
_AGAINST_THE_MEAN = {
    "speech_above_db": 30,
    "adapt_ms": 11,
    "fall_ms": 13,
    "memory_ms": 3,
    "hindsight": 0.5,
    "from_silence": 0.8,
    "steepness": 3,
    "width_bands": 3,
}
_LOW_QUANTILE = {"speech_above_db": 25, "adapt_ms": 12.5, "fall_ms": 8, "steepness": 3}
_NEURAL = {"network": 1, "depth_db": 30}


class Search:
    """Works on a fitter's values. The target must measure each band of each frame by a weight."""

    def __init__(self, fitter: Fitter, observed: np.ndarray, weights: np.ndarray) -> None:
        self._fitter, self._chain, self._target = fitter, fitter.chain, fitter.target
        self._observed, self._weights = observed, weights
        self._sketch = Sketch(fitter.chain, fitter.target.frames)
        self._missed = np.zeros_like(observed)  # what the exact chain does and the sketch does not

    def _left(self, values: Values) -> np.ndarray:
        self._sketch.move_to(values)
        return self._observed - self._missed - self._sketch.spectra(values)

    def _effects(self, values: Values) -> np.ndarray:
        """Of one dB more gain. Bands that hold only the radio's own noise show nothing of it."""
        louder = with_output(values, values[OUTPUT]["gains_db"] + 1)
        return self._sketch.spectra(louder) - self._sketch.spectra(values)

    def _ride_gain(self, values: Values) -> Target:
        """Give the sketch the slow gain that fits best, and return a target that is blind to it."""

        def slow_gain_db(errors: np.ndarray) -> np.ndarray:
            wanted = np.einsum("ij,ij->i", effects, errors)
            return (ndimage.gaussian_filter1d(wanted, _SLOW_FRAMES) / evidence)[:, None]

        for _ in range(2):
            left, effects = self._left(values), self._effects(values)
            evidence = ndimage.gaussian_filter1d(np.square(effects).sum(axis=1), _SLOW_FRAMES) + 1
            self._sketch.free_gain *= 10 ** (slow_gain_db(left).clip(-10, 10) / 10)
        measure = self._target.measure
        return self._target._replace(measure=lambda x: measure(x - effects * slow_gain_db(x)))

    def _improved(
        self, values: Values, steps: int, *labels: str, riding: bool = False
    ) -> tuple[float, Values]:
        """The misfit and the values after some steps on these parts, the last filter and the noise.

        With `riding`, any slow gain is allowed besides, so that no part is bent to mimic an AGC.
        """
        parts = (self._chain.parts[label] for label in (*labels, *LINEAR) if label in values)
        unknowns = Unknowns(parts, without=["phase"])
        for _ in range(steps):
            target = self._ride_gain(values) if riding else self._target
            errors = target.measure(self._left(values))
            values, gain = Stepper(unknowns, values, self._sketch, target).step(values, errors)
            if gain < 0.001:
                break
        errors = target.measure(self._left(values))
        self._sketch.free_gain[:] = 1
        self._fitter.advance()
        return float(np.square(errors).mean()), values

    def _suppressors(self) -> list[Setting]:
        """A start for each family of suppressors."""
        start, top_db = self._chain.start(SUPPRESSOR)[SUPPRESSOR], self._chain.source.top_db
        gate = {
            "least_noise_db": max(top_db - _GATE_BELOW_DB, -150),
            "margin_db": -8,
            "memory_ms": 3,
        }
        return [start | family for family in ({}, _AGAINST_THE_MEAN, _LOW_QUANTILE, gate, _NEURAL)]

    def _evolved_agc(self, values: Values, seed: int | None) -> Values:
        """The AGC that best explains the gain of whole frames, in place of the compressor.

        Without a seed, it is a usual one.
        """
        values = without(values, AGC, LEVEL_CONTROL)
        left, effect = self._left(values), self._effects(values)
        evidence = np.square(effect).sum(axis=1) + 1e-3
        wanted_db = (effect * left).sum(axis=1) / evidence
        weights = evidence * self._weights**2
        weights /= weights.sum()

        part, source = self._chain.parts[AGC], self._chain.source
        reaching = zip(source.pieces, self._sketch.reaching(AGC, values), strict=True)
        powers = [(piece, piece.overall(power)) for piece, power in reaching]
        unknowns, gains_db = Unknowns([part]), np.zeros(source.frame_count, np.float32)

        def errors(flat: np.ndarray) -> np.ndarray:
            setting = dict(zip(part.parameters, flat, strict=True))
            for piece, power in powers:
                gains_db[piece.frames] = part.gains_db(power, setting, piece)
            return wanted_db - gains_db[self._target.frames]

        def cost(flat: np.ndarray) -> float:
            off = errors(flat)
            spread = weights @ np.square(off - weights @ off)
            return np.log(spread + 0.1) + _AGC_PRIOR * unknowns.prior_cost(flat)

        bounds = list(zip(unknowns.low, unknowns.high, strict=True))
        best = unknowns.centre
        if seed is not None:
            effort = {"maxiter": _GENERATIONS, "popsize": _POPULATION, "tol": 0, "polish": False}
            best = optimize.differential_evolution(cost, bounds, x0=best, seed=seed, **effort).x
        values = unknowns.placed(best, values | self._chain.start(AGC, LEVEL_CONTROL))
        return with_output(values, values[OUTPUT]["gains_db"] + weights @ errors(best))

    def _restarted(self, values: Values) -> list[Values]:
        """With other ways for the suppressor to start, which steps do not lead to."""
        if SUPPRESSOR not in values:
            return []
        starts = [
            {"settle_ms": np.log2(ms), "settle_db": 3, "from_silence": 0} for ms in _SETTLING_MS
        ]
        starts += [{"learn_ms": np.log2(ms)} for ms in _SETTLING_MS[1:]]
        return [values | {SUPPRESSOR: values[SUPPRESSOR] | start} for start in starts]

    def _best(self, starts: list[Values], steps: int) -> Scored:
        tried = (self._improved(start, steps, *_SKETCHED) for start in starts)
        return min(tried, key=lambda scored: scored[0])

    def _is_worthwhile(self, richer: Scored, simpler: Scored, share: float) -> bool:
        doubt = max(1, _AMPLE_SECONDS * RATE / len(self._chain.source.samples))
        return richer[0] < simpler[0] * (1 - min(doubt * share, _MOST_DEMANDED))

    def _with_suppressor(self, values: Values) -> Scored:
        """The best of all families, or none."""
        starts = [values | {SUPPRESSOR: setting} for setting in self._suppressors()]
        tried = [self._improved(start, 3, SUPPRESSOR, LEVEL_CONTROL) for start in starts]
        tried.sort(key=lambda scored: scored[0])
        suppressing = self._best([promising for _, promising in tried[:2]], 5)
        # Noise before a compressor ducks under speech, which a suppressor would be bent to mimic.
        level = {"level_db": max(self._chain.source.top_db - _HISS_BELOW_DB, -150)}
        hissing = values | {HISS: self._chain.start(HISS)[HISS] | level}
        plain = self._best([values, hissing], 5)
        return suppressing if self._is_worthwhile(suppressing, plain, _SUPPRESSOR_GAINS) else plain

    def _with_agc(self, plain: Scored) -> Values:
        """The best of several searches, or none."""
        misfit, values = plain
        # The suppressor and the compressor may by now be doing a part of an AGC's work.
        unbent = self._improved(without(values, LEVEL_CONTROL), 3, SUPPRESSOR, riding=True)[1]
        starts = [self._evolved_agc(*start) for start in ((values, 0), (unbent, 1), (unbent, None))]
        found = self._best(starts, 4)
        if found[0] < misfit:  # the others have moved; search once more
            found = self._best([found[1], self._evolved_agc(found[1], 2)], 4)
        return found[1] if self._is_worthwhile(found, plain, _AGC_GAINS) else values

    def find(self) -> None:
        """Give the fitter a compressor, and a suppressor and an AGC if the recordings show them."""
        start = self._fitter.values | self._chain.start(MICROPHONE, LEVEL_CONTROL)
        compressing = self._improved(start, 4, LEVEL_CONTROL)[1]
        best = self._with_agc(self._with_suppressor(compressing))
        self._fitter.values = self._best([best, *self._restarted(best)], 3)[1]

    def refine(self, steps: int) -> None:
        """Adjust the suppressor and the AGC to what the exact chain leaves."""
        fitter, values = self._fitter, self._fitter.values
        if SUPPRESSOR in values or AGC in values:
            self._sketch.move_to(values)
            exact = (fitter.spectra(values, 1) + fitter.spectra(values, 2)) / 2
            self._missed = exact - self._sketch.spectra(values)
            fitter.adopt_best([self._improved(values, steps, SUPPRESSOR, AGC, LEVEL_CONTROL)[1]])
