"""The work on one recording, as a worker does it."""

import errno
import hashlib
import os
import platform
from dataclasses import dataclass, field
from typing import NamedTuple

from tetrasim.audio.writing import encode_audio
from tetrasim.channel import Channel
from tetrasim.core.errors import AudioError, CorpusError, TetrasimError, describe
from tetrasim.core.files import atomic_write, printable, stamp
from tetrasim.core.seeds import Seeds
from tetrasim.corpus.listing import Output, Recording, copy_suffix
from tetrasim.corpus.state import Record


class Task(NamedTuple):
    recording: Recording
    stem: str
    earlier: Record | None


def failure(recording: Recording, reason: str) -> Record:
    """The record of a recording that gave no output."""
    named = reason if recording.path in reason else f"{recording.path}: {reason}"
    return Record(recording.key, "", [], error=printable(named))


class _WriteError(Exception):
    """Keeps a fault of the destination apart from the faults of a source."""


@dataclass
class Worker:
    """Turns tasks into files and records."""

    channel: Channel
    seed: int
    copies: int
    file_format: str
    audio_channel: int | None
    fingerprint: str  # of the channel
    root: str  # absolute, without links, ending in a separator
    scratch: str
    _checked: bool = field(default=False, init=False)

    def _check_machine(self) -> None:
        """A worker may be on another machine, with other files and another release."""
        if not os.path.isdir(self.scratch):
            raise CorpusError(
                f"{self.root}: not there on {platform.node()}; all workers must share it"
            )
        if self.channel.fingerprint() != self.fingerprint:
            raise CorpusError(f"the channel differs on {platform.node()}; install the same there")
        self._checked = True

    def __call__(self, tasks: list[Task]) -> list[Record | None]:
        """A record for each task, or None where the earlier one still holds."""
        if not self._checked:
            self._check_machine()
        records: list[Record | None] = []
        for task in tasks:
            try:
                records.append(self._run(task))
            except _WriteError as error:
                raise error.args[0] from None  # such as a full disk: the rest would fail too
            except (TetrasimError, OSError, MemoryError) as error:
                records.append(failure(task.recording, describe(error)))
        return records

    def _run(self, task: Task) -> Record | None:
        recording, earlier = task.recording, task.earlier
        if recording.audio_channel is None:
            recording = recording._replace(audio_channel=self.audio_channel)
        name = recording.path if recording.command else os.path.basename(recording.path)
        facts = name, recording.audio_channel, *map(stamp, recording.files)
        source = hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]
        paths = [
            f"{task.stem}{copy_suffix(copy, self.copies)}.{self.file_format}"
            for copy in range(self.copies)
        ]
        if earlier and earlier.source == source and self._intact(earlier.outputs, paths):
            return None

        outputs = []
        with recording.open() as stream:
            for copy, path in enumerate(paths):
                seeds = Seeds(self.seed, recording.key, copy)
                x, rate, drawn, events = self.channel.stream(stream, seeds)
                if not len(x):
                    raise AudioError("holds no samples")
                data = encode_audio(x, rate, self.file_format)
                self._write(path, data, recording)
                outputs.append(Output(path, len(data), len(x), rate, drawn, events))
            warning = stream.warning and printable(f"{recording.path}: {stream.warning}")
        return Record(recording.key, source, outputs, warning=warning)

    def _intact(self, outputs: list[Output], paths: list[str]) -> bool:
        try:
            sizes = [(path, os.path.getsize(self.root + path)) for path in paths]
        except OSError:
            return False
        return sizes == [(output.path, output.size) for output in outputs]

    def _write(self, path: str, data: bytes, recording: Recording) -> None:
        target = self.root + path
        if os.path.exists(target) and any(
            os.path.realpath(f).startswith(self.root) for f in recording.files
        ):
            raise AudioError("an input may not lie in the destination")
        try:
            with atomic_write(target, scratch=self.scratch) as file:
                file.write(data)
        except (IsADirectoryError, NotADirectoryError, FileExistsError):
            raise  # this name clashes with another's folder
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG:
                raise
            raise _WriteError(error) from None
