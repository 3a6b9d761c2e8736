"""What every listing format is read into, and written back from."""

import io
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from gzip import GzipFile
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from tetrasim.audio.reading import AudioStream, open_audio, open_stream
from tetrasim.audio.samples import MAX_HOURS
from tetrasim.core.errors import CorpusError
from tetrasim.core.files import atomic_write
from tetrasim.corpus.commands import Command, output_of, parse_command, plain_file


class Recording(NamedTuple):
    """Audio that goes through the channel as a whole."""

    key: str  # selects its random numbers
    stem: str  # the output's path without a suffix, as the listing would like it
    path: str  # or, where there is a `command`, its text
    audio_channel: int | None = None
    command: Command | None = None

    @contextmanager
    def open(self) -> Iterator[AudioStream]:
        """Read it."""
        with ExitStack() as stack:
            if self.command is None:
                yield stack.enter_context(open_audio(self.path, self.audio_channel))
            else:
                output = stack.enter_context(output_of(self.command))
                yield stack.enter_context(open_stream(output, self.path, self.audio_channel))

    @property
    def files(self) -> tuple[str, ...]:
        return self.command.files if self.command else (self.path,)


class Utterance(NamedTuple):
    """A recording or, with an `offset`, a segment of one. Times are in seconds."""

    id: Any  # text, or None for a recording that is needed but has nothing to list
    recording: Recording
    text: str = ""
    speaker: Any = None
    offset: float | None = None
    duration: float | None = None
    extra: dict[str, Any] | None = None  # the listing's other keys
    place: Any = None  # what its format needs to write it back


class Output(msgspec.Struct, array_like=True, gc=False):
    """A file that a job wrote."""

    path: str  # relative to the destination
    size: int
    samples: int
    rate: int
    drawn: dict[str, Any]
    events: dict[str, Any]

    @property
    def duration(self) -> float:
        return self.samples / self.rate


class Entry(NamedTuple):
    """One copy of an utterance in the new corpus."""

    utterance: Utterance
    output: Output
    suffix: str  # what this copy adds to every id

    @property
    def id(self) -> str:
        return self.utterance.id + self.suffix

    @property
    def speaker(self) -> Any:
        """An utterance that stands for its own speaker, as in Kaldi, still does."""
        return self.id if self.utterance.speaker == self.utterance.id else self.utterance.speaker

    @property
    def duration(self) -> float:
        """A segment's listed duration, as far as the audio goes, or the whole output's."""
        if self.utterance.offset is None:
            return self.output.duration
        rest = round(self.output.duration - self.utterance.offset, 9)
        return min(self.utterance.duration or rest, rest)


def copy_suffix(copy: int, copies: int) -> str:
    """What a copy adds to its id and its file's name."""
    return f"-copy{copy}" if copies > 1 else ""


@dataclass
class Destination:
    """Where a listing is written back."""

    root: Path
    scratch: Path
    copies: int
    entries: Callable[[], Iterator[Entry]]  # goes through what was made, in the listing's order
    outputs: Callable[[Recording], list[Output]]  # one for each copy, or none if it failed

    def suffix(self, copy: int) -> str:
        return copy_suffix(copy, self.copies)

    def write_lines(self, name: str, lines: Iterable[bytes]) -> None:
        """Write a file, whole or not at all, with a newline after each line."""
        with atomic_write(self.root / name, scratch=self.scratch) as file, ExitStack() as stack:
            target: Any = file
            if name.endswith(".gz"):  # without a name or a time, for the same bytes each run
                target = stack.enter_context(io.BufferedWriter(GzipFile("", "wb", 6, file, 0)))
            target.writelines(line + b"\n" for line in lines)

    def copy(self, source: Path, name: str) -> None:
        with atomic_write(self.root / name, scratch=self.scratch) as file:
            file.write(source.read_bytes())


class Listing(ABC):
    """A corpus in some format. A new format is a subclass and a line in `formats.FORMATS`."""

    def __init__(self, path: Path, allow_shell: bool = False) -> None:
        self.path, self._allow_shell = path, allow_shell
        self.folder = path if path.is_dir() else path.parent

    def from_command(self, key: str, text: str, locate: Callable[[str], str]) -> Recording:
        """The recording that a command writes to standard output."""
        command = parse_command(text, locate, self._allow_shell)
        if found := plain_file(command):
            return Recording(key, f"audio/{key}", *found)
        return Recording(key, f"audio/{key}", text, None, command)

    @classmethod
    @abstractmethod
    def recognises(cls, path: Path) -> bool:
        """Whether a file or folder is in this format."""

    @abstractmethod
    def utterances(self) -> Iterator[Utterance]:
        """Go through the listing, without holding it in memory where the format allows."""

    def files(self) -> Iterable[Path]:
        """The files that `utterances` reads."""
        return [self.path]

    def write(self, destination: Destination) -> None:  # noqa: B027
        """Write the listing of the new corpus in this format, if it has one."""


def seconds(value: Any, what: str) -> float:
    """A time from a listing, where `what` names the place."""
    try:
        if not isinstance(value, bool) and 0 <= float(value) <= 3600 * MAX_HOURS:
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise CorpusError(f"{what} must be a number of seconds within {MAX_HOURS} hours, not {value!r}")


def stem_of(path: str) -> str:
    """A path without its suffix."""
    head, dot, suffix = path.rpartition(".")
    return head if dot and head and "/" not in suffix and os.sep not in suffix else path


def one_word(name: str) -> str:
    """An id for files in which a space ends it."""
    return re.sub(r"\s", lambda space: quote(space[0]), name)
