"""Reading text files: UTF-8, with or without a byte-order mark, with any line ends."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import msgspec

from tetrasim.errors import FormatError

MAX_JSON_BYTES = 1 << 30
_SPACE = re.compile(r"\s")
_NOT_DECODED = re.compile("[\udc80-\udcff]")


def not_utf_8(path: Path, line: int) -> FormatError:
    return FormatError(f"{path}, line {line}: not UTF-8 text; save it with the UTF-8 encoding")


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Open a text file, compressed if its name ends in ``.gz``."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        with opener(path, "rt", encoding="utf-8", errors="surrogateescape") as file:
            number = next(n for n, line in enumerate(file, 1) if _NOT_DECODED.search(line))
        raise not_utf_8(path, number) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FormatError(f"{path}: not a whole gzip file: {error}") from None


def read_text(path: Path, limit: int) -> str:
    """All of a text file that should have at most `limit` characters."""
    with open_text(path) as file:
        text = file.read(limit + 1)
    if len(text) > limit:
        raise FormatError(f"{path}: larger than the limit of {limit >> 20} MB for such a file")
    return text


def read_lines(path: Path, *, blank: bool = False) -> Iterator[tuple[int, str]]:
    """The number and the stripped text of each line. Empty ones are left out, unless `blank`."""
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if "\0" in line:  # as in UTF-16 without its mark
                raise not_utf_8(path, number)
            # Files that were joined have a byte-order mark in the middle.
            if (text := line.removeprefix("\ufeff").strip()) or blank:
                yield number, text


def read_json_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each object of a JSONL file or of one JSON array, after its place, such as ``line 3``."""
    with open_text(path) as file:
        is_array = file.read(256).lstrip().startswith("[")
    place, decode = "", msgspec.json.Decoder(dict).decode
    try:
        if is_array:
            rows = msgspec.json.decode(read_text(path, MAX_JSON_BYTES), type=list[dict])
            yield from ((f"row {number}", row) for number, row in enumerate(rows, 1))
        else:
            for number, line in read_lines(path):
                place = f"line {number}"
                yield place, decode(line)
    except (msgspec.DecodeError, RecursionError) as error:
        problem = f", {place}: not one JSON object" if place else ": not a list of JSON objects"
        raise FormatError(f"{path}{problem}: {error}") from None


def one_word(name: str) -> str:
    """An id for files in which a space ends it."""
    return _SPACE.sub(lambda space: quote(space[0]), name)
