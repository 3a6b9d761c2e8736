"""`tetrasim corpus` where it writes shards. The shard is the unit of work and of resuming."""

import hashlib
import logging
import os
import shutil
from array import array
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from tetrasim.audio.finding import STATE_FOLDER
from tetrasim.corpus.account import FAILURES, LEFT_OUT, MANIFEST, Account, LeftOut
from tetrasim.corpus.listing import Listing
from tetrasim.corpus.reading import Reading
from tetrasim.corpus.recordings import RecordingMaker
from tetrasim.corpus.running import Running, Summary
from tetrasim.corpus.shards.base import Format, Shard
from tetrasim.corpus.shards.listing import Sharded
from tetrasim.corpus.shards.packing import Pack, packs_of, write_pack
from tetrasim.corpus.shards.receipts import Receipt, Receipts
from tetrasim.corpus.shards.sending import ShardSender
from tetrasim.errors import CorpusError, OutputError, SettingError, WorkerError, describe
from tetrasim.storage.files import AnyPath, printable
from tetrasim.storage.stores import Disk, Store, store_of
from tetrasim.wording import count
from tetrasim.workers.pools import spread

_ENDING = ""  # the name under which the files that join all shards are claimed
_log = logging.getLogger("tetrasim")


@dataclass
class _Worker:
    """Rewrites shards of the format `source`, or else packs new ones of the kind `packing`."""

    maker: RecordingMaker
    suffixes: list[str]
    file_format: str | None
    reading: Reading
    source: Format | None
    packing: str
    receipts: Receipts
    job: dict[str, Any]

    def stamp(self, shard: Shard | Pack) -> str:
        facts: list[object] = [sorted(self.job.items())]
        if isinstance(shard, Pack):
            facts += [(u.id, u.text, u.speaker, u.place, u.audio.stamp()) for u in shard.utterances]
        else:
            assert self.source
            facts += [
                shard,
                *map(self.source.store.stamp, shard.files),
                sorted(self.reading.columns.items()),
                self.reading.raw_rate,
            ]
        return hashlib.sha256(ascii(facts).encode()).hexdigest()[:24]

    def outputs(self, shard: Shard | Pack) -> list[str]:
        return (
            self.source.outputs(shard) if self.source and isinstance(shard, Shard) else [shard.name]
        )

    def _write(self, shard: Shard | Pack, receipt: Receipt) -> None:
        target = self.receipts.store
        with target.create(self.receipts.rows_of(shard.name)) as rows:
            send = ShardSender(
                self.maker, self.suffixes, self.file_format, self.reading, receipt, rows
            )
            if isinstance(shard, Pack):
                write_pack(shard, self.packing, target, send)
            else:
                assert self.source
                self.source.rewrite(shard, target, send)
        receipt.sizes = {name: (target.stamp(name) or (0,))[0] for name in receipt.claimed}

    def _do(self, shard: Shard | Pack) -> tuple[Receipt, bool]:
        """Its receipt, and whether that is an earlier run's."""
        stamp, earlier = self.stamp(shard), self.receipts.get(shard.name)
        if earlier and not earlier.error and self.receipts.holds(earlier, stamp):
            return earlier, True
        files = [*self.outputs(shard), self.receipts.rows_of(shard.name)]
        receipt = self.receipts.claim(shard.name, files, earlier)
        try:
            self._write(shard, receipt)
        except CorpusError as error:
            receipt = Receipt(shard.name, files, error=printable(describe(error)))
        receipt.stamp = stamp
        self.receipts.put(receipt)
        return receipt, False

    def died(self, shard: Shard | Pack) -> tuple[Receipt, bool]:
        receipt = self.receipts.claim(
            shard.name, self.outputs(shard), self.receipts.get(shard.name)
        )
        receipt.error = f"{shard.name}: its worker died twice, perhaps for lack of memory"
        receipt.stamp = self.stamp(shard)
        self.receipts.put(receipt)
        return receipt, False

    def __call__(self, shards: list[Shard | Pack]) -> list[tuple[Receipt, bool]]:
        if self.maker.fingerprint() != self.job["channel"]:
            raise WorkerError("the channel differs on a worker; install the same there")
        if not self.receipts.has_begun():
            raise WorkerError(f"{self.receipts.store}: not there on a worker; all must share it")
        return [self._do(shard) for shard in shards]


def _report(summary: Summary, receipt: Receipt, kept: bool) -> None:
    for reason in dict.fromkeys(
        [receipt.error] if receipt.error else (r for _, r in receipt.failures)
    ):
        _log.error("%s", reason)
    summary.failed += bool(receipt.error)
    summary.kept += kept
    if not (kept or receipt.error):
        summary.written += 1
        summary.seconds_written += receipt.seconds
        summary.clipped += receipt.clipped_samples > 0
        summary.clipped_samples += receipt.clipped_samples


def _join(store: Store, name: str, parts: list[str]) -> None:
    with store.create(name) as whole:
        for part in parts:
            with store.open(part) as file:
                shutil.copyfileobj(file, whole)


