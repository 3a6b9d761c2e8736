"""Writing files safely, and noticing when files change."""

import functools
import hashlib
import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias, TypeVar

from cachetools import LRUCache, cached

from tetrasim.errors import OutputError

AnyPath: TypeAlias = str | os.PathLike[str]
T = TypeVar("T")
_CACHE_BYTES = 256 << 20


@contextmanager
def atomic_write(path: AnyPath, *, scratch: AnyPath | None = None) -> Iterator[BinaryIO]:
    """Open a file that appears, in a folder made if need be, only when it is whole.

    Until then it has a hidden name beside `path`, or lies in `scratch` on the same file system.
    """
    if scratch is None and os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as device:  # renaming would replace /dev/null or a named pipe
            yield device
        return
    if scratch is None and os.path.islink(path):  # such as /dev/stdout, which must stay a link
        path = os.path.realpath(path)
    folder = os.path.dirname(path) or "."
    partial = os.path.join(scratch or folder, f".{os.urandom(8).hex()}.partial")
    try:
        if not os.path.isdir(folder):
            os.makedirs(folder, exist_ok=True)
        with open(partial, "xb") as file:
            yield file
        os.replace(partial, path)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(partial)
        if isinstance(error, OSError) and error.filename in (None, partial):
            error.filename = os.fspath(path)
        raise


def protect_inputs(output: AnyPath, *inputs: Iterable[AnyPath | None]) -> None:
    """Refuse an output that is one of the inputs, by any name."""
    if os.path.isfile(output):
        for source in filter(None, itertools.chain(*inputs)):
            if os.path.exists(source) and os.path.samefile(source, output):
                raise OutputError(f"{output}: is also an input, which is never overwritten")


def user_folder() -> Path:
    """Where tetrasim keeps what belongs to the user and to no project."""
    from platformdirs import user_data_dir

    return Path(os.environ.get("TETRASIM_DATA_DIR") or user_data_dir("tetrasim"))


def stamp(path: AnyPath) -> tuple[int, int]:
    """A file's size and time of change."""
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def digest_files(paths: Iterable[AnyPath]) -> str:
    """A hash of the files' contents."""
    return _digest(tuple((os.fspath(path), stamp(path)) for path in paths))


@functools.lru_cache(maxsize=8)
def _digest(stamped: tuple[tuple[str, object], ...]) -> str:
    total = hashlib.sha256()
    for path, _ in stamped:
        with open(path, "rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def cached_until_changed(read: Callable[..., T]) -> Callable[..., T]:
    """Remember what `read(path, ...)` gives, while the file stays the same and there is room."""
    cache: Any = LRUCache(_CACHE_BYTES, lambda value: getattr(value, "nbytes", 0) + (1 << 16))
    remembered = cached(cache, lock=threading.Lock())(lambda _, *arguments: read(*arguments))

    @functools.wraps(read)
    def read_once(path: Path, *arguments: object) -> T:
        return remembered(stamp(path), path, *arguments)

    return read_once


def printable(name: str) -> str:
    """A file's name with any bytes that are not UTF-8 spelled out."""
    return os.fsencode(name).decode(errors="backslashreplace")


def read_bytes(path: AnyPath) -> bytes:
    """All of a file, or of standard input if the path is ``-``."""
    return sys.stdin.buffer.read() if os.fspath(path) == "-" else Path(path).read_bytes()


def write_bytes(path: AnyPath, data: bytes) -> None:
    """Write a file atomically, or standard output if the path is ``-``."""
    if os.fspath(path) == "-":
        with open(sys.stdout.fileno(), "wb", closefd=False) as pipe:  # buffered: no short writes
            pipe.write(data)
    else:
        with atomic_write(path) as file:
            file.write(data)
