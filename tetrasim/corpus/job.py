"""Sending a whole corpus through a channel."""

import itertools
import logging
import os
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tetrasim.channel import Channel, ChannelSource, load_channel
from tetrasim.corpus import migration
from tetrasim.corpus.account import Account, LeftOut
from tetrasim.corpus.destination import NewCorpus
from tetrasim.corpus.formats import open_listing
from tetrasim.corpus.ledger import ListingLedger
from tetrasim.corpus.listing import Listing, Recording
from tetrasim.corpus.plan import Plan
from tetrasim.corpus.reading import Reading
from tetrasim.corpus.state import Records, State
from tetrasim.corpus.worker import Outcome, Task, Worker, failure
from tetrasim.errors import CorpusError, OutputError, SettingError, TetrasimError
from tetrasim.settings.names import choose
from tetrasim.storage.files import AnyPath
from tetrasim.wording import count
from tetrasim.workers.dask_pool import DaskPool
from tetrasim.workers.pools import LocalPool, Pool, core_count, spread

MAX_COPIES = 1000
_SUFFIX = re.compile(r"[\w.+-]{0,40}", re.ASCII)
_COMPARED_AFTER_A_MOVE = 100  # recordings; the workers check the rest, as after any edit
_log = logging.getLogger("tetrasim")


@dataclass
class Summary:
    """How far a run has come. The first counts are of recordings."""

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


def transform_corpus(
    source: AnyPath,
    destination: AnyPath,
    channel: ChannelSource = "tetra",
    *,
    seed: int = 0,
    copies: int = 1,
    suffix: str = "",
    clean_targets: bool = False,
    jobs: int | None = None,
    file_format: str | None = None,
    columns: Mapping[str, str] | None = None,
    root: AnyPath | None = None,
    audio_channel: int | None = None,
    raw_rate: int | None = None,
    allow_shell: bool = False,
    shard: tuple[int, int] = (0, 1),
    scheduler: str | None = None,
    progress: Callable[[Summary], None] = lambda _: None,
) -> Summary:
    """Do what ``tetrasim corpus`` does. A recording that fails is logged, and the rest go on.

    Args:
        source: A folder or a listing.
        destination: A new folder, or that of an earlier run of the same job, which is resumed.
        channel: As `load_channel` takes it.
        seed: With each recording's id, it selects all that is random.
        copies: How many versions of each utterance to make, each drawn anew.
        suffix: Is added to each id and file name.
        clean_targets: Also write each recording's clean audio, aligned with its outputs.
        jobs: The number of processes, by default one for each core.
        file_format: ``"flac"`` or ``"wav"``; by default FLAC, but WAV for LJSpeech.
        columns: For a table, the names of its columns by role, such as ``{"text": "caption"}``.
        root: Where the listing's relative paths start.
        audio_channel: The track to take, counted from 0, instead of mixing down.
        raw_rate: The sample rate of files without a header.
        allow_shell: Run any command that the listing names.
        shard: ``(i, n)`` does only part i of n.
        scheduler: The address of a Dask scheduler, whose workers are used instead.
        progress: Is called with the summary so far.

    >>> transform_corpus("data/train", "data/train_radio", "tetra-field").failed  # doctest: +SKIP
    0
    """
    channel = load_channel(channel)
    file_format = file_format and choose(file_format, ("flac", "wav"), "format")
    suffixes = _suffixes(suffix, copies)
    if not 0 <= shard[0] <= shard[1] > 0:
        raise SettingError(f"there is no shard {shard[0]} of {shard[1]}")
    number, shards = shard[0] % shard[1], shard[1]  # job arrays count from 0 or from 1

    start = Path(root) if root else None
    listing = open_listing(
        source, Reading(columns or {}, start, audio_channel, raw_rate, allow_shell)
    )
    target = Path(os.path.realpath(destination))
    if listing.path.resolve().is_relative_to(target):
        raise OutputError(f"{source}: the source may not lie in the destination, {destination}")
    clean_suffix = suffix if clean_targets else None
    plan = Plan(listing, target, by_speaker=channel.follows_speaker, clean_suffix=clean_suffix)
    state = State(target, f"{number}-of-{shards}")
    account = _account(listing, target)

    def mine() -> Iterator[Recording]:
        return (r for r in plan.recordings() if zlib.crc32(r.key.encode()) % shards == number)

    with state.claimed():
        settings = {"seed": seed, "number of copies": copies, "suffix": suffix}
        settings |= {"format": file_format, "audio channel": audio_channel}
        settings["choice of clean targets"] = clean_targets
        with state.alone():
            job = _agree_on_job(state, listing, plan, channel, settings)
        total = plan.recording_count if shards == 1 else sum(1 for _ in mine())
        summary = Summary(total, utterances=account.utterances, with_text=account.with_text)
        summary.left_out = account.left_out
        channel.warm_up()
        worker = Worker(
            channel,
            seed,
            suffixes,
            clean_suffix,
            job["format"],
            job["channel"],
            f"{target}{os.sep}",
            str(state.scratch),
            state.adopting,
        )
        size = max(1, min(jobs or core_count(), summary.total))
        pool: Pool = DaskPool(worker, scheduler) if scheduler else LocalPool(worker, size)
        with closing(pool), closing(Records(state.folder)) as earlier:
            tasks = (_task(r, plan, earlier) for r in mine())
            _run_all(pool, tasks, state, summary, progress)

        with state.alone(), closing(Records(state.folder)) as finished:
            everything = (_task(r, plan, finished) for r in plan.recordings())
            summary.listed = shards == 1 or all(_is_done(task, worker) for task in everything)
            if summary.listed:
                corpus = NewCorpus(listing, state, finished, suffixes)
                summary.failed += corpus.finish(account.left_out)
    for line in account.omissions():
        _log.warning("%s", line)
    if plan.without_speaker:
        _log.warning(
            'The channel has per = "speaker", but no one speaker is known for %s; each drew its own.',
            count(plan.without_speaker, "recording"),
        )
    return summary


