"""The `resample` stage."""

import numpy as np

from tetrasim.stages.base import Context, Rate, Stage


class Resample(Stage, frozen=True, kw_only=True):
    """Change the sample rate to `rate` Hz."""

    rate: Rate

    def working_rate(self, rate: int) -> int:
        return self.rate

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        return x  # the channel has brought it to the working rate
