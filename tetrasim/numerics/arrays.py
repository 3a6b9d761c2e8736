"""Cutting, padding and framing one-dimensional arrays."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike


def round_up(count: int, multiple: int) -> int:
    """The first multiple that is not below `count`."""
    return -(-count // multiple) * multiple


def writable(x: ArrayLike, kind: DTypeLike) -> np.ndarray:
    """A contiguous array that kernels take, copied only if need be. `np.require` is far slower."""
    array = np.asarray(x, kind, order="C")
    return array if array.flags.writeable else array.copy()


def padded(x: np.ndarray, before: int, length: int) -> np.ndarray:
    """A new float32 array of `length`: `before` zeros, as much of `x` as fits, and zeros again."""
    result = np.zeros(length, np.float32)
    result[before : before + len(x)] = x[: max(0, length - before)]
    return result


def fit_length(x: np.ndarray, length: int) -> np.ndarray:
    """Cut the end off float32 samples, or add zeros to it. Only the latter copies them."""
    return x[:length] if len(x) >= length else padded(x, 0, length)


def frame_view(x: np.ndarray, size: int, hop: int) -> np.ndarray:
    """All whole frames of contiguous samples, as rows that share their memory."""
    count = max(0, (len(x) - size) // hop + 1)
    return np.ndarray((count, size), x.dtype, x, 0, (hop * x.itemsize, x.itemsize))


def runs(flags: np.ndarray) -> np.ndarray:
    """The (start, end) of each run of true values."""
    edged = np.zeros(len(flags) + 2, bool)
    edged[1:-1] = flags
    return (edged[1:] != edged[:-1]).nonzero()[0].reshape(-1, 2)


def merged(spans: np.ndarray) -> np.ndarray:
    """Rows of (start, end) in order, with those that touch joined and the empty ones left out."""
    spans = spans[spans[:, 1] > spans[:, 0]]
    starts, ends = np.sort(spans[:, 0]), np.sort(spans[:, 1])
    breaks = np.flatnonzero(starts[1:] > ends[:-1])
    return np.column_stack(
        [np.append(starts[:1], starts[breaks + 1]), np.append(ends[breaks], ends[-1:])]
    )
