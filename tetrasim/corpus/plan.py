"""Checking a whole listing, and giving each recording an output of its own."""

import hashlib
import itertools
import os
import re
import unicodedata
from array import array
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tetrasim.corpus.account import RealPaths
from tetrasim.corpus.listing import Listing, Recording
from tetrasim.errors import CorpusError, OutputError

_UNSAFE = re.compile(r'[\x00-\x1f<>:"|?*\ud800-\udfff]')
_PLAIN = re.compile(r"(?:[\w-][\w.-]{0,99}/)*[\w-][\w.-]{0,99}", re.ASCII)
_MAX_NAME_BYTES = 200


def safe_stem(stem: str) -> str:
    """A relative path like `stem` that cannot leave its folder, be hidden or be too long."""
    if _PLAIN.fullmatch(stem):
        return stem
    parts = (part.lstrip(".") for part in re.split(r"[/\\]", _UNSAFE.sub("_", stem)))
    short = (part.encode()[:_MAX_NAME_BYTES].decode(errors="ignore") for part in parts if part)
    return "/".join(short) or "_"


def spelling(stem: str) -> int:
    """Equal for names that some file system would take for the same."""
    return hash(unicodedata.normalize("NFC", stem).casefold())


def tagged(stem: str, key: str) -> str:
    """A name that only this key has."""
    return f"{stem}-{hashlib.sha256(key.encode()).hexdigest()[:12]}"


def _repeated(hashes: np.ndarray) -> set[int]:
    ordered = np.sort(hashes)
    return set(ordered[1:][ordered[1:] == ordered[:-1]].tolist())


class Plan:
    """One pass over a listing that keeps a few hashes a row, so that millions of rows fit."""

    def __init__(self, listing: Listing, destination: Path) -> None:
        self._listing = listing
        inside = os.path.join(os.path.realpath(destination), "")
        hashes, real = array("q"), RealPaths()
        for utterance in listing.utterances():
            recording = utterance.recording
            for path in recording.audio.files:
                if real(path).startswith(inside):
                    raise OutputError(f"{path}: an input may not lie in the destination")
            stem = spelling(safe_stem(recording.stem))
            name = hash(utterance.id) if utterance.id is not None else -len(hashes)
            hashes.extend((name, hash(recording), hash(recording.key), stem))
        if not hashes:
            omissions = "".join(f". {line}" for line in listing.account().omissions())
            raise CorpusError(f"{listing.path}: holds no audio{omissions}")

        ids, recordings, keys, stems = np.frombuffer(hashes, np.int64).reshape(-1, 4).T
        self._first = np.zeros(len(ids), bool)  # the rows that name a recording for the first time
        self._first[np.unique(recordings, return_index=True)[1]] = True
        self.recording_count = int(self._first.sum())
        self._contested = _repeated(stems[self._first])
        self._refuse_repeats(_repeated(ids), (u.id for u in listing.utterances()))
        self._refuse_repeats(_repeated(keys[self._first]), (r.key for r in self.recordings()))

    def _refuse_repeats(self, suspects: set[int], names: Iterator[str]) -> None:
        seen = set()
        for name in names if suspects else ():
            if name in seen and name is not None:
                raise CorpusError(f"{self._listing.path}: the id {name!r} is there twice")
            if hash(name) in suspects:
                seen.add(name)

    def recordings(self) -> Iterator[Recording]:
        """Each recording once."""
        return (u.recording for u in itertools.compress(self._listing.utterances(), self._first))

    def stem(self, recording: Recording) -> str:
        """The output's path without a suffix. Recordings that want the same all gain a tag."""
        stem = safe_stem(recording.stem)
        if self._contested and spelling(stem) in self._contested:
            return tagged(stem, recording.key)
        return stem
