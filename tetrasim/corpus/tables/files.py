"""The shapes in which tables are stored. Each gives rows by column name, and writes such rows."""

import csv
import io
import itertools
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from tetrasim.audio.finding import SUFFIXES, is_audio_name
from tetrasim.corpus.listing import Destination
from tetrasim.corpus.tables.columns import KNOWN, is_known, usual
from tetrasim.errors import CorpusError, FormatError
from tetrasim.storage.text import (
    MAX_JSON_BYTES,
    not_utf_8,
    open_text,
    read_json_rows,
    read_lines,
    read_text,
)

Row = dict[str, Any]
Rows = Iterator[tuple[str, Row]]  # each after its place, such as ``line 3``

_TITLE_LINES = 20
_LONGEST_HEADER = 1 << 16
_SEPARATORS = "\t,;|"
_FAIRSEQ_ROW = re.compile(r"([^\t]+)\t(\d+)")
_FAIRSEQ_LABELS = ("wrd", "ltr", "phn", "km")
_SWALLOWED_ROW = re.compile(rf"\n.*({'|'.join(map(re.escape, SUFFIXES))})[{_SEPARATORS}]")


class TableFile(ABC):
    """A table on disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.header: list[str] = []  # empty if each row has its own keys

    def files(self) -> list[Path]:
        return [self.path]

    @abstractmethod
    def rows(self) -> Rows: ...

    @abstractmethod
    def write(self, destination: Destination, name: str, rows: Callable[[], Iterable[Row]]) -> None:
        """Write rows that have this table's columns in their order, though perhaps renamed."""


class JsonRows(TableFile):
    """One object a line, or an array of them. It is written as lines."""

    def rows(self) -> Rows:
        return read_json_rows(self.path)

    def write(self, destination: Destination, name: str, rows: Callable[[], Iterable[Row]]) -> None:
        destination.write_lines(name, map(msgspec.json.encode, rows()))


class JsonById(TableFile):
    """SpeechBrain's one object, with each row under its id."""

    def __init__(self, path: Path, by_id: dict[str, Row]) -> None:
        super().__init__(path)
        self._by_id = by_id

    def rows(self) -> Rows:
        return ((key, {"ID": key} | row) for key, row in self._by_id.items())

    def write(self, destination: Destination, name: str, rows: Callable[[], Iterable[Row]]) -> None:
        by_id = {row.pop("ID"): row for row in rows()}
        destination.write_lines(name, [msgspec.json.format(msgspec.json.encode(by_id))])


