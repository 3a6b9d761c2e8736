"""The reference's way of decoding the convolutional code.

The state after step t is 8 u(t) + 4 u(t-1) + 2 u(t-2) + u(t-3). Bits are decided after a window of
30 steps, with fixed rules for ties; a textbook decoder has nearly the same error rate, but not
the same output.
"""

import numpy as np

from tetrasim.link.tetra.convolutional import GENERATORS, MEMORY, OUTPUTS, SLOTS
from tetrasim.numerics.jit import inline, step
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
# The innermost loops run over the slots, and become vector code.
_ROOM = 2 * _STATES * SLOTS
_STEP_ROOM = OUTPUTS * SLOTS


@inline
def _advance(
    w: Pointer, scores: Pointer, paths: Pointer, new_scores: Pointer, new_paths: Pointer
) -> None:
    """One step. A path is the latest decisions of a state's survivor, the newest in the lowest bit."""
    for state in range(_STATES):
        even = 2 * (state % 8) * SLOTS
        s0, s1, s2 = _SIGNS[state, 0], _SIGNS[state, 1], _SIGNS[state, 2]
        for k in range(SLOTS):
            branch = np.int32(s0 * w[k] + s1 * w[SLOTS + k] + s2 * w[2 * SLOTS + k])
            from_even = np.int32(scores[even + k] + branch)
            from_odd = np.int32(scores[even + SLOTS + k] - branch)
            even_path, odd_path = paths[even + k], paths[even + SLOTS + k]
            new_scores[state * SLOTS + k] = max(from_even, from_odd)
            survivor = odd_path if from_odd > from_even else even_path
            new_paths[state * SLOTS + k] = np.int32(survivor + survivor) + np.int32(state >> 3)


@inline
def _word(paths: Pointer, age: int) -> np.int32:
    word = np.int32(0)
    for k in range(SLOTS):
        word |= np.int32((paths[k] >> age & 1) << k)
    return word


@inline
def _best_paths(scores: Pointer, paths: Pointer, best: Pointer) -> None:
    for k in range(SLOTS):
        best_score, best_path = np.int32(-(1 << 30)), np.int32(0)
        for state in _TIE_ORDER:
            score, path = scores[state * SLOTS + k], paths[state * SLOTS + k]
            best_path = path if score > best_score else best_path
            best_score = max(score, best_score)
        best[k] = best_path


@step
def decode(weights: Pointer, steps: int, words: Pointer) -> None:
    """The input words whose outputs best agree with the weights (steps, 3, `SLOTS`).

    A positive weight speaks for a 0, and a punctured output has the weight 0.
    """
    all_scores, all_paths = integers(_ROOM), integers(_ROOM)
    w, best = integers(_STEP_ROOM), integers(SLOTS)
    half = _ROOM // 2
    for i in range(half):
        all_scores[i], all_paths[i] = 0 if i < SLOTS else _EXCLUDED, 0
    for t in range(steps):
        for i in range(_STEP_ROOM):
            w[i] = weights[t * _STEP_ROOM + i]
        old, new = t % 2 * half, (t + 1) % 2 * half
        scores, paths = all_scores + new, all_paths + new
        _advance(w, all_scores + old, all_paths + old, scores, paths)
        if _WINDOW - 1 <= t < steps - 1:
            _best_paths(scores, paths, best)
            words[t - _WINDOW + 1] = _word(best, _WINDOW - 1)
    for age in range(_WINDOW):  # the tail leads to state 0
        words[steps - 1 - age] = _word(all_paths + steps % 2 * half, age)
