"""A corpus that is one table, or a folder with tables in it."""

import functools
import itertools
import re
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tetrasim.audio.finding import STATE_FOLDER, is_audio_name, walk
from tetrasim.corpus.account import FAILURES, LEFT_OUT, MANIFEST, Account
from tetrasim.corpus.listing import Destination, Entry, Listing, Utterance, stem_of
from tetrasim.corpus.manifest import OWN_KEYS, manifest_row
from tetrasim.corpus.reading import Reading
from tetrasim.corpus.tables.columns import is_audio_column, usual
from tetrasim.corpus.tables.dialects import AUDIOFOLDER, COMMON_VOICE, LJSPEECH, NEMO
from tetrasim.corpus.tables.files import JsonRows, Row, TableFile, open_table_file
from tetrasim.corpus.tables.table import Table
from tetrasim.errors import CorpusError, TetrasimError

_TABLE_NAME = re.compile(r".*\.(jsonl?|ndjson|csv|tsv|list)(\.gz)?", re.IGNORECASE)
# A file of such a name is meant as the folder's listing, so it must be understood.
_USUAL_NAME = re.compile(r"metadata\.(csv|tsv|jsonl)|.*manifest.*|data\.list", re.IGNORECASE)
_OURS = (MANIFEST, FAILURES, LEFT_OUT)
_DURATIONS = "clip_durations.tsv"