class Delimited(TableFile):
    """Cells between separators, from line `start` on, which is a header unless they are `numbered`.

    Quotes are CSV's where commas or semicolons separate or the first cell has them. Otherwise they
    are text, as in Common Voice and LJSpeech.
    """

    def __init__(
        self, path: Path, separator: str, line: str, start: int, numbered: bool = False
    ) -> None:
        super().__init__(path)
        self.numbered, self._skip = numbered, start - numbered
        is_tsv = ".tsv" in map(str.lower, path.suffixes)
        plain = separator == "|" or (separator == "\t" and (is_tsv or numbered))
        self._quoted = not plain or line.startswith('"')
        self._separator = separator
        self._written_separator = "\t" if is_tsv else "|" if numbered or separator == "|" else ","
        ((_, cells),) = self._cells([line], start - 1)
        self.header = [str(n) if numbered else cell.strip() for n, cell in enumerate(cells, 1)]
        names = [usual(name) for name in self.header if name]
        if len(set(names)) < len(names):
            raise CorpusError(f"{path}, line {start}: {max(names, key=names.count)} is there twice")
        needed = (*KNOWN["audio"], *KNOWN["text"])
        places = [n for n, name in enumerate(self.header, 1) if usual(name) in needed]
        self._fewest = max(places, default=min(2, len(self.header)))

    def _cells(self, lines: Iterable[str], skipped: int) -> Iterator[tuple[int, list[str]]]:
        quoting: Any = csv.QUOTE_MINIMAL if self._quoted else csv.QUOTE_NONE
        reader = csv.reader(
            (line.removeprefix("\ufeff") for line in lines),
            delimiter=self._separator,
            quoting=quoting,
            strict=True,
            skipinitialspace=self._quoted,
        )
        number = skipped + 1
        try:
            for cells in reader:
                has_breaks = skipped + reader.line_num > number
                if has_breaks and any(map(_SWALLOWED_ROW.search, cells)):
                    raise csv.Error("a quote is not closed, and takes in the rows that follow")
                yield number, cells
                number = skipped + reader.line_num + 1
        except csv.Error as error:
            raise CorpusError(f"{self.path}, line {number}: {error}") from None

    def rows(self) -> Rows:
        width = len(self.header)
        with open_text(self.path) as file:
            for number, cells in self._cells(itertools.islice(file, self._skip, None), self._skip):
                if not any(map(str.strip, cells)) or (cells == self.header and not self.numbered):
                    continue  # files that were joined repeat their header
                if len(cells) != width:
                    self._check_width(cells, number)
                    cells += [""] * (width - len(cells))
                pairs = zip(self.header, cells, strict=False)
                yield f"line {number}", {name: cell for name, cell in pairs if name}

    def _check_width(self, cells: list[str], number: int) -> None:
        width = len(self.header)
        problem = f"{self.path}, line {number}: {len(cells)} cells, but {width} columns"
        if len(cells) < width and cells[-1].count('"') % 2 and not self._quoted:
            raise CorpusError(f"{problem}; a text may not hold a line break")
        if len(cells) < self._fewest or any(map(str.strip, cells[width:])):
            raise CorpusError(problem)

    def unquoted(self, text: str) -> str:
        """Tabs with CSV's quoting, as early Common Voice has, show only by doubled quotes."""
        was_quoted = text[:1] == text[-1:] == '"' and '""' in text[1:-1]
        return text[1:-1].replace('""', '"') if was_quoted and not self._quoted else text

    def write(self, destination: Destination, name: str, rows: Callable[[], Iterable[Row]]) -> None:
        destination.write_lines(name, map(self._line, self._with_header(iter(rows()))))

    def _with_header(self, rows: Iterator[Row]) -> Iterator[Iterable[Any]]:
        first = list(itertools.islice(rows, 1))
        if not self.numbered:
            yield first[0].keys() if first else filter(None, self.header)
        yield from (row.values() for row in itertools.chain(first, rows))

    def _line(self, cells: Iterable[Any]) -> bytes:
        """As the format's own tools write it, whatever this file's separator was."""
        if (separator := self._written_separator) != ",":
            flat = (" ".join(str(cell).replace(separator, " ").splitlines()) for cell in cells)
            return separator.join(flat).encode(errors="surrogateescape")
        csv.writer(text := io.StringIO()).writerow(cells)
        return text.getvalue().removesuffix("\r\n").encode(errors="surrogateescape")


class FairseqPaths(TableFile):
    """A folder on the first line, then paths with their samples. Labels are in files beside it."""

    def __init__(self, path: Path, root: str) -> None:
        super().__init__(path)
        self.root = root
        self._labels = [kind for kind in _FAIRSEQ_LABELS if path.with_suffix(f".{kind}").is_file()]
        spelled = ["words"] * ("ltr" in self._labels and "wrd" not in self._labels)
        self.header = ["audio", "num_samples", *self._labels, *spelled]

    def files(self) -> list[Path]:
        return [self.path, *(self.path.with_suffix(f".{kind}") for kind in self._labels)]

    def rows(self) -> Rows:
        labels = [read_lines(path, blank=True) for path in self.files()[1:]]
        for number, line in itertools.islice(read_lines(self.path), 1, None):
            if not (found := _FAIRSEQ_ROW.fullmatch(line)):
                raise CorpusError(
                    f"{self.path}, line {number}: expected a path, a tab and a number"
                )
            row = {"audio": found[1], "num_samples": found[2]}
            for kind, lines in zip(self._labels, labels, strict=True):
                if (label := next(lines, None)) is None:
                    raise CorpusError(f"{self.path}, line {number}: its .{kind} file has ended")
                row[kind] = label[1]
            if "words" in self.header:
                row["words"] = row["ltr"].replace(" ", "").replace("|", " ")
            yield f"line {number}", row
        for path, lines in zip(self.files()[1:], labels, strict=True):
            if any(text for _, text in lines):
                raise CorpusError(f"{path}: has more lines than {self.path.name} has paths")

    def write(self, destination: Destination, name: str, rows: Callable[[], Iterable[Row]]) -> None:
        root = f"{destination.root}{os.sep}"
        paths = (f"{r['audio'].removeprefix(root)}\t{r['num_samples']}" for r in rows())
        lines = itertools.chain([str(destination.root)], paths)
        destination.write_lines(name, map(os.fsencode, lines))
        for kind in self._labels:
            labels = (row[kind].encode() for row in rows())
            destination.write_lines(f"{os.path.splitext(name)[0]}.{kind}", labels)


