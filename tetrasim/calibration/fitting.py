"""Finding the values with which the chain matches the recordings.

A codec's output jumps about as its input changes, so it has no useful derivative. Each
Gauss-Newton step therefore takes its *error* from the exact chain, codec and noise included, and
its *derivatives* from a stand-in that has no codec and other noise. As the two share no random
numbers, the fit has no reason to prefer a chain that is less noisy than the radio.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import linalg, optimize
from threadpoolctl import threadpool_limits

from tetrasim.audio.filters import curve_at
from tetrasim.calibration.chain import Chain, StandIn, fit_spectra
from tetrasim.calibration.detail import response_detail
from tetrasim.calibration.model import (
    AFTER_CODEC,
    BEFORE_CODEC,
    EARLY_DETAIL,
    GAIN_RANGE_DB,
    KNOTS_HZ,
    LATE_DETAIL,
    NOISE,
    OUTPUT,
    OUTPUT_PHASE,
    TIMING,
    Values,
)
from tetrasim.workers.pools import core_count

T = TypeVar("T")

LINEAR = (OUTPUT, NOISE)
RECEIVER = (*AFTER_CODEC, *LINEAR)
_OPTIONAL = (  # in the order in which they are tried without
    *("treble control", "receiver amplifier", "receiver control"),
    *("room", "hiss", "amplifier", "level control"),
)
_LEAST_ERROR_DB = 0.5  # no model of a radio is trusted further
_WORTHWHILE = 0.01  # share of the misfit
_DRIVE_DB = 15
_LONGEST_STEP = 8  # in units of each parameter's `step`
_DAMPINGS = (3e-4, 3e-3, 3e-2, 0.3, 3)  # relative to the typical curvature


class Target(NamedTuple):
    """What the recordings show. `measure` takes the same numbers, in dB, from a spectrogram."""

    observed: np.ndarray
    measure: Callable[[np.ndarray], np.ndarray]
    independent: float  # how many independent numbers these are worth, against the prior


class Fitter:
    """Improves `values` step by step."""

    def __init__(
        self, chain: Chain, target: Target, advance: Callable[[], None] = lambda: None
    ) -> None:
        self.chain, self.target, self._advance = chain, target, advance
        self.values = chain.start()

    def _errors(self, output: np.ndarray) -> np.ndarray:
        return self.target.observed - self.target.measure(fit_spectra(output))

    def misfit(self, values: Values) -> float:
        """The mean squared error of the exact chain, over two runs."""
        runs = _in_parallel(lambda seed: self._errors(self.chain.exact(values, seed)), (1, 2))
        return float(np.square(runs).mean())

    def improve(self, steps: int, only: tuple[str, ...] = (), *, enough: float = 0.0) -> None:
        """Take steps, until one lowers the cost by less than the share `enough`.

        `only` limits them to some parts behind the codec, which then runs just once.
        """
        chain = self.chain
        decoded = chain.decoded(self.values, 1) if only else None
        parts = [p for p in chain.model.parts if p in self.values and p in (only or self.values)]
        with threadpool_limits(1):  # the threads are ours, and sums must keep their order
            for _ in range(steps):
                x = chain.decoded(self.values, 1) if decoded is None else decoded
                errors = self._errors(chain.finish(x, self.values, 1))
                gain = self._step(parts, StandIn(chain, self.values, decoded), errors)
                if not only:
                    self._advance()
                if gain < enough:
                    break

    def _step(self, parts: list[str], stand_in: StandIn, errors: np.ndarray) -> float:
        chain, measure = self.chain, self.target.measure
        parameters = [p for part in parts for p in chain.model.parts[part]]
        owners = [part for part in parts for _ in chain.model.parts[part]]
        _, step, low, high, centre, spread, bend = np.array(parameters).T
        now = np.concatenate([self.values[part] for part in parts])
        base = measure(stand_in.spectra(self.values, OUTPUT))

        def with_values(flat: np.ndarray) -> Values:
            return self.values | {part: flat[np.equal(owners, part)] for part in parts}

        def derivative(i: int) -> np.ndarray:
            sign = 1 if now[i] + step[i] <= high[i] else -1
            moved = with_values(now + sign * step * (np.arange(len(now)) == i))
            return sign * (measure(stand_in.spectra(moved, owners[i])) - base)

        # The prior, as rows of a least-squares problem: stay near the start, and keep curves smooth.
        within_curve = [
            owners[i] == owners[i + 2] and bend[i + 2] < np.inf for i in range(len(now) - 2)
        ]
        bends = (np.diff(np.eye(len(now)), 2, axis=0) / bend[2:, None])[within_curve]
        prior = np.vstack([np.diag(1 / spread), bends])
        squares = float(errors @ errors) + _LEAST_ERROR_DB**2 * len(errors)
        weight = self.target.independent / squares

        def cost(flat: np.ndarray, remaining: np.ndarray) -> float:
            return weight * float(remaining @ remaining) + np.square(prior @ (flat - centre)).sum()

        jacobian = np.array(_in_parallel(derivative, range(len(now))))
        scaled = prior * step
        curvature = weight * (jacobian @ jacobian.T).astype(float) + scaled.T @ scaled
        slope = weight * (jacobian @ errors) - scaled.T @ (prior @ (now - centre))
        reach = np.inf if len(parts) <= len(LINEAR) else _LONGEST_STEP
        bounds = np.maximum((low - now) / step, -reach), np.minimum((high - now) / step, reach)

        def attempt(damping: float) -> tuple[float, np.ndarray]:
            ridge = damping * np.median(curvature.diagonal()) * np.eye(len(now))
            root = linalg.cholesky(curvature + ridge)
            wanted = linalg.solve_triangular(root, slope, trans="T")
            move = optimize.lsq_linear(root, wanted, bounds, "bvls").x
            flat = (now + step * move).clip(low, high)
            change = measure(stand_in.spectra(with_values(flat), parts[0])) - base
            return cost(flat, errors - change), flat

        before = cost(now, errors)
        after, best = min(_in_parallel(attempt, _DAMPINGS), key=lambda result: result[0])
        if after < before:
            self.values = with_values(best)
        return 1 - after / before

    def begin(self) -> None:
        """Find a good start with a few parts, which is quick and has fewer false minima."""
        start = self.chain.start()
        self.values = {
            part: start[part] for part in (TIMING, OUTPUT_PHASE, *LINEAR) if part in start
        }
        ours = self.target.measure(fit_spectra(self.chain.decoded(self.values, 1)))
        gain_db = np.percentile(self.target.observed, 95) - np.percentile(ours, 95)
        self.values[OUTPUT] = (self.values[OUTPUT] + gain_db).clip(*GAIN_RANGE_DB)
        self.improve(5, LINEAR, enough=0.01)

        # Saturation and compression both even out the level, and either can take the other's place.
        linear, tried = self.values | {"microphone": start["microphone"]}, []
        driven = start["amplifier"] - [_DRIVE_DB, 0, 0]
        control = {"level control": start["level control"]}
        for parts in ({"amplifier": driven}, control):
            self.values = linear | parts
            self.improve(3, enough=0.01)
            tried.append((self.misfit(self.values), self.values))
        self.values = start | min(tried, key=lambda pair: pair[0])[1]

    def _adopt_best(self, candidates: list[Values], tolerance: float = 0.0) -> None:
        """Give each candidate its own last filter and noise, and keep the one that fits best."""
        scored = [(self.misfit(self.values) * (1 + tolerance), self.values)]
        for self.values in candidates:
            self.improve(2, LINEAR, enough=0.01)
            scored.append((self.misfit(self.values), self.values))
        self.values = min(scored, key=lambda pair: pair[0])[1]
        self._advance()

    def place_filter(self) -> None:
        """Try the filtering on either side of the codec, which the stand-in cannot tell apart."""
        early, late = (np.array(KNOTS_HZ[part], float) for part in ("transmitter", OUTPUT))
        *before, phase = self.values["transmitter"]
        both = before + curve_at(early, np.column_stack([late, self.values[OUTPUT]]))
        both = (both - np.percentile(both, 75)).clip(-60, 30)

        def split(shape: np.ndarray) -> Values:
            rest = self.values[OUTPUT] - curve_at(late, np.column_stack([early, shape - before]))
            return self.values | {
                "transmitter": np.append(shape, phase),
                OUTPUT: rest.clip(*GAIN_RANGE_DB),
            }

        low_cut = np.where(early < 1000, both, 0)
        candidates = [split(shape) for shape in (0.5 * both, both, low_cut)]
        for share in (0.5, 1):  # of the filter before the codec, to go right behind it
            behind = self.values["transmitter"] * np.append(np.full(len(early), share), 0)
            ahead = self.values["transmitter"] - behind
            behind[-1] = phase
            candidates.append(self.values | {"transmitter": ahead, "receiver input": behind})
        self._adopt_best(candidates)

    def add_detail(self, real: np.ndarray, usable: np.ndarray) -> None:
        """Try the fine response, measured on the `usable` samples, at either end of the chain."""
        chain = self.chain
        values = {k: v for k, v in self.values.items() if k != "room"}
        ideal = chain.through(
            [TIMING, *BEFORE_CODEC, *AFTER_CODEC, OUTPUT], values, chain.source, 0
        )
        taps = response_detail(ideal * usable, chain.exact(values, 1), real)
        self._adopt_best(
            [values | {part: taps} for part in (EARLY_DETAIL, LATE_DETAIL)], -_WORTHWHILE
        )

    def prune(self, tolerance: float) -> None:
        """Leave out the parts without which the misfit is at most that share higher."""
        for part in _OPTIONAL:
            if part in self.values:
                self._adopt_best([{k: v for k, v in self.values.items() if k != part}], tolerance)


def _in_parallel(function: Callable[..., T], arguments: Iterable[object]) -> list[T]:
    with ThreadPoolExecutor(min(core_count(), 8)) as threads:
        return list(threads.map(function, arguments))
