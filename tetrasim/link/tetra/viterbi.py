"""The reference's way of decoding the convolutional code.

The state after step t is 8 u(t) + 4 u(t-1) + 2 u(t-2) + u(t-3). Bits are decided after a window of
30 steps, with fixed rules for ties; a textbook decoder has nearly the same error rate, but not
the same output.
"""

import numpy as np

from tetrasim.link.tetra.convolutional import GENERATORS, MEMORY
from tetrasim.numerics.jit import inline, kernel
from tetrasim.numerics.vectors import Pointer, integers

_STATES = 1 << MEMORY
_WINDOW = 30
_EXCLUDED = -16000
_TIE_ORDER = np.array([8, 0, 9, 1, 10, 2, 11, 3, 12, 4, 13, 5, 14, 6, 15, 7])
# +1 or -1 for each output on entering a state from its even predecessor. All three generators
# have the delay 4, so from the odd one every sign is the opposite.
_SIGNS = np.array(
    [
        [
            1 - 2 * (sum(state << 1 >> (MEMORY - delay) for delay in delays) & 1)
            for delays in GENERATORS
        ]
        for state in range(_STATES)
    ],
    np.int32,
)
_SLOTS = 32  # decoded side by side; the innermost loops run over them and become vector code
_ROOM = 2 * _STATES * _SLOTS


@inline
def _advance(
    w: Pointer, scores: Pointer, paths: Pointer, new_scores: Pointer, new_paths: Pointer
) -> None:
    """One step. A path is the latest decisions of a state's survivor, the newest in the lowest bit."""
    for state in range(_STATES):
        even = 2 * (state % 8) * _SLOTS
        s0, s1, s2 = _SIGNS[state, 0], _SIGNS[state, 1], _SIGNS[state, 2]
        for k in range(_SLOTS):
            branch = np.int32(s0 * w[k] + s1 * w[_SLOTS + k] + s2 * w[2 * _SLOTS + k])
            from_even = np.int32(scores[even + k] + branch)
            from_odd = np.int32(scores[even + _SLOTS + k] - branch)
            even_path, odd_path = paths[even + k], paths[even + _SLOTS + k]
            new_scores[state * _SLOTS + k] = max(from_even, from_odd)
            new_paths[state * _SLOTS + k] = (
                odd_path if from_odd > from_even else even_path
            ) << 1 | state >> 3


@kernel
def _decode(weights: np.ndarray, bits: np.ndarray) -> None:
    all_scores, all_paths = integers(_ROOM), integers(_ROOM)
    w = integers(_ROOM)
    best_score = integers(_SLOTS)
    best_path = integers(_SLOTS)
    steps, half = len(bits), _ROOM // 2
    for first in range(0, bits.shape[1], _SLOTS):
        for i in range(half):
            all_scores[i], all_paths[i] = 0 if i < _SLOTS else _EXCLUDED, 0
        for t in range(steps):
            for output in range(3):
                row = weights[3 * t + output, first:]
                for k in range(_SLOTS):
                    w[output * _SLOTS + k] = row[k]
            old, new = t % 2 * half, (t + 1) % 2 * half
            scores, paths = all_scores + new, all_paths + new
            _advance(w, all_scores + old, all_paths + old, scores, paths)

            if _WINDOW - 1 <= t < steps - 1:
                for k in range(_SLOTS):
                    best_score[k] = -(1 << 30)
                for state in _TIE_ORDER:
                    for k in range(_SLOTS):
                        score = scores[state * _SLOTS + k]
                        path = paths[state * _SLOTS + k]
                        so_far = best_path[k]
                        best_path[k] = path if score > best_score[k] else so_far
                        best_score[k] = max(score, best_score[k])
                decided = bits[t - _WINDOW + 1, first:]
                for k in range(_SLOTS):
                    decided[k] = best_path[k] >> _WINDOW - 1 & 1
        # The tail leads to state 0.
        for age in range(_WINDOW):
            for k in range(_SLOTS):
                bits[steps - 1 - age, first + k] = all_paths[steps % 2 * half + k] >> age & 1


def decode(weights: np.ndarray) -> np.ndarray:
    """The input bits (steps, slots) whose outputs best agree with int16 weights (3 * steps, slots).

    A positive weight speaks for a 0, and a punctured output has the weight 0.
    """
    slots = weights.shape[1]
    filled = np.zeros((len(weights), slots + -slots % _SLOTS), np.int16)
    filled[:, :slots] = weights
    bits = np.empty((len(weights) // len(GENERATORS), filled.shape[1]), np.uint8)
    _decode(filled, bits)
    return bits[:, :slots]
