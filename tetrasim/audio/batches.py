"""Batches of clips as users hold them: lists, and padded arrays or tensors."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tetrasim.errors import AudioError


def is_tensor(x: object) -> bool:
    """Whether it is one of PyTorch's, without importing that."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.Tensor)


def as_array(x: Any) -> np.ndarray:
    """A tensor on any device, or whatever NumPy takes, as an array."""
    if not is_tensor(x):
        return np.asarray(x)
    x = x.detach().cpu()
    return (x.float() if x.is_floating_point() else x).numpy()  # NumPy has no bfloat16


def like(y: np.ndarray, original: Any) -> Any:
    """An array as a tensor on the original's device, if that is a tensor."""
    return sys.modules["torch"].from_numpy(y).to(original.device) if is_tensor(original) else y


def one_each(values: Any, count: int, what: str) -> list[Any]:
    """A list with a value for each clip, or with None for each."""
    if values is None:
        return [None] * count
    listed = values.tolist() if hasattr(values, "tolist") else values
    if isinstance(listed, str) or not isinstance(listed, Sequence) or len(listed) != count:
        raise AudioError(f"{what}: needs a list with one for each of the {count} clips")
    return list(listed)


def _cut(clips: list[np.ndarray], lengths: Any) -> list[np.ndarray]:
    if lengths is None:
        return clips
    lengths = [as_array(length).item() for length in one_each(lengths, len(clips), "lengths")]
    for clip, length in zip(clips, lengths, strict=True):
        if type(length) is not int or clip.ndim != 1 or not 0 <= length <= len(clip):
            raise AudioError(
                f"lengths: needs whole numbers of samples of mono clips, not {length!r} "
                f"for the shape {clip.shape}"
            )
    return [clip[:length] for clip, length in zip(clips, lengths, strict=True)]


def map_batch(
    transform: Callable[[list[np.ndarray]], list[np.ndarray]],
    batch: Any,
    lengths: Any,
    new_length: Callable[[int], int],
) -> Any:
    """Transform the clips of a batch, without their padding, and give the same kind of batch back."""
    if isinstance(batch, list | tuple):
        clips = _cut([as_array(clip) for clip in batch], lengths)
        results = [like(y, clip) for y, clip in zip(transform(clips), batch, strict=True)]
        return tuple(results) if isinstance(batch, tuple) else results
    x = as_array(batch)
    if x.ndim < 2 or x.shape[1:-1] not in ((), (1,)):
        raise AudioError(
            f"a batch is a list, or has the shape (clips, samples) or (clips, 1, samples), not {x.shape}"
        )
    rows = x.reshape(len(x), x.shape[-1])
    padded = np.zeros((len(x), new_length(x.shape[-1])), np.float32)
    for row, y in zip(padded, transform(_cut(list(rows), lengths)), strict=True):
        row[: len(y)] = y
    return like(padded.reshape(*x.shape[:-1], padded.shape[1]), batch)
