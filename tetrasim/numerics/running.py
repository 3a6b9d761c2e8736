"""Means and minima that run along the first axis of an array."""

import math

import numpy as np

from tetrasim.numerics.jit import kernel


def share_of(step: float, time_constant: float) -> float:
    """How much of the way a running mean with this time constant goes in one step."""
    return -math.expm1(-step / max(time_constant, 1e-9))


@kernel
def _mean(rows: np.ndarray, share: float, result: np.ndarray) -> None:
    for t in range(len(rows)):
        weight = np.float32(max(share, 1 / (t + 1)))
        for k in range(rows.shape[1]):
            before = result[t - 1, k] if t else rows[0, k]
            result[t, k] = before + weight * (rows[t, k] - before)


def running_mean(rows: np.ndarray, share: float) -> np.ndarray:
    """An exponential mean. Until it has seen enough rows, it is the plain mean of those."""
    result = np.empty(rows.shape, np.float32)
    table = np.ascontiguousarray(rows, np.float32).reshape(len(rows), -1)
    _mean(table, share, result.reshape(table.shape))
    return result


def running_minimum(
    rows: np.ndarray, back: int, ahead: int = 0, outside: float = math.inf
) -> np.ndarray:
    """The least from `back` rows before each to `ahead` after it. Past the ends lies `outside`."""
    back, ahead = min(back, len(rows)), min(ahead, len(rows))
    least = np.full((back + len(rows) + ahead, *rows.shape[1:]), outside, np.float32)
    least[back : back + len(rows)] = rows
    covered, window = 1, back + 1 + ahead
    while covered < window:  # each pass doubles the stretch that a row stands for
        shift = min(covered, window - covered)
        least = np.minimum(least[:-shift], least[shift:])
        covered += shift
    return least
