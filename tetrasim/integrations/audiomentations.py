"""A channel as an audiomentations transform."""

import random
from collections.abc import Mapping
from typing import Any

import numpy as np
from audiomentations.core.transforms_interface import BaseWaveformTransform

from tetrasim.channel import ChannelSource
from tetrasim.integrations.common import Rank, check_chance, each_row, prepared


class RadioChannel(BaseWaveformTransform):
    """Apply a channel with probability `p`, and return at the input's rate.

    Like the library's own transforms it draws from Python's `random`, and can be frozen.
    """

    supports_multichannel = True

    def __init__(
        self,
        channel: ChannelSource = "tetra-field",
        overrides: Mapping[str, Any] | None = None,
        p: float = 0.5,
    ) -> None:
        super().__init__(check_chance(p))
        self.channel, self.overrides = channel, dict(overrides or {})  # the library shows these
        self._channel = prepared(channel, overrides)
        self._rank = Rank()

    def randomize_parameters(self, samples: np.ndarray, sample_rate: int) -> None:
        super().randomize_parameters(samples, sample_rate)
        self.parameters["copy"] = self._rank.copy_number(random.getrandbits(62))

    def apply(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        channel = self._channel.at_rate(sample_rate)
        return each_row(channel, samples, sample_rate, "frozen alike", copy=self.parameters["copy"])
