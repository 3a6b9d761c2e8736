"""What all the adapters share."""

import functools
import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tetrasim.channel import Channel, channel_file, load_channel, preset_name
from tetrasim.storage.files import AnyPath, stamp


@functools.lru_cache(maxsize=32)
def _load(source: str, overrides: str, rate: int | None, _: object) -> Channel:
    return load_channel(source, overrides=json.loads(overrides), rate=rate)


def channel_name(source: AnyPath, overrides: Mapping[str, Any] | None) -> str:
    """Check a channel and compile it before workers start. The name holds in any working folder."""
    name = preset_name(source) or str(Path(source).absolute())
    named_channel(name, overrides, None).warm_up()
    return name


def named_channel(name: str, overrides: Mapping[str, Any] | None, rate: int | None) -> Channel:
    """A channel with its output at `rate`, loaded once in each process."""
    return _load(
        name,
        json.dumps(overrides and dict(overrides), default=str),
        rate,
        stamp(channel_file(name)),
    )


def each_row(
    channel: Channel, samples: np.ndarray, rate: int, key: str | None = None, **seeds: int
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
