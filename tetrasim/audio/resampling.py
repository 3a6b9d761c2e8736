"""Changing the sample rate with soxr, without delay or aliasing."""

from collections.abc import Iterable

import numpy as np
import soxr

from tetrasim.audio.samples import BLOCK_SAMPLES
from tetrasim.core.arrays import fit_length


def resampled_length(samples: int, rate: int, new_rate: int) -> int:
    """The number of samples that last as long at a new rate, halves rounded up."""
    return (2 * samples * new_rate + rate) // (2 * rate)


def resample_blocks(
    blocks: Iterable[np.ndarray], rate: int, new_rate: int
) -> tuple[np.ndarray, int]:
    """Join mono blocks at a new rate, and count the samples that went in.

    How the audio is cut into blocks does not affect the result.
    """
    stream = soxr.ResampleStream(rate, new_rate, 1) if new_rate != rate else None
    pieces, count = [], 0
    for block in blocks:
        count += len(block)
        pieces.append(stream.resample_chunk(np.ascontiguousarray(block)) if stream else block)
    nothing = np.zeros(0, np.float32)
    pieces.append(stream.resample_chunk(nothing, last=True) if stream else nothing)
    return fit_length(np.concatenate(pieces), resampled_length(count, rate, new_rate)), count


def resample(x: np.ndarray, rate: int, new_rate: int) -> np.ndarray:
    """Float32 mono samples at a new rate."""
    if new_rate == rate:
        return x
    blocks = (x[i : i + BLOCK_SAMPLES] for i in range(0, len(x), BLOCK_SAMPLES))
    return resample_blocks(blocks, rate, new_rate)[0]
