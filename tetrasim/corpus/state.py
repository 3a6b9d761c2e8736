"""What a destination remembers, so that a killed run resumes.

``.tetrasim/job.json`` holds the format version and the settings. Each run appends one line for
each recording to a journal of its own, so runs on several machines never share a file.
"""

import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from filelock import FileLock, Timeout

from tetrasim.audio.finding import STATE_FOLDER
from tetrasim.core.errors import CorpusError
from tetrasim.core.files import atomic_write
from tetrasim.core.settings import check_version
from tetrasim.corpus.listing import Output

FORMAT_VERSION = 1
_LOG_SUFFIXES = (".log", ".out", ".err")
_CHANNEL_PARTS = "its settings, a file that it names, or the version of a stage's algorithm"
_LOCK_WAIT_SECONDS = 2  # for the workers of a run that was just killed


class Record(msgspec.Struct, array_like=True, gc=False):
    """What became of a recording: an output for each copy, or an error."""

    key: str
    source: str  # changes when the source does
    outputs: list[Output]
    error: str = ""
    warning: str = ""


class _RecordKey(msgspec.Struct, array_like=True):
    key: str


class Records:
    """The latest record of each recording. They stay on disk; only their places are held."""

    def __init__(self, folder: Path) -> None:
        self._journals = sorted(folder.glob("journal-*.jsonl"))
        self._places: dict[int, int] = {}
        self._open: dict[int, BinaryIO] = {}
        self._decode = msgspec.json.Decoder(Record).decode
        decode_key = msgspec.json.Decoder(_RecordKey).decode
        for number, path in enumerate(self._journals):
            with open(path, "rb") as file:
                position = 0
                for line in file:
                    with suppress(msgspec.DecodeError, UnicodeError):  # a line that a kill cut off
                        self._places[hash(decode_key(line).key)] = (
                            position * len(self._journals) + number
                        )
                    position += len(line)

    def get(self, key: str) -> Record | None:
        if (place := self._places.get(hash(key))) is None:
            return None
        position, number = divmod(place, len(self._journals))
        if number not in self._open:
            if len(self._open) >= 200:  # stay under the limit on open files
                self.close()
            self._open[number] = self._journals[number].open("rb")
        self._open[number].seek(position)
        record = self._decode(self._open[number].readline())
        return record if record.key == key else None

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()


class State:
    """A destination, held by this run for one shard."""

    def __init__(self, root: Path, shard_name: str) -> None:
        self.root, self.folder = root, root / STATE_FOLDER
        self.scratch = self.folder / f"partial-{shard_name}"
        self._shard_name = shard_name
        self._journal = self.folder / f"journal-{time.time_ns():020}-{shard_name}.jsonl"

    @contextmanager
    def claimed(self, source: Path, settings: dict[str, Any]) -> Iterator[None]:
        """Check that the destination is new or belongs to this job, and keep other runs out."""
        self._refuse_foreign_files()
        self.folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            try:
                lock = FileLock(self.folder / f"{self._shard_name}.lock", _LOCK_WAIT_SECONDS)
                stack.enter_context(lock)
            except Timeout:
                raise CorpusError(f"{self.root}: another run is writing here") from None
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir(exist_ok=True)
            stack.callback(shutil.rmtree, self.scratch, ignore_errors=True)
            with self.alone():
                self._check_job(os.path.realpath(source), settings)
            yield

    def alone(self) -> FileLock:
        """A lock over all shards."""
        return FileLock(self.folder / "job.lock")

    def _refuse_foreign_files(self) -> None:
        names = os.listdir(self.root) if self.root.exists() else []
        foreign = [n for n in names if not n.startswith(".") and not n.endswith(_LOG_SUFFIXES)]
        if foreign and not (self.folder / "job.json").exists():
            raise CorpusError(f"{self.root}: already holds {min(foreign)}; choose a new folder")

    def _check_job(self, source: str, settings: dict[str, Any]) -> None:
        path = self.folder / "job.json"
        job = {"version": FORMAT_VERSION, "source": source, **settings}
        if path.exists():
            try:
                earlier = dict(json.loads(path.read_bytes()))
            except (ValueError, TypeError):
                raise CorpusError(f"{path}: damaged; choose a new folder") from None
            check_version(path, earlier.get("version"), FORMAT_VERSION)
            if not os.path.exists(str(earlier.get("source"))):  # the corpus has been moved
                earlier["source"] = job["source"]
            for name, value in job.items():
                if earlier.get(name) != value:
                    was = _CHANNEL_PARTS if name == "channel" else earlier.get(name)
                    raise CorpusError(
                        f"{self.root}: was made with another {name} ({was}); choose a new folder"
                    )
        with atomic_write(path, scratch=self.scratch) as file:
            file.write(json.dumps(job).encode())

    def note(self, records: list[Record]) -> None:
        """Add to this run's journal."""
        if records:
            with open(self._journal, "ab") as file:
                file.write(msgspec.json.Encoder().encode_lines(records))
