"""What a worker does with each task of a job: keep its files, or have them made and write them."""

import errno
import functools
import os
import platform
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from msgspec.structs import replace

from tetrasim.audio.writing import write_blocks
from tetrasim.corpus.ledger import AudioLedger, foreign
from tetrasim.corpus.listing import Output
from tetrasim.corpus.state import Record, row_key
from tetrasim.errors import AudioError, StoreError, TetrasimError, WorkerError, describe
from tetrasim.storage.files import printable
from tetrasim.storage.stores import Disk

Facts = dict[str, list[dict[str, Any]]]  # by a row's id: what to say of it, for each output


class Unit(Protocol):
    """What is done at once and resumed as a whole: a recording, or a log of traffic."""

    @property
    def key(self) -> str: ...

    @property
    def name(self) -> str:
        """For messages."""

    @property
    def stems(self) -> list[str]:
        """The path of each output, without a suffix."""

    @property
    def files(self) -> Sequence[str]:
        """That it reads."""

    def stamp(self) -> str:
        """As for `Audio`, but of all that decides the outputs besides the job's settings."""

    def digest(self) -> str: ...

    def still_holds(self, record: Record) -> bool:
        """For a record without a digest."""


class Write(Protocol):
    def __call__(self, stem: str, blocks: Iterable[np.ndarray], rate: int) -> Output:
        """Write an audio file."""


class Made(NamedTuple):
    outputs: list[Output]
    rows: Facts
    warning: str = ""


class Maker(Protocol):
    """Turns units into audio."""

    def fingerprint(self) -> str: ...

    def warm_up(self) -> None: ...

    def __call__(self, unit: Any, write: Write, /) -> Made: ...


class Task(NamedTuple):
    unit: Unit
    earlier: Record | None


class Outcome(NamedTuple):
    """`record` is None where the earlier one stands as it is."""

    record: Record | None
    kept: bool = False  # whether the earlier outputs are
    rows: Sequence[Record] = ()


def failure(unit: Unit, reason: str, stamp: str) -> Outcome:
    """Of a unit that gave no output."""
    named = reason if unit.name in reason else f"{unit.name}: {reason}"
    return Outcome(Record(unit.key, stamp, [], error=printable(named)))


class _WriteError(Exception):
    """Keeps a fault of the destination apart from the faults of a source."""


def _as_source(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Blocks are read while the output is written, but what fails in them is no fault of that."""
    try:
        yield from blocks
    except OSError as error:
        raise AudioError(describe(error)) from None


@dataclass
class Worker:
    """Turns tasks into files and records."""

    maker: Maker
    file_format: str
    fingerprint: str  # of the maker
    root: str  # absolute, without links, ending in a separator
    scratch: str
    adopting: bool  # see `State.adopting`
    run: bytes = field(default_factory=lambda: os.urandom(8))  # no cluster may reuse an old ledger

    @functools.cached_property
    def _ledger(self) -> AudioLedger:
        """Made in the worker, which may be on another machine, with other files and releases."""
        if not os.path.isdir(self.scratch):
            raise WorkerError(
                f"{self.root}: not there on {platform.node()}; all workers must share it"
            )
        if self.maker.fingerprint() != self.fingerprint:
            raise WorkerError(f"the channel differs on {platform.node()}; install the same there")
        return AudioLedger(Path(self.root))

    def __call__(self, tasks: list[Task]) -> list[Outcome]:
        ledger, outcomes = self._ledger, []
        for task in tasks:
            stamp = task.unit.stamp()  # first, so that an edit meanwhile is noticed
            try:
                outcomes.append(self.kept(task, stamp) or self._run(task.unit, stamp, ledger))
            except _WriteError as error:
                raise error.args[0] from None  # such as a full disk: the rest would fail too
            except StoreError:
                raise
            except (TetrasimError, OSError, MemoryError) as error:
                outcomes.append(failure(task.unit, describe(error), stamp))
        return outcomes

    def kept(self, task: Task, stamp: str) -> Outcome | None:
        """The outcome, if an earlier run's outputs are there and are of this audio."""
        unit, earlier = task
        try:
            if not earlier or earlier.error:
                return None
            paths = [f"{stem}.{self.file_format}" for stem in unit.stems]
            if [output.path for output in earlier.outputs] != paths:
                return None
            files = (file for output in earlier.outputs for file in output.files)
            if any(os.path.getsize(self.root + path) != size for path, size in files):
                return None
            if earlier.stamp == stamp:
                return Outcome(None, kept=True)
            digest = unit.digest()
            same = earlier.digest == digest if earlier.digest else unit.still_holds(earlier)
        except (TetrasimError, OSError):
            return None  # doing it again names the cause
        return Outcome(replace(earlier, stamp=stamp, digest=digest), kept=True) if same else None

    def _run(self, unit: Unit, stamp: str, ledger: AudioLedger) -> Outcome:
        digest = unit.digest()
        outputs, rows, warning = self.maker(unit, functools.partial(self._write, unit, ledger))
        record = Record(unit.key, stamp, outputs, warning=printable(warning), digest=digest)
        own = [Record(row_key(record, row), "", [], facts=facts) for row, facts in rows.items()]
        return Outcome(record, rows=own)

    def _write(
        self, unit: Unit, ledger: AudioLedger, stem: str, blocks: Iterable[np.ndarray], rate: int
    ) -> Output:
        path = f"{stem}.{self.file_format}"
        if os.path.lexists(target := self.root + path):
            if any(os.path.realpath(file).startswith(self.root) for file in unit.files):
                raise AudioError("an input may not lie in the destination")
            if not self.adopting and path not in ledger:
                raise foreign(target)
        try:
            ledger.note([path])
            with Disk(self.root, self.scratch).create(path) as file:
                samples = write_blocks(file, _as_source(blocks), rate, self.file_format)
                if not samples:
                    raise AudioError("holds no samples")
                size = file.seek(0, os.SEEK_END)
        except (IsADirectoryError, NotADirectoryError, FileExistsError):
            raise  # this name clashes with another's folder
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG:
                raise
            raise _WriteError(error) from None
        return Output(path, size, samples, rate, {}, {})
