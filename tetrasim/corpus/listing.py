"""What every listing format is read into, and written back from."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tetrasim.core.errors import CorpusError
from tetrasim.core.files import atomic_write


class Recording(NamedTuple):
    """Audio that goes through the channel as a whole."""

    key: str  # selects its random numbers
    stem: str  # the output's path without a suffix, as the listing would like it
    path: str
    audio_channel: int | None = None


class Utterance(NamedTuple):
    """A recording or, with an `offset`, a segment of one. Times are in seconds."""

    id: str
    recording: Recording
    text: str = ""
    speaker: Any = None
    offset: float | None = None
    duration: float | None = None
    extra: dict[str, Any] | None = None  # the listing's other keys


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
    def duration(self) -> float:
        """A segment's listed duration, as far as the audio goes, or the whole output's."""
        if self.utterance.offset is None:
            return self.output.duration
        rest = round(self.output.duration - self.utterance.offset, 9)
        return min(self.utterance.duration or rest, rest)


class Destination:
    """Where a listing is written back. `entries()` goes through what was made, in listing order."""

    def __init__(self, root: Path, scratch: Path, entries: Callable[[], Iterator[Entry]]) -> None:
        self.root, self._scratch, self.entries = root, scratch, entries

    def write_lines(self, name: str, lines: Iterable[bytes]) -> None:
        """Write a file, whole or not at all, with a newline after each line."""
        with atomic_write(self.root / name, scratch=self._scratch) as file:
            file.writelines(line + b"\n" for line in lines)


class Listing(ABC):
    """A corpus in some format. A new format is a subclass and a line in `formats.FORMATS`."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    @abstractmethod
    def recognises(cls, path: Path) -> bool:
        """Whether a file or folder is in this format."""

    @abstractmethod
    def utterances(self) -> Iterator[Utterance]:
        """Go through the listing, without holding it in memory where the format allows."""

    def write(self, destination: Destination) -> None:  # noqa: B027
        """Write the listing of the new corpus in this format, if it has one."""


def seconds(value: Any, what: str) -> float:
    """A time from a listing, where `what` names the place."""
    try:
        if not isinstance(value, bool) and 0 <= float(value) < math.inf:
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise CorpusError(f"{what} must be a number of seconds, not {value!r}")


def stem_of(path: str) -> str:
    """A path without its suffix."""
    head, dot, suffix = path.rpartition(".")
    return head if dot and head and "/" not in suffix and os.sep not in suffix else path
