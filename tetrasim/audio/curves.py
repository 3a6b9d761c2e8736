"""Reading a frequency response as measuring programs and spreadsheets export it."""

import csv
import re
from pathlib import Path

from tetrasim.errors import FormatError
from tetrasim.storage.files import cached_until_changed
from tetrasim.storage.text import read_text

Points = tuple[tuple[float, float], ...]

_MAX_BYTES = 16 << 20
_COMMENT = ("#", "*", "%", "//", "!", "sep=")
_NUMBER = re.compile(
    r"([-+]?(?:\d[\d.,']{0,30}|[.,]\d{1,30})(?:e[-+]?\d{1,2})?) ?(k?)(?:hz|db\w*)?"
)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,000 or 1.000: a thousand, or one?
_FREQUENCY = re.compile("freq|hz|^f$")
_LEVEL = re.compile("db|gain|level|mag|spl|amp|pegel|response")


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        return re.sub(r"(?<=\S) +(?=k?hz|db|[(\[])", "", line).replace('"', " ").split()
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]


def _rows(text: str) -> list[tuple[int, list[str]]]:
    """The cells of each line that has any, cut at the separator that gives most numbers."""
    text = text.lower().replace("\u2212", "-").replace("\u00a0", " ")
    lines = [(number, line.strip(" ")) for number, line in enumerate(text.splitlines(), 1)]
    lines = [pair for pair in lines if pair[1].strip(',;|"\t ')]
    data = [line for _, line in lines if not line.startswith(_COMMENT)][-50:]

    def numeric_rows(separator: str) -> int:
        counts = (sum(bool(_NUMBER.fullmatch(c)) for c in _split(line, separator)) for line in data)
        return sum(count >= 2 for count in counts)

    by_space = [] if any(", " in line or line.count(",") > 3 for line in data[-1:]) else [" "]
    separator = max(["\t", ";", "|", *by_space, ","], key=numeric_rows)
    return [(number, _split(line, separator)) for number, line in lines]


def _fits(header: list[str], cells: list[str]) -> bool:
    """Whether cells are a row of the table that a header begins."""
    return len(header) == len(cells) and sum(bool(_NUMBER.fullmatch(c)) for c in cells) >= 2


def _columns(header: list[str], first: list[str]) -> tuple[int, int, float]:
    """Where the frequency and the level are, and the frequency's unit in Hz."""
    if len(header) == len(first):
        hz = next((i for i, name in enumerate(header) if _FREQUENCY.search(name)), None)
        levels = [i for i, name in enumerate(header) if _LEVEL.search(name) and i != hz]
        if hz is not None and levels:
            db = next((i for i in levels if "db" in header[i]), levels[0])
            return hz, db, 1000 if "khz" in header[hz] else 1
    hz, db, *_ = [i for i, cell in enumerate(first) if _NUMBER.fullmatch(cell)]
    return hz, db, 1000 if "khz" in " ".join(header) and "freq" in " ".join(header) else 1


def _decimal_mark(numbers: list[str]) -> str | None:
    """The decimal mark, if some number shows which it is."""
    for number in numbers:
        marks = re.findall("[.,]", number)
        if marks and not _GROUPED.fullmatch(number) and marks.count(marks[-1]) == 1:
            return marks[-1]
    return None


def parse_curve(text: str) -> Points:
    """The (Hz, dB) of a table, by rising frequency. Titles and other columns are skipped."""
    header: list[str] = []
    found: list[tuple[int, re.Match[str], re.Match[str]]] = []
    columns: list[int] = []
    surplus = []  # the lines that have more cells than a frequency and a level
    for line, cells in _rows(text):
        numbers = [bool(_NUMBER.fullmatch(cell)) for cell in cells if cell]
        if cells[0].startswith(_COMMENT) or not (found or any(numbers[:1]) or _fits(header, cells)):
            names = cells[1:] if cells[0] in _COMMENT else cells
            header = names if not found and any(map(_FREQUENCY.search, names)) else header
            continue
        if not found and sum(numbers) >= 2:
            *columns, unit = _columns(header, cells)
        matches = [_NUMBER.fullmatch(cells[i]) for i in columns if i < len(cells)]
        if len(matches) < 2 or not (matches[0] and matches[1]):
            raise FormatError(f"line {line}: expected a frequency and a level in dB")
        found.append((line, matches[0], matches[1]))
        if sum(numbers) > 2 and not _fits(header, cells):
            surplus.append(line)
    if surplus and (len(surplus) < len(found) or len(header) == 2):
        raise FormatError(f"line {surplus[0]}: too many cells; is the comma also the decimal mark?")
    if len(found) < 2:
        raise FormatError("expected at least two rows with a frequency in Hz and a level in dB")

    mark = _decimal_mark([match[1] for row in found for match in row[1:]])
    mark = mark or next(iter(re.findall("[.,]", "".join(db[1] for _, _, db in found))), None)
    points: dict[float, float] = {}
    for line, hz, db in found:
        if mark is None and _GROUPED.fullmatch(hz[1]) and unit == 1 and not hz[2]:
            raise FormatError(f"line {line}: {hz[1]} is ambiguous; write it without a separator")
        frequency = _value(hz[1], mark, line) * (1000 if hz[2] else unit)
        level = _value(db[1], mark, line)
        if frequency < 0 or points.setdefault(frequency, level) != level:
            raise FormatError(f"line {line}: the frequency {hz[0]} is negative or there twice")
    return tuple(sorted(points.items()))


def _value(number: str, mark: str | None, line: int) -> float:
    whole, *fraction = re.split(re.escape(mark) if mark else "[.,]", number)
    if len(fraction) > 1 or not re.fullmatch(r"[-+]?(\d*|\d{1,3}([.,']\d{3})+)(e.*)?", whole):
        raise FormatError(
            f"line {line}: cannot read {number} with {mark or '.'} as the decimal mark"
        )
    try:
        return float(".".join([re.sub("[.,']", "", whole), *fraction]))
    except ValueError:
        raise FormatError(f"line {line}: {number} is not a number") from None


@cached_until_changed
def read_curve(path: Path) -> Points:
    """The curve in a text file."""
    text = read_text(path, _MAX_BYTES)
    try:
        return parse_curve(text)
    except (FormatError, csv.Error) as error:
        raise FormatError(f"{path}: {error}") from None
