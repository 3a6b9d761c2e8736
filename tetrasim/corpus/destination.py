"""The end of a job: writing the listings, and clearing away what a fresh run would not give."""

import functools
import io
import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from gzip import GzipFile
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from tetrasim.corpus.account import FAILURES, LEFT_OUT, LeftOut
from tetrasim.corpus.audio import MOST_OVERSHOOT_SECONDS, warn_of_long_durations
from tetrasim.corpus.ledger import AudioLedger, ListingLedger, digest_of
from tetrasim.corpus.listing import Entry, Listing, Output, Recording, Utterance
from tetrasim.corpus.manifest import write_manifest
from tetrasim.corpus.state import Record, Records, State
from tetrasim.errors import AudioError, CorpusError
from tetrasim.storage.files import atomic_write


@dataclass
class _Tally:
    failures: dict[str, str] = field(default_factory=dict)
    outside: dict[str, str] = field(default_factory=dict)  # segments that their audio does not hold
    too_long: list[str] = field(default_factory=list)
    needed: set[int] = field(default_factory=set)  # hashes of the outputs' paths


class NewCorpus:
    """The `Destination` of a job in which every recording has its record."""

    def __init__(
        self, listing: Listing, state: State, records: Records, suffixes: list[str]
    ) -> None:
        self.root, self.suffixes = state.root, suffixes
        self._listing, self._state, self._records = listing, state, records
        self._ledger = ListingLedger(state.root)
        self._written: dict[str, str] = {}
        # The segments of a recording are usually neighbours.
        self._record = functools.lru_cache(maxsize=1)(self._look_up)

    def _look_up(self, key: str) -> Record:
        if record := self._records.get(key):
            return record
        raise CorpusError(f"{self._listing}: changed during the run; run again")

    def outputs(self, recording: Recording) -> list[Output]:
        return self._record(recording.key).outputs

    def entries_of(self, utterance: Utterance) -> list[Entry]:
        outputs = self.outputs(utterance.recording)
        if not outputs or utterance.id is None:
            return []
        with suppress(AudioError):  # `finish` reports it
            _, duration = utterance.audio.span(outputs[0].duration)
            copies = zip(outputs, self.suffixes, strict=True)
            return [Entry(utterance, output, suffix, duration) for output, suffix in copies]
        return []

    def entries(self) -> Iterator[Entry]:
        return (entry for u in self._listing.utterances() for entry in self.entries_of(u))

    @contextmanager
    def _writing(self, name: str) -> Iterator[BinaryIO]:
        if not self._state.adopting:
            self._ledger.check(name)
        with atomic_write(self.root / name, scratch=self._state.scratch) as file:
            yield file
            file.flush()
            self._written[name] = digest_of(file.name)
            self._ledger.note(name, self._written[name])

    def write_lines(self, name: str, lines: Iterable[bytes]) -> None:
        with self._writing(name) as file, ExitStack() as stack:
            target: Any = file
            if name.endswith(".gz"):  # without a name or a time, for the same bytes each run
                target = stack.enter_context(io.BufferedWriter(GzipFile("", "wb", 6, file, 0)))
            target.writelines(line + b"\n" for line in lines)

    def copy(self, source: Path, name: str) -> None:
        with self._writing(name) as file:
            file.write(source.read_bytes())

    def _tallied_entries(self, tally: _Tally) -> Iterator[Entry]:
        """The same as `entries`, noting on the way what became of the rest."""
        for utterance in self._listing.utterances():
            record = self._record(utterance.recording.key)
            if record.error:
                tally.failures[utterance.id or record.key] = record.error
                continue
            tally.needed.update(hash(path) for output in record.outputs for path, _ in output.files)
            audio, length = utterance.audio, record.outputs[0].duration
            try:
                audio.span(length)
            except AudioError as error:
                tally.outside[utterance.id] = f"{utterance.id}: {error}"
                continue
            if audio.overshoot(length) > MOST_OVERSHOOT_SECONDS:
                tally.too_long.append(utterance.id)
            yield from self.entries_of(utterance)

    def finish(self, left_out: list[LeftOut]) -> int:
        """Write all listings. Returns how many segments lie outside their audio."""
        self._listing.write(self)
        write_manifest(self._listing, self, self._tallied_entries(tally := _Tally()))
        warn_of_long_durations(tally.too_long)
        for reason in tally.outside.values():
            logging.getLogger("tetrasim").error("%s", reason)
        if failed := tally.failures | tally.outside:
            rows = ({"id": name, "error": reason} for name, reason in failed.items())
            self.write_lines(FAILURES, map(msgspec.json.encode, rows))
        if left_out:
            self.write_lines(LEFT_OUT, (msgspec.json.encode(row._asdict()) for row in left_out))
        self._ledger.keep_only(self._written, self._state.scratch)
        AudioLedger(self.root).keep_only(tally.needed)
        self._state.mark_finished()
        return len(tally.outside)
