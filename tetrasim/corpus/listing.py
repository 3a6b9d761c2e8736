"""What every listing format is read into, and written back from."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from urllib.parse import urlsplit

import msgspec

from tetrasim.audio.finding import HEADERLESS, Locator
from tetrasim.audio.samples import MAX_HOURS
from tetrasim.corpus.account import Account, Unheeded, UsedFiles
from tetrasim.corpus.audio import Audio
from tetrasim.corpus.commands import parse_command, plain_file
from tetrasim.corpus.reading import Reading
from tetrasim.errors import CorpusError
from tetrasim.storage.stores import url_of


class Recording(NamedTuple):
    """Audio that becomes one file."""

    key: str  # selects its random numbers, unless it has segments
    stem: str  # the output's path without a suffix, as the listing would like it
    audio: Audio


class Word(NamedTuple):
    """Times are in seconds from the start of the recording."""

    text: str
    start: float
    end: float


class Segment(NamedTuple):
    """A stretch of a recording that is a transmission, and the id of the utterance that has it."""

    id: str
    row: str
    start: float
    end: float
    speaker: Any
    text: str = ""


class Utterance(NamedTuple):
    """A recording or a stretch of one. Times are in seconds."""

    id: Any  # text, or None for a recording that is needed but has nothing to list
    recording: Recording
    text: str = ""
    speaker: Any = None
    offset: float | None = None
    duration: float | None = None
    place: Any = None  # what its format needs to write it back
    words: Sequence[Word] = ()  # if the listing has their times
    inner: Sequence[Segment] = ()  # if it consists of several

    @property
    def segments(self) -> Sequence[Segment]:
        start = self.offset or 0.0
        end = start + self.duration if self.duration else math.inf
        return self.inner or [Segment(self.id, self.id, start, end, self.speaker)]

    @property
    def audio(self) -> Audio:
        whole = self.recording.audio
        if self.offset is None and self.duration is None:
            return whole
        return whole._replace(offset=self.offset, duration=self.duration)


class Output(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """A file that a job wrote."""

    path: str  # relative to the destination
    size: int
    samples: int
    rate: int
    drawn: dict[str, Any]
    events: dict[str, Any]
    clean: tuple[str, int] | None = None  # the path and the size of its clean target
    lost: list[list[float]] | None = None  # with a clean target, as in `Result`

    @property
    def files(self) -> list[tuple[str, int]]:
        """The path and the size of each file that belongs to it."""
        return [(self.path, self.size), *filter(None, [self.clean])]

    @property
    def duration(self) -> float:
        return self.samples / self.rate


class Entry(NamedTuple):
    """One copy of an utterance in the new corpus."""

    utterance: Utterance
    output: Output
    suffix: str  # what this copy adds to every id
    duration: float  # as listed, as far as the audio goes
    facts: dict[str, Any] | None = None  # of a segment: what was drawn, and what happened

    @property
    def id(self) -> str:
        return self.utterance.id + self.suffix

    @property
    def speaker(self) -> Any:
        """An utterance that stands for its own speaker, as in Kaldi, still does."""
        return self.id if self.utterance.speaker == self.utterance.id else self.utterance.speaker


class Destination(Protocol):
    """Where a listing is written back."""

    root: Path
    suffixes: list[str]  # what each copy adds to its ids and its file's name

    def outputs(self, recording: Recording) -> list[Output]:
        """One for each copy, or none if it failed."""

    def entries_of(self, utterance: Utterance) -> list[Entry]:
        """One for each copy, or none if it failed."""

    def entries(self) -> Iterator[Entry]:
        """Go through what was made, in the listing's order."""

    def write_lines(self, name: str, lines: Iterable[bytes]) -> None:
        """Write a file, whole or not at all, with a newline after each line."""

    def copy(self, source: Path, name: str) -> None: ...


