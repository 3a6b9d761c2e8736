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

from tetrasim.corpus.account import CLEAN_MARK, RealPaths
from tetrasim.corpus.listing import Listing, Recording, Utterance
from tetrasim.corpus.recordings import Planned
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


def _name_of(speaker: object) -> str | None:
    return None if speaker in (None, "") else str(speaker)


def planned_from(
    rows: list[Utterance], stem: str, suffixes: list[str], by_speaker: bool
) -> Planned:
    """For all the rows of one recording."""

    def followed(speaker: object) -> str | None:
        return _name_of(speaker) if by_speaker else None

    listed = [utterance for utterance in rows if utterance.id is not None]
    speaker, segments = None, []
    if listed[1:] or any(utterance.offset is not None for utterance in listed):
        segments = [
            s._replace(speaker=followed(s.speaker), text="") for u in listed for s in u.segments
        ]
    elif listed:
        speaker = followed(listed[0].speaker)
    return Planned(rows[0].recording, stem, suffixes, speaker, segments)


def _repeated(hashes: np.ndarray) -> set[int]:
    ordered = np.sort(hashes)
    return set(ordered[1:][ordered[1:] == ordered[:-1]].tolist())


class InputGuard:
    """Refuses audio that lies in the destination."""

    def __init__(self, destination: Path) -> None:
        self._inside, self._real = os.path.join(os.path.realpath(destination), ""), RealPaths()

    def check(self, recording: Recording) -> None:
        for path in recording.audio.files:
            if self._real(path).startswith(self._inside):
                raise OutputError(f"{path}: an input may not lie in the destination")


class Plan:
    """One pass over a listing that keeps a few hashes a row, so that millions of rows fit."""

    def __init__(
        self, listing: Listing, destination: Path, *, by_speaker: bool, clean_suffix: str | None
    ) -> None:
        """`clean_suffix` is what outputs' names gain, if clean targets are written beside them."""
        self._listing, self._clean_suffix, self._by_speaker = listing, clean_suffix, by_speaker
        self.without_speaker = 0  # utterances that lack the speaker that the channel would follow
        hashes, guard = array("q"), InputGuard(destination)
        for utterance in listing.utterances():
            recording = utterance.recording
            guard.check(recording)
            if by_speaker and utterance.id is not None:
                self.without_speaker += _name_of(utterance.speaker) is None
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

        # The rows of a recording are usually neighbours. Only where they are not are they held.
        run_starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        later = ~np.repeat(self._first[run_starts], np.diff(run_starts, append=len(keys)))
        is_listed = ids != -4 * np.arange(len(ids))
        self._scattered: dict[int, list[Utterance]] = {
            k: [] for k in keys[later & is_listed].tolist()
        }
        for utterance in listing.utterances() if self._scattered else ():
            if (rows := self._scattered.get(hash(utterance.recording.key))) is not None:
                recording = rows[0].recording if rows else utterance.recording  # one will do
                rows.append(utterance._replace(recording=recording, text="", place=None, words=()))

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

    def planned(self, suffixes: list[str]) -> Iterator[Planned]:
        """Each recording once, with its segments."""
        rows = zip(self._listing.utterances(), self._first, strict=False)
        for key, run in itertools.groupby(rows, lambda row: row[0].recording.key):
            neighbours, are_new = zip(*run, strict=True)
            if not are_new[0]:
                continue
            own = self._scattered.get(hash(key)) or list(neighbours)
            yield planned_from(own, self.stem(own[0].recording), suffixes, self._by_speaker)

    def stem(self, recording: Recording) -> str:
        """The output's path without a suffix. Recordings that want the same all gain a tag."""
        stem = safe_stem(recording.stem)
        is_contested = self._contested and spelling(stem) in self._contested
        suffix = self._clean_suffix
        like_a_target = suffix is not None and (stem + suffix).lower().endswith(CLEAN_MARK)
        return tagged(stem, recording.key) if is_contested or like_a_target else stem
