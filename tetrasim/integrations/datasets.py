"""A channel as a function for Hugging Face's `Dataset.map`."""

import shutil
import tempfile
from collections.abc import Mapping
from typing import Any

from datasets.utils.file_utils import xopen

from tetrasim.audio.reading import open_stream
from tetrasim.audio.writing import encode_audio
from tetrasim.errors import AudioError
from tetrasim.integrations.common import channel_name, named_channel
from tetrasim.numerics.seeds import Seeds, hash_samples
from tetrasim.storage.files import AnyPath


class MapChannel:
    """Replaces the audio of a column of type ``Audio(decode=False)`` by FLAC bytes.

    What is random follows from `seed`, `copy` and the row's `id_column`, or else its samples.
    """

    def __init__(
        self,
        channel: AnyPath = "tetra",
        *,
        column: str = "audio",
        id_column: str = "id",
        rate: int | None = None,
        seed: int = 0,
        copy: int = 0,
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        self._channel = channel_name(channel, overrides), overrides, rate
        self._column = column
        self._id_column = id_column
        self._seed = seed
        self._copy = copy
        # `map` caches by a hash of this object, which must change when the channel's files do.
        self._fingerprint = named_channel(*self._channel).fingerprint()

    def __call__(self, row: Mapping[str, Any]) -> dict[str, Any]:
        audio, name = row[self._column], row.get(self._id_column)
        if isinstance(audio, list):
            raise AudioError("MapChannel takes one row at a time; leave out batched=True")
        if not isinstance(audio, Mapping) or "bytes" not in audio:
            raise AudioError(f"cast the column {self._column} to Audio(decode=False) first")
        with tempfile.TemporaryFile(buffering=0) as file:
            if audio["bytes"]:
                file.write(audio["bytes"])
            else:  # as datasets opens it: the path may lead into an archive
                with xopen(audio["path"], "rb") as source:
                    shutil.copyfileobj(source, file)
            with open_stream(file, audio.get("path") or name) as stream:
                seeds = Seeds(
                    self._seed, hash_samples(stream) if name is None else str(name), self._copy
                )
                result = named_channel(*self._channel).stream(stream, seeds)
        return {
            self._column: {"bytes": encode_audio(result.audio, result.rate, "flac"), "path": None}
        }
