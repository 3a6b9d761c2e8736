"""A PyTorch dataset whose audio goes through a channel."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from tetrasim.core.files import AnyPath
from tetrasim.integrations.common import Rank, channel_name, each_row, named_channel, torch_draw


class ChannelDataset(Dataset):
    """Wraps a map-style dataset. Its items keep their type, shape and sample rate.

    An item is the audio itself, or a tuple or dict that has it under `field` (by default 0 or
    ``"audio"``). Each access draws anew from PyTorch's generator, so `torch.manual_seed` repeats a
    run. After `set_epoch`, draws follow from `seed`, the epoch, the rank and the index alone.
    """

    def __init__(
        self,
        dataset: Any,
        channel: AnyPath = "tetra-field",
        *,
        sample_rate: int,
        field: int | str | None = None,
        seed: int = 0,
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        self.dataset = dataset
        self.sample_rate = sample_rate
        self.field = field
        self.seed = seed
        self._channel = channel_name(channel, overrides)
        self._overrides = overrides
        self._rank = Rank()
        self._epoch = torch.tensor(-1).share_memory_()  # so that persistent workers see it change

    def set_epoch(self, epoch: int) -> None:
        """Call before each epoch, as on a DistributedSampler."""
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Any:
        item = self.dataset[index]
        if isinstance(item, Mapping):
            field = "audio" if self.field is None else self.field
            return {**item, field: self._transform(item[field], index)}
        if not isinstance(item, tuple | list):
            return self._transform(item, index)
        parts, place = list(item), int(self.field or 0)
        parts[place] = self._transform(parts[place], index)
        return getattr(item, "_make", type(item))(parts)

    def _transform(self, audio: Any, index: int) -> Any:
        channel = named_channel(self._channel, self._overrides, self.sample_rate)
        copy = self._rank.copy_number(torch_draw() if self._epoch < 0 else int(self._epoch))
        y = each_row(
            channel, np.asarray(audio), self.sample_rate, str(int(index)), seed=self.seed, copy=copy
        )
        return torch.from_numpy(y) if isinstance(audio, torch.Tensor) else y
