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
from tetrasim.corpus.state import Record, Records, State, row_key
from tetrasim.errors import AudioError, CorpusError
from tetrasim.storage.files import atomic_write


@dataclass
class _Tally:
    failures: dict[str, str] = field(default_factory=dict)
    outside: dict[str, str] = field(default_factory=dict)  # segments that their audio does not hold
    too_long: list[str] = field(default_factory=list)
    needed: set[int] = field(default_factory=set)  # hashes of the outputs' paths


class Ending:
    """The folder of a job in which every unit has its record."""

    def __init__(self, listing: Listing, state: State, records: Records) -> None:
        self.root = state.root
        self._listing, self._state, self._records = listing, state, records
        self._ledger = ListingLedger(state.root)
        self._written: dict[str, str] = {}

    def record(self, key: str) -> Record:
        if record := self._records.get(key):
            return record
        raise CorpusError(f"{self._listing}: changed during the run; run again")

    def facts(self, record: Record, row: str) -> list[dict[str, Any]] | None:
        """What a row has for each output, if it has its own."""
        found = self._records.get(row_key(record, row))
        return found.facts if found else None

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

    def close(self, needed: set[int], failures: dict[str, str], left_out: list[LeftOut]) -> None:
        """Name what is missing, and keep only the audio whose paths have the `needed` hashes."""
        if failures:
            rows = ({"id": name, "error": reason} for name, reason in failures.items())
            self.write_lines(FAILURES, map(msgspec.json.encode, rows))
        if left_out:
            self.write_lines(LEFT_OUT, (msgspec.json.encode(row._asdict()) for row in left_out))
        self._ledger.keep_only(self._written, self._state.scratch)
        AudioLedger(self.root).keep_only(needed)
        self._state.mark_finished()


class NewCorpus(Ending):
    """The `Destination` of `tetrasim corpus`."""

    def __init__(
        self, listing: Listing, state: State, records: Records, suffixes: list[str]
    ) -> None:
        super().__init__(listing, state, records)
        self.suffixes = suffixes
        # The segments of a recording are usually neighbours.
        self._record = functools.lru_cache(maxsize=1)(self.record)

    def outputs(self, recording: Recording) -> list[Output]:
        return self._record(recording.key).outputs

    def entries_of(self, utterance: Utterance) -> list[Entry]:
        outputs = self.outputs(utterance.recording)
        if not outputs or utterance.id is None:
            return []
        with suppress(AudioError):  # `finish` reports it
            _, duration = utterance.audio.span(outputs[0].duration)
            facts = self.facts(self._record(utterance.recording.key), utterance.id)
            return [
                Entry(utterance, output, suffix, duration, facts[copy] if facts else None)
                for copy, (output, suffix) in enumerate(zip(outputs, self.suffixes, strict=True))
            ]
        return []

    def entries(self) -> Iterator[Entry]:
        return (entry for u in self._listing.utterances() for entry in self.entries_of(u))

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
        self.close(tally.needed, tally.failures | tally.outside, left_out)
        return len(tally.outside)
