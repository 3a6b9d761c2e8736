"""A channel as a NeMo perturbation."""

from collections.abc import Mapping
from typing import Any

from nemo.collections.asr.parts.preprocessing import perturb

from tetrasim.channel import ChannelSource
from tetrasim.integrations.common import (
    Rank,
    check_chance,
    each_row,
    is_chosen,
    prepared,
    torch_draw,
)


class ChannelPerturbation(perturb.Perturbation):
    """Keeps the segment's rate and length. Each call draws anew from PyTorch's generator.

    `p` is the chance of the channel, on top of NeMo's own `prob`.
    """

    def __init__(
        self,
        channel: ChannelSource = "tetra-field",
        seed: int = 0,
        overrides: Mapping[str, Any] | None = None,
        global_rank: int = 0,
        p: float = 1.0,
    ) -> None:
        self._channel = prepared(channel, overrides)
        self.p = check_chance(p)
        self._seed, self._rank = seed, Rank(global_rank)

    def perturb(self, data: Any) -> None:
        channel = self._channel.at_rate(data.sample_rate)
        copy = self._rank.copy_number(torch_draw())
        if not is_chosen(self.p, self._seed, "", copy):
            return
        # NeMo has channels in columns.
        data._samples = each_row(
            channel, data._samples.T, data.sample_rate, seed=self._seed, copy=copy
        ).T


def register(name: str = "tetrasim") -> None:
    """Make the perturbation known to NeMo's `augmentor` settings. It may be called again."""
    if perturb.perturbation_types.get(name) is not ChannelPerturbation:
        perturb.register_perturbation(name, ChannelPerturbation)
