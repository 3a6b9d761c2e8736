"""Running a job that writes a folder of audio: on workers, in shards, and so that it resumes."""

import itertools
import logging
import os
import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tetrasim.corpus.account import Account, LeftOut
from tetrasim.corpus.ledger import ListingLedger
from tetrasim.corpus.listing import Listing
from tetrasim.corpus.state import Records, State, refuse_another
from tetrasim.corpus.worker import Maker, Outcome, Task, Unit, Worker, failure
from tetrasim.errors import CorpusError, OutputError, SettingError, TetrasimError
from tetrasim.settings.names import choose
from tetrasim.storage.files import AnyPath
from tetrasim.storage.stores import refuse_url
from tetrasim.workers.dask_pool import DaskPool
from tetrasim.workers.pools import LocalPool, Pool, Work, core_count, spread

MAX_COPIES = 1000
_SUFFIX = re.compile(r"[\w.+-]{0,40}", re.ASCII)
_COMPARED_AFTER_A_MOVE = 100  # units; the workers check the rest, as after any edit
_log = logging.getLogger("tetrasim")


@dataclass
class Summary:
    """How far a run has come. The first counts are of its `unit`."""

    total: int
    written: int = 0
    kept: int = 0  # left as an earlier run wrote them
    failed: int = 0
    seconds_written: float = 0.0
    clipped: int = 0  # of those written, the ones with clipped samples
    clipped_samples: int = 0
    listed: bool = False  # whether the listings were written: not while other shards are missing
    utterances: int = 0  # in the whole source
    with_text: int = 0
    left_out: list[LeftOut] = field(default_factory=list)  # each has a `name` and a `reason`
    unit: str = "recording"
    reports: str = ""  # what comes before manifest.jsonl and its like, in the destination

    @property
    def done(self) -> int:
        return self.written + self.kept + self.failed

    def add(self, outcome: Outcome) -> None:
        record = outcome.record
        if outcome.kept or not record:
            self.kept += 1
        elif record.error:
            self.failed += 1
        else:
            clipped = sum(output.events["clipped_samples"] for output in record.outputs)
            self.written += 1
            self.seconds_written += sum(output.duration for output in record.outputs)
            self.clipped += clipped > 0
            self.clipped_samples += clipped


class Running(NamedTuple):
    """How a job is run. But for the format, none of it changes what comes out."""

    file_format: str | None = None
    jobs: int | None = None
    shard: tuple[int, int] = (0, 1)
    scheduler: str | None = None
    progress: Callable[[Summary], None] = lambda _: None

    def format(self) -> str | None:
        return self.file_format and choose(self.file_format, ("flac", "wav"), "format")

    def part(self) -> tuple[int, int]:
        """Which of how many, counted from 0. Job arrays count from 0 or from 1."""
        if not 0 <= self.shard[0] <= self.shard[1] > 0:
            raise SettingError(f"there is no shard {self.shard[0]} of {self.shard[1]}")
        return self.shard[0] % self.shard[1], self.shard[1]

    def pool(self, work: Work, tasks: int) -> Pool:
        if self.scheduler:
            return DaskPool(work, self.scheduler)
        return LocalPool(work, max(1, min(self.jobs or core_count(), tasks)))


class Job(ABC):
    """What is to be made of a listing. A destination resumes only with the same `settings`."""

    listing: Listing
    target: Path
    maker: Maker
    settings: dict[str, Any]
    unit: str  # what its units are called
    unit_count: int

    @abstractmethod
    def units(self) -> Iterator[Unit]: ...

    @abstractmethod
    def finish(self, state: State, records: Records, left_out: list[LeftOut]) -> int:
        """Write the listings. Returns how many things failed that no record counts as failed."""

    def upgraded(self, earlier: dict[str, Any], source: str) -> dict[str, Any]:
        """The settings of a job of format version 1, as they would be stored now."""
        return earlier

    def upgrade_files(self, state: State) -> None:  # noqa: B027
        """Take over the destination of such a job."""


def target_of(destination: AnyPath, listing: Listing) -> Path:
    """The real path of a destination."""
    refuse_url(destination)
    target = Path(os.path.realpath(destination))
    if listing.path.resolve().is_relative_to(target):
        raise OutputError(f"{listing}: the source may not lie in the destination, {destination}")
    return target


def copy_suffixes(suffix: str, copies: int) -> list[str]:
    """What each copy adds to its ids and to its file's name."""
    if not 1 <= copies <= MAX_COPIES:
        raise SettingError(f"copies must be from 1 to {MAX_COPIES}, not {copies}")
    if not _SUFFIX.fullmatch(suffix):
        raise SettingError(f"a suffix has up to 40 letters, digits and any of -_.+, not {suffix!r}")
    return [suffix] if copies == 1 else [f"{suffix}-copy{copy}" for copy in range(copies)]


