"""Pronunciations. Words are compared without regard to letter case."""

import itertools
import re
from pathlib import Path

from tetrasim.errors import FormatError
from tetrasim.storage.text import read_lines

Lexicon = dict[str, list[tuple[str, ...]]]

_MOST_PROBABILITIES = 4  # of the pronunciation, of silence after it, and two corrections
_NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"(?<=[\s;]\d),(?=\d)")
_STRESS = re.compile(r"(?<=^[A-Za-z]{2})[012]$")
_TONE = re.compile(r"[A-Za-z]+[345]")  # where there are these, 1 and 2 are tones too


def _leading_numbers(phones: list[str]) -> list[str]:
    return list(itertools.takewhile(_NUMBER.fullmatch, phones[:_MOST_PROBABILITIES]))


def _probability_columns(entries: list[list[str]]) -> int:
    """Phones may be digits too, as in X-SAMPA. A column of probabilities has a point, or only 1."""
    leading = [_leading_numbers(phones) for phones in entries]
    with_point = (n for row in leading for n, cell in enumerate(row, 1) if not cell.isdecimal())
    always_one = min(len(list(itertools.takewhile("1".__eq__, row))) for row in leading)
    return max(always_one, max(with_point, default=0))


def read_lexicon(path: Path) -> Lexicon:
    """A file as CMU, Kaldi or the Montreal Forced Aligner has it. Stress is dropped.

    A line has a word, perhaps with ``(2)``, up to four probabilities, and its phones.
    """
    lines = []
    for number, line in read_lines(path):
        if line.startswith((";;", "#")) or not line.strip(',;"'):
            continue
        entry = _DECIMAL_COMMA.sub(".", line.partition(" #")[0].strip(',;" '))
        word, *phones = re.split(r'[\s,;"]+', entry)
        lines.append((number, word, phones))
    if not lines:
        raise FormatError(f"{path}: holds no pronunciations")
    skipped = _probability_columns([phones for _, _, phones in lines])
    has_tones = any(_TONE.fullmatch(phone) for _, _, phones in lines for phone in phones)

    lexicon: Lexicon = {}
    for number, word, phones in lines:
        if not (phones := phones[len(_leading_numbers(phones)[:skipped]) :]):
            raise FormatError(f"{path}, line {number}: {word} has no phones")
        spoken = tuple(phone if has_tones else _STRESS.sub("", phone) for phone in phones)
        known = lexicon.setdefault(re.sub(r"(?<=.)\(\d+\)$", "", word).lower(), [])
        if spoken not in known:
            known.append(spoken)
    return lexicon


def spelled(word: str) -> tuple[str, ...]:
    """A word's letters, as its phones."""
    return tuple(filter(str.isalnum, word)) or tuple(word)
