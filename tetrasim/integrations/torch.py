"""A PyTorch dataset whose audio goes through a channel."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset, get_worker_info

from tetrasim.audio.batches import as_array
from tetrasim.audio.samples import time_is_last, to_pcm
from tetrasim.audio.writing import float_wav
from tetrasim.channel import ChannelSource
from tetrasim.errors import AudioError, SettingError
from tetrasim.integrations.common import (
    Rank,
    check_chance,
    each_row,
    for_speaker,
    is_chosen,
    prepared,
    torch_draw,
)

_RATE_KEYS = ("sampling_rate", "sample_rate")


class ChannelDataset(Dataset):
    """Wraps a dataset, map-style or iterable. Its items keep their type, shape and sample rate.

    An item is the audio itself, or a tuple or dict that has it under `field` (by default 0 or
    ``"audio"``). Audio is an array or a tensor, ``{"array", "sampling_rate"}``, or a torchcodec
    decoder. `sample_rate` is for audio that does not say its own. An item has the chance `p` of
    the channel. `speaker_field` says where it has its speaker, for ``per = "speaker"``.

    Each access draws anew from PyTorch's generator, so `torch.manual_seed` repeats a run. After
    `set_epoch`, draws follow from `seed`, the epoch, the rank and the item's place alone.
    """

    def __new__(cls, dataset: Any = None, *_: Any, **__: Any) -> "ChannelDataset":
        # A DataLoader tells the two styles apart by their class.
        is_stream = cls is ChannelDataset and isinstance(dataset, IterableDataset)
        return super().__new__(_ChannelStream if is_stream else cls)

    def __init__(
        self,
        dataset: Any,
        channel: ChannelSource = "tetra-field",
        *,
        sample_rate: int | None = None,
        field: int | str | None = None,
        speaker_field: int | str | None = None,
        p: float = 1.0,
        seed: int = 0,
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        self.dataset = dataset
        self.sample_rate = sample_rate
        self.field = field
        self.seed = seed
        self.speaker_field = speaker_field
        self.p = check_chance(p)
        self._channel = prepared(channel, overrides)
        self._rank = Rank()
        self._epoch = torch.tensor(-1).share_memory_()  # so that persistent workers see it change

    def set_epoch(self, epoch: int) -> None:
        """Call before each epoch, as on a DistributedSampler."""
        self._epoch.fill_(epoch)
        if hasattr(self.dataset, "set_epoch"):
            self.dataset.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Any:
        return self._item(self.dataset[index], str(int(index)))

    def _speaker(self, item: Any) -> Any:
        if self.speaker_field is None:
            return None
        try:
            speaker = item[self.speaker_field]
        except (LookupError, TypeError):
            raise SettingError(f"speaker_field: an item has no {self.speaker_field!r}") from None
        return speaker.item() if hasattr(speaker, "item") else speaker

    def _item(self, item: Any, key: str) -> Any:
        copy = self._rank.copy_number(torch_draw() if self._epoch < 0 else int(self._epoch))
        if not is_chosen(self.p, self.seed, key, copy):
            return item
        speaker = self._speaker(item) if self._channel.follows_speaker else None
        key, copy = for_speaker(key, copy, speaker)
        return self._changed(
            item, {"key": key, "seed": self.seed, "copy": copy, "speaker": speaker}
        )

    def _changed(self, item: Any, seeds: dict[str, Any]) -> Any:
        if isinstance(item, Mapping):
            default = "array" if "array" in item and "audio" not in item else "audio"
            field = default if self.field is None else self.field
            if field not in item:
                raise AudioError(f"an item has no {field!r}; give field= one of {list(item)}")
            rate = next((item[name] for name in _RATE_KEYS if name in item), self.sample_rate)
            return {**item, field: self._audio(item[field], rate, seeds)}
        if not isinstance(item, tuple | list) or all(isinstance(part, float) for part in item):
            return self._audio(item, self.sample_rate, seeds)
        parts, place = list(item), int(self.field or 0)
        parts[place] = self._audio(parts[place], self.sample_rate, seeds)
        return getattr(item, "_make", type(item))(parts)

    def _audio(self, audio: Any, rate: int | None, seeds: dict[str, Any]) -> Any:
        if isinstance(audio, Mapping) and "array" in audio:
            own = audio.get("sampling_rate", rate)
            return {**audio, "array": self._audio(audio["array"], own, seeds)}
        if hasattr(audio, "get_all_samples"):  # torchcodec's decoder, which can read bytes
            decoded = audio.get_all_samples()
            y = self._samples(decoded.data.numpy(), decoded.sample_rate, seeds)
            return type(audio)(float_wav(y.T, decoded.sample_rate))
        if not isinstance(audio, torch.Tensor | np.ndarray | list):
            raise AudioError(
                f"expected samples, not {type(audio).__name__}; decode it, or give field="
            )
        if rate is None:
            raise AudioError("the audio does not say its rate; give sample_rate=")
        if isinstance(audio, torch.Tensor):
            return torch.from_numpy(self._samples(as_array(audio), rate, seeds)).to(audio)
        y = self._samples(np.asarray(audio), rate, seeds)
        return y.tolist() if isinstance(audio, list) else y

    def _samples(self, x: np.ndarray, rate: int, seeds: dict[str, Any]) -> np.ndarray:
        in_columns = x.ndim == 2 and not time_is_last(x.shape)
        y = each_row(self._channel.at_rate(rate), x.T if in_columns else x, rate, **seeds)
        if x.dtype == np.int16:
            y = to_pcm(y.ravel()).reshape(y.shape)
        y = y.astype(x.dtype, copy=False)
        return y.T if in_columns else y


class _ChannelStream(ChannelDataset, IterableDataset):
    def __iter__(self) -> Iterator[Any]:
        worker = get_worker_info()
        for number, item in enumerate(self.dataset):
            yield self._item(item, f"{worker.id if worker else 0}/{number}")
