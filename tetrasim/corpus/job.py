"""Sending a whole corpus through a channel."""

import logging
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tetrasim.channel import Channel, ChannelSource, load_channel
from tetrasim.corpus import migration
from tetrasim.corpus.account import LeftOut
from tetrasim.corpus.destination import NewCorpus
from tetrasim.corpus.formats import open_listing
from tetrasim.corpus.listing import Listing
from tetrasim.corpus.plan import Plan
from tetrasim.corpus.reading import Reading
from tetrasim.corpus.recordings import Planned, RecordingMaker
from tetrasim.corpus.running import Job, Running, Summary, copy_suffixes, run_job, target_of
from tetrasim.corpus.shards.job import run_shards
from tetrasim.corpus.shards.listing import Sharded
from tetrasim.corpus.shards.packing import PACKINGS
from tetrasim.corpus.state import Records, State
from tetrasim.errors import SettingError
from tetrasim.settings.names import choose
from tetrasim.storage.files import AnyPath
from tetrasim.storage.stores import url_of
from tetrasim.wording import count


class _CorpusJob(Job):
    unit = "recording"

    def __init__(
        self,
        listing: Listing,
        destination: AnyPath,
        channel: Channel,
        *,
        seed: int,
        copies: int,
        suffix: str,
        clean_targets: bool,
    ) -> None:
        self.listing, self.target = listing, target_of(destination, listing)
        self._channel, self._suffixes = channel, copy_suffixes(suffix, copies)
        clean_suffix = suffix if clean_targets else None
        self.plan = Plan(
            listing, self.target, by_speaker=channel.follows_speaker, clean_suffix=clean_suffix
        )
        self.unit_count = self.plan.recording_count
        self.maker = RecordingMaker(channel, seed, clean_suffix)
        self.settings = {
            "command": "corpus",
            "seed": seed,
            "number of copies": copies,
            "suffix": suffix,
            "audio channel": listing.reading.audio_channel,
            "choice of clean targets": clean_targets,
        }

    def units(self) -> Iterator[Planned]:
        return self.plan.planned(self._suffixes)

    def finish(self, state: State, records: Records, left_out: list[LeftOut]) -> int:
        return NewCorpus(self.listing, state, records, self._suffixes).finish(left_out)

    def upgraded(self, earlier: dict[str, Any], source: str) -> dict[str, Any]:
        return migration.upgraded_job(earlier, source, self._channel)

    def upgrade_files(self, state: State) -> None:
        migration.upgrade_files(state, self._channel)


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
    allow_urls: bool = False,
    pack: str | None = None,
    pack_size: int = 1000,
    shard: tuple[int, int] = (0, 1),
    scheduler: str | None = None,
    progress: Callable[[Summary], None] = lambda _: None,
) -> Summary:
    """Do what ``tetrasim corpus`` does. A recording that fails is logged, and the rest go on.

    Args:
        source: A folder, a listing or shards, on disk or at a URL.
        destination: A new folder, or that of an earlier run of the same job, which is resumed.
            For shards it may be a URL.
        channel: As `load_channel` takes it.
        seed: With each recording's or segment's id, it selects all that is random.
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
        allow_urls: Fetch any URL that the listing names.
        pack: ``"webdataset"`` or ``"parquet"``, to write new shards in that format.
        pack_size: How many utterances each of those gets.
        shard: ``(i, n)`` does only part i of n.
        scheduler: The address of a Dask scheduler, whose workers are used instead.
        progress: Is called with the summary so far.

    >>> transform_corpus("data/train", "data/train_radio", "tetra-field").failed  # doctest: +SKIP
    0
    """
    channel = load_channel(channel)
    start = Path(root) if root else None
    reading = Reading(columns or {}, start, audio_channel, raw_rate, allow_shell, allow_urls)
    listing, how = (
        open_listing(source, reading),
        Running(file_format, jobs, shard, scheduler, progress),
    )
    if pack or isinstance(listing, Sharded):
        if clean_targets:
            raise SettingError("clean targets are written only beside loose files")
        if pack_size < 1:
            raise SettingError(f"a shard cannot have {pack_size} utterances")
        packing = (choose(pack, PACKINGS, "format of shards"), pack_size) if pack else None
        maker, suffixes = RecordingMaker(channel, seed, None), copy_suffixes(suffix, copies)
        return run_shards(listing, destination, maker, suffixes, packing, how)
    if url := url_of(destination):
        raise SettingError(
            f"{url}: only shards are written to a URL; give --pack webdataset or parquet"
        )
    job = _CorpusJob(
        listing,
        destination,
        channel,
        seed=seed,
        copies=copies,
        suffix=suffix,
        clean_targets=clean_targets,
    )
    summary = run_job(job, how)
    if job.plan.without_speaker:
        logging.getLogger("tetrasim").warning(
            "The channel follows speakers, but none is known for %s; each drew its own.",
            count(job.plan.without_speaker, "utterance"),
        )
    return summary
