"""The `resample` stage."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from tetrasim.audio.samples import MAX_RATE, MIN_RATE
from tetrasim.stages.base import Context, Stage


class Resample(Stage, frozen=True, kw_only=True):
    """Change the sample rate to `rate` Hz."""

    rate: Annotated[int, Meta(ge=MIN_RATE, le=MAX_RATE)]

    def working_rate(self, rate: int) -> int:
        return self.rate

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        return x  # the channel has brought it to the working rate