class Listing(ABC):
    """A corpus in some format. A new format is a subclass and a line in `formats.FORMATS`."""

    audio_format = "flac"  # of the new corpus, unless the user chooses
    url: str | None = None  # if the user gave one
    mirror: str | None = None  # then, for loose files, the folder that stands for its ``scheme://``

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, self.reading = path, reading
        self.folder = path if path.is_dir() else path.parent
        self._account: Account | None = None

    def __str__(self) -> str:
        return self.url or str(self.path)

    @property
    def place(self) -> str:
        """Where it really is, in one spelling."""
        return self.url or os.path.realpath(self.path)

    @classmethod
    @abstractmethod
    def recognise(cls, path: Path, reading: Reading) -> "Listing | None":
        """The listing in a file or folder, if that is in this format."""

    @abstractmethod
    def _read(self, account: Account) -> Iterator[Utterance]:
        """Go through the listing, without holding it in memory where the format allows.

        `account` is told of each file that is read, and of all that is passed over.
        """

    def write(self, destination: Destination) -> None:  # noqa: B027
        """Write the listing of the new corpus in this format, if it has one."""

    def other_keys(self, entry: Entry) -> dict[str, Any]:
        """What else the listing says of an utterance, for the new manifest."""
        return {}

    def utterances(self) -> Iterator[Utterance]:
        """Each utterance, in the listing's order."""
        found = self._read(Unheeded()) if self._account else self._counted()
        found = map(self._where_allowed, found)
        as_listed = self.reading.audio_channel is None and self.reading.raw_rate is None
        return found if as_listed else map(self._as_asked, found)

    def account(self) -> Account:
        """What a whole pass finds."""
        for _ in () if self._account else self._counted():
            pass
        assert self._account
        return self._account

    def _counted(self) -> Iterator[Utterance]:
        account, used, is_folder = Account(), UsedFiles(), self.path.is_dir()
        for utterance in self._read(account):
            if utterance.id is not None:
                account.utterances += 1
                account.with_text += bool(utterance.text)
            for path in utterance.recording.audio.files if is_folder else ():
                used.add(path)
            yield utterance
        if is_folder:
            for path in account.files:
                used.add(path)
            used.name_the_others(self.path, account)
        self._account = account

    def _where_allowed(self, utterance: Utterance) -> Utterance:
        """A listing may come from anyone, so only its own store is open to it."""
        audio = utterance.recording.audio
        for url in (url_of(path) or path for path in audio.files if "://" in path):
            is_own = self.url and urlsplit(url)[:2] == urlsplit(self.url)[:2]
            if not (self.reading.allow_urls or is_own):
                raise CorpusError(f"{self}: names {url}; to fetch what it names, give --allow-urls")
        if self.mirror and self.url:
            if audio.command:
                raise CorpusError(f"{self}: has commands, which run only on a corpus on disk")
            if audio.path.startswith(self.mirror):
                key = os.path.normpath(audio.path).removeprefix(self.mirror)
                if (
                    urlsplit(url := f"{urlsplit(self.url).scheme}://{key}")[1]
                    != urlsplit(self.url)[1]
                ):
                    raise CorpusError(f"{self}: {utterance.id} leads out of its bucket")
                recording = utterance.recording._replace(audio=audio._replace(path=url))
                return utterance._replace(recording=recording)
        return utterance

    def _as_asked(self, utterance: Utterance) -> Utterance:
        audio = utterance.recording.audio
        if audio.track is None:
            audio = audio._replace(track=self.reading.audio_channel)
        if os.path.splitext(audio.path)[1].lower() in HEADERLESS:
            audio = audio._replace(raw_rate=self.reading.raw_rate)
        return utterance._replace(recording=utterance.recording._replace(audio=audio))

    def recipe_locator(self, folder: Path) -> Locator:
        """For toolkits whose paths start where a recipe runs, which is usually above the listing."""
        usual = [Path(), folder, *folder.resolve().parents[:3]]
        return Locator([self.reading.root] if self.reading.root else usual)

    def from_command(self, text: str, locate: Callable[[str], str]) -> Audio:
        """The audio that a command writes to standard output."""
        command = parse_command(text, locate, self.reading.allow_shell)
        found = plain_file(command)
        return Audio(*found) if found else Audio(text, command=command)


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
