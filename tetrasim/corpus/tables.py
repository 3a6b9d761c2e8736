"""Listings that are tables with a column of paths: Common Voice, and Hugging Face's audiofolder."""

import csv
import io
import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from tetrasim.audio.finding import STATE_FOLDER, Locator
from tetrasim.core.errors import CorpusError
from tetrasim.core.text import open_text, read_json_rows
from tetrasim.corpus.listing import Destination, Entry, Listing, Recording, Utterance, stem_of
from tetrasim.corpus.manifest import updated_keys

Row = dict[str, Any]
_TITLE_LINES = 20
_TEXT_COLUMNS = ("sentence", "transcription", "text", "transcript", "normalized_text")
_SPEAKER_COLUMNS = ("client_id", "speaker_id", "speaker")


class _Table:
    """A delimited file whose header, perhaps under a title, has the column `key`."""

    def __init__(self, path: Path, key: str, *, quoted_tabs: bool = True) -> None:
        self.path = path
        self.header = list[str]()
        self.is_json = path.suffix.lower() == ".jsonl"
        if self.is_json:
            self.header = [
                name for name in next(read_json_rows(path), ("", {}))[1] if name.lower() == key
            ]
            return
        with open_text(path) as file:
            lines = [file.readline(1 << 16) for _ in range(_TITLE_LINES)]
        for (self._skip, line), delimiter in itertools.product(enumerate(lines, 1), "\t,;|"):
            self._quoted = quoted_tabs or delimiter != "\t" or line.startswith('"')
            self._delimiter = delimiter
            names = [name.strip().strip('"') for name in line.split(delimiter)]
            alone = len(names) == 1 and delimiter != ","
            if key in map(_usual_name, names) and not alone:
                with self._naming_line(reader := self._reader([line]), self._skip - 1):
                    self.header = [_usual_name(name.strip()) for name in next(reader)]
                return

    def _reader(self, lines: Iterable[str]) -> Any:
        quoting: Any = csv.QUOTE_MINIMAL if self._quoted else csv.QUOTE_NONE
        return csv.reader(
            lines,
            delimiter=self._delimiter,
            quoting=quoting,
            strict=True,
            skipinitialspace=self._quoted,
        )

    def rows(self) -> Iterator[tuple[str, Row]]:
        if self.is_json:
            yield from read_json_rows(self.path)
            return
        with open_text(self.path) as file:
            reader = self._reader(itertools.islice(file, self._skip, None))
            with self._naming_line(reader, self._skip):
                for cells in reader:
                    if any(map(str.strip, cells[len(self.header) :])):
                        raise csv.Error(f"{len(cells)} cells, but {len(self.header)} columns")
                    if any(map(str.strip, cells)):
                        cells += [""] * (len(self.header) - len(cells))
                        row = dict(zip(self.header, cells, strict=False))
                        yield f"line {self._skip + reader.line_num}", row

    @contextmanager
    def _naming_line(self, reader: Any, skipped: int) -> Iterator[None]:
        try:
            yield
        except csv.Error as error:
            raise CorpusError(f"{self.path}, line {skipped + reader.line_num}: {error}") from None

    def lines(self, rows: Iterable[Row], *, tabs: bool) -> Iterator[bytes]:
        """Rows as the format's own tools write them, whatever this file's separator was."""
        if self.is_json:
            yield from map(msgspec.json.encode, rows)
            return
        names = [name for name in self.header if name]
        for cells in itertools.chain([names], ([row.get(n, "") for n in names] for row in rows)):
            if tabs:
                flat = (" ".join(str(cell).replace("\t", " ").splitlines()) for cell in cells)
                yield "\t".join(flat).encode()
            else:
                csv.writer(text := io.StringIO()).writerow(cells)
                yield text.getvalue().removesuffix("\r\n").encode()


def _usual_name(name: str) -> str:
    known = ("path", "file_name", *_TEXT_COLUMNS, *_SPEAKER_COLUMNS)
    usual = name.lower().replace(" ", "_")
    return usual if usual in known else name


def _cell(row: Row, *names: str) -> Any:
    return next((row[key] for name in names for key in row if key.lower() == name), None)


def _utterances(
    table: _Table, column: str, prefix: str, stem_prefix: str, locate: Locator
) -> Iterator[Utterance]:
    for place, row in table.rows():
        path, own_id = _cell(row, column), _cell(row, "id")
        if not isinstance(path, str) or not (path := path.strip()) or "\0" in path:
            raise CorpusError(f"{table.path}, {place}: needs a path under {column}")
        name = prefix + path if own_id in (None, "") else str(own_id)
        recording = Recording(name, stem_prefix + stem_of(path), locate(path))
        text = _cell(row, *_TEXT_COLUMNS)
        speaker = _cell(row, *_SPEAKER_COLUMNS)
        extra = {
            _usual_name(key): value for key, value in row.items() if key and key.lower() != column
        }
        yield Utterance(
            name,
            recording,
            "" if text is None else str(text).strip(),
            speaker,
            extra=extra,
            place=row,
        )


