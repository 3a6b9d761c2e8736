"""The layers of small neural networks. Unlike BLAS, they sum in one order and start no threads."""

import numpy as np

from tetrasim.numerics.arrays import round_up
from tetrasim.numerics.jit import inline, kernel
from tetrasim.numerics.vectors import (
    Pointer,
    Vector,
    address,
    fill,
    floats,
    load,
    maximum,
    minimum,
    store,
    total,
    zeros,
)

WIDTH = 32  # outputs that are worked out at once
UNITS = 64  # of a recurrent layer
_GATES = 3 * UNITS
TANH_REACHES_ONE = 4.97


@inline
def tanh(u: Vector) -> Vector:
    """By Lambert's continued fraction, for values within `TANH_REACHES_ONE` of zero."""
    s = u * u
    return u * (135135 + s * (17325 + s * (378 + s))) / (135135 + s * (62370 + s * (3150 + 28 * s)))


@inline
def _squash(u: Vector) -> Vector:
    return tanh(minimum(maximum(u, -TANH_REACHES_ONE), TANH_REACHES_ONE))


@inline
def _weigh(row: Pointer, count: int, weights: Pointer, stride: int) -> Vector:
    """A row of `count` values times `WIDTH` columns of weights."""
    even, odd = fill(0, WIDTH), fill(0, WIDTH)  # two sums, so that neither waits for the other
    for k in range(0, count - 1, 2):
        even += row[k] * load(weights + k * stride, WIDTH)
        odd += row[k + 1] * load(weights + (k + 1) * stride, WIDTH)
    if count % 2:
        even += row[count - 1] * load(weights + (count - 1) * stride, WIDTH)
    return even + odd


@kernel
def _product(rows: np.ndarray, weights: np.ndarray, result: np.ndarray) -> None:
    count, stride = weights.shape
    for column in range(0, stride, WIDTH):  # outermost, to keep these weights in the first cache
        for t in range(len(rows)):
            sums = _weigh(address(rows) + t * count, count, address(weights) + column, stride)
            store(address(result) + (t * stride + column), sums)


def product(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The matrix product, in float32. It is quickest with a multiple of `WIDTH` columns."""
    count, columns = weights.shape
    if rows.shape[1] != count:
        raise ValueError(f"rows of {rows.shape[1]} values do not fit {count} weights")
    if columns % WIDTH:
        weights = np.pad(weights, ((0, 0), (0, round_up(columns, WIDTH) - columns)))
    result = np.empty((len(rows), weights.shape[1]), np.float32)
    rows, weights = (np.ascontiguousarray(array, np.float32) for array in (rows, weights))
    _product(rows, weights, result)
    return result[:, :columns]


def dense(rows: np.ndarray, layer: np.ndarray, *, rectified: bool = False) -> np.ndarray:
    """A layer whose last row is its bias."""
    result = product(rows, layer[:-1])
    result += layer[-1]
    return np.maximum(result, 0, out=result) if rectified else result


@kernel
def perceive(rows: np.ndarray, hidden: np.ndarray, output: np.ndarray, result: np.ndarray) -> None:
    """One number for each row, through `WIDTH` rectified units. Both layers end with their bias."""
    count = rows.shape[1]
    bias, weights = load(address(hidden) + count * WIDTH, WIDTH), load(address(output), WIDTH)
    for t in range(len(rows)):
        units = _weigh(address(rows) + t * count, count, address(hidden), WIDTH) + bias
        result[t] = total(maximum(units, 0) * weights) + output[WIDTH]


@kernel
def _recur(inputs: np.ndarray, layer: np.ndarray, backward: bool, states: np.ndarray) -> None:
    state, own, bias = zeros(UNITS), floats(_GATES), address(layer) + UNITS * _GATES
    for i in range(len(inputs)):
        t = len(inputs) - 1 - i if backward else i
        for n in range(0, _GATES, WIDTH):
            store(own + n, _weigh(state, UNITS, address(layer) + n, _GATES) + load(bias + n, WIDTH))
        given = address(inputs) + t * _GATES
        reset = 0.5 + 0.5 * _squash(0.5 * (load(given, UNITS) + load(own, UNITS)))
        keep = 0.5 + 0.5 * _squash(0.5 * (load(given + UNITS, UNITS) + load(own + UNITS, UNITS)))
        new = _squash(load(given + 2 * UNITS, UNITS) + reset * load(own + 2 * UNITS, UNITS))
        store(state, new + keep * (load(state, UNITS) - new))
        store(address(states) + t * UNITS, load(state, UNITS))


def gated_recurrence(
    rows: np.ndarray, from_input: np.ndarray, from_state: np.ndarray, *, backward: bool = False
) -> np.ndarray:
    """The states of a gated recurrent unit (Cho et al., 2014), with its gates in PyTorch's order."""
    states = np.empty((len(rows), UNITS), np.float32)
    _recur(dense(rows, from_input), from_state, backward, states)
    return states
