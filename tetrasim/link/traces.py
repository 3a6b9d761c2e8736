"""Traces of lost packets or wrong bits: plain text, and the three forms of ITU-T G.192."""

import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tetrasim.errors import FormatError, naming
from tetrasim.settings.names import choose
from tetrasim.storage.files import AnyPath, cached_until_changed, write_bytes

Lines = list[tuple[int, str]]

MAX_UNITS = 100_000_000
FORMATS = {"text": ".txt", "g192": ".g192", "byte": ".byte", "bit": ".bit"}
# The (good, bad) codes for frames and for bits. The byte form has their low bytes.
_FRAME_CODES, _BIT_CODES = (0x6B21, 0x6B20), (0x007F, 0x0081)
_CELL, _CELL_SEPARATOR = re.compile(r'[^\s,;"]+'), re.compile(r"[\t,;]")
_WORDS = {"true": "1", "false": "0"}
_FLOAT = re.compile(r"([01])(?:\.0*(?:e[-+]?0+)?|e[-+]?0+)")
_LOST = re.compile(r'^[\s"]*(is.|packet.|frame.)?(lost|loss|dropped|erased|error)[\s"]*$')
_RECEIVED = re.compile(r'receiv|arriv|deliver|^[\s"]*(ok|good|valid|success)[\s",;]*$')
_EMPTY_CELL = re.compile(r'""|\d"?\s*[,;]\s*[,;][\s,;"]*\d')
_ONLY_DIGITS = "expected only 0 (received) or 1 (lost)"
# What programs write for a missing number. It is neither a title nor a comment.
_NO_VALUE = re.compile(r'[\s"]*(nan|inf(inity)?|n/?a|null|none|#[a-z/0]+[!?]|#n/a)[\s",;]*$')


def _coded(data: bytes, dtypes: tuple[str, ...]) -> np.ndarray | None:
    for dtype in map(np.dtype, dtypes):
        if len(data) % dtype.itemsize == 0:
            units = np.frombuffer(data, dtype)
            for good, bad in np.array([_FRAME_CODES, _BIT_CODES]).astype(dtype):
                if ((units == good) | (units == bad)).all():
                    return units == bad
    return None


def _digits(cell: str) -> str:
    """A cell with ``true``, ``1.0`` and the like made plain."""
    return _WORDS.get(cell) or (number[1] if (number := _FLOAT.fullmatch(cell)) else cell)


def _lost_column(header: str) -> tuple[str, list[str], int] | None:
    """A header's separator, its names, and which of them says that a packet was lost."""
    for separator in "\t;,| ":
        names = _cells(header, separator)
        named = [i for i, name in enumerate(names) if _LOST.search(name)]
        if named and len(names) > 1:
            if len(named) > 1:
                raise FormatError(f"{names[named[0]]} and {names[named[1]]} could both mean lost")
            return separator, names, named[0]
    return None


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _named_column(lines: Lines, separator: str, names: list[str], column: int) -> Iterator[str]:
    for number, line in lines:
        cells = _cells(line, separator)
        if not column < len(cells) <= len(names) or not cells[column]:
            raise FormatError(f"line {number}: expected the columns {', '.join(names)}")
        if (digit := _digits(cells[column])) not in ("0", "1"):
            raise FormatError(f"line {number}: {_ONLY_DIGITS}")
        yield digit


def _all_cells(lines: Lines, title: str) -> Iterator[str]:
    for number, line in lines:
        cells = _CELL.findall(line)
        digits = "".join(map(_digits, cells))
        if not digits or digits.strip("01") or _EMPTY_CELL.search(line):
            raise FormatError(f"line {number}: {_ONLY_DIGITS}")
        if len(cells) > 1 and len(cells) == len(_CELL_SEPARATOR.split(title.strip(",;"))):
            raise FormatError(f"line {number}: name the column that has the losses `lost`")
        yield digits


def _is_title(line: str) -> bool:
    cells = _CELL.findall(line)
    if not cells or _NO_VALUE.match(line) or _digits(cells[0]) in ("0", "1"):
        return False
    return not cells[0][0].isdigit() and any(map(str.isalpha, line))