def _new_rows(
    utterances: Iterable[Utterance], destination: Destination, column: str, folder: str
) -> Iterator[Row]:
    for utterance in utterances:
        for copy, output in enumerate(destination.outputs(utterance.recording)):
            entry = Entry(utterance, output, destination.suffix(copy))
            own = {column: os.path.relpath(output.path, folder or "."), "id": entry.id}
            yield {
                key: own.get(key.lower(), value)
                for key, value in updated_keys(utterance.place, entry).items()
            }


class CommonVoice(Listing):
    """A TSV file beside ``clips/``, or the folder with all of them. Quotes in it are plain text."""

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return (
            bool(cls._tables(path)) if (path / "clips").is_dir() else path.suffix.lower() == ".tsv"
        )

    @staticmethod
    def _tables(path: Path) -> list[_Table]:
        paths = sorted(path.glob("*.tsv")) if path.is_dir() else [path]
        return [table for p in paths if (table := _Table(p, "path", quoted_tabs=False)).header]

    def files(self) -> Iterable[Path]:
        return (table.path for table in self._tables(self.path))

    def _listed(self, table: _Table) -> Iterator[Utterance]:
        for u in _utterances(
            table, "path", "", "clips/", Locator([self.folder / "clips", self.folder])
        ):
            # Early releases quoted as CSV does, which only doubled quotes inside give away.
            was_quoted = u.text[:1] == u.text[-1:] == '"' and '""' in u.text and len(u.text) > 2
            yield u._replace(text=u.text[1:-1].replace('""', '"')) if was_quoted else u

    def utterances(self) -> Iterator[Utterance]:
        if not (tables := self._tables(self.path)):
            raise CorpusError(f"{self.path}: needs a header with the column path")
        earlier: set[int] = set()  # a clip is in validated.tsv and in one of the splits
        for table in tables:
            own = set()
            for utterance in self._listed(table):
                if hash(utterance.id) not in earlier:
                    own.update([hash(utterance.id)] if table is not tables[-1] else [])
                    yield utterance
            earlier |= own

    def write(self, destination: Destination) -> None:
        for table in self._tables(self.path):
            rows = _new_rows(self._listed(table), destination, "path", "clips")
            destination.write_lines(table.path.name, table.lines(rows, tabs=True))
        if (self.folder / "clip_durations.tsv").is_file():
            lines = (
                f"{e.output.path.removeprefix('clips/')}\t{round(1000 * e.duration)}".encode()
                for e in destination.entries()
            )
            destination.write_lines(
                "clip_durations.tsv", itertools.chain([b"clip\tduration[ms]"], lines)
            )


class AudioFolder(Listing):
    """``metadata.csv`` or ``.jsonl`` with the column ``file_name``, or a folder of splits with them."""

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return bool(cls._tables(path)) or path.suffix.lower() == ".csv"

    @staticmethod
    def _tables(path: Path) -> list[_Table]:
        paths = [path]
        if path.is_dir():
            folders = [path, *_subfolders(path), *_subfolders(path / "data")]
            paths = [
                f / f"metadata.{suffix}" for f in folders for suffix in ("csv", "jsonl", "parquet")
            ]
        paths = [
            p for p in paths if p.suffix.lower() in (".csv", ".jsonl", ".parquet") and p.is_file()
        ]
        if any(p.suffix == ".parquet" for p in paths):
            raise CorpusError(f"{path}: Parquet is not read; save the metadata as CSV or JSONL")
        return [table for p in paths if (table := _Table(p, "file_name")).header]

    def files(self) -> Iterable[Path]:
        return (table.path for table in self._tables(self.path))

    def _listed(self, table: _Table) -> tuple[str, Iterator[Utterance]]:
        prefix = "".join(f"{part}/" for part in table.path.parent.relative_to(self.folder).parts)
        return prefix, _utterances(table, "file_name", prefix, prefix, Locator([table.path.parent]))

    def utterances(self) -> Iterator[Utterance]:
        if not (tables := self._tables(self.path)):
            raise CorpusError(f"{self.path}: needs a header with the column file_name")
        for table in tables:
            yield from self._listed(table)[1]

    def write(self, destination: Destination) -> None:
        for table in self._tables(self.path):
            prefix, utterances = self._listed(table)
            rows = _new_rows(utterances, destination, "file_name", prefix)
            destination.write_lines(
                f"{prefix}metadata{table.path.suffix.lower()}", table.lines(rows, tabs=False)
            )


def _subfolders(path: Path) -> list[Path]:
    if not path.is_dir():
        return []
    with os.scandir(path) as scan:
        found = [Path(e.path) for e in scan if e.is_dir() and not e.name.startswith(".")]
    return sorted(p for p in found if not (p / STATE_FOLDER).exists())
