"""Finding the values with which the chain matches the recordings.

A codec's output jumps about as its input changes, so it has no useful derivative. Each step
therefore takes its *error* from the exact chain, codec and noise included, and its *derivatives*
from a stand-in that has no codec and other noise. As the two share no random numbers, the fit has
no reason to prefer a chain that is less noisy than the radio.
"""

from collections.abc import Callable, Iterable

import numpy as np

from tetrasim.calibration import model
from tetrasim.calibration.chain import Chain, Smooth, fit_spectra
from tetrasim.calibration.detail import response_detail
from tetrasim.calibration.model import (
    AMPLIFIER,
    CODEC,
    LEVEL_CONTROL,
    LINEAR,
    MICROPHONE,
    OUTPUT,
    TRANSMITTER,
)
from tetrasim.calibration.parts import LEAST_GAIN_DB, Values
from tetrasim.calibration.stepping import Stepper, Target, Unknowns, in_parallel

_WORTHWHILE = 0.01  # share of the misfit
_DRIVE_DB = 15
_LOW_CUT_HZ = 1000


def without(values: Values, *labels: str) -> Values:
    return {label: setting for label, setting in values.items() if label not in labels}


def with_output(values: Values, gains_db: np.ndarray) -> Values:
    """With other gains in the last filter."""
    gains_db = gains_db.clip(LEAST_GAIN_DB, model.MOST_OUTPUT_DB)
    return values | {OUTPUT: values[OUTPUT] | {"gains_db": gains_db}}


class Fitter:
    """Improves `values` step by step. It starts with the codec, the last filter and the noise."""

    def __init__(self, chain: Chain, target: Target, advance: Callable[[], None]) -> None:
        self.chain, self.target, self.advance = chain, target, advance
        values = chain.start(model.TIMING, CODEC, *LINEAR)
        gain_db = np.percentile(target.observed, 95)
        gain_db -= np.percentile(target.measure(self.spectra(without(values, model.NOISE))), 95)
        self.values = with_output(values, values[OUTPUT]["gains_db"] + gain_db)
        self.settle(5)

    def spectra(self, values: Values, seed: int = 1) -> np.ndarray:
        return fit_spectra(self.chain.exact(values, seed), self.target.frames)

    def _behind_codec(self) -> Smooth:
        return Smooth(self.chain, self.target.frames, self.target.more, behind_codec=self.values)

    def errors(self, values: Values, seed: int = 1) -> np.ndarray:
        frames, observed, measure, _, more = self.target
        return observed - measure(fit_spectra(self.chain.exact(values, seed), frames, more))

    def misfit(self, values: Values) -> float:
        """The mean squared error of the exact chain, over two runs."""
        return float(np.square(in_parallel(lambda seed: self.errors(values, seed), (1, 2))).mean())

    def _steps(self, labels: Iterable[str], stand_in: Smooth, steps: int, enough: float) -> None:
        unknowns = Unknowns(self.chain.parts[label] for label in labels if label in self.values)
        for _ in range(steps):
            stepper = Stepper(unknowns, self.values, stand_in, self.target)
            self.values, gain = stepper.step(self.values, self.errors(self.values))
            if not unknowns.linear:  # its derivatives are dear, so they serve twice
                self.values, _ = stepper.step(self.values, self.errors(self.values))
                self.advance()
            if gain < enough:
                break

    def improve(self, steps: int, enough: float) -> None:
        """Take steps, until one lowers the cost by less than the share `enough`.

        The suppressor and the AGC have many parameters and slow stages, and are left to `Search`.
        """
        labels = [k for k in self.chain.parts if k not in (model.SUPPRESSOR, model.AGC)]
        self._steps(labels, Smooth(self.chain, self.target.frames, self.target.more), steps, enough)

    def improve_receiver(self, steps: int, enough: float) -> None:
        """Only the parts behind the codec, with its real output in the stand-in."""
        labels = list(self.chain.parts)[len(self.chain.before(model.RECEIVER_INPUT)) :]
        self._steps(labels, self._behind_codec(), steps, enough)

    def settle(self, steps: int = 2) -> None:
        """Only the last filter and the noise."""
        self._steps(LINEAR, self._behind_codec(), steps, 0.01)

    def even_out(self) -> None:
        """Saturation and compression can take each other's place, so start with each, and with both."""
        start = self.chain.start(MICROPHONE, AMPLIFIER, LEVEL_CONTROL)
        known, tried = without(start, AMPLIFIER) | self.values, []
        driven = start[AMPLIFIER] | {"ceiling_db": start[AMPLIFIER]["ceiling_db"] - _DRIVE_DB}
        saturating = without(known, LEVEL_CONTROL) | {AMPLIFIER: driven}
        overloaded = known | {model.PREAMPLIFIER: driven | {"hardness": 0.8}}
        for self.values in (saturating, known, overloaded):
            self.settle()
            self.improve(2, enough=0.01)
            tried.append((self.misfit(self.values), self.values))
        self.values = start | min(tried, key=lambda pair: pair[0])[1]

    def adopt_best(self, candidates: list[Values], tolerance: float = 0.0) -> None:
        """Give each candidate its own last filter and noise, and keep the one that fits best."""
        scored = [(self.misfit(self.values) * (1 + tolerance), self.values)]
        for self.values in candidates:
            self.settle()
            scored.append((self.misfit(self.values), self.values))
        self.values = min(scored, key=lambda pair: pair[0])[1]
        self.advance()

    def place_filter(self) -> None:
        """Try the filtering on either side of the codec, which the stand-in cannot tell apart."""
        early, late = self.chain.parts[TRANSMITTER], self.chain.parts[OUTPUT]
        setting, output_db = self.values[TRANSMITTER], self.values[OUTPUT]["gains_db"]
        both = setting["gains_db"] + late.gains_at(early.hz, output_db)
        both = (both - np.percentile(both, 75)).clip(-60, 30)

        def ahead(gains_db: np.ndarray) -> Values:
            moved = early.gains_at(late.hz, gains_db - setting["gains_db"])
            values = self.values | {TRANSMITTER: setting | {"gains_db": gains_db}}
            return with_output(values, output_db - moved)

        def right_behind(share: float) -> Values:
            return self.values | {
                TRANSMITTER: setting | {"gains_db": (1 - share) * setting["gains_db"]},
                model.RECEIVER_INPUT: setting | {"gains_db": share * setting["gains_db"]},
            }

        shapes = 0.5 * both, both, np.where(early.hz < _LOW_CUT_HZ, both, 0)
        self.adopt_best([*map(ahead, shapes), right_behind(0.5), right_behind(1)])

    def add_detail(self, real: np.ndarray, usable: np.ndarray) -> None:
        """Try the fine response, measured on the `usable` samples, at either end of the chain."""
        values = without(self.values, model.ROOM)
        ideal = self.chain.without_chance(values) * usable
        setting = {"taps": response_detail(ideal, self.chain.exact(values, 1), real)}
        places = model.EARLY_DETAIL, model.LATE_DETAIL
        self.adopt_best([values | {label: setting} for label in places], -_WORTHWHILE)

    def prune(self, tolerance: float) -> None:
        """Leave out, from the last, each part without which the misfit is at most that share higher."""
        for label, part in reversed(self.chain.parts.items()):
            if label in self.values and part.optional and part.parameters:
                self.adopt_best([without(self.values, label)], tolerance)
