"""Sending the recordings of one shard through the channel, and keeping count."""

import io
import tempfile
from collections.abc import Iterable
from typing import Any, BinaryIO

import msgspec
import numpy as np

from tetrasim.audio.reading import open_stream
from tetrasim.audio.samples import MonoBlocks
from tetrasim.audio.writing import write_blocks
from tetrasim.corpus.listing import Output, Utterance
from tetrasim.corpus.plan import planned_from
from tetrasim.corpus.reading import Reading
from tetrasim.corpus.recordings import RecordingMaker
from tetrasim.corpus.shards.base import Sent
from tetrasim.corpus.shards.receipts import Receipt
from tetrasim.errors import AudioError, StoreError, TetrasimError, describe, naming
from tetrasim.storage.files import printable


class ShardSender:
    """A `Sender`. It counts in `receipt`, and writes a line to `manifest` for each new utterance."""

    def __init__(
        self,
        maker: RecordingMaker,
        suffixes: list[str],
        file_format: str | None,
        reading: Reading,
        receipt: Receipt,
        manifest: BinaryIO,
    ) -> None:
        self.suffixes, self._maker, self._file_format = suffixes, maker, file_format
        self._reading, self._receipt, self._manifest = reading, receipt, manifest

    def output_rate(self, rate: int) -> int:
        return self._maker.channel.output_rate(rate)

    def leave_out(self, name: str, reason: str) -> None:
        self._receipt.left_out.append((printable(f"{self._receipt.name}: {name}"), reason))

    def _count(self, utterances: list[Utterance]) -> None:
        self._receipt.utterances += len(utterances)
        self._receipt.with_text += sum(bool(utterance.text) for utterance in utterances)

    def fail(self, utterances: list[Utterance], error: Exception) -> None:
        if isinstance(error, StoreError):  # the rest would fail too
            raise error
        self._count(utterances)
        self._receipt.failures += [(u.id, printable(describe(error))) for u in utterances]

    def __call__(self, utterances: list[Utterance], data: bytes) -> list[Sent]:
        audio, reading = utterances[0].recording.audio, self._reading
        try:
            audio.check()
            with tempfile.TemporaryFile(buffering=0) as file:  # decoders want a real file
                file.write(data)
                with open_stream(
                    file, audio.name, reading.audio_channel, reading.raw_rate
                ) as stream:
                    # A dataset of WAV files stays one.
                    own_format = "wav" if audio.name.lower().endswith(".wav") else "flac"
                    return self.through(utterances, stream, own_format)
        except (TetrasimError, MemoryError) as error:
            self.fail(utterances, error)
            return []

    def through(
        self, utterances: list[Utterance], audio: MonoBlocks, own_format: str
    ) -> list[Sent]:
        """Each copy of a recording that is open."""
        file_format, files = self._file_format or own_format, []

        def write(stem: str, blocks: Iterable[np.ndarray], rate: int) -> Output:
            if not (samples := write_blocks(file := io.BytesIO(), blocks, rate, file_format)):
                raise AudioError("holds no samples")
            files.append(file.getvalue())
            return Output(stem, len(files[-1]), samples, rate, {}, {})

        unit = planned_from(utterances, "", self.suffixes, self._maker.channel.follows_speaker)
        outputs, facts = self._maker.transform(unit, audio, write)
        lines = []
        for utterance in utterances:
            with naming(utterance.id):
                offset, duration = utterance.audio.span(outputs[0].duration)
            for copy, (suffix, output) in enumerate(zip(self.suffixes, outputs, strict=True)):
                row: dict[str, Any] = {
                    "id": utterance.id + suffix,
                    "shard": printable(self._receipt.name),
                }
                row |= {} if utterance.offset is None else {"offset": offset}
                row |= {"duration": duration, "text": utterance.text, "speaker": utterance.speaker}
                row |= {"drawn": output.drawn, "events": output.events}
                lines.append(row | (facts[utterance.id][copy] if utterance.id in facts else {}))
        self._manifest.write(_ENCODER.encode_lines(lines))

        self._count(utterances)
        self._receipt.seconds += sum(output.duration for output in outputs)
        self._receipt.clipped_samples += sum(output.events["clipped_samples"] for output in outputs)
        return [
            Sent(suffix, data, file_format, output.samples, output.rate)
            for suffix, data, output in zip(self.suffixes, files, outputs, strict=True)
        ]


_ENCODER = msgspec.json.Encoder(enc_hook=str)
