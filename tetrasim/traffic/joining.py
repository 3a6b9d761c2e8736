"""Making strings of single words, and laying clips out in time."""

from collections.abc import Iterable, Iterator

import numpy as np

_STRING_WORDS = 3, 7
_MOST_PAUSE_SECONDS = 0.12


def word_strings(count: int, rng: np.random.Generator) -> Iterator[tuple[list[int], list[float]]]:
    """Deal out `count` words at random: for each string their numbers, and the pauses between them."""
    order = rng.permutation(count).tolist()
    while order:
        size = min(int(rng.integers(*_STRING_WORDS, endpoint=True)), len(order))
        chosen = [order.pop() for _ in range(size)]
        yield chosen, rng.uniform(0, _MOST_PAUSE_SECONDS, size - 1).tolist()


def laid_out(clips: Iterable[tuple[int, np.ndarray]], length: int) -> np.ndarray:
    """Silence, with each clip put in at its sample."""
    y = np.zeros(length, np.float32)
    for start, x in clips:
        y[start : start + len(x)] = x[: max(0, length - start)]
    return y
