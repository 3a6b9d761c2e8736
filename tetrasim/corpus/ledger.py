"""Which files of a destination we wrote. Only those are ever replaced or removed.

A file is noted before it appears, so that a kill leaves none unaccounted for. Audio is ours by
its name. A listing, which people do correct by hand, is ours only while it is as we wrote it.
"""

import functools
import hashlib
import os
import weakref
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from tetrasim.audio.finding import STATE_FOLDER
from tetrasim.errors import OutputError
from tetrasim.storage.files import atomic_write


def _as_lines(lines: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(line) + b"\n" for line in lines)


def _whole_lines(data: bytes) -> list[str]:
    return [os.fsdecode(line) for line in data.split(b"\n")[:-1]]  # a full disk may cut the last


def _remove(root: Path, name: str) -> None:
    """Remove a file, and the folders that this leaves empty."""
    path = root / name
    if not Path(os.path.realpath(path.parent)).is_relative_to(root):
        return
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
        path.unlink()
    with suppress(OSError):
        while (path := path.parent) != root:
            with suppress(FileNotFoundError):
                path.rmdir()


def foreign(path: object) -> OutputError:
    return OutputError(f"{path}: is in the way, and tetrasim did not write it; move it elsewhere")


class AudioLedger:
    """Each process appends names to a ``written-*.txt`` of its own."""

    def __init__(self, root: Path) -> None:
        self._root, self._folder = root, root / STATE_FOLDER
        self._known: set[int] = set()
        self._bytes_read: dict[Path, int] = {}

    def _files(self) -> list[Path]:
        return list(self._folder.glob("written-*.txt"))

    def _new_file(self) -> Path:
        return self._folder / f"written-{os.urandom(8).hex()}.txt"

    @functools.cached_property
    def _own(self) -> BinaryIO:
        file = self._new_file().open("ab")  # opening it for each name would slow short files
        weakref.finalize(self, file.close)
        return file

    def note(self, names: Iterable[str]) -> None:
        self._own.write(_as_lines(names))
        self._own.flush()

    def __contains__(self, name: str) -> bool:
        for path in () if hash(name) in self._known else self._files():
            with suppress(FileNotFoundError), open(path, "rb") as file:
                file.seek(start := self._bytes_read.get(path, 0))
                data = file.read()
                self._bytes_read[path] = start + data.rfind(b"\n") + 1
                self._known.update(map(hash, _whole_lines(data)))
        return hash(name) in self._known

    def _names(self, files: list[Path]) -> Iterator[str]:
        return (name for path in files for name in _whole_lines(path.read_bytes()))

    def keep_only(self, hashes: Container[int]) -> None:
        """Remove, and then forget, each file whose name has none of these hashes."""
        files = self._files()
        stale = [name for name in self._names(files) if hash(name) not in hashes]
        for name in stale:
            _remove(self._root, name)
        if stale:
            kept = (name for name in self._names(files) if hash(name) in hashes)
            self._new_file().write_bytes(_as_lines(kept))
            for path in files:
                path.unlink()


class ListingLedger:
    """``listings.txt`` has a hash and a name for each version. Use it under the job's lock."""

    def __init__(self, root: Path) -> None:
        self._root, self._path = root, root / STATE_FOLDER / "listings.txt"
        self._versions: dict[str, set[str]] = {}
        for line in _whole_lines(self._path.read_bytes()) if self._path.exists() else ():
            digest, _, name = line.partition(" ")
            self._versions.setdefault(name, set()).add(digest)

    def check(self, name: str) -> None:
        """Refuse a name under which there is a file of someone else's."""
        if not os.path.lexists(path := self._root / name):
            return
        if name not in self._versions or not path.is_file():
            raise foreign(path)
        if path.stat().st_size and digest_of(path) not in self._versions[name]:
            raise OutputError(
                f"{path}: was edited after tetrasim wrote it; move it elsewhere to have it made anew"
            )

    def check_all(self) -> None:
        for name in self._versions:
            self.check(name)

    def note(self, name: str, digest: str) -> None:
        with open(self._path, "ab") as file:
            file.write(_as_lines([f"{digest} {name}"]))
        self._versions.setdefault(name, set()).add(digest)

    def keep_only(self, digests: dict[str, str], scratch: Path) -> None:
        """Remove, and then forget, all listings but these. A killed run's half file stays in `scratch`."""
        for name in self._versions.keys() - digests.keys():
            self.check(name)
            _remove(self._root, name)
        self._versions = {name: {digest} for name, digest in digests.items()}
        with atomic_write(self._path, scratch=scratch) as file:
            file.write(_as_lines(f"{digest} {name}" for name, digest in digests.items()))


def digest_of(file: Path | str) -> str:
    with open(file, "rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()
