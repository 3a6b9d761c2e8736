"""Finding where audio files were joined end to end, as recorders do when they append to a log."""

import os
import re
import threading
from collections.abc import Iterator
from typing import BinaryIO

from cachetools import LRUCache, cached

_CHUNK_BYTES = 1 << 20
_OGG_FIRST_PAGE = b"OggS\0\2"
_OGG_HEADER_BYTES = 27  # the last of which counts the segment sizes that follow
_FLAC_START = re.compile(rb"fLaC[\0\x80]\0\0\x22")  # the first block is always of 34 bytes
_REMEMBERED_FROM_BYTES, _MOST_REMEMBERED = 4 << 20, 10_000
_AMR_STARTS = (b"#!AMR\n", b"#!AMR-WB\n")


def read_at(file: BinaryIO, position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)


def _places(file: BinaryIO, marker: bytes) -> Iterator[int]:
    end = file.seek(0, os.SEEK_END)
    for start in range(0, end, _CHUNK_BYTES):
        chunk = read_at(file, start, min(_CHUNK_BYTES + len(marker) - 1, end - start))
        yield from (start + found.start() for found in re.finditer(re.escape(marker), chunk))


def _ogg_links(file: BinaryIO) -> Iterator[int]:
    """Streams that play together have their first pages in a row. Any other begins a new link."""
    following = None
    for start in _places(file, _OGG_FIRST_PAGE):
        if start != following:
            yield start
        count = int.from_bytes(read_at(file, start + _OGG_HEADER_BYTES - 1, 1))
        following = start + _OGG_HEADER_BYTES + count + sum(file.read(count))


def declared_bytes(head: bytes) -> int | None:
    """The size of the WAV, AIFF or AU file that begins with these 12 bytes, by its own word."""
    if head[:4] == b"RIFF" and head[8:12] == b"WAVE":
        return 8 + int.from_bytes(head[4:8], "little")
    if head[:4] == b"FORM" and head[8:11] == b"AIF":
        return 8 + int.from_bytes(head[4:8])
    if head[:4] == b".snd":
        return int.from_bytes(head[4:8]) + int.from_bytes(head[8:12])
    return None


def _sized_files(file: BinaryIO) -> Iterator[int]:
    start = 0
    while size := declared_bytes(read_at(file, start, 12)):
        yield start
        start += size


def _searched_starts(file: BinaryIO, head: bytes) -> list[int]:
    """Where each part begins that has a header of its own. MPEG audio needs none, and is one part."""
    if head.startswith(_OGG_FIRST_PAGE):
        return list(_ogg_links(file))
    if _FLAC_START.match(head):
        return [at for at in _places(file, b"fLaC") if _FLAC_START.match(read_at(file, at, 8))]
    if head.startswith(_AMR_STARTS):
        return list(_places(file, head[: head.index(b"\n") + 1]))
    return list(_sized_files(file)) or [0]


def _identity(file: BinaryIO, _: bytes) -> tuple[int, ...]:
    status = os.fstat(file.fileno())
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


_remembered_starts = cached(LRUCache(_MOST_REMEMBERED), _identity, threading.Lock())(
    _searched_starts
)


def part_starts(file: BinaryIO, head: bytes) -> list[int]:
    """Where each joined file begins. A large one is searched once, since its segments reopen it."""
    status = os.fstat(file.fileno())
    has_name = status.st_nlink > 0  # a temporary file is not met again
    if has_name and status.st_size >= _REMEMBERED_FROM_BYTES:
        return _remembered_starts(file, head)
    return _searched_starts(file, head)
