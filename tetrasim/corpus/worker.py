"""The work on one recording, as a worker does it."""

import errno
import functools
import os
import platform
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
from msgspec.structs import replace

from tetrasim.audio.resampling import gather
from tetrasim.audio.writing import encode_audio
from tetrasim.channel import Channel
from tetrasim.corpus.account import CLEAN_MARK
from tetrasim.corpus.ledger import AudioLedger, foreign
from tetrasim.corpus.listing import Output, Recording
from tetrasim.corpus.migration import still_holds
from tetrasim.corpus.state import Record
from tetrasim.errors import AudioError, TetrasimError, WorkerError, describe
from tetrasim.numerics.seeds import Seeds
from tetrasim.storage.files import atomic_write, printable


class Task(NamedTuple):
    recording: Recording
    stem: str
    earlier: Record | None
    speaker: str | None  # if the channel follows it

    def stamp(self) -> str:
        """As its audio's. Another speaker means another radio, so that counts too."""
        return self.recording.audio.stamp() + quote(self.speaker or "", errors="surrogatepass")

    def digest(self) -> str:
        return self.recording.audio.digest() + quote(self.speaker or "", errors="surrogatepass")


class Outcome(NamedTuple):
    """`record` is None where the earlier one stands as it is."""

    record: Record | None
    kept: bool = False  # whether the earlier outputs are


def failure(recording: Recording, reason: str, stamp: str) -> Outcome:
    """Of a recording that gave no output."""
    named = reason if recording.audio.path in reason else f"{recording.audio.path}: {reason}"
    return Outcome(Record(recording.key, stamp, [], error=printable(named)))


class _WriteError(Exception):
    """Keeps a fault of the destination apart from the faults of a source."""


@dataclass
class Worker:
    """Turns tasks into files and records."""

    channel: Channel
    seed: int
    suffixes: list[str]  # one for each copy
    clean_suffix: str | None  # of the clean target that the copies share, if one is wanted
    file_format: str
    fingerprint: str  # of the channel
    root: str  # absolute, without links, ending in a separator
    scratch: str
    adopting: bool  # see `State.adopting`
    run: bytes = field(
        default_factory=lambda: os.urandom(8)
    )  # so that no cluster reuses an old ledger

    @functools.cached_property
    def _ledger(self) -> AudioLedger:
        """Made in the worker, which may be on another machine, with other files and releases."""
        if not os.path.isdir(self.scratch):
            raise WorkerError(
                f"{self.root}: not there on {platform.node()}; all workers must share it"
            )
        if self.channel.fingerprint() != self.fingerprint:
            raise WorkerError(f"the channel differs on {platform.node()}; install the same there")
        return AudioLedger(Path(self.root))

    def __call__(self, tasks: list[Task]) -> list[Outcome]:
        ledger, outcomes = self._ledger, []
        for task in tasks:
            stamp = task.stamp()  # first, so that an edit meanwhile is noticed
            try:
                outcomes.append(self.kept(task, stamp) or self._run(task, stamp, ledger))
            except _WriteError as error:
                raise error.args[0] from None  # such as a full disk: the rest would fail too
            except (TetrasimError, OSError, MemoryError) as error:
                outcomes.append(failure(task.recording, describe(error), stamp))
        return outcomes

    def _paths(self, task: Task) -> list[str]:
        return [f"{task.stem}{suffix}.{self.file_format}" for suffix in self.suffixes]

    def kept(self, task: Task, stamp: str) -> Outcome | None:
        """The outcome, if an earlier run's outputs are there and are of this audio."""
        audio, earlier = task.recording.audio, task.earlier
        try:
            if not earlier or earlier.error:
                return None
            if [output.path for output in earlier.outputs] != self._paths(task):
                return None
            files = (file for output in earlier.outputs for file in output.files)
            if any(os.path.getsize(self.root + path) != size for path, size in files):
                return None
            if earlier.stamp == stamp:
                return Outcome(None, kept=True)
            digest = task.digest()
            same = earlier.digest == digest if earlier.digest else still_holds(earlier, audio)
        except (TetrasimError, OSError):
            return None  # doing it again names the cause
        return Outcome(replace(earlier, stamp=stamp, digest=digest), kept=True) if same else None

    def _run(self, task: Task, stamp: str, ledger: AudioLedger) -> Outcome:
        key, _, audio = task.recording
        digest, outputs = task.digest(), list[Output]()
        with audio.open() as stream:
            for copy, path in enumerate(self._paths(task)):
                result = self.channel.run(stream, Seeds(self.seed, key, copy, task.speaker))
                x, rate = result.audio, result.rate
                if not len(x):
                    raise AudioError("holds no samples")
                size = self._write(path, x, rate, task.recording, ledger)
                outputs.append(Output(path, size, len(x), rate, result.drawn, result.events))
                if self.clean_suffix is not None:
                    outputs[-1].lost = result.lost.round(6).tolist()
            if self.clean_suffix is not None:
                path = f"{task.stem}{self.clean_suffix}{CLEAN_MARK}.{self.file_format}"
                size = self._write(path, gather(stream, rate)[0], rate, task.recording, ledger)
                for output in outputs:
                    output.clean = path, size
            warning = stream.warning and printable(f"{audio.path}: {stream.warning}")
        return Outcome(Record(key, stamp, outputs, warning=warning, digest=digest))

    def _write(
        self, path: str, x: np.ndarray, rate: int, recording: Recording, ledger: AudioLedger
    ) -> int:
        """Returns the file's size."""
        data, target = encode_audio(x, rate, self.file_format), self.root + path
        if os.path.lexists(target):
            if any(os.path.realpath(f).startswith(self.root) for f in recording.audio.files):
                raise AudioError("an input may not lie in the destination")
            if not self.adopting and path not in ledger:
                raise foreign(target)
        try:
            ledger.note([path])
            with atomic_write(target, scratch=self.scratch) as file:
                file.write(data)
        except (IsADirectoryError, NotADirectoryError, FileExistsError):
            raise  # this name clashes with another's folder
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG:
                raise
            raise _WriteError(error) from None
        return len(data)
