"""The unit of `tetrasim corpus`, and how it is made: a recording through a channel."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote

from tetrasim.audio.resampling import resample_to_length
from tetrasim.audio.samples import MonoBlocks
from tetrasim.channel import Channel
from tetrasim.corpus import migration
from tetrasim.corpus.account import CLEAN_MARK
from tetrasim.corpus.listing import Output, Recording, Segment
from tetrasim.corpus.state import Record
from tetrasim.corpus.transmissions import Sending
from tetrasim.corpus.worker import Facts, Made, Write
from tetrasim.errors import AudioError
from tetrasim.numerics.seeds import Seeds


class Planned(NamedTuple):
    """A recording as a `Unit`. Speakers are given only if the channel follows them."""

    recording: Recording
    stem: str
    suffixes: list[str]  # one for each copy
    speaker: str | None
    segments: list[Segment]

    @property
    def key(self) -> str:
        return self.recording.key

    @property
    def name(self) -> str:
        return self.recording.audio.name

    @property
    def stems(self) -> list[str]:
        return [self.stem + suffix for suffix in self.suffixes]

    @property
    def files(self) -> tuple[str, ...]:
        return self.recording.audio.files

    def _besides_audio(self) -> str:
        """Another speaker means another radio, and other segments other transmissions."""
        if self.segments:
            described = ascii(sorted(map(ascii, self.segments)))
            return hashlib.sha256(described.encode()).hexdigest()[:16]
        return quote(self.speaker or "", errors="surrogatepass")

    def stamp(self) -> str:
        return self.recording.audio.stamp() + self._besides_audio()

    def digest(self) -> str:
        return self.recording.audio.digest() + self._besides_audio()

    def still_holds(self, record: Record) -> bool:
        return not self.segments and migration.still_holds(record, self.recording.audio)


@dataclass
class RecordingMaker:
    """`clean_suffix` is that of the clean target that the copies share, if one is wanted."""

    channel: Channel
    seed: int
    clean_suffix: str | None

    def fingerprint(self) -> str:
        return self.channel.fingerprint()

    def warm_up(self) -> None:
        self.channel.warm_up()

    def _whole(self, unit: Planned, stream: MonoBlocks, copy: int, write: Write) -> Output:
        result = self.channel.run(stream, Seeds(self.seed, unit.key, copy, unit.speaker))
        if not len(result.audio):
            raise AudioError("holds no samples")
        output = write(unit.stem + unit.suffixes[copy], [result.audio], result.rate)
        output.drawn, output.events = result.drawn, result.events
        if self.clean_suffix is not None:
            output.lost = result.lost.round(6).tolist()
        return output

    def transform(
        self, unit: Planned, audio: MonoBlocks, write: Write
    ) -> tuple[list[Output], Facts]:
        """Write each copy of audio that is open."""
        outputs, rows = list[Output](), Facts()
        for copy, stem in enumerate(unit.stems):
            if not unit.segments:
                outputs.append(self._whole(unit, audio, copy, write))
                continue
            sending = Sending(self.channel, self.seed, copy, self.clean_suffix is not None)
            blocks = sending.blocks(audio, unit.key, unit.segments)
            outputs.append(write(stem, blocks, self.channel.output_rate(audio.rate)))
            outputs[-1].events = {"clipped_samples": sending.clipped_samples}
            for row, facts in sending.facts():
                rows.setdefault(row, []).append(facts)
        return outputs, rows

    def __call__(self, unit: Planned, write: Write) -> Made:
        with unit.recording.audio.open() as stream:
            outputs, rows = self.transform(unit, stream, write)
            rate = outputs[0].rate
            if self.clean_suffix is not None:
                blocks = resample_to_length(stream, rate, outputs[0].samples)
                clean = write(f"{unit.stem}{self.clean_suffix}{CLEAN_MARK}", blocks, rate)
                for output in outputs:
                    output.clean = clean.path, clean.size
            return Made(outputs, rows, stream.warning and f"{unit.name}: {stream.warning}")