def run_job(job: Job, how: Running) -> Summary:
    """Do this shard's units, and write the listings if no other shard is missing."""
    file_format, (number, shards) = how.format(), how.part()
    state, account = State(job.target, f"{number}-of-{shards}"), _account(job.listing, job.target)

    def mine() -> Iterator[Unit]:
        return (unit for unit in job.units() if zlib.crc32(unit.key.encode()) % shards == number)

    with state.claimed():
        with state.alone():
            agreed = _agree_on_job(state, job, file_format)
        total = job.unit_count if shards == 1 else sum(1 for _ in mine())
        summary = Summary(
            total, unit=job.unit, utterances=account.utterances, with_text=account.with_text
        )
        summary.left_out = account.left_out
        job.maker.warm_up()
        root, scratch = f"{job.target}{os.sep}", str(state.scratch)
        worker = Worker(
            job.maker, agreed["format"], agreed["channel"], root, scratch, state.adopting
        )
        with closing(how.pool(worker, total)) as pool, closing(Records(state.folder)) as earlier:
            tasks = (Task(unit, earlier.get(unit.key)) for unit in mine())
            _run_all(pool, tasks, state, summary, how.progress)

        with state.alone(), closing(Records(state.folder)) as finished:
            everything = (Task(unit, finished.get(unit.key)) for unit in job.units())
            summary.listed = shards == 1 or all(_is_done(task, worker) for task in everything)
            if summary.listed:
                summary.failed += job.finish(state, finished, account.left_out)
    for line in account.omissions():
        _log.warning("%s", line)
    return summary


def _account(listing: Listing, target: Path) -> Account:
    """The listing's, in which a destination inside the source is nothing that was left out."""
    account, own = listing.account(), os.path.relpath(target, os.path.realpath(listing.path))
    inside = own.replace(os.sep, "/") + "/"
    account.left_out = [row for row in account.left_out if not f"{row.name}/".startswith(inside)]
    return account


def _is_there(place: str) -> bool:
    return "://" in place or os.path.exists(place)


def _agree_on_job(state: State, job: Job, file_format: str | None) -> dict[str, Any]:
    """All settings, having checked that the destination is new or is this job's."""
    source, earlier = job.listing.place, state.job()
    file_format = file_format or (earlier or {}).get("format", job.listing.audio_format)
    settings = {"source": source, **job.settings, "format": file_format}
    settings["channel"] = job.maker.fingerprint()
    if earlier:
        is_old = earlier["version"] == 1
        earlier = job.upgraded(earlier, source) if is_old else earlier
        if not _is_there(str(earlier.get("source"))) and _has_moved(state, job):
            earlier["source"] = source
        refuse_another(state.root, settings, earlier)
        ListingLedger(state.root).check_all()
        if not any(_is_there(path) for unit in job.units() for path in unit.files or "."):
            raise CorpusError(  # rather than remove every output
                f"{job.listing}: none of its audio is there; {state.root} is left as it is"
            )
        if is_old:
            job.upgrade_files(state)
        state.adopting = is_old or bool(earlier.get("adopting"))
    state.begin(settings)
    return settings


def _has_moved(state: State, job: Job) -> bool:
    """Whether what the destination holds was made from this source, when that lay elsewhere."""
    with closing(Records(state.folder)) as records, suppress(TetrasimError, OSError):
        held = {r.key for r in records if any((state.root / o.path).exists() for o in r.outputs)}
        known = [unit for unit in job.units() if unit.key in held]
        for unit in itertools.islice(known, _COMPARED_AFTER_A_MOVE):
            record = records.get(unit.key)
            assert record
            if not (record.digest == unit.digest() if record.digest else unit.still_holds(record)):
                return False
        return len(known) == len(held)
    return False


def _run_all(
    pool: Pool,
    tasks: Iterator[Task],
    state: State,
    summary: Summary,
    progress: Callable[[Summary], None],
) -> None:
    def died(task: Task) -> Outcome:
        reason = "its worker died twice, perhaps for lack of memory"
        return failure(task.unit, reason, task.unit.stamp())

    progress(summary)
    for batch in spread(pool, tasks, died):
        first_change = not summary.written
        # Rows first: a kill in between must not leave a record without them.
        state.note([r for _, outcome in batch for r in (*outcome.rows, outcome.record) if r])
        for task, outcome in batch:
            summary.add(outcome)
            record = outcome.record or task.earlier
            if record.error or record.warning:
                level = logging.ERROR if record.error else logging.WARNING
                _log.log(level, "%s", record.error or record.warning)
        if first_change and summary.written:  # other tools must not read the old listings either
            with state.alone():
                state.mark_unfinished()  # again, if another shard has just ended
                ListingLedger(state.root).keep_only({}, state.scratch)
        progress(summary)


def _is_done(task: Task, worker: Worker) -> bool:
    """Whether some shard has dealt with a unit as it is now."""
    stamp = task.unit.stamp()
    if task.earlier and task.earlier.error:
        return task.earlier.stamp == stamp
    return bool(worker.kept(task, stamp))
