"""A hidden Markov model of the features, which says what kind of sound a lost frame probably was."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tetrasim.frontend.gaussians import coefficients, log_densities
from tetrasim.numerics.jit import kernel
from tetrasim.numerics.k_means import k_means

_MOST_STATES, _FRAMES_PER_STATE = 256, 100
_SLOPE_REACH, _SLOPE_WEIGHT = 2, 0.7  # states also differ in where the features are heading
_LEAST_VARIANCE = 0.01  # of a feature's own
_UNSEEN_MOVES = 0.8  # shared among all transitions out of a state
_EVIDENCE = 0.5  # an exponent on the likelihoods, since neighbouring frames are not independent
_LEAST_LIKELIHOOD, _NEGLIGIBLE = 1e-12, 1e-7
_WINDOW, _MARGIN = 4000, 200  # frames taken at once, and those around them that still have a say


@kernel
def _predict(likelihoods: np.ndarray, moves: np.ndarray, beliefs: np.ndarray) -> None:
    """Each frame's belief from the frames before it. The first one's is given."""
    for t in range(len(beliefs) - 1):
        total = np.float32(0)
        for state in range(len(moves)):
            total += beliefs[t, state] * likelihoods[t, state]
        following = beliefs[t + 1]
        for state in range(len(moves)):
            share = beliefs[t, state] * likelihoods[t, state] / total
            if share > _NEGLIGIBLE:
                for other in range(len(moves)):
                    following[other] += share * moves[state, other]


def _beliefs(likelihoods: np.ndarray, moves: np.ndarray, first: np.ndarray | float) -> np.ndarray:
    beliefs = np.zeros(likelihoods.shape, np.float32)
    beliefs[0] = first
    _predict(np.ascontiguousarray(likelihoods), np.ascontiguousarray(moves, np.float32), beliefs)
    return beliefs


class States(NamedTuple):
    """Gaussians (states, features) about an utterance's own mean, and the moves between them."""

    means: np.ndarray
    variances: np.ndarray
    counts: np.ndarray  # (from, to), as seen in training

    def _likelihoods(self, measured: np.ndarray, precisions: np.ndarray) -> np.ndarray:
        scores = np.zeros((len(measured), len(self.means)), np.float32)
        # Frames that arrived in the same fields are equally noisy, and there are few such kinds.
        for kind in np.unique(precisions[:, 0][precisions[:, 0] > 0]):
            frames = np.flatnonzero(precisions[:, 0] == kind)
            table = coefficients(self.means, self.variances + 1 / precisions[frames[0]])
            scores[frames] = log_densities(measured[frames], table).T
        scores -= scores.max(axis=1, keepdims=True)
        return np.exp(np.maximum(_EVIDENCE * scores, np.float32(np.log(_LEAST_LIKELIHOOD))))

    def shares(self, measured: np.ndarray, precisions: np.ndarray) -> np.ndarray:
        """The probability of each state in each frame, by the forward-backward algorithm."""
        counts = self.counts + np.float32(_UNSEEN_MOVES / len(self.counts))
        visits = counts.sum(axis=1)
        moves, likelihoods = counts / visits[:, None], self._likelihoods(measured, precisions)
        forward = _beliefs(likelihoods, moves, visits / visits.sum())
        backward = _beliefs(likelihoods[::-1], moves.T, 1)[::-1]
        joint = forward * likelihoods * backward
        return joint / joint.sum(axis=1, keepdims=True)

    def expect(self, measured: np.ndarray, precisions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's mean and variance, from noisy measurements. A lost one has the precision 0."""
        means, squares = np.empty(measured.shape), np.empty(measured.shape)
        for start in range(0, len(measured), _WINDOW):
            before = min(start, _MARGIN)
            around = slice(start - before, start + _WINDOW + _MARGIN)
            shares = self.shares(measured[around], precisions[around])[before:][:_WINDOW]
            means[start : start + _WINDOW] = shares @ self.means
            squares[start : start + _WINDOW] = shares @ (self.means**2 + self.variances)
        return means, np.maximum(squares - means**2, self.variances.min(axis=0))


def _with_slopes(x: np.ndarray) -> np.ndarray:
    edged = np.pad(x, ((_SLOPE_REACH, _SLOPE_REACH), (0, 0)), "edge")
    return np.hstack([x, _SLOPE_WEIGHT * (edged[2 * _SLOPE_REACH :] - edged[: len(x)])])


def train_states(utterances: Sequence[np.ndarray], variance: np.ndarray) -> States:
    """The states are clusters of the frames, whose features have this `variance` overall."""
    centred = [x - x.mean(axis=0) for x in utterances if len(x)]
    frames = np.concatenate(centred)
    points = np.concatenate(
        [_with_slopes(x / np.sqrt(variance)) for x in centred], dtype=np.float32
    )
    count = min(_MOST_STATES, len(frames) // _FRAMES_PER_STATE)
    clusters = k_means(points[::3], count, 0, init="random", max_iter=20).predict(points)
    used, labels = np.unique(clusters, return_inverse=True)
    members = [frames[labels == state] for state in range(len(used))]
    means = np.array([own.mean(axis=0) for own in members], np.float32)
    variances = np.array(
        [own.var(axis=0) + _LEAST_VARIANCE * variance for own in members], np.float32
    )
    counts = np.zeros((len(used), len(used)), np.float32)
    np.add.at(counts, (labels[:-1], labels[1:]), 1)
    return States(means, variances, counts)
