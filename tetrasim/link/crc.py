"""Cyclic redundancy checks, as matrices that check many messages in one product."""

import numpy as np


def crc_matrix(message_bits: int, polynomial: int) -> np.ndarray:
    """Column k is X^(degree + k) modulo the polynomial. The first row is the lowest power."""
    degree = polynomial.bit_length() - 1
    remainders = [polynomial ^ 1 << degree]
    while len(remainders) < message_bits:
        shifted = remainders[-1] << 1
        remainders.append(shifted ^ polynomial if shifted >> degree else shifted)
    return np.array(remainders) >> np.arange(degree)[:, None] & 1
