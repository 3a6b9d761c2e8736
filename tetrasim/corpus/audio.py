"""The one value that says which audio an utterance is."""

import hashlib
import logging
import os
import shutil
import stat
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO, NamedTuple

from tetrasim.audio.decoders import excerpt
from tetrasim.audio.joined import declared_bytes, read_at
from tetrasim.audio.reading import AudioStream, open_stream
from tetrasim.corpus.commands import Command, output_of
from tetrasim.errors import AudioError
from tetrasim.storage.stores import store_and_name
from tetrasim.wording import first_of

MOST_OVERSHOOT_SECONDS = 0.5  # as in Kaldi's extract-segments and in Lhotse
_ROUNDING_SECONDS = 0.01  # manifests give whole files' durations to two decimals
_CHUNK_BYTES = 1 << 16


class Member(NamedTuple):
    """A file in a shard. Unless its bytes lie there as they are, `number` is its place in a `group`."""

    name: str
    column: str = ""  # of Parquet
    group: int = 0
    number: int | None = None
    problem: str = ""  # why it cannot be used


class Audio(NamedTuple):
    """A file or a command, a track of it, and a stretch of that. Times are in seconds.

    Default ids, and so seeds, come from `label`. Resuming and recipes' caches go by `stamp` and
    `digest`, which cover every field.
    """

    path: str  # or a URL or, where there is a `command`, its text
    track: int | None = None
    side: bool = False  # whether the track is a side of a call, which a mono file is already
    command: Command | None = None
    packed: tuple[int, int | None] | None = None  # in an archive: the first byte, and their count
    raw_rate: int | None = None
    offset: float | None = None
    duration: float | None = None
    member: Member | None = None

    @property
    def name(self) -> str:
        """For messages."""
        return f"{self.path}: {self.member.name}" if self.member else self.path

    def check(self) -> None:
        """Raise what a listing already knows to be wrong with it."""
        if self.member and self.member.problem:
            is_named = self.path in self.member.problem
            raise AudioError(
                self.member.problem if is_named else f"{self.name}: {self.member.problem}"
            )

    @property
    def files(self) -> tuple[str, ...]:
        return self.command.files if self.command else (self.path,)

    def label(self, name: str) -> str:
        """The name that a listing has for the file, with any ``#track`` and ``@offset``."""
        if self.track is not None:
            name += f"#{self.track}"
        return name if self.offset is None else f"{name}@{self.offset}"

    def stamp(self) -> str:
        """Quick to get. It changes whenever the audio does, and also with a mere move or copy."""
        facts: list[object] = [self]
        for path in self.files:
            if "://" in path:
                store, name = store_and_name(path)
                facts.append(store.stamp(name))
                continue
            try:
                status = os.stat(path)
                # Archives and `cp -p` keep the time of modification, but not that of change.
                facts += [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
            except OSError as error:
                facts.append(error.errno)
        return _hash(facts)

    def digest(self) -> str:
        """Reads the files. It changes with the audio, but not with where that is kept."""
        how = self.command.text if self.command else os.path.splitext(self.path)[1].lower()
        facts: list[object] = [self._replace(path=how, command=None, packed=None)]
        for path in self.files:
            with self._bytes(path) as file:
                check = 0
                while chunk := file.read(_CHUNK_BYTES):
                    check = zlib.crc32(chunk, check)
                facts += [file.tell(), check]
        return _hash(facts)

    def _fetch(self, path: str, copy: BinaryIO) -> None:
        from tetrasim.corpus.shards.unpacking import member_bytes  # which builds on this module

        store, name = store_and_name(path)
        if self.member and self.member.number is not None:
            copy.write(member_bytes(path, self.member, store.stamp(name)))
        elif self.packed and self.packed[1]:
            copy.write(store.read_range(name, self.packed[0], self.packed[1]))
        elif self.packed:
            raise AudioError(f"{path}: Kaldi's archives are read only from disk")
        else:
            with store.open(name) as file:
                shutil.copyfileobj(file, copy)

    @contextmanager
    def _bytes(self, path: str) -> Iterator[BinaryIO]:
        self.check()
        if "://" in path or (self.member and self.member.number is not None):
            with tempfile.TemporaryFile(buffering=0) as copy:  # decoders want a real file
                self._fetch(path, copy)
                copy.seek(0)
                yield copy
            return
        if stat.S_ISFIFO(os.stat(path).st_mode):  # opening it would wait for a writer
            raise AudioError(
                f"{path}: a pipe, which cannot be read again; save its audio as a file"
            )
        with open(path, "rb", 0) as file:
            if self.packed is None:
                yield file
                return
            start, count = self.packed
            if not (count := count or declared_bytes(read_at(file, start, 12))):
                raise AudioError(f"{path}: no WAV file begins at byte {start}")
            with excerpt(file, start, count) as part:
                part.seek(0)
                yield part

    @contextmanager
    def open(self) -> Iterator[AudioStream]:
        """The whole track. `span` says which part of it is meant."""
        with ExitStack() as stack:
            source = output_of(self.command) if self.command else self._bytes(self.path)
            track = None if self.side else self.track
            suffix = ".wav" if self.command else None  # its text says nothing of its output
            file = stack.enter_context(source)
            stream = stack.enter_context(open_stream(file, self.name, track, self.raw_rate, suffix))
            if self.side and stream.channels > 1:
                stream.choose(self.track)
            yield stream

    def span(self, length: float) -> tuple[float, float]:
        """The start and the duration, in a track that lasts `length`."""
        if self.offset is None:  # as in NeMo, a duration can then only shorten it
            shorter = self.duration and self.duration < length - _ROUNDING_SECONDS
            return 0.0, self.duration if self.duration and shorter else length
        rest = round(length - self.offset, 9)
        if rest <= 0:
            raise AudioError(f"begins after the end of its recording, which lasts {length:g} s")
        if (over := self.overshoot(length)) > MOST_OVERSHOOT_SECONDS:
            raise AudioError(f"ends {over:g} s after its recording, which lasts {length:g} s")
        return self.offset, min(self.duration or rest, rest)

    def overshoot(self, length: float) -> float:
        """By how much the listed end lies past that of the track."""
        return round((self.offset or 0) + (self.duration or 0) - length, 6)


def warn_of_long_durations(names: list[str]) -> None:
    """Of whole files that are listed as much longer than they are."""
    if names:
        logging.getLogger("tetrasim").warning(
            "Shorter than listed, so the text may say more than the audio: %s", first_of(names)
        )


def _hash(facts: list[object]) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]
