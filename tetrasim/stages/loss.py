"""The `loss` stage."""

from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta

from tetrasim.audio.concealment import conceal
from tetrasim.link.links import Pattern
from tetrasim.numerics.arrays import runs
from tetrasim.stages.base import Context, Stage


class Loss(Pattern, Stage, frozen=True, kw_only=True):
    """Lose blocks of `block_ms`, without a codec. They are silent unless `conceal` is set."""

    block_ms: Annotated[float, Meta(ge=1, le=10_000)] = 20
    conceal: bool = False

    def files(self) -> list[Path]:
        return [self.trace] if self.trace else []

    @property
    def is_equipment(self) -> bool:
        return False

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        size = round(self.block_ms * context.rate / 1000)
        lost = self.hits(-(-len(x) // size), context.rng)
        context.note_losses(lost, size)
        if self.conceal:
            conceal(x, runs(lost) * size, context.rate)
        else:
            x[lost.repeat(size)[: len(x)]] = 0
        return x
