"""The Gaussian mixtures of HMM states."""

import functools
from dataclasses import dataclass

import numpy as np

from tetrasim.frontend.compensation import Expected
from tetrasim.frontend.gaussians import coefficients, log_densities, normalise

_SCORES_AT_ONCE = 1 << 18


@dataclass
class Mixtures:
    """Arrays of shape (components, states) and (components, states, features)."""

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    @functools.cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        log_weights = np.log(self.weights).astype(np.float32)[..., None]
        return coefficients(self.means, self.variances), log_weights

    def joint(
        self, x: np.ndarray, states: np.ndarray | slice, reliabilities: np.ndarray | None = None
    ) -> np.ndarray:
        """The log of each component's weight times its density: (components, states, frames)."""
        table, log_weights = self._tables
        joint = log_densities(x, table[:, states], reliabilities)
        joint += log_weights[:, states]
        return joint

    def scores(
        self,
        x: np.ndarray,
        states: np.ndarray | slice = slice(None),
        reliabilities: np.ndarray | None = None,
    ) -> np.ndarray:
        """Log likelihoods (frames, states).

        `reliabilities` are exponents from 0 to 1 on each feature's density, inside the sum over
        components: 1 is ordinary decoding, and with 0 a feature has no say.
        """
        size = max(32, _SCORES_AT_ONCE // self.weights[:, states].size)
        scores = np.empty((len(x), self.weights[0, states].size), np.float32)
        for part in (slice(first, first + size) for first in range(0, len(x), size)):
            weights = None if reliabilities is None else reliabilities[part]
            scores[part] = normalise(self.joint(x[part], states, weights)).T
        return scores

    def expected(self, x: np.ndarray, states: np.ndarray) -> Expected:
        """Of frames whose states are known."""
        precisions, pulls = np.empty_like(x), np.empty_like(x)
        order = np.argsort(states, kind="stable")
        for frames in np.split(order, np.flatnonzero(np.diff(states[order])) + 1):
            state = states[frames[0]]
            normalise(shares := self.joint(x[frames], slice(state, state + 1))[:, 0])
            means, variances = self.means[:, state], self.variances[:, state]
            precisions[frames] = shares.T @ (1 / variances)
            pulls[frames] = shares.T @ (means / variances)
        return precisions, pulls
