"""Pronunciations. Words are compared without regard to letter case."""

import re
from pathlib import Path

from tetrasim.core.errors import FormatError
from tetrasim.core.text import read_lines

Lexicon = dict[str, list[tuple[str, ...]]]


def read_lexicon(path: Path) -> Lexicon:
    """A CMU- or Kaldi-style file: a word, perhaps with ``(2)``, then its phones. Stress is dropped."""
    lexicon: Lexicon = {}
    for number, line in read_lines(path):
        if line.startswith((";;", "#")) or not line.strip(',;"'):
            continue
        word, *phones = re.split(r'[\s,;"]+', line.partition(" #")[0].strip(',;" '))
        if phones and re.fullmatch(r"[\d.]+", phones[0]) and "." in phones[0]:
            phones = phones[1:]  # Kaldi's probability
        if not phones:
            raise FormatError(f"{path}, line {number}: {word} has no phones")
        spoken = tuple(re.sub(r"(?<=^[A-Za-z]{2})[012]$", "", phone) for phone in phones)
        known = lexicon.setdefault(re.sub(r"(?<=.)\(\d+\)$", "", word).lower(), [])
        if spoken not in known:
            known.append(spoken)
    if not lexicon:
        raise FormatError(f"{path}: holds no pronunciations")
    return lexicon


def spelled(word: str) -> tuple[str, ...]:
    """A word's letters, as its phones."""
    return tuple(filter(str.isalnum, word)) or tuple(word)
