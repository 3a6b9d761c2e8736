"""Transcripts of one recording, with times: SubRip, WebVTT and Whisper's JSON."""

import html
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tetrasim.asr.transcripts.passage import Passage
from tetrasim.errors import TranscriptError
from tetrasim.storage.text import read_lines

_CLOCK = r"(?:(\d{1,3}):)?(\d{1,2}):(\d{1,2}(?:[.,]\d+)?)"
TIMING = re.compile(rf"{_CLOCK}\s*-->\s*{_CLOCK}(?:\s.*)?")
_NO_CUE = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)\b")
_STYLING = re.compile(r"<[^<>]*>|\{\\[^{}]*\}")
_PART_KEYS = ("segments", "transcription", "chunks")
_VOICE = re.compile(r"<v(?:\.\S+)? ([^<>]+)>")


def _seconds(hours: str, minutes: str, rest: str) -> float:
    return 3600 * int(hours or 0) + 60 * int(minutes) + float(rest.replace(",", "."))


def read_cues(path: Path) -> Iterator[Passage]:
    """SubRip or WebVTT. A line directly above a timing, after a blank one, only labels its cue."""
    yield Passage("", recording=path.stem)  # which may have no cues
    lines = [*read_lines(path, blank=True), (0, "")]
    timing, words, in_note, after_blank = None, list[str](), False, True
    for (number, line), (_, following) in itertools.pairwise(lines):
        is_label = (after_blank or line.isdecimal()) and "-->" in following
        if found := TIMING.fullmatch(line):
            yield from _cue(path, timing, words)
            timing, words, in_note = found, [], False
        elif "-->" in line and not in_note:
            raise TranscriptError(f"{path}, line {number}: expected a start --> an end")
        elif after_blank and _NO_CUE.match(line):
            in_note = True
        elif line and not (is_label or in_note):
            if timing is None:
                raise TranscriptError(f"{path}, line {number}: text before the first time")
            words.append(line)
        after_blank = not line
    yield from _cue(path, timing, words)


def _cue(path: Path, timing: re.Match[str] | None, lines: list[str]) -> Iterator[Passage]:
    if timing:
        text, clock = " ".join(lines), timing.groups("")
        voice = _VOICE.search(text)
        plain = html.unescape(_STYLING.sub("", text))
        span = _seconds(*clock[:3]), _seconds(*clock[3:])
        yield Passage(plain, None, voice and voice[1], path.stem, "", *span)


def is_whispers(document: Any) -> bool:
    """Whether JSON is what Whisper, whisper.cpp or the pipeline of transformers gives for a file."""
    if not isinstance(document, dict):
        return False
    is_bare = isinstance(document.get("text"), str) and set(document) <= {
        "text",
        "language",
        "usage",
    }
    return is_bare or any(isinstance(document.get(key), list) for key in _PART_KEYS)


def whisper_passages(path: Path, document: dict[str, Any]) -> Iterator[Passage]:
    lists = (document[key] for key in _PART_KEYS if isinstance(document.get(key), list))
    parts: list[Any] = next(lists, [])
    whole = document.get("text")
    yield Passage("" if parts or not isinstance(whole, str) else whole, recording=path.stem)
    for number, part in enumerate(parts, 1):
        try:
            if "offsets" in part:
                times = [part["offsets"][end] / 1000 for end in ("from", "to")]
            else:
                times = part["timestamp"] if "timestamp" in part else [part["start"], part["end"]]
            start, end = (float(times[0] if time is None else time) for time in times)
            yield Passage(
                part["text"].strip(), None, part.get("speaker"), path.stem, "", start, end
            )
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
            raise TranscriptError(
                f"{path}, segment {number}: needs a start, an end and a text"
            ) from None
