"""What all the adapters share."""

import numbers
import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from tetrasim.channel import Channel, ChannelSource, load_channel
from tetrasim.errors import SettingError
from tetrasim.numerics.seeds import Seeds


def prepared(source: ChannelSource, overrides: Mapping[str, Any] | None) -> Channel:
    """A channel, checked and compiled before any workers start."""
    channel = load_channel(source, overrides=overrides)
    channel.warm_up()
    return channel


def check_chance(p: float) -> float:
    """The `p` of an adapter."""
    if not isinstance(p, numbers.Real) or not 0 <= p <= 1:
        raise SettingError(f"p: must be from 0 to 1, not {p!r}")
    return float(p)


def is_chosen(p: float, seed: int, key: str, copy: int) -> bool:
    """Whether an item goes through the channel."""
    return p == 1 or Seeds(seed, key, copy).fraction("p") < p


def for_speaker(key: str, copy: int, speaker: object) -> tuple[str, int]:
    """The key and the copy for a loop, whose copy changes all the time and a talker's radio never."""
    return (key, copy) if speaker is None else (f"{key}/{copy}", 0)


def each_row(
    channel: Channel, samples: np.ndarray, rate: int, key: str | None = None, **seeds: Any
) -> np.ndarray:
    """Transform (samples,), or each channel of (channels, samples) on its own."""
    if samples.ndim != 2:
        return channel(samples, rate, key=key, **seeds)
    if len(samples) == 1:
        return channel(samples[0], rate, key=key, **seeds)[None]
    keys = [key and f"{key}#{n}" for n in range(len(samples))]
    return np.stack(
        [channel(row, rate, key=k, **seeds) for row, k in zip(samples, keys, strict=True)]
    )


class Rank:
    """This process's place in distributed training. Spawned loader workers take it with them."""

    def __init__(self, known: int = 0) -> None:
        self._known = known

    def __call__(self) -> int:
        distributed: Any = sys.modules.get("torch.distributed")
        if distributed and distributed.is_available() and distributed.is_initialized():
            return distributed.get_rank()
        return self._known or int(os.environ.get("RANK", 0))

    def __reduce__(self) -> tuple[Any, ...]:
        return Rank, (self(),)

    def copy_number(self, draw: int) -> int:
        """A channel's `copy` that no other rank uses."""
        return draw + (self() << 64)


def torch_draw() -> int:
    """A number from PyTorch's generator, which a DataLoader seeds anew for each worker and epoch."""
    import torch

    return int(torch.randint(1 << 62, ()))
