"""A channel as a function for Hugging Face's `Dataset.map`."""

import shutil
import tempfile
from collections.abc import Mapping
from typing import Any

from datasets.utils.file_utils import xopen

from tetrasim.audio.reading import open_stream
from tetrasim.audio.writing import encode_audio
from tetrasim.channel import ChannelSource, load_channel
from tetrasim.errors import AudioError, SettingError
from tetrasim.integrations.common import check_chance, prepared
from tetrasim.numerics.seeds import Seeds, hash_samples


class MapChannel:
    """Replaces the audio of a column of type ``Audio(decode=False)`` by FLAC bytes.

    What is random follows from `seed`, `copy` and the row's `id_column`, or else its samples.
    The share `p` of the rows goes through the channel. All rows come out at one sample rate.
    """

    def __init__(
        self,
        channel: ChannelSource = "tetra",
        *,
        column: str = "audio",
        id_column: str = "id",
        speaker_column: str | None = None,
        p: float = 1.0,
        rate: int | None = None,
        seed: int = 0,
        copy: int = 0,
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        loaded = prepared(channel, overrides)
        loaded = loaded.with_probability(float(p)) if check_chance(p) < 1 else loaded
        self._channel = load_channel(loaded, rate=rate)
        self._column = column
        self._id_column = id_column
        self._speaker_column = speaker_column
        self._seed = seed
        self._copy = copy
        # `map` caches by a hash of this object, which must change when the channel's files do.
        self._fingerprint = self._channel.fingerprint()

    def __call__(self, row: Mapping[str, Any]) -> dict[str, Any]:
        audio, name = row[self._column], row.get(self._id_column)
        if isinstance(audio, list):
            raise AudioError("MapChannel takes one row at a time; leave out batched=True")
        if not isinstance(audio, Mapping) or "bytes" not in audio:
            raise AudioError(f"cast the column {self._column} to Audio(decode=False) first")
        if self._speaker_column is not None and self._speaker_column not in row:
            raise SettingError(f"speaker_column: no {self._speaker_column!r} among {list(row)}")
        speaker = None if self._speaker_column is None else row[self._speaker_column]
        with tempfile.TemporaryFile(buffering=0) as file:
            if audio["bytes"]:
                file.write(audio["bytes"])
            else:  # as datasets opens it: the path may lead into an archive
                with xopen(audio["path"], "rb") as source:
                    shutil.copyfileobj(source, file)
            with open_stream(file, audio.get("path") or name) as stream:
                key = hash_samples(stream) if name is None else str(name)
                seeds = Seeds(self._seed, key, self._copy, speaker)
                result = self._channel.run(stream, seeds)
        return {
            self._column: {"bytes": encode_audio(result.audio, result.rate, "flac"), "path": None}
        }
