"""Traces of lost packets or wrong bits: plain text, and the three forms of ITU-T G.192."""

import re
from pathlib import Path

import numpy as np

from tetrasim.core.errors import FormatError, naming
from tetrasim.core.files import AnyPath, cached_until_changed, write_bytes
from tetrasim.core.names import choose

MAX_UNITS = 100_000_000
FORMATS = {"text": ".txt", "g192": ".g192", "byte": ".byte", "bit": ".bit"}
# The (good, bad) codes for frames and for bits. The byte form has their low bytes.
_FRAME_CODES, _BIT_CODES = (0x6B21, 0x6B20), (0x007F, 0x0081)
_CELL, _CELL_SEPARATOR = re.compile(r'[^\s,;"]+'), re.compile(r"[\t,;]")
_WORDS = {"true": "1", "false": "0"}
_FLOAT = re.compile(r"([01])(?:\.0*(?:e[-+]?0+)?|e[-+]?0+)")
_LOST = re.compile(r'^[\s"]*(is.|packet.|frame.)?(lost|loss|dropped|erased|error)[\s"]*$')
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


def _table(text: str) -> str:
    """The digits under any titles. A header may name their column; otherwise every cell counts."""
    found: list[str] = []
    column, header = slice(None), list[str]()
    for number, line in enumerate(text.lower().splitlines(), 1):
        cells = _CELL.findall(line if _NO_VALUE.match(line) else line.partition("#")[0])
        if not cells:
            continue
        digits = "".join(map(_digits, cells[column]))
        if digits and not digits.strip("01"):
            if len(cells) != len(header) and column.stop:
                raise FormatError(f"line {number}: expected the columns {', '.join(header)}")
            found.append(digits)
        elif found or not cells[0][0].isalpha() or _NO_VALUE.match(line):
            raise FormatError(f"line {number}: expected only 0 (received) or 1 (lost)")
        elif len(cells) == 1 and re.search("receiv|arriv", line):
            raise FormatError(f"line {number}: 1 must mean lost, not received")
        else:
            header = [name for name in _CELL_SEPARATOR.split(line.strip()) if name]
            named = [i for i, name in enumerate(header) if _LOST.search(name)]
            column = slice(named[0], named[0] + 1) if named and header[1:] else slice(None)
    return "".join(found)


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
        except UnicodeDecodeError:
            raise FormatError(
                "neither UTF-8 text nor G.192 words or bytes; name a file of packed bits *.bit"
            ) from None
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
