"""The way into and out of a codec's 16 bits, in one pass each.

`samples` has the same conversions in NumPy, for the commands that start without Numba.
"""

import numpy as np

from tetrasim.audio.samples import FULL_SCALE
from tetrasim.numerics.jit import kernel

_HIGHEST = np.float32(FULL_SCALE - 1)
_STEP = np.float32(1 / FULL_SCALE)


@kernel
def quantise(x: np.ndarray, pcm: np.ndarray) -> int:
    """Round into the start of int16 `pcm`, and return how many samples were beyond ±1."""
    beyond = 0
    for n in range(len(x)):
        beyond += abs(x[n]) > 1
        pcm[n] = np.rint(min(max(x[n] * FULL_SCALE, -FULL_SCALE), _HIGHEST))
    return beyond


@kernel
def dequantise(pcm: np.ndarray, x: np.ndarray) -> int:
    """Fill `x` from the start of int16 `pcm`, and return how many samples are at its limits."""
    at_limit = 0
    for n in range(len(x)):
        sample = np.float32(pcm[n])
        at_limit += (sample == _HIGHEST) | (sample == -FULL_SCALE)
        x[n] = sample * _STEP
    return at_limit
