"""What a destination remembers, so that a killed run resumes.

``.tetrasim/job.json`` holds the format version and the settings, and ``unfinished`` beside it is
there until the listings are written. Each run appends one line for each recording to a journal of
its own, so runs on several machines never share a file.
"""

import json
import logging
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from filelock import BaseFileLock, FileLock, Timeout

from tetrasim.audio.finding import STATE_FOLDER
from tetrasim.corpus.account import MANIFEST
from tetrasim.corpus.listing import Output
from tetrasim.errors import CorpusError, OutputError
from tetrasim.storage.files import atomic_write
from tetrasim.storage.versions import check_version

FORMAT_VERSION = 2
JOB, UNFINISHED = "job.json", "unfinished"
_LOG_SUFFIXES = (".log", ".out", ".err")
_CHANNEL_PARTS = "its settings, a file that it names, or the version of a stage's algorithm"
_LOCK_WAIT_SECONDS = 2  # for the workers of a run that was just killed
_PATIENCE_SECONDS = 20


class Record(msgspec.Struct, array_like=True, gc=False):
    """What became of a recording: an output for each copy, or an error."""

    key: str
    stamp: str  # of its `Audio`
    outputs: list[Output]
    error: str = ""
    warning: str = ""
    digest: str = ""  # of its `Audio`; format version 1 had none
    facts: list[dict[str, Any]] | None = None  # only of a row: for each output of its recording


def row_key(record: Record, row: str) -> str:
    """A row has a record of its own, so that it can be looked up without all its neighbours."""
    return f"{record.key}\0{record.digest}\0{row}"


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
        with suppress(msgspec.DecodeError):  # damaged, so the recording is done again
            record = self._decode(self._open[number].readline())
            return record if record.key == key else None
        return None

    def __iter__(self) -> Iterator[Record]:
        return (record for record in self.history() if record == self.get(record.key))

    def history(self) -> Iterator[Record]:
        """Every record, also those that later ones replaced."""
        for path in self._journals:
            with open(path, "rb") as file:
                for line in file:
                    with suppress(msgspec.DecodeError, UnicodeError):
                        yield self._decode(line)

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()


def _if_none(lock: BaseFileLock) -> str:
    """On a file system without flock, a run that was killed on another machine leaves its lock."""
    return f"if none is running, remove {lock.lock_file}"


def _read_job(root: Path) -> dict[str, Any] | None:
    if not (path := root / STATE_FOLDER / JOB).exists():
        return None
    try:
        job = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise OutputError(f"{path}: damaged; choose a new folder") from None
    if job.get("version") != 1:
        check_version(path, job.get("version"), FORMAT_VERSION)
    return job


def command_of(folder: Path) -> str | None:
    """The command whose destination a folder is."""
    return (_read_job(folder) or {}).get("command")


def unfinished(root: object) -> CorpusError:
    return CorpusError(
        f"{root}: is only part of a corpus; finish it by running its command again, with every shard"
    )


def refuse_unfinished(path: Path) -> None:
    """Refuse a source that is, or lies in, the destination of a job that has not ended."""
    real = Path(os.path.realpath(path))
    for root in (real, *real.parents):
        if (root / STATE_FOLDER / UNFINISHED).exists() or (
            (job := _read_job(root)) and job["version"] == 1 and not (root / MANIFEST).exists()
        ):
            raise unfinished(root)


def refuse_foreign(root: object, names: list[str]) -> None:
    """A new destination may hold only logs and hidden files."""
    if foreign := [n for n in names if not n.startswith(".") and not n.endswith(_LOG_SUFFIXES)]:
        raise OutputError(f"{root}: already holds {min(foreign)}; choose a new folder")


def refuse_another(root: object, job: dict[str, Any], earlier: dict[str, Any]) -> None:
    for name, value in job.items():
        if earlier.get(name) != value:
            was = _CHANNEL_PARTS if name == "channel" else earlier.get(name)
            raise OutputError(f"{root}: was made with another {name} ({was}); choose a new folder")


class State:
    """A destination, held by this run for one shard."""

    # Version 1 kept no ledger. Until such a job has ended, what lies in its way is taken as its own.
    adopting = False

    def __init__(self, root: Path, shard_name: str) -> None:
        self.root, self.folder = root, root / STATE_FOLDER
        self.scratch = self.folder / f"partial-{shard_name}"
        self._shard_name = shard_name

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Check that the destination is new or is ours, and keep other runs of this shard out."""
        self._refuse_foreign_files()
        self.folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            try:
                lock = FileLock(self.folder / f"{self._shard_name}.lock", _LOCK_WAIT_SECONDS)
                stack.enter_context(lock)
            except Timeout:
                raise OutputError(
                    f"{self.root}: another run is writing here; {_if_none(lock)}"
                ) from None
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir(exist_ok=True)
            stack.callback(shutil.rmtree, self.scratch, ignore_errors=True)
            # Journals are read in the order of their names, whatever this machine's clock says.
            earlier = [path.name.split("-")[1] for path in self.folder.glob("journal-*.jsonl")]
            moment = max([time.time_ns(), *(int(n) + 1 for n in earlier if n.isdecimal())])
            self._journal = self.folder / f"journal-{moment:020}-{self._shard_name}.jsonl"
            yield

    @contextmanager
    def alone(self) -> Iterator[None]:
        """A lock over all shards. One that writes the listings may hold it for minutes."""
        lock = FileLock(self.folder / "job.lock")
        try:
            lock.acquire(_PATIENCE_SECONDS)
        except Timeout:
            logging.getLogger("tetrasim").warning("Waiting for another shard; %s", _if_none(lock))
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _refuse_foreign_files(self) -> None:
        names = os.listdir(self.root) if self.root.exists() else []
        if not (self.folder / JOB).exists():
            refuse_foreign(self.root, names)

    def job(self) -> dict[str, Any] | None:
        """The settings of an earlier run."""
        return _read_job(self.root)

    def begin(self, job: dict[str, Any]) -> None:
        self.mark_unfinished()
        self._job = {"version": FORMAT_VERSION, **job}
        self._store(self._job | ({"adopting": True} if self.adopting else {}))

    def mark_unfinished(self) -> None:
        (self.folder / UNFINISHED).touch()

    def mark_finished(self) -> None:
        self._store(self._job)
        (self.folder / UNFINISHED).unlink(missing_ok=True)

    def _store(self, job: dict[str, Any]) -> None:
        with atomic_write(self.folder / JOB, scratch=self.scratch) as file:
            file.write(json.dumps(job).encode())

    def note(self, records: list[Record]) -> None:
        """Add to this run's journal."""
        if records:
            with open(self._journal, "ab") as file:
                file.write(msgspec.json.Encoder().encode_lines(records))
