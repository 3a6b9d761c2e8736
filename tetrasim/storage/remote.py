"""A folder at a URL, through fsspec. Nothing here renames or locks, since object stores cannot."""

import errno
import io
import logging
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, TypeVar

from tetrasim.errors import NotInstalledError, StoreError, describe
from tetrasim.storage.stores import Store

T = TypeVar("T")
INSTALL = 'pip install ".[shards]" in the tetrasim folder'
PATIENCE_SECONDS = 300  # with a store that has answered before
_LONGEST_WAIT_SECONDS = 10
_READ_BYTES, _PART_BYTES = 4 << 20, 16 << 20
# Each library has errors of its own, and their names are all that they share.
_PASSING = re.compile("Connect|Timeout|Payload|IncompleteRead|HTTPClientError|ResponseStreaming")
_BUSY = (errno.EBUSY, errno.EAGAIN, errno.EIO, getattr(errno, "EREMOTEIO", errno.EIO))
_SECRETS = re.compile(r"(?<=//)[^/\s]*@|\?[^\s\"']*")
_MARKS = (
    "ETag",
    "etag",
    "md5Hash",
    "generation",
    "mtime",
    "LastModified",
    "last_modified",
    "created",
)
_answered: set[str] = set()  # schemes


def _may_pass(error: Exception) -> bool:
    is_busy = isinstance(error, OSError) and error.errno in _BUSY
    return is_busy or any(_PASSING.search(kind.__name__) for kind in type(error).__mro__)


class _Ranges(io.RawIOBase):
    """A file that is fetched piece by piece, so that a broken connection costs only one."""

    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self._size, self._fetch, self._position = size, fetch, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        end = min(self._position + len(buffer), self._size)
        data = self._fetch(self._position, end) if end > self._position else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class Remote(Store):
    """It holds only its URL. Credentials and addresses come from fsspec's own settings."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_has_answered": self._scheme in _answered}  # for workers elsewhere

    _has_answered = False

    @property
    def _scheme(self) -> str:
        return self.root.partition(":")[0]

    def _located(self, name: str) -> tuple[Any, str]:
        """fsspec keeps one file system for each process."""
        try:
            from fsspec.core import url_to_fs

            return url_to_fs(self.path(name), use_listings_cache=False)
        except ImportError as error:
            raise NotInstalledError(f"{self}: {describe(error)}; {INSTALL}") from None
        except ValueError as error:
            raise StoreError(f"{self}: {describe(error)}") from None

    def _do(self, name: str, action: Callable[[Any, str], T]) -> T:
        """Try until the store is back, if it seems to be away for a while."""
        system, path = self._located(name)
        is_known = self._has_answered or self._scheme in _answered
        deadline, wait = time.monotonic() + PATIENCE_SECONDS * is_known, 0.5
        while True:
            try:
                result = action(system, path)
            except FileNotFoundError:
                _answered.add(self._scheme)
                raise FileNotFoundError(errno.ENOENT, "no such file", self.path(name)) from None
            except Exception as error:  # those of the store's library can be of any kind
                reason = f"{self.path(name)}: {_SECRETS.sub('', describe(error))}"
                if not _may_pass(error) or time.monotonic() >= deadline:
                    raise StoreError(reason) from None
                if wait < 1:
                    logging.getLogger("tetrasim").warning("%s; trying again", reason)
                time.sleep(wait)
                wait = min(2 * wait, _LONGEST_WAIT_SECONDS)
            else:
                _answered.add(self._scheme)
                return result

    def names(self, folder: str = "") -> Iterator[str]:
        root = self._located("")[1].rstrip("/") + "/"
        with suppress(FileNotFoundError):
            found = self._do(folder, lambda system, path: system.find(path))
            yield from sorted(
                p.removeprefix(root) for p in found if p.startswith(root) and p[-1] != "/"
            )

    def stamp(self, name: str) -> tuple[int, str] | None:
        try:
            info = self._do(name, lambda system, path: system.info(path))
        except FileNotFoundError:
            return None
        mark = next((str(info[key]) for key in _MARKS if info.get(key)), "")
        return (info["size"] or 0, mark) if info["type"] == "file" else None

    def open(self, name: str) -> BinaryIO:
        if not (stamp := self.stamp(name)):
            raise FileNotFoundError(errno.ENOENT, "no such file", self.path(name))

        def fetch(start: int, end: int) -> bytes:
            return self._do(name, lambda system, path: system.cat_file(path, start=start, end=end))

        return io.BufferedReader(_Ranges(stamp[0], fetch), _READ_BYTES)

    def read_range(self, name: str, start: int, count: int) -> bytes:
        return self._do(
            name, lambda system, path: system.cat_file(path, start=start, end=start + count)
        )

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        """It is made in TMPDIR, so that an upload can begin again."""

        def upload(system: Any, path: str) -> None:
            spool.seek(0)
            # Closing would otherwise publish whatever had been sent before an error.
            file = system.open(path, "wb", block_size=_PART_BYTES, autocommit=False)
            try:
                with file:
                    shutil.copyfileobj(spool, file, _READ_BYTES)
                file.commit()
            except BaseException:
                with suppress(Exception):
                    file.discard()
                raise

        with tempfile.TemporaryFile() as spool:
            yield spool
            self._do(name, upload)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._do(name, lambda system, path: system.rm_file(path))
