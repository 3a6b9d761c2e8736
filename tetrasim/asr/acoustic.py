"""The Gaussian mixtures of HMM states."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from tetrasim.core.jit import kernel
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
        return coefficients(self.means, self.variances), np.log(self.weights).astype(np.float32)[..., None]

    def joint(self, x: np.ndarray, states: np.ndarray | slice, reliabilities: np.ndarray | None = None) -> np.ndarray:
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
        uncertainties: np.ndarray | None = None,
    ) -> np.ndarray:
        """Log likelihoods (frames, states).

        `reliabilities` are exponents from 0 to 1 on each feature's density, inside the sum over
        components. `uncertainties` are variances of `x`, which widen each Gaussian instead.
        """
        size = max(32, _SCORES_AT_ONCE // self.weights[:, states].size)
        scores = np.empty((len(x), self.weights[0, states].size), np.float32)
        for part in (slice(first, first + size) for first in range(0, len(x), size)):
            if uncertainties is None:
                joint = self.joint(x[part], states, None if reliabilities is None else reliabilities[part])
            else:
                joint = self._widened(x[part], uncertainties[part])[:, states]
            scores[part] = normalise(joint).T
        return scores

    def _widened(self, x: np.ndarray, uncertainties: np.ndarray) -> np.ndarray:
        # In units of the typical spread, so that a product of all variances fits into float32.
        unit = np.exp(np.log(self.variances).mean(axis=(0, 1)))
        sums, products = np.zeros((2, self.weights.size, len(x)), np.float32) + np.float32([[[0]], [[1]]])
        arrays = (x / unit**0.5).T, (uncertainties / unit).T, *(a.reshape(-1, len(unit)) for a in (self.means / unit**0.5, self.variances / unit))
        _widen(*(np.ascontiguousarray(a, np.float32) for a in arrays), sums, products)
        return -0.5 * (sums + np.log(products.clip(1e-37, 1e37))).reshape(*self.weights.shape, -1) + self._tables[1]


@kernel
def _widen(x: np.ndarray, extra: np.ndarray, means: np.ndarray, variances: np.ndarray, sums: np.ndarray, products: np.ndarray) -> None:
    for gaussian in range(len(means)):
        total, product = sums[gaussian], products[gaussian]
        for k in range(len(x)):
            values, more, mean, variance = x[k], extra[k], means[gaussian, k], variances[gaussian, k]
            for t in range(len(values)):
                total[t] += (values[t] - mean) * (values[t] - mean) / (variance + more[t])
                product[t] *= variance + more[t]
