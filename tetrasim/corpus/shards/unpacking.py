"""Single members of shards that can be read only from their start: Parquet's groups, and packed tars."""

import os
import tempfile
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from cachetools import LRUCache

from tetrasim.corpus.audio import Member
from tetrasim.corpus.reading import Reading
from tetrasim.corpus.shards import tars
from tetrasim.corpus.shards.parquet import Parquet
from tetrasim.corpus.shards.webdataset import WebDataset
from tetrasim.errors import AudioError
from tetrasim.storage.stores import store_and_name

_KEPT_BYTES, _MOST_KEPT = 4 << 30, 200  # in TMPDIR, by each process


class _Unpacked(NamedTuple):
    """Files back to back, and where each begins and the last ends."""

    file: BinaryIO
    starts: list[int]


def _weight(unpacked: _Unpacked) -> int:
    return min(max(unpacked.starts[-1], _KEPT_BYTES // _MOST_KEPT), _KEPT_BYTES)


_kept: LRUCache[object, _Unpacked] = LRUCache(_KEPT_BYTES, _weight)


def _files(path: str, member: Member) -> Iterator[bytes]:
    store, name = store_and_name(path)
    if member.column:
        return Parquet(store, Reading({"audio": member.column})).files_of_group(name, member.group)
    return (entry.data or b"" for entry in tars.entries(WebDataset(store, Reading()), name))


def member_bytes(path: str, member: Member, stamp: object) -> bytes:
    """The first call unpacks its neighbours too, since they are likely to be wanted next."""
    key = os.getpid(), path, stamp, member.column, member.group  # a forked file shares its position
    if key not in _kept:
        unpacked = _Unpacked(tempfile.TemporaryFile(), [0])  # noqa: SIM115
        for data in _files(path, member):
            unpacked.starts.append(unpacked.starts[-1] + unpacked.file.write(data))
        unpacked.file.flush()
        _kept[key] = unpacked
    file, starts = _kept[key]
    assert member.number is not None
    if member.number + 1 >= len(starts):
        raise AudioError(f"{path}: changed while it was read")
    file.seek(starts[member.number])
    return file.read(starts[member.number + 1] - starts[member.number])
