"""Changing the sample rate with soxr, without delay or aliasing."""

from collections.abc import Iterable, Iterator

import numpy as np
import soxr

from tetrasim.audio.samples import BLOCK_SAMPLES, MonoBlocks, in_blocks
from tetrasim.numerics.arrays import fit_length


def resampled_length(samples: int, rate: int, new_rate: int) -> int:
    """The number of samples that last as long at a new rate, halves rounded up."""
    return (2 * samples * new_rate + rate) // (2 * rate)


def _join(pieces: Iterable[np.ndarray], expected_samples: int) -> np.ndarray:
    """Unlike `np.concatenate` this never holds the audio twice, unless there is more than expected."""
    joined, filled, surplus = np.empty(expected_samples, np.float32), 0, list[np.ndarray]()
    for piece in pieces:
        if surplus or filled + len(piece) > len(joined):
            surplus.append(piece)
        else:
            joined[filled : filled + len(piece)] = piece
            filled += len(piece)
    return np.concatenate([joined[:filled], *surplus]) if surplus else joined[:filled]


def resample_blocks(
    blocks: Iterable[np.ndarray], rate: int, new_rate: int, channels: int | None = None
) -> Iterator[np.ndarray]:
    """Blocks of shape (samples,) or, given `channels`, (samples, channels), at a new rate."""
    if new_rate == rate:
        yield from blocks
        return
    stream = soxr.ResampleStream(rate, new_rate, channels or 1)
    for block in blocks:
        yield stream.resample_chunk(np.ascontiguousarray(block))
    yield stream.resample_chunk(np.zeros((0, channels) if channels else 0, np.float32), last=True)


def resample_to_length(blocks: MonoBlocks, rate: int, length: int) -> Iterator[np.ndarray]:
    """What `gather` gives, block by block, where its length is known."""
    for block in resample_blocks(blocks, blocks.rate, rate):
        yield block[:length]
        length = max(0, length - len(block))
    yield np.zeros(length, np.float32)


def _resampled(
    blocks: Iterable[np.ndarray], expected_samples: int, rate: int, new_rate: int
) -> tuple[np.ndarray, int]:
    count = 0

    def counted() -> Iterator[np.ndarray]:
        nonlocal count
        for block in blocks:
            count += len(block)
            yield block

    pieces = resample_blocks(counted(), rate, new_rate)
    x = _join(pieces, resampled_length(expected_samples, rate, new_rate))
    return fit_length(x, resampled_length(count, rate, new_rate)), count


def gather(blocks: MonoBlocks, rate: int) -> tuple[np.ndarray, int]:
    """All the audio as a new array at `rate`, and the number of samples that went in.

    How it is cut into blocks does not affect the result.
    """
    if rate != blocks.rate and not 0 < blocks.expected_samples <= BLOCK_SAMPLES:
        return _resampled(blocks, blocks.expected_samples, blocks.rate, rate)
    x = _join(blocks, blocks.expected_samples)
    return resample(x, blocks.rate, rate), len(x)


def resample(x: np.ndarray, rate: int, new_rate: int) -> np.ndarray:
    """Float32 mono samples at a new rate."""
    if new_rate == rate:
        return x
    if len(x) > BLOCK_SAMPLES:
        return _resampled(in_blocks(x), len(x), rate, new_rate)[0]
    return fit_length(soxr.resample(x, rate, new_rate), resampled_length(len(x), rate, new_rate))
