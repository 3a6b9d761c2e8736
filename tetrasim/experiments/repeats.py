"""Scores of several trainings as one, with an interval that covers how much trainings differ."""

import math
import zlib
from dataclasses import dataclass

import numpy as np

from tetrasim.asr.scoring import Score, pooled


@dataclass
class Repeated(Score):
    """The mean of its `parts`. With the name of their `models`, the bootstrap draws those too.

    Scores of the same models draw alike, and those of other models independently.
    """

    parts: list[Score]
    models: str | None

    @classmethod
    def of(cls, parts: list[Score], models: str | None = None) -> "Repeated":
        return cls(**vars(pooled(parts)), parts=parts, models=models)

    def resampled(self) -> np.ndarray:
        draws = np.array([part.resampled() for part in self.parts])
        mean, count = draws.mean(axis=0), len(draws)
        if self.models is None or count < 2:
            return mean
        rng = np.random.default_rng(zlib.crc32(self.models.encode()))
        picked = np.take_along_axis(draws, rng.integers(count, size=draws.shape), axis=0)
        # A bootstrap of so few would be too narrow by this factor.
        return mean + math.sqrt(count / (count - 1)) * (picked.mean(axis=0) - mean)