class Tables(Listing):
    """An utterance that several tables have, as in Common Voice, is transformed and listed once."""

    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(path, reading)
        self.tables = self._in_folder() if path.is_dir() else [self._table(path, "")]
        for table in self.tables:
            table.settle_columns()
        if any(table.dialect is LJSPEECH for table in self.tables):
            self.audio_format = "wav"  # its readers add that suffix to each id

    @classmethod
    def recognise(cls, path: Path, reading: Reading) -> Listing | None:
        if path.is_dir() and reading.columns.get("audio") == "":
            return None
        listing = cls(path, reading)
        return listing if listing.tables else None

    def _open(self, path: Path) -> TableFile | None:
        given = self.reading.columns

        def is_key(name: str) -> bool:
            return (
                usual(name) == usual(given["audio"]) if "audio" in given else is_audio_column(name)
            )

        return open_table_file(path, is_key, numbered=any(map(str.isdecimal, given.values())))

    def _table(self, path: Path, prefix: str) -> Table:
        file = self._open(path)
        if file and (table := Table(file, self, prefix)).lists_audio:
            return table
        if (file and not table.names) or not path.stat().st_size:
            raise CorpusError(f"{path}: holds no audio")
        found = f"its columns are {', '.join(table.names)}" if file else "no header names one"
        way_out = ", or --column audio= to take the folder's audio without it" * self.path.is_dir()
        raise CorpusError(
            f"{path}: not a listing with a known column of audio files; {found}. "
            f"Give --column audio=NAME{way_out}"
        )

    def _perhaps_table(self, path: Path, prefix: str) -> Table | None:
        """A file of any other name is a listing if it begins like one, and has texts."""
        try:
            file = self._open(path)
            first = {} if not file or file.header else next(file.rows(), ("", {}))[1]
        except TetrasimError:
            return None  # it is named among the files that were left out
        if not file or (
            first and not self.reading.columns and not any(map(is_audio_column, first))
        ):
            return None
        table = Table(file, self, prefix)
        if table.dialect is LJSPEECH and not path.with_name("wavs").is_dir():
            return None
        return table if table.lists_audio and table.lists_text else None

    def _in_folder(self) -> list[Table]:
        tables, is_ours = list[Table](), (self.path / STATE_FOLDER).is_dir()
        for prefix, names in walk(self.path):
            folder = self.path / prefix
            if "metadata.parquet" in names:
                raise CorpusError(
                    f"{folder}: Parquet is not read; save the metadata as CSV or JSONL"
                )
            candidates = list(filter(_TABLE_NAME.fullmatch, names))
            stems = {stem_of(name) for name in names if candidates and is_audio_name(name)}
            for name in candidates:
                if is_ours and prefix + name in _OURS:
                    continue
                if _USUAL_NAME.fullmatch(name) and (folder / name).stat().st_size:
                    tables.append(self._table(folder / name, prefix))
                elif stem_of(name) not in stems:  # or else it is about one recording
                    tables += filter(None, [self._perhaps_table(folder / name, prefix)])
        if is_ours and not tables and (self.path / MANIFEST).is_file():
            return [self._table(self.path / MANIFEST, "")]
        return tables

    @functools.cached_property
    def _overlap(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        """Each table's label; for each row, whether an earlier table has it; and with another text."""
        marks = array("q")
        for number, table in enumerate(self.tables):
            for u in table.utterances():
                marks.extend((number, hash(u.id), hash((u.recording.key, u.audio)), hash(u.text)))
        owners, ids, sounds, texts = np.frombuffer(marks, np.int64).reshape(-1, 4).T
        _, firsts, inverse = np.unique(ids, return_index=True, return_inverse=True)
        first = firsts[inverse]
        again = owners != owners[first]
        if (again & (sounds != sounds[first])).any():  # the ids start anew in each table
            nowhere = np.zeros_like(again)
            return [_label(table) for table in self.tables], nowhere, nowhere
        return [""] * len(self.tables), again, again & (texts != texts[first])

    def _labels(self) -> list[str]:
        return self._overlap[0] if self.tables[1:] else [""]

    def _read(self, account: Account) -> Iterator[Utterance]:
        for table in self.tables:
            for path in table.file.files():
                account.uses(path)
            for name in table.dropped:
                account.leave_out(name, "a second column of files")
        if self._has_durations():
            account.uses(self.folder / _DURATIONS)
        labelled = zip(self.tables, self._labels(), strict=True)
        everything = itertools.chain(*(table.utterances(label) for table, label in labelled))
        if not self.tables[1:]:
            yield from everything
            return
        for utterance, again, differs in zip(everything, *self._overlap[1:], strict=False):
            if not again:
                yield utterance
            elif differs and utterance.text:
                name = f"{utterance.id} in {utterance.place.table.file.path.name}"
                account.leave_out(name, f"a second transcript, not taken for {MANIFEST}")

    def _has_durations(self) -> bool:
        first = self.tables[0]
        is_common_voice = first.dialect is COMMON_VOICE and not first.prefix
        return is_common_voice and (self.folder / _DURATIONS).is_file()

    def other_keys(self, entry: Entry) -> dict[str, Any]:
        table, _, columns, _ = entry.utterance.place
        if table.dialect is LJSPEECH:
            return {}
        others = {}
        for key, value in table.new_row(entry, self.path).items():
            name = usual(key)
            if name in ("channel", "channel_selector") and not columns.channel:
                others[f"source_{name}"] = value  # or a manifest's reader would select by it
            elif name not in (*OWN_KEYS, "audio_filename", usual(columns.audio)):
                others[key] = value
        return others

    def write(self, destination: Destination) -> None:
        for table, label in zip(self.tables, self._labels(), strict=True):
            name = table.prefix + table.file.path.name
            as_manifest = table.dialect is NEMO and isinstance(table.file, JsonRows)
            if name.lower() == MANIFEST and as_manifest and not self.tables[1:]:
                continue  # ours says the same, and more
            rows = functools.partial(self._new_rows, table, label, destination, as_manifest)
            table.file.write(destination, f"source-{name}" if name.lower() in _OURS else name, rows)
        if self._has_durations():
            lines = (
                f"{e.output.path.removeprefix('clips/')}\t{round(1000 * e.duration)}".encode()
                for e in destination.entries()
            )
            destination.write_lines(_DURATIONS, itertools.chain([b"clip\tduration[ms]"], lines))

    def _new_rows(
        self, table: Table, label: str, destination: Destination, as_manifest: bool
    ) -> Iterator[Row]:
        for utterance in table.utterances(label):
            for entry in destination.entries_of(utterance):
                if not as_manifest:
                    yield table.new_row(entry, destination.root)
                    continue
                row = manifest_row(entry, self)
                row["id"] = row["id"].removeprefix(label)
                row["audio_filepath"] = table.new_path(entry, destination.root)
                yield row


def _label(table: Table) -> str:
    in_own_folder = table.dialect is AUDIOFOLDER and table.prefix
    return table.prefix if in_own_folder else f"{table.prefix}{stem_of(table.file.path.name)}/"
