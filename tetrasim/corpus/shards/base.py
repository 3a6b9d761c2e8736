"""What every format of shards has in common."""

import gzip
import io
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, NamedTuple, Protocol

import msgspec

from tetrasim.audio.finding import STATE_FOLDER
from tetrasim.corpus.audio import Audio, Member
from tetrasim.corpus.listing import Recording, Utterance
from tetrasim.corpus.reading import Reading
from tetrasim.corpus.tables.columns import KNOWN, Columns, find_columns, usual, with_given
from tetrasim.errors import CorpusError, describe
from tetrasim.storage.files import printable
from tetrasim.storage.stores import Store

Row = dict[str, Any]
MOST_ROW_BYTES = 1 << 30
TOO_LARGE = f"is larger than the limit of {MOST_ROW_BYTES >> 30} GB"
_MOST_LINE_BYTES = 64 << 20
_RATES, _LENGTHS = ("sample_rate", "sampling_rate"), ("num_samples",)


class Shard(NamedTuple):
    """Files that are transformed together. `rows` are those that a common manifest has for it."""

    files: tuple[str, ...]
    rows: bytes = b""

    @property
    def name(self) -> str:
        return self.files[0]


class Sent(NamedTuple):
    """One copy of a recording, as the bytes of a file."""

    suffix: str  # what it adds to ids and names
    data: bytes
    file_format: str
    samples: int
    rate: int

    def renamed(self, path: str) -> str:
        """A file's name with this copy's suffix and format."""
        stem, dot, old = path.rpartition(".")
        return f"{stem if dot and '/' not in old else path}{self.suffix}.{self.file_format}"

    def corrected(self, row: Row) -> Row:
        """The row, with what it says of the old samples put right."""
        now = dict.fromkeys(_RATES, self.rate) | dict.fromkeys(_LENGTHS, self.samples)
        return {k: now.get(usual(k), v) if type(v) in (int, float) else v for k, v in row.items()}


class Sender(Protocol):
    """What a format is given for rewriting a shard."""

    suffixes: list[str]

    def output_rate(self, rate: int) -> int: ...

    def __call__(self, utterances: list[Utterance], data: bytes) -> list[Sent]:
        """Each copy of the utterances' recording, or none if it failed, which is then noted."""

    def leave_out(self, name: str, reason: str) -> None: ...


class Format(ABC):
    """A new one is a subclass and a line in `listing.FORMATS`."""

    state_folder = STATE_FOLDER

    def __init__(self, store: Store, reading: Reading) -> None:
        self.store, self.reading = store, reading
        self._known = with_given(KNOWN, reading.columns)

    @abstractmethod
    def find(self, names: list[str]) -> list[Shard]:
        """The shards among a folder's files, if it is in this format."""

    @abstractmethod
    def utterances(self, shard: Shard) -> Iterator[Utterance]:
        """Without reading the audio, where the format allows that."""

    @abstractmethod
    def rewrite(self, shard: Shard, target: Store, send: Sender) -> None:
        """Stream the shard into `target`, with its audio replaced and without the rows that failed."""

    def outputs(self, shard: Shard) -> list[str]:
        """The files that `rewrite` makes."""
        return list(shard.files)

    def joined(self, shards: list[Shard]) -> dict[str, list[str]]:
        """Further files of the new corpus, each with the outputs that make it when put together."""
        return {}

    def columns(self, names: Iterable[str]) -> Columns:
        return find_columns(names, self._known)

    def audio(self, file: str, member: Member, packed: tuple[int, int] | None = None) -> Audio:
        return Audio(self.store.path(file), packed=packed, member=member)

    def described(self, name: str, row: Mapping[str, Any], audio: Audio) -> Utterance:
        """A whole recording, by a row's known columns. `name` is its id unless the row has one."""
        columns = self.columns(row)
        own, text, speaker = (
            row.get(c) if c else None for c in (columns.id, columns.text, columns.speaker)
        )
        name = printable(name if own in (None, "") else str(own))
        text = "" if text is None else str(text).strip()
        return Utterance(name, Recording(name, name, audio), text, speaker)

    def broken(self, name: str, file: str, problem: str) -> Utterance:
        """What stands for a row that cannot be used. Opening its audio gives the problem."""
        return self.described(name, {}, self.audio(file, Member(printable(name), problem=problem)))

    @contextmanager
    def reading_of(self, name: str) -> Iterator[Any]:
        """A file of the source, unpacked if it is gzip."""
        with ExitStack() as stack:
            with as_damage(self.store.path(name)):
                file: Any = stack.enter_context(self.store.open(name))
            yield stack.enter_context(gzip.open(file)) if is_gzip(name) else file

    def lines(self, name: str) -> Iterator[bytes]:
        """Those that are not empty."""
        with self.reading_of(name) as file, as_damage(self.store.path(name)):
            while line := file.readline(_MOST_LINE_BYTES):
                if len(line) == _MOST_LINE_BYTES:
                    raise CorpusError(f"{self.store.path(name)}: a line is over the limit of 64 MB")
                if line := line.removeprefix(b"\xef\xbb\xbf").strip():
                    yield line


def is_gzip(name: str) -> bool:
    return name.lower().endswith((".gz", ".tgz"))


@contextmanager
def as_damage(path: str, *kinds: type[Exception]) -> Iterator[None]:
    """What goes wrong in reading a shard is that shard's failure, and no fault of the destination."""
    kinds = OSError, EOFError, zlib.error, *kinds
    try:
        yield
    except kinds as error:
        reason = describe(error).removeprefix(f"{path}: ")
        raise CorpusError(f"{path}: is damaged or cut short: {reason}") from None


@contextmanager
def writing(target: Store, name: str) -> Iterator[BinaryIO]:
    """A new file, packed if its name says so: without a name or a time, for the same bytes each run."""
    with target.create(name) as file:
        if not is_gzip(name):
            yield file
            return
        with io.BufferedWriter(gzip.GzipFile("", "wb", 1, file, 0)) as packed:  # type: ignore[type-var]
            yield packed


def json_object(data: bytes) -> Row:
    try:
        return msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"), type=dict)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise CorpusError(f"not one JSON object: {error}") from None