def _open_json(path: Path, first_line: str) -> TableFile:
    # JSONL's first line is a whole object, with some value that is not an object itself.
    if re.fullmatch(r'\{\s*("[^"]*"\s*:\s*\{.*)?', first_line, re.DOTALL):
        try:
            return JsonById(
                path, msgspec.json.decode(read_text(path, MAX_JSON_BYTES), type=dict[str, Row])
            )
        except (msgspec.DecodeError, RecursionError) as error:
            if not first_line.endswith("}") and len(first_line) < _LONGEST_HEADER // 2:
                raise FormatError(
                    f"{path}: not one object with a row under each id: {error}"
                ) from None
    return JsonRows(path)


def _open_delimited(
    path: Path, lines: list[str], is_key: Callable[[str], bool]
) -> TableFile | None:
    """The header is the line, perhaps under a title, that has a key and the most known names."""
    best, found = 0, None
    for (number, line), separator in itertools.product(enumerate(lines, 1), _SEPARATORS):
        names = [name.strip().strip('"') for name in line.split(separator)]
        known = sum(is_known(name) or is_key(name) for name in names)
        alone = len(names) == 1 and separator != ","
        if any(map(is_key, names)) and known > best and not alone:
            best, found = known, (separator, line, number)
    return Delimited(path, *found) if found else None


def open_table_file(
    path: Path, is_key: Callable[[str], bool], *, numbered: bool = False
) -> TableFile | None:
    """The table in a file, if it has one. A header is told by a name for which `is_key` holds.

    `numbered` says that there is no header.
    """
    with open_text(path) as file:
        lines = [file.readline(_LONGEST_HEADER) for _ in range(_TITLE_LINES)]
    for number in (number for number, line in enumerate(lines, 1) if "\0" in line):
        raise not_utf_8(path, number)
    first, second, *_ = [*filter(None, (line.strip() for line in lines)), "", ""]
    is_json = path.name.lower().removesuffix(".gz").endswith((".json", ".jsonl", ".ndjson"))
    if is_json or re.match(r'\[?\s*\{\s*("|$)', first):
        return _open_json(path, first)
    if not numbered and (table := _open_delimited(path, lines, is_key)):
        return table
    if "\t" not in first and (row := _FAIRSEQ_ROW.fullmatch(second)) and is_audio_name(row[1]):
        return FairseqPaths(path, first)
    return _open_numbered(path, lines, numbered)


def _open_numbered(path: Path, lines: list[str], for_sure: bool) -> TableFile | None:
    """A table without a header begins, perhaps under a title, with an audio file or with its id."""
    for number, line in enumerate(lines, 1):
        for separator in "|\t;,":
            name, *rest = (cell.strip('" \n') for cell in line.split(separator))
            is_file = is_audio_name(name) or os.path.isfile(f"{path.parent}/wavs/{name}.wav")
            is_id = (for_sure or separator == "|") and re.fullmatch(r"[^\s=]+", name)
            if rest and (is_file or is_id):
                return Delimited(path, separator, line, number, numbered=True)
        if sum(bool(cell.strip('" \n')) for cell in re.split(f"[{_SEPARATORS}]", line)) > 1:
            break  # not a title, but perhaps a header of names that we do not know
    return None