def _task(recording: Recording, plan: Plan, records: Records) -> Task:
    return Task(
        recording, plan.stem(recording), records.get(recording.key), plan.speaker(recording)
    )


def _suffixes(suffix: str, copies: int) -> list[str]:
    """What each copy adds to its ids and to its file's name."""
    if not 1 <= copies <= MAX_COPIES:
        raise SettingError(f"copies must be from 1 to {MAX_COPIES}, not {copies}")
    if not _SUFFIX.fullmatch(suffix):
        raise SettingError(f"a suffix has up to 40 letters, digits and any of -_.+, not {suffix!r}")
    return [suffix] if copies == 1 else [f"{suffix}-copy{copy}" for copy in range(copies)]


def _account(listing: Listing, target: Path) -> Account:
    """The listing's, in which a destination inside the source is nothing that was left out."""
    account, own = listing.account(), os.path.relpath(target, os.path.realpath(listing.path))
    inside = own.replace(os.sep, "/") + "/"
    account.left_out = [row for row in account.left_out if not f"{row.name}/".startswith(inside)]
    return account


def _agree_on_job(
    state: State, listing: Listing, plan: Plan, channel: Channel, settings: dict[str, Any]
) -> dict[str, Any]:
    """The job's settings, having checked that the destination is new or is this job's."""
    source = os.path.realpath(listing.path)
    job = {"source": source, **settings, "channel": channel.fingerprint()}
    earlier = state.job()
    job["format"] = job["format"] or (earlier or {}).get("format", listing.audio_format)
    if earlier:
        is_old = earlier["version"] == 1
        earlier = migration.upgraded_job(earlier, source, channel) if is_old else earlier
        if not os.path.exists(str(earlier.get("source"))) and _has_moved(state, plan):
            earlier["source"] = source
        state.refuse_another(job, earlier)
        ListingLedger(state.root).check_all()
        files = (path for recording in plan.recordings() for path in recording.audio.files or ".")
        if not any(map(os.path.exists, files)):  # rather than remove every output
            raise CorpusError(
                f"{listing}: none of its audio is there; {state.root} is left as it is"
            )
        if is_old:
            migration.upgrade_files(state, channel)
        state.adopting = is_old or bool(earlier.get("adopting"))
    state.begin(job)
    return job


def _has_moved(state: State, plan: Plan) -> bool:
    """Whether what the destination holds was made from this source, when that lay elsewhere."""
    with closing(Records(state.folder)) as records, suppress(TetrasimError, OSError):
        held = {r.key for r in records if any((state.root / o.path).exists() for o in r.outputs)}
        known = [recording for recording in plan.recordings() if recording.key in held]
        for recording in itertools.islice(known, _COMPARED_AFTER_A_MOVE):
            task = _task(recording, plan, records)
            record = task.earlier
            assert record
            same = record.digest == task.digest()
            if not (same if record.digest else migration.still_holds(record, recording.audio)):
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
        return failure(task.recording, reason, task.stamp())

    progress(summary)
    for batch in spread(pool, tasks, died):
        first_change = not summary.written
        state.note([outcome.record for _, outcome in batch if outcome.record])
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
    """Whether some shard has dealt with a recording as it is now."""
    stamp = task.stamp()
    if task.earlier and task.earlier.error:
        return task.earlier.stamp == stamp
    return bool(worker.kept(task, stamp))
