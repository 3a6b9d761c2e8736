"""Playing a recording of noise round and round."""

from typing import NamedTuple

import numpy as np

from tetrasim.audio.levels import level_db
from tetrasim.numerics.arrays import frame_view

_JOIN_SECONDS = 0.02
_BLOCK_SECONDS = 0.01
_AUDIBLE_ABOVE = 1e-3  # of a recording's mean power


class Loop(NamedTuple):
    """A recording whose end runs smoothly into its start, and the places where it can be heard."""

    samples: np.ndarray
    starts: np.ndarray
    block: int
    level_db: float

    @property
    def nbytes(self) -> int:
        return self.samples.nbytes + self.starts.nbytes

    def lap(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """What repeats to give `count` samples from a random start. They are never all silent."""
        # Any sample of the excerpt may be the audible one, so silent stretches get their share.
        a, b, c = rng.random(3).tolist()
        heard = int(self.starts[int(a * len(self.starts))]) + int(b * self.block)
        start = (heard - int(c * max(1, count - self.block))) % len(self.samples)
        head = self.samples[start : start + count]
        return np.concatenate([head, self.samples[: min(start, count - len(head))]])

    def play(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Those `count` samples."""
        return np.resize(self.lap(count, rng), count)


def crossfade(ending: np.ndarray, beginning: np.ndarray) -> np.ndarray:
    """Fade from one stretch of noise to another of the same length, at constant power."""
    angle = np.linspace(0, np.pi / 2, len(ending), dtype=np.float32)
    return ending * np.cos(angle) + beginning * np.sin(angle)


def make_loop(x: np.ndarray, rate: int) -> Loop:
    """Prepare a recording for playing round and round."""
    join = min(round(_JOIN_SECONDS * rate), len(x) // 3)
    samples = np.concatenate([x[join : len(x) - join], crossfade(x[len(x) - join :], x[:join])])
    block = min(round(_BLOCK_SECONDS * rate), len(samples))
    blocks = frame_view(samples, block, block)
    power = np.einsum("ij,ij->i", blocks, blocks)
    starts = block * np.flatnonzero(power >= _AUDIBLE_ABOVE * power.mean())
    return Loop(samples, starts, block, level_db(samples))
