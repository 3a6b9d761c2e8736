"""Gauss-Newton steps on the settings of some parts, under their prior."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import linalg, optimize

from tetrasim.calibration.chain import Frames, More, StandIn
from tetrasim.calibration.model import LINEAR
from tetrasim.calibration.parts import Part, Values
from tetrasim.workers.pools import core_count

T = TypeVar("T")

_LEAST_ERROR_DB = 0.5  # no model of a radio is trusted further
_LONGEST_STEP = 8  # in units of each parameter's `step`
_DAMPINGS = (1e-3, 0.02, 0.3, 4)  # relative to the typical curvature


class Target(NamedTuple):
    """What the recordings show. `measure` takes the same numbers, in dB, from the `frames`' spectra."""

    frames: Frames
    observed: np.ndarray
    measure: Callable[[np.ndarray], np.ndarray]
    independent: float  # how many independent numbers these are worth, against the prior
    more: More = None


def in_parallel(function: Callable[..., T], arguments: Iterable[object]) -> list[T]:
    with ThreadPoolExecutor(min(core_count(), 8)) as threads:
        return list(threads.map(function, arguments))


class Unknowns:
    """The parameters of some parts as one vector."""

    def __init__(self, parts: Iterable[Part], without: Iterable[str] = ()) -> None:
        self._places: list[tuple[str, str, int | slice]] = []
        rows: list[tuple[float, ...]] = []
        bends = []
        for part in parts:
            for name, p in part.parameters.items():
                if name not in without:
                    first = len(rows)
                    place = slice(first, first + p.knots) if p.knots else first
                    self._places.append((part.label, name, place))
                    centre = p.start if p.centre is None else p.centre
                    rows += [(p.step, p.low, p.high, centre, p.spread)] * max(p.knots, 1)
                    bends += [(first + i, p.bend) for i in range(p.knots - 2)]
        self.step, self.low, self.high, self.centre, spread = np.array(rows, float).T
        self.linear = all(label in LINEAR for label, _, _ in self._places)
        # The prior, as rows of a least-squares problem: stay near the centre, and keep curves smooth.
        second_differences = np.diff(np.eye(len(rows)), 2, axis=0)
        self.prior = np.vstack(
            [np.diag(1 / spread), *(second_differences[i] / b for i, b in bends)]
        )

    def flat(self, values: Values) -> np.ndarray:
        return np.hstack([values[label][name] for label, name, _ in self._places]).astype(float)

    def placed(self, flat: np.ndarray, values: Values) -> Values:
        """These values with those of the vector. A part that is unchanged keeps its very setting."""
        values = dict(values)
        for label, name, place in self._places:
            if np.any(flat[place] != values[label][name]):
                values[label] = values[label] | {name: flat[place]}
        return values

    def prior_cost(self, flat: np.ndarray) -> float:
        return float(np.square(self.prior @ (flat - self.centre)).sum())


class Stepper:
    """The derivatives at some values, which serve for a step from there and for one or two more."""

    def __init__(
        self, unknowns: Unknowns, values: Values, stand_in: StandIn, target: Target
    ) -> None:
        self._unknowns, self._stand_in, self._target = unknowns, stand_in, target
        self._move_to(values)
        now, step = unknowns.flat(values), unknowns.step
        self._jacobian = np.empty((len(now), len(self._base)), np.float32)

        def differentiate(i: int) -> None:
            sign = 1 if now[i] + step[i] <= unknowns.high[i] else -1
            moved = now.copy()
            moved[i] += sign * step[i]
            np.multiply(self._change(moved), sign, out=self._jacobian[i])

        in_parallel(differentiate, range(len(now)))
        self._products = (self._jacobian @ self._jacobian.T).astype(float)

    def _move_to(self, values: Values) -> None:
        self._stand_in.move_to(values)
        self._values, self._base = values, self._target.measure(self._stand_in.spectra(values))

    def _change(self, flat: np.ndarray) -> np.ndarray:
        values = self._unknowns.placed(flat, self._values)
        return self._target.measure(self._stand_in.spectra(values)) - self._base

    def step(self, values: Values, errors: np.ndarray) -> tuple[Values, float]:
        """Values that should lessen the `errors`, and the share by which they lower the cost."""
        if values is not self._values:
            self._move_to(values)
        unknowns = self._unknowns
        now, step = unknowns.flat(values), unknowns.step
        squares = float(errors @ errors) + _LEAST_ERROR_DB**2 * len(errors)
        weight, prior = self._target.independent / squares, unknowns.prior * step
        curvature = weight * self._products + prior.T @ prior
        slope = weight * (self._jacobian @ errors) - prior.T @ unknowns.prior @ (
            now - unknowns.centre
        )
        reach = np.inf if unknowns.linear else _LONGEST_STEP
        least = np.maximum((unknowns.low - now) / step, -reach)
        most = np.minimum((unknowns.high - now) / step, reach)

        def cost(flat: np.ndarray, remaining: np.ndarray) -> float:
            return weight * float(remaining @ remaining) + unknowns.prior_cost(flat)

        def attempt(damping: float) -> tuple[float, np.ndarray]:
            ridge = damping * np.median(curvature.diagonal()) + 1e-6 * curvature.diagonal()
            root = linalg.cholesky(curvature + np.diag(ridge))
            wanted = linalg.solve_triangular(root, slope, trans="T")
            move = optimize.lsq_linear(root, wanted, (least, most), "bvls").x
            flat = (now + step * move).clip(unknowns.low, unknowns.high)
            return cost(flat, errors - self._change(flat)), flat

        before = cost(now, errors)
        after, best = min(in_parallel(attempt, _DAMPINGS), key=lambda result: result[0])
        return (unknowns.placed(best, values) if after < before else values), 1 - after / before