def _table(text: str) -> str:
    """The digits under any titles. A header may name their column; otherwise every cell counts."""
    bare = (
        line if _NO_VALUE.match(line) else line.partition("#")[0]
        for line in text.lower().splitlines()
    )
    # A lone "" is how programs write a missing value, unlike a row with nothing in it.
    lines = [(number, line) for number, line in enumerate(bare, 1) if line.strip(" \t,;|")]
    titles = list(itertools.takewhile(lambda pair: _is_title(pair[1]), lines))
    values = lines[len(titles) :]
    number, header = titles[-1] if titles else (0, "")
    for place, (_, title) in enumerate(titles, 1):  # rows under a header may begin with words too
        if (named := _lost_column(title)) and lines[place:]:
            cells = _cells(lines[place][1], named[0])
            if len(cells) > 1 and (place == len(titles) or len(cells) == len(named[1])):
                return "".join(_named_column(lines[place:], *named))
    if _RECEIVED.search(header) and "lost" not in header:
        raise FormatError(f"line {number}: 1 must mean lost, not received")
    if len(titles) > 1 and _LOST.search(titles[-2][1]) and not _LOST.search(header):
        raise FormatError(f"line {number}: {_ONLY_DIGITS}")  # a word under the header
    return "".join(_all_cells(values, header))


def _text(data: bytes) -> np.ndarray:
    digits = data.translate(None, b" \t\r\n")
    if digits.translate(None, b"01"):  # more than bare digits
        digits = _table(data.decode("utf-8-sig")).encode()
    return np.frombuffer(digits, np.uint8) == ord("1")


def parse_trace(data: bytes, trace_format: str | None = None) -> np.ndarray:
    """A true value for each loss. Without a format, all but the bit form are told by content."""
    if trace_format == "bit":
        lost = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little").view(bool)
    else:
        dtypes = {"g192": ("<u2", ">u2"), "byte": ("u1",), "text": ()}
        coded = _coded(data, dtypes.get(trace_format or "", ("<u2", ">u2", "u1")))
        if coded is None and trace_format in ("g192", "byte"):
            raise FormatError(f"not a G.192 pattern in the {trace_format} form")
        try:
            lost = _text(data) if coded is None else coded
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise FormatError(
                f"line {line}: neither UTF-8 text nor G.192 words or bytes; "
                "name a file of packed bits *.bit"
            ) from None
        except csv.Error as error:
            raise FormatError(f"not a table: {error}") from None
    if not 0 < len(lost) <= MAX_UNITS:
        raise FormatError(f"holds {len(lost):,} entries; a trace has 1 to {MAX_UNITS:,}")
    return lost


@cached_until_changed
def read_trace(path: Path, trace_format: str | None = None) -> np.ndarray:
    """Read a trace. The bit form has no mark of its own, so it needs the suffix or the format."""
    by_suffix = {".bit": "bit", ".txt": "text"}.get(path.suffix.lower())
    with naming(path):
        if path.stat().st_size > 3 * MAX_UNITS:
            raise FormatError(f"larger than the limit of {MAX_UNITS:,} entries")
        return parse_trace(path.read_bytes(), trace_format or by_suffix)


def write_trace(
    path: AnyPath, lost: np.ndarray, trace_format: str | None = None, *, bits: bool = False
) -> None:
    """Write a trace, by default in the format of its suffix or else as text.

    With `bits`, G.192 has the codes for bit errors instead of those for erased frames.
    """
    by_suffix = {suffix: name for name, suffix in FORMATS.items()}.get(Path(path).suffix.lower())
    trace_format = choose(trace_format or by_suffix or "text", FORMATS, "format")
    if trace_format == "bit":
        units = np.packbits(lost, bitorder="little")
    elif trace_format == "text":
        units = np.where(lost, np.bytes_(b"1\n"), np.bytes_(b"0\n"))
    else:
        codes = np.array(_BIT_CODES if bits else _FRAME_CODES)
        units = codes.astype("<u2" if trace_format == "g192" else "u1")[lost.astype(np.uint8)]
    write_bytes(path, units.tobytes())
