"""Where files come from and where they go: a folder on disk, or one in an object store."""

import os
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from typing import BinaryIO

from tetrasim.errors import SettingError
from tetrasim.storage.files import AnyPath, atomic_write

# `pathlib` drops one of the two slashes. A drive's letter is no scheme.
_URL = re.compile(r"([a-z][a-z0-9+.-]+):(/+)(.*)", re.IGNORECASE | re.DOTALL)


def url_of(place: AnyPath) -> str | None:
    """The URL that a user gave, if it is one."""
    text = os.fspath(place)
    if not (found := _URL.fullmatch(text)) or (found[2] == "/" and os.path.exists(found[1] + ":")):
        return None
    scheme, rest = found[1].lower(), found[3]
    if "@" in rest.partition("/")[0] or "?" in rest:  # so the message must not repeat it
        raise SettingError(
            f"this {scheme}:// URL may hold a password or a token, which would end up in "
            "manifests and logs; give credentials through fsspec's settings"
        )
    return f"file:///{rest}" if scheme == "file" else f"{scheme}://{rest}"


class Store(ABC):
    """A folder. Names are relative to it, with / between their parts."""

    def __init__(self, root: str) -> None:
        self.root = root.rstrip("/")

    def __str__(self) -> str:
        return self.root or "/"

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    @abstractmethod
    def names(self, folder: str = "") -> Iterator[str]:
        """Of all files under a folder, hidden ones too, in a fixed order."""

    @abstractmethod
    def stamp(self, name: str) -> tuple[int, str] | None:
        """A file's size, and a mark that changes with its content. None if there is no such file."""

    @abstractmethod
    def open(self, name: str) -> BinaryIO:
        """For reading and seeking."""

    @abstractmethod
    def create(self, name: str) -> AbstractContextManager[BinaryIO]:
        """A seekable file that appears whole at the end or, after an error or a kill, not at all."""

    @abstractmethod
    def remove(self, name: str) -> None:
        """It need not be there."""

    def read_range(self, name: str, start: int, count: int) -> bytes:
        with self.open(name) as file:
            file.seek(start)
            return file.read(count)

    def write(self, name: str, data: bytes) -> None:
        with self.create(name) as file:
            file.write(data)


class Disk(Store):
    """Until a file is whole it lies in `scratch`, on the same file system."""

    def __init__(self, root: AnyPath, scratch: AnyPath | None = None) -> None:
        super().__init__(os.fspath(root))
        self._scratch = scratch

    def names(self, folder: str = "") -> Iterator[str]:
        seen = set()
        for parent, folders, files in os.walk(self.path(folder), followlinks=True):
            if (real := os.path.realpath(parent)) in seen:  # a link back up
                folders.clear()
                continue
            seen.add(real)
            folders.sort()
            prefix = os.path.join(parent, "")[len(self.root) + 1 :].replace(os.sep, "/")
            yield from (prefix + name for name in sorted(files))

    def stamp(self, name: str) -> tuple[int, str] | None:
        try:
            status = os.stat(self.path(name))
        except (FileNotFoundError, NotADirectoryError):
            return None
        # Archives and `cp -p` keep the time of modification, but not that of change.
        mark = f"{status.st_mtime_ns} {status.st_ctime_ns}"
        return (status.st_size, mark) if stat.S_ISREG(status.st_mode) else None

    def open(self, name: str) -> BinaryIO:
        return open(self.path(name), "rb")

    def create(self, name: str) -> AbstractContextManager[BinaryIO]:
        return atomic_write(self.path(name), scratch=self._scratch)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.path(name))


def store_of(folder: AnyPath) -> Store:
    """For a path or a URL."""
    if not (url := url_of(folder)):
        return Disk(os.path.realpath(folder))
    if url.startswith("file://"):
        return Disk(os.path.realpath(url.removeprefix("file://")))
    from tetrasim.storage.remote import Remote

    return Remote(url)


def store_and_name(place: AnyPath) -> tuple[Store, str]:
    """The folder that a file or folder is in, and its name there."""
    if not (url := url_of(place)):
        folder, name = os.path.split(os.path.abspath(place))
        return Disk(folder), name
    folder, _, name = url.rstrip("/").rpartition("/")
    return (store_of(url), "") if folder.endswith(":/") else (store_of(folder), name)


def refuse_url(place: AnyPath) -> None:
    """For what can only be on disk, and would otherwise end up in a folder called ``s3:``."""
    if url := url_of(place):
        raise SettingError(
            f"{url}: must be on disk; only a corpus, or shards made of one, can be a URL"
        )
