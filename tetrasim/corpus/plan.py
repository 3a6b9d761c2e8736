"""Checking a whole listing, and giving each recording an output of its own."""

import hashlib
import itertools
import os
import re
import sys
import unicodedata
from array import array
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tetrasim.corpus.account import CLEAN_MARK, RealPaths
from tetrasim.corpus.listing import Listing, Recording, Utterance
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

    def __init__(
        self, listing: Listing, destination: Path, *, by_speaker: bool, clean_suffix: str | None
    ) -> None:
        """`clean_suffix` is what outputs' names gain, if clean targets are written beside them."""
        self._listing, self._clean_suffix = listing, clean_suffix
        self._speakers: dict[int, str | None] = {}  # by the hash of a recording's key
        inside = os.path.join(os.path.realpath(destination), "")
        hashes, real = array("q"), RealPaths()
        for utterance in listing.utterances():
            recording = utterance.recording
            for path in recording.audio.files:
                if real(path).startswith(inside):
                    raise OutputError(f"{path}: an input may not lie in the destination")
            if by_speaker and utterance.id is not None:
                self._note_speaker(utterance)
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

    def _note_speaker(self, utterance: Utterance) -> None:
        key, speaker = hash(utterance.recording.key), utterance.speaker
        name = None if speaker in (None, "") else sys.intern(str(speaker))
        if self._speakers.setdefault(key, name) != name:
            self._speakers[key] = None

    def speaker(self, recording: Recording) -> str | None:
        """Who speaks in it, if that matters to the channel and is one known person."""
        return self._speakers.get(hash(recording.key))

    @property
    def without_speaker(self) -> int:
        """How many recordings lack the speaker that the channel would follow."""
        return sum(name is None for name in self._speakers.values())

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
        is_contested = self._contested and spelling(stem) in self._contested
        suffix = self._clean_suffix
        like_a_target = suffix is not None and (stem + suffix).lower().endswith(CLEAN_MARK)
        return tagged(stem, recording.key) if is_contested or like_a_target else stem
