"""What became of a listing's input: what was read, and what was left out."""

import functools
import os
from array import array
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tetrasim.audio.finding import STATE_FOLDER, is_audio_name, walk
from tetrasim.storage.files import AnyPath, printable
from tetrasim.wording import count, first_of

MANIFEST, FAILURES, LEFT_OUT = "manifest.jsonl", "failures.jsonl", "left-out.jsonl"
CLEAN_MARK = ".clean"  # ends the name of a clean target, before the suffix of its format
_MOST_SHOWN = 20


class LeftOut(NamedTuple):
    """A file, a transcript or a column that is not in the result."""

    name: str
    reason: str


@dataclass
class Account:
    """The figures of one pass over a listing."""

    utterances: int = 0
    with_text: int = 0
    left_out: list[LeftOut] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # that were read, besides the audio

    def uses(self, path: AnyPath) -> None:
        self.files.append(os.fspath(path))

    def leave_out(self, name: str, reason: str) -> None:
        self.left_out.append(LeftOut(printable(name), reason))

    def headline(self) -> str:
        return f"Read {count(self.utterances, 'utterance')}, {self.with_text:,} with text."

    def omissions(self) -> list[str]:
        """A line for each reason, with the first names."""
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.left_out:
            by_reason.setdefault(reason, []).append(name)
        return [f"Left out ({why}): {first_of(n, _MOST_SHOWN)}" for why, n in by_reason.items()]


class Unheeded(Account):
    """For the passes after the first, which would only find the same again."""

    def uses(self, path: AnyPath) -> None:
        pass

    def leave_out(self, name: str, reason: str) -> None:
        pass


class RealPaths:
    """Spells each path in one way, however a listing reaches its folder."""

    def __init__(self) -> None:
        self._real_folder = functools.lru_cache(maxsize=1 << 16)(_real_folder)

    def __call__(self, path: str) -> str:
        folder, separator, name = path.rpartition(os.sep)
        return self._real_folder(folder + separator) + name


def _real_folder(folder: str) -> str:
    return os.path.join(os.path.realpath(folder), "")


class UsedFiles:
    """The files that a listing names, as hashes, so that millions fit."""

    def __init__(self) -> None:
        self._hashes, self._real = array("q"), RealPaths()

    def add(self, path: str) -> None:
        self._hashes.append(hash(self._real(path)))

    def name_the_others(self, folder: Path, account: Account) -> None:
        """Note each file under a folder that was not used."""
        used = np.sort(np.append(np.frombuffer(self._hashes, np.int64), 0))
        ours = (folder / STATE_FOLDER).is_dir()  # its other listings say the same as the one read
        for prefix, names in walk(folder, account.leave_out):
            inside = self._real(os.path.join(folder, prefix, ""))
            hashes = np.array([hash(inside + name) for name in names], np.int64)
            found = used[used.searchsorted(hashes).clip(max=len(used) - 1)] == hashes
            for name in (name for name, is_used in zip(names, found, strict=True) if not is_used):
                if ours and Path(name).stem.endswith(CLEAN_MARK):
                    continue
                if is_audio_name(name):
                    account.leave_out(prefix + name, "audio that no listing names")
                elif not ours:
                    account.leave_out(prefix + name, "not read as audio, text or a listing")
                elif prefix + name == FAILURES:
                    account.leave_out(f"those in {name}", "failed when this corpus was made")
