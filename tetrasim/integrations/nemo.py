"""A channel as a NeMo perturbation."""

from collections.abc import Mapping
from typing import Any

from nemo.collections.asr.parts.preprocessing import perturb

from tetrasim.integrations.common import Rank, channel_name, each_row, named_channel, torch_draw


class ChannelPerturbation(perturb.Perturbation):
    """Keeps the segment's rate and length. Each call draws anew from PyTorch's generator."""

    def __init__(
        self,
        channel: str = "tetra-field",
        seed: int = 0,
        overrides: Mapping[str, Any] | None = None,
        global_rank: int = 0,
    ) -> None:
        self._channel = channel_name(channel, overrides)
        self._overrides = overrides
        self._seed, self._rank = seed, Rank(global_rank)

    def perturb(self, data: Any) -> None:
        channel = named_channel(self._channel, self._overrides, data.sample_rate)
        copy = self._rank.copy_number(torch_draw())
        # NeMo has channels in columns.
        data._samples = each_row(
            channel, data._samples.T, data.sample_rate, seed=self._seed, copy=copy
        ).T


def register(name: str = "tetrasim") -> None:
    """Make the perturbation known to NeMo's `augmentor` settings. It may be called again."""
    if perturb.perturbation_types.get(name) is not ChannelPerturbation:
        perturb.register_perturbation(name, ChannelPerturbation)
