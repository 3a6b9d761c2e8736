"""Reading stretches of a long recording in one pass."""

from collections.abc import Iterable

import numpy as np


class Tape:
    """Mono blocks, of which only those from the last `start` on are held."""

    def __init__(self, blocks: Iterable[np.ndarray], first: int = 0) -> None:
        """`first` is the number of the first sample."""
        self._blocks, self._first = iter(blocks), first
        self._held = np.zeros(0, np.float32)

    def take(self, start: int, end: int) -> np.ndarray:
        """A copy of the samples, or fewer where the audio ends. `start` may never go back."""
        parts, reached = [self._held[start - self._first :]], self._first + len(self._held)
        while reached < end and (block := next(self._blocks, None)) is not None:
            if reached + len(block) > start:
                parts.append(block[max(0, start - reached) :])
            reached += len(block)
        self._held = np.concatenate(parts) if len(parts) > 1 else parts[0]
        self._first = reached - len(self._held)
        return self._held[: end - start].copy()