def _warn_of_repeats(store: Store, manifest: str) -> None:
    """WebDataset's keys often start again in each shard."""
    hashes = array("q")
    with store.open(manifest) as file:
        hashes.extend(hash(line[: line.index(b',"shard":')]) for line in file)
    if repeats := len(hashes) - len(np.unique(hashes)):
        _log.warning(
            "%s had the id of an earlier one, and so its draws.", count(repeats, "utterance")
        )


def _finish(
    worker: _Worker, shards: list[Any], done: list[Receipt], left_out: list[LeftOut]
) -> None:
    """Write what joins the shards, and remove what a fresh run would not give."""
    receipts, store = worker.receipts, worker.receipts.store
    for outdated in receipts.others([_ENDING, *(shard.name for shard in shards)]):
        receipts.withdraw(outdated)
    whole = [shard for shard, receipt in zip(shards, done, strict=True) if not receipt.error]
    joined = worker.source.joined(whole) if worker.source else {}
    joined[f"{receipts.folder}/{MANIFEST}"] = [receipts.rows_of(shard.name) for shard in whole]
    failures = [(r.name, r.error) for r in done if r.error] + [f for r in done for f in r.failures]
    reports = {
        FAILURES: [{"id": name, "error": reason} for name, reason in failures],
        LEFT_OUT: [row._asdict() for row in left_out],
    }
    receipts.note(_ENDING, list(joined))
    for name, parts in joined.items():
        _join(store, name, parts)
    for name, rows in reports.items():
        if rows:
            store.write(f"{receipts.folder}/{name}", msgspec.json.Encoder().encode_lines(rows))
        else:
            store.remove(f"{receipts.folder}/{name}")
    _warn_of_repeats(store, f"{receipts.folder}/{MANIFEST}")
    receipts.end()


@contextmanager
def _opened(destination: AnyPath, folder: str, shard_name: str) -> Iterator[Store]:
    """On disk, what is not whole yet lies in the state folder, where a later run clears it away."""
    if not isinstance(store := store_of(destination), Disk):
        yield store
        return
    scratch = store.path(f"{folder}/partial-{shard_name}")
    shutil.rmtree(scratch, ignore_errors=True)
    os.makedirs(scratch)
    try:
        yield Disk(store.root, scratch)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def run_shards(
    listing: Listing,
    destination: AnyPath,
    maker: RecordingMaker,
    suffixes: list[str],
    pack: tuple[str, int] | None,
    how: Running,
) -> Summary:
    """Rewrite a listing that is `Sharded`, or `pack` any: in that format, so many utterances each."""
    if any("." in suffix for suffix in suffixes):
        raise SettingError("a suffix for shards may have no dot, at which a member's key would end")
    if f"{listing.place}/".startswith(f"{store_of(destination).root}/"):
        raise OutputError(f"{listing}: the source may not lie in the destination")
    if pack:
        source, shards = None, list[Any](packs_of(listing, *pack))
        left_out = list(listing.account().left_out)
    else:
        assert isinstance(listing, Sharded)
        source, shards = listing.format, list(listing.shards)
        left_out = [LeftOut(printable(name), "no part of a shard") for name in listing.other_files]
    job: dict[str, Any] = {
        "command": "corpus of shards",
        "source": listing.place,
        "packing": list(pack or ()),
    }
    job |= {"seed": maker.seed, "suffix": suffixes[0], "number of copies": len(suffixes)}
    job |= {"format": how.format(), "audio channel": listing.reading.audio_channel}
    job["channel"] = maker.fingerprint()

    number, parts = how.part()
    folder = source.state_folder if source else STATE_FOLDER
    mine = shards[number::parts]
    summary = Summary(len(mine), unit="shard", reports=folder + "/")
    receipts = Receipts(store_of(destination), folder)
    receipts.check(job)
    with _opened(destination, folder, f"{number}-of-{parts}") as receipts.store:
        receipts.begin(job)
        maker.warm_up()
        packing = pack[0] if pack else ""
        worker = _Worker(
            maker, suffixes, how.format(), listing.reading, source, packing, receipts, job
        )
        done: dict[str, Receipt] = {}
        how.progress(summary)
        with closing(how.pool(worker, len(mine))) as pool:
            # One at a time, since a shard that is kept says nothing of how long the next takes.
            for batch in spread(pool, mine, worker.died, most=1):
                for shard, (receipt, kept) in batch:
                    _report(summary, done.setdefault(shard.name, receipt), kept)
                how.progress(summary)
        summary.failed += sum(len(receipt.failures) for receipt in done.values())

        for shard in (shard for shard in shards if shard.name not in done):
            other = receipts.get(shard.name)
            if not (other and receipts.holds(other, worker.stamp(shard))):
                break
            done[shard.name] = other
        ordered = [done[shard.name] for shard in shards if shard.name in done]
        summary.utterances = sum(receipt.utterances for receipt in ordered)
        summary.with_text = sum(receipt.with_text for receipt in ordered)
        summary.left_out = left_out + [LeftOut(*row) for r in ordered for row in r.left_out]
        summary.listed = len(ordered) == len(shards)
        if summary.listed:
            _finish(worker, shards, ordered, summary.left_out)
    for line in Account(left_out=summary.left_out).omissions():
        _log.warning("%s", line)
    if summary.listed and not (summary.utterances or summary.failed):
        raise CorpusError(f"{listing}: its shards hold no audio")
    return summary
