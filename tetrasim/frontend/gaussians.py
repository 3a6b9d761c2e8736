"""Diagonal Gaussians, scored for many frames by one matrix product."""

import numpy as np


def coefficients(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """For Gaussians (..., features): what multiplies x², x and 1 in each feature's log density."""
    constant = -0.5 * (means**2 / variances + np.log(2 * np.pi * variances))
    return np.concatenate([-0.5 / variances, means / variances, constant], -1, dtype=np.float32)


def log_densities(
    x: np.ndarray, table: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """An array (..., frames) for `coefficients`. `weights` are exponents on the features' densities."""
    weights = np.ones_like(x) if weights is None else weights
    terms = np.hstack([weights * x * x, weights * x, weights]).astype(np.float32, copy=False)
    return (table.reshape(-1, table.shape[-1]) @ terms.T).reshape(*table.shape[:-1], len(x))


def normalise(scores: np.ndarray) -> np.ndarray:
    """Turn log scores into shares along the first axis, in place, and return their log sums."""
    top = scores.max(axis=0)
    scores -= top
    np.exp(np.maximum(scores, -60, out=scores), out=scores)  # smaller would be denormal, and slow
    total = scores.sum(axis=0)
    scores /= total
    return top + np.log(total)
