"""Cepstral mismatch compensation (CMC): moving features toward what a recogniser was trained on.

It needs no transcript and no recogniser, only a `Codebook` that sums up the training features.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tetrasim.errors import AudioError
from tetrasim.frontend.cepstra import STATIC
from tetrasim.frontend.gaussians import coefficients, log_densities, normalise
from tetrasim.numerics.k_means import k_means
from tetrasim.settings.names import choose

METHODS = ("none", "cmvn", "cmc", "cmc-mlr")
ENTRIES = 300
_MOST_POINTS = 100_000
_PRIOR_FRAMES = 100  # of the codebook's own statistics, which pull a transform toward the identity
_FULL_BLOCKS_FROM = 500  # frames; with fewer, each feature gets only a scale and an offset
_ROUNDS, _SWEEPS = 3, 5
_PAIRS_FOR_EACH_UNKNOWN = 2
_FRAMES_AT_ONCE = 2048
# For each frame and feature: 1/variance and mean/variance, averaged over the Gaussians that it fits.
Expected = tuple[np.ndarray, np.ndarray]


class Codebook(NamedTuple):
    """What clean features are like: a mixture of diagonal Gaussians.

    Attributes:
        weights: Of the shape (entries,).
        means: Of the shape (entries, features).
        variances: Of the same shape.

    >>> clean = np.random.default_rng(0).normal(size=(500, 13))
    >>> Codebook.from_features([clean], entries=8).means.shape
    (8, 13)
    """

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    @classmethod
    def from_means(
        cls,
        means: np.ndarray,
        variances: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        *,
        entries: int = ENTRIES,
    ) -> "Codebook":
        """Reduce a model's Gaussians by k-means, making one of each cluster by matching moments."""
        means = np.asarray(means, float)
        if means.ndim != 2 or len(means) < 2 or not np.isfinite(means).all():
            raise AudioError(
                f"a codebook needs rows of finite numbers, not the shape {means.shape}"
            )
        weights = np.ones(len(means)) if weights is None else weights + 1e-12
        spread = means.std(axis=0) + 1e-9
        count = min(entries, len(np.unique((means / spread).round(2), axis=0)))
        labels = k_means(means / spread, count, 0, max_iter=30).labels_

        def summed(values: Any) -> np.ndarray:
            np.add.at(sums := np.zeros((count, means.shape[1])), labels, weights[:, None] * values)
            return sums

        mass = summed(1.0) + 1e-30
        centres = summed(means) / mass
        squares = summed(means**2 + (0 if variances is None else variances)) / mass
        return cls(
            mass[:, 0] / weights.sum(), centres, np.maximum(squares - centres**2, 0.02 * spread**2)
        )

    @classmethod
    def from_features(
        cls, utterances: Sequence[np.ndarray], *, entries: int = ENTRIES
    ) -> "Codebook":
        """Cluster clean features, each of shape (frames, features)."""
        frames = np.concatenate(utterances)
        return cls.from_means(frames[:: 1 + len(frames) // _MOST_POINTS], entries=entries)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The overall mean and variance."""
        mean = self.weights @ self.means
        return mean, self.weights @ (self.means**2 + self.variances) - mean**2


def match_variance(x: np.ndarray, codebook: Codebook) -> np.ndarray:
    """Give each feature the codebook's mean and variance, as far as there are frames to go by."""
    mean, variance = codebook.moments()
    trust = len(x) / (len(x) + _PRIOR_FRAMES)
    own_mean = mean + trust * (x.mean(axis=0) - mean)
    own_variance = variance + trust * (x.var(axis=0) - variance)
    return (x - own_mean) * np.sqrt(variance / own_variance) + mean


def regress(x: np.ndarray, codebook: Codebook) -> np.ndarray:
    """The method of Stein et al.: regress the nearest entries on the frames that are close to one.

    An utterance with too few such pairs to fix the transform is left as it is.
    """
    squares = (
        (x * x).sum(axis=1)[:, None] - 2 * x @ codebook.means.T + (codebook.means**2).sum(axis=1)
    )
    distances = np.sqrt(squares.min(axis=1).clip(0))
    extended = np.column_stack([x, np.ones(len(x))])
    reliable = distances < distances.mean()
    if reliable.sum() < _PAIRS_FOR_EACH_UNKNOWN * extended.shape[1]:
        return x
    entries = codebook.means[squares.argmin(axis=1)]
    return extended @ np.linalg.lstsq(extended[reliable], entries[reliable], rcond=1e-6)[0]


def _best_rows(frames: float, grams: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The [A b] that maximise frames log|det A| + sum over rows w of (w.target - w.gram.w / 2).

    For all blocks at once: `grams` is (blocks, size, size + 1, size + 1). Row by row, after Gales.
    """
    blocks, size = targets.shape[:2]
    w = np.tile(np.eye(size, size + 1), (blocks, 1, 1))
    inverses = np.linalg.inv(grams)
    for row in list(range(size)) * _SWEEPS:
        cofactors = np.pad(np.linalg.inv(w[:, :, :-1])[:, :, row], ((0, 0), (0, 1)))
        along, base = (
            np.einsum("bij,bj->bi", inverses[:, row], v) for v in (cofactors, targets[:, row])
        )
        a, b = (cofactors * along).sum(axis=1), (cofactors * base).sum(axis=1)
        w[:, row] = base + ((np.sqrt(b * b + 4 * a * frames) - b) / (2 * a))[:, None] * along
    return w


def _statistics(
    x: np.ndarray, precisions: np.ndarray, pulls: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The grams and targets of frames, given their expected 1/variance and mean/variance."""

    def by_block(values: np.ndarray) -> np.ndarray:
        return values.reshape(len(x), -1, size).transpose(1, 2, 0)

    extended = np.pad(by_block(x), ((0, 0), (0, 1), (0, 0)), constant_values=1)
    rows = extended.transpose(0, 2, 1)
    return (by_block(precisions)[:, :, None] * extended[:, None]) @ rows[:, None], by_block(
        pulls
    ) @ rows


def _parts(frames: int) -> Iterator[slice]:
    return (slice(first, first + _FRAMES_AT_ONCE) for first in range(0, frames, _FRAMES_AT_ONCE))


def _expected_of_codebook(codebook: Codebook, y: np.ndarray) -> Expected:
    weights, means, variances = codebook
    table = coefficients(means, variances)
    log_weights = np.log(weights + 1e-30, dtype=np.float32)[:, None]
    precisions, pulls = np.empty_like(y), np.empty_like(y)
    for part in _parts(len(y)):
        normalise(shares := log_densities(y[part], table) + log_weights)
        precisions[part], pulls[part] = shares.T @ (1 / variances), shares.T @ (means / variances)
    return precisions, pulls


def transformed(x: np.ndarray, w: np.ndarray) -> np.ndarray:
    """Frames after the [A b] of each block."""
    blocks = x.reshape(len(x), *w.shape[:2])
    return (np.einsum("bij,tbj->tbi", w[:, :, :-1], blocks) + w[:, :, -1]).reshape(x.shape)


def most_likely_transform(
    x: np.ndarray, codebook: Codebook, expect: Callable[[np.ndarray], Expected] | None = None
) -> np.ndarray:
    """The affine transform under which the codebook finds the frames most likely (fMLLR).

    Unlike least squares it counts log|det A|, and so does not shrink the features. Cepstra, deltas
    and accelerations have a block each. A recogniser that knows more about the frames than the
    codebook does gives that as `expect`.
    """
    weights, means, variances = codebook
    expect = expect or functools.partial(_expected_of_codebook, codebook)
    features = x.shape[1]
    size = 1 if len(x) < _FULL_BLOCKS_FROM else features if features % STATIC else STATIC
    prior = _PRIOR_FRAMES * weights[:, None] / variances
    prior_grams, prior_targets = _statistics(means, prior, prior * means, size)
    own_spread = np.einsum(
        "kbi,kbj->bij", *(v.reshape(len(means), -1, size) for v in (prior, variances))
    )
    prior_grams[:, :, range(size), range(size)] += own_spread

    y = x
    for _ in range(_ROUNDS):
        grams, targets = prior_grams.copy(), prior_targets.copy()
        precisions, pulls = expect(y)
        for part in _parts(len(x)):
            more = _statistics(x[part], precisions[part], pulls[part], size)
            grams, targets = grams + more[0], targets + more[1]
        w = _best_rows(len(x) + _PRIOR_FRAMES, grams, targets)
        y = transformed(x, w)
    return w


def compensate(
    utterances: Sequence[np.ndarray], codebook: Codebook, method: str = "cmc"
) -> list[np.ndarray]:
    """Bring features that came through a channel closer to the clean ones.

    Args:
        utterances: The features (frames, features) of one speaker's utterances, or of a single one.
        codebook: Of clean features.
        method: ``cmvn`` matches the mean and the variance. ``cmc`` does that, and then maximises
            the likelihood. ``cmc-mlr`` is the paper's regression, for each utterance on its own.

    >>> clean = np.random.default_rng(0).normal(size=(500, 13))
    >>> (y,) = compensate([3 * clean + 5], Codebook.from_features([clean]), "cmvn")
    >>> round(float(y.mean())), round(float(y.std()))
    (0, 1)
    """
    method = choose(method, METHODS, "compensation")
    for x in utterances:
        if x.shape[1:] != codebook.means.shape[1:] or not np.isfinite(x).all():
            raise AudioError(
                f"expected rows of {codebook.means.shape[1]} finite features, not {x.shape}"
            )
    if method == "none" or not any(map(len, utterances)):
        return list(utterances)
    if method == "cmc-mlr":
        return [
            regress(x.astype(float), codebook).astype(np.float32) if len(x) else x
            for x in utterances
        ]
    y = match_variance(np.concatenate(utterances).astype(float), codebook)
    if method == "cmc":
        y = transformed(y, most_likely_transform(y, codebook))
    return np.split(y.astype(np.float32), np.cumsum([len(x) for x in utterances])[:-1])
