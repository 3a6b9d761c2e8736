"""The traffic channel's convolutional code, of rate 1/3 before it is punctured."""

import numpy as np

MEMORY = 4
GENERATORS = ((0, 1, 2, 3, 4), (0, 1, 3, 4), (0, 2, 4))  # the delays that each output adds up


def encode(bits: np.ndarray) -> np.ndarray:
    """From bits (count, slots) to outputs (3 * (count + `MEMORY`), slots), with a tail of zeros."""
    quiet = np.zeros((MEMORY, bits.shape[1]), np.uint8)  # the initial state, and the tail
    u = np.concatenate([quiet, bits, quiet])
    coded = np.zeros((len(u) - MEMORY, len(GENERATORS), bits.shape[1]), np.uint8)
    for output, delays in enumerate(GENERATORS):
        for delay in delays:
            coded[:, output] ^= u[MEMORY - delay : len(u) - delay]
    return coded.reshape(-1, bits.shape[1])
