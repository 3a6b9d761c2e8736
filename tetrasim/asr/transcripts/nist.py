"""The formats of NIST's sclite: trn, STM and CTM."""

import re
from collections.abc import Iterator
from pathlib import Path

from tetrasim.asr.transcripts.passage import Passage
from tetrasim.asr.words import Marked
from tetrasim.errors import TranscriptError
from tetrasim.storage.text import read_lines

IGNORED = re.compile("ignore_?time_?segment_?in_?scoring", re.IGNORECASE)

_TIME = r"(-?\d{1,9}(?:\.\d*)?|\.\d+)"
_CONFIDENCE = r"(?:\s+(?:[-+]?[\d.][-+\d.e]*|NA)(?:\s.*)?)?"  # which further fields may follow
LINES = {
    "trn": re.compile(r"(.*)\(\s*([^\s()]+)(?: -?\d+)?\s*\)"),  # Sphinx adds a score to the id
    "stm": re.compile(rf"(\S+)\s+(\S+)\s+(\S+)\s+{_TIME}\s+{_TIME}(?:\s+<\S*>(?!\S))?(?:\s+(.*))?"),
    "ctm": re.compile(rf"(\S+)\s+(\S+)\s+(?:\*\s+\*|{_TIME}\s+{_TIME})\s+(\S+){_CONFIDENCE}"),
}
_EXPECTED = {
    "trn": "words, then their (id)",
    "stm": "a file, a channel, a speaker, a start, an end and words",
    "ctm": "a file, a channel, a start, a duration and one word",
}
_INNERMOST = re.compile(r"\{([^{}/]*)(?:/[^{}]*)?\}")
_ALTERNATION = {"<ALT_BEGIN>": "{", "<ALT>": "/", "<ALT_END>": "}"}


def _matches(path: Path, kind: str) -> Iterator[tuple[int, re.Match[str]]]:
    for number, line in read_lines(path):
        if not line.startswith(";;"):
            if not (found := LINES[kind].fullmatch(line)):
                raise TranscriptError(f"{path}, line {number}: {kind} has {_EXPECTED[kind]}")
            yield number, found


def read_trn(path: Path) -> Iterator[Passage]:
    for _, found in _matches(path, "trn"):
        # sclite takes the start of an id for the speaker.
        yield Passage(Marked(found[1]), found[2], re.split("[-_]", found[2])[0].casefold())


def read_stm(path: Path) -> Iterator[Passage]:
    for number, found in _matches(path, "stm"):
        recording, side, speaker, start, end, text = found.groups("")
        if float(end) < float(start):
            raise TranscriptError(f"{path}, line {number}: ends before its start")
        yield Passage(Marked(text), None, speaker, recording, side, float(start), float(end))


def read_ctm(path: Path) -> Iterator[Passage]:
    """A passage for each word, or for each set of alternatives."""
    words, times = list[str](), list[float]()
    for _, found in _matches(path, "ctm"):
        recording, side, start, duration, word = found.groups("")
        words.append(_ALTERNATION.get(word.upper(), word))
        times += [float(start), float(start) + float(duration)] if start else []
        if words[0] != "{" or words[-1] == "}":
            span = min(times, default=0), max(times, default=0)
            yield Passage(Marked(" ".join(words)), None, None, recording, side, *span)
            words, times = [], []
    if words:
        raise TranscriptError(f"{path}: an <ALT_BEGIN> has no <ALT_END>")


def first_reading(text: str) -> str:
    """Plain words: the first of any alternatives, and optional words as if they were said."""
    if not isinstance(text, Marked):
        return text
    while (shorter := _INNERMOST.sub(r" \1 ", text)) != text:
        text = shorter
    return " ".join(w.strip("()") for w in text.split() if w != "@" and not IGNORED.match(w))
