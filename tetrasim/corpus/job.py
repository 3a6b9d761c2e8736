"""Sending a whole corpus through a channel."""

import functools
import logging
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tetrasim.channel import Channel, load_channel
from tetrasim.core.cluster import DaskPool
from tetrasim.core.errors import CorpusError
from tetrasim.core.files import AnyPath
from tetrasim.core.names import choose
from tetrasim.core.parallel import LocalPool, Pool, core_count, spread
from tetrasim.corpus.formats import open_listing
from tetrasim.corpus.listing import Destination, Entry, Listing, Output, Recording, copy_suffix
from tetrasim.corpus.manifest import write_manifest
from tetrasim.corpus.plan import Plan
from tetrasim.corpus.state import Record, Records, State
from tetrasim.corpus.worker import Task, Worker, failure

FAILURES = "failures.jsonl"
MAX_COPIES = 1000
_log = logging.getLogger("tetrasim")


@dataclass
class Summary:
    """How far a run has come. The counts are of recordings."""

    total: int
    written: int = 0
    kept: int = 0  # left as an earlier run wrote them
    failed: int = 0
    seconds_written: float = 0.0
    clipped: int = 0  # of those written, the ones with clipped samples
    clipped_samples: int = 0
    listed: bool = False  # whether the listings were written: not while other shards are missing

    def add(self, record: Record | None) -> None:
        if record is None:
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
    channel: Channel | AnyPath = "tetra",
    *,
    seed: int = 0,
    copies: int = 1,
    jobs: int | None = None,
    file_format: str = "flac",
    audio_channel: int | None = None,
    shard: tuple[int, int] = (0, 1),
    scheduler: str | None = None,
    allow_shell: bool = False,
    progress: Callable[[Summary], None] = lambda _: None,
) -> Summary:
    """Do what ``tetrasim corpus`` does. A recording that fails is logged, and the rest go on."""
    channel = channel if isinstance(channel, Channel) else load_channel(channel)
    file_format = choose(file_format, ("flac", "wav"), "format")
    if not 1 <= copies <= MAX_COPIES:
        raise CorpusError(f"copies must be from 1 to {MAX_COPIES}, not {copies}")
    if not 0 <= shard[0] <= shard[1] > 0:
        raise CorpusError(f"there is no shard {shard[0]} of {shard[1]}")
    number, shards = shard[0] % shard[1], shard[1]  # job arrays count from 0 or from 1

    listing = open_listing(source, allow_shell=allow_shell)
    root = Path(os.path.realpath(destination))
    if listing.path.resolve().is_relative_to(root):
        raise CorpusError(f"{source}: the source may not lie in the destination, {destination}")
    plan, state = Plan(listing, root), State(root, f"{number}-of-{shards}")

    def mine() -> Iterator[Recording]:
        return (r for r in plan.recordings() if zlib.crc32(r.key.encode()) % shards == number)

    fingerprint = channel.fingerprint()
    settings = {"seed": seed, "number of copies": copies, "format": file_format}
    with state.claimed(
        listing.path, settings | {"audio channel": audio_channel, "channel": fingerprint}
    ):
        summary = Summary(plan.recording_count if shards == 1 else sum(1 for _ in mine()))
        channel.warm_up()
        worker = Worker(
            channel,
            seed,
            copies,
            file_format,
            audio_channel,
            fingerprint,
            f"{root}{os.sep}",
            str(state.scratch),
        )
        size = max(1, min(jobs or core_count(), summary.total))
        pool: Pool = DaskPool(worker, scheduler) if scheduler else LocalPool(worker, size)
        with closing(pool), closing(Records(state.folder)) as earlier:
            tasks = (Task(r, plan.stem(r), earlier.get(r.key)) for r in mine())
            progress(summary)
            for batch in spread(pool, tasks, _died):
                records = [record for _, record in batch if record]
                state.note(records)
                for _, record in batch:
                    summary.add(record)
                for record in records:
                    if record.error or record.warning:
                        level = logging.ERROR if record.error else logging.WARNING
                        _log.log(level, "%s", record.error or record.warning)
                progress(summary)

        with state.alone(), closing(Records(state.folder)) as finished:
            summary.listed = shards == 1 or all(finished.get(r.key) for r in plan.recordings())
            if summary.listed:
                summary.failed += _write_listings(listing, state, finished, copies)
    return summary


def _died(task: Task) -> Record:
    return failure(task.recording, "its worker died twice, perhaps for lack of memory")


def _write_listings(listing: Listing, state: State, records: Records, copies: int) -> int:
    """Write the listings and the failures. Returns how many segments lie outside their audio."""
    failures: dict[str, str] = {}
    outside: dict[str, str] = {}

    @functools.lru_cache(maxsize=1)  # the segments of a recording are usually neighbours
    def record_of(key: str) -> Record:
        if record := records.get(key):
            return record
        raise CorpusError(f"{listing.path}: changed during the run; run again")

    def outputs(recording: Recording) -> list[Output]:
        return record_of(recording.key).outputs

    def entries() -> Iterator[Entry]:
        for utterance in listing.utterances():
            record = record_of(utterance.recording.key)
            if record.error:
                failures[utterance.id or record.key] = record.error
            elif (utterance.offset or 0) >= record.outputs[0].duration:
                outside[utterance.id] = f"{utterance.id}: begins after the end of its recording"
            elif utterance.id is not None:
                for copy, output in enumerate(record.outputs):
                    yield Entry(utterance, output, copy_suffix(copy, copies))

    destination = Destination(state.root, state.scratch, copies, entries, outputs)
    listing.write(destination)
    write_manifest(destination)
    for reason in outside.values():
        _log.error("%s", reason)
    rows = [{"id": name, "error": reason} for name, reason in (failures | outside).items()]
    if rows:
        destination.write_lines(FAILURES, map(msgspec.json.encode, rows))
    else:
        (state.root / FAILURES).unlink(missing_ok=True)
    return len(outside)
