"""What a table's cells say: texts, tracks and times."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from tetrasim.corpus.audio import Audio
from tetrasim.corpus.listing import seconds
from tetrasim.corpus.tables.columns import Columns, usual
from tetrasim.corpus.tables.dialects import NEMO, SPEECHBRAIN, Dialect
from tetrasim.corpus.tables.files import Row
from tetrasim.errors import CorpusError

_SIDES = {"a": 0, "b": 1, "l": 0, "r": 1, "left": 0, "right": 1}
_TRACK = re.compile(r"[0-9]{1,2}(\.0*)?")
_WHOLE = re.compile(r"[0-9]{1,18}(\.0{1,2})?")  # 16.000 could be 16000
_DECIMAL_COMMA = re.compile(r"\d+,(\d{1,2}|\d{4,})|0,\d+")  # 1,500 could be 1500
_AGREEING_SECONDS = 0.05


class Stretch(NamedTuple):
    """Which part of its file a row means, in seconds."""

    offset: float | None = None
    duration: float | None = None
    in_samples: bool = False  # whether the row gave it so


def cell_text(row: Row, name: str | None) -> str:
    value = row.get(name) if name else None
    if isinstance(value, dict | list):
        raise CorpusError(f"{name} must be text, not {str(value)[:40]}")
    return "" if value is None else str(value).strip()


def track_of(name: str, value: Any) -> tuple[int, bool] | None:
    """The track that a cell selects, and whether it is a side, which a mono file is already."""
    is_selector = usual(name) == "channel_selector"
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    text = str(value).strip().lower()
    if _TRACK.fullmatch(text):
        return int(float(text)), isinstance(value, str) and not is_selector
    if text in _SIDES:
        return _SIDES[text], True
    if (is_selector and text not in ("", "none", "average")) or isinstance(value, list | int):
        raise CorpusError(f"{name} must be one track, counted from 0, not {value!r}")
    return None  # such as the name of a radio's channel


def _time(row: Row, name: str | None) -> float | None:
    value = row.get(name) if name else None
    if isinstance(value, str):
        value = value.strip() or None
        value = value.replace(",", ".") if value and _DECIMAL_COMMA.fullmatch(value) else value
    return None if value is None else seconds(value, str(name))


def _nemo_stretch(row: Row, columns: Columns) -> Stretch:
    """NeMo reads to the end for a duration that is not positive, or is past the end."""
    offset = _time(row, columns.start)
    listed = row.get(columns.duration or "")
    if isinstance(listed, int | float) and (listed <= 0 or (offset is None and listed > 86400)):
        return Stretch(offset)
    return Stretch(offset, _time(row, columns.duration) or None)


def _in_samples(start: Any, stop: Any, rate: int | None) -> Stretch:
    """As SpeechBrain's `read_audio`, for which a stop at the start is the end of the file."""
    if not (_WHOLE.fullmatch(str(start)) and _WHOLE.fullmatch(str(stop))):
        raise CorpusError(
            f"start and stop, {start} and {stop}, are neither samples nor seconds that agree "
            "with the duration"
        )
    if float(stop) < float(start):
        raise CorpusError("does not end after its start")
    if not rate:
        return Stretch(0.0, None, True)
    count = float(stop) - float(start)
    return Stretch(seconds(float(start) / rate, "start"), count / rate or None, True)


def _are_seconds(row: Row, columns: Columns) -> bool:
    try:
        start, end, duration = (
            _time(row, n) for n in (columns.start, columns.end, columns.duration)
        )
    except CorpusError:
        return False
    if start is None or end is None or duration is None:
        return False
    return abs(end - start - duration) <= _AGREEING_SECONDS


def stretch_of(
    row: Row,
    columns: Columns,
    dialect: Dialect,
    audio: Audio,
    rate_of: Callable[[Audio], int | None],
) -> Stretch:
    """The part of its file that a row means. Outside NeMo, a duration alone cuts nothing."""
    cell = row[columns.audio or ""]
    if isinstance(cell, dict) and ("start" in cell or "stop" in cell):
        start = cell.get("start", 0)
        return _in_samples(start, cell.get("stop", start), rate_of(audio))
    if dialect is NEMO and not columns.end:
        return _nemo_stretch(row, columns)
    first, last = cell_text(row, columns.start), cell_text(row, columns.end)
    if not (first or last):
        return Stretch()
    if columns.start and not first:
        raise CorpusError(f"{columns.start} is empty, but {columns.end} is not")
    if dialect is SPEECHBRAIN and not _are_seconds(row, columns):  # a few recipes have seconds
        return _in_samples(first or 0, last or first, rate_of(audio))
    offset = _time(row, columns.start) or 0.0
    if (end := _time(row, columns.end)) is None:
        return Stretch(offset, _time(row, columns.duration) or None)
    if end <= offset:
        raise CorpusError("does not end after its start")
    return Stretch(offset, round(end - offset, 9))
