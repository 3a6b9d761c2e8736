"""Reading and writing tar files, one member after the other. Nothing is ever unpacked by its name."""

import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

from tetrasim.corpus.audio import Audio, Member
from tetrasim.corpus.shards.base import (
    MOST_ROW_BYTES,
    TOO_LARGE,
    Format,
    as_damage,
    is_gzip,
    writing,
)
from tetrasim.errors import CorpusError
from tetrasim.storage.files import printable
from tetrasim.storage.stores import Store

SUFFIXES = (".tar", ".tar.gz", ".tgz")
_MOST_HEADER_BYTES = 1 << 20  # of a long name, or of extended attributes


class _Strict(tarfile.TarInfo):
    """tarfile would take a missing or damaged header for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        start = archive.fileobj.tell()
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":  # zeros, as a whole archive ends with
                raise
            raise OSError(f"{error} at byte {start:,}") from None


class _Headers:
    """The file as tarfile sees it, which is for headers only."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.seek, self.tell = file, file.seek, file.tell

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _MOST_HEADER_BYTES:
            raise OSError(f"a header of {size:,} bytes")
        return self._file.read(size)


class Entry(NamedTuple):
    """A member. `data` is None if it was not asked for, or if there is a `problem`."""

    info: tarfile.TarInfo
    audio: Audio
    data: bytes | None
    problem: str

    @property
    def name(self) -> str:
        return self.info.name


def _problem(info: tarfile.TarInfo) -> str:
    if info.name.startswith(("/", "\\")) or ".." in info.name.replace("\\", "/").split("/"):
        return "has a name that leads out of its folder"
    if not info.isdir() and (not info.isreg() or info.issparse()):
        return "is a link or a special file"
    return TOO_LARGE if not 0 <= info.size <= MOST_ROW_BYTES else ""


def entries(source: Format, name: str, wanted: Any = lambda _: True) -> Iterator[Entry]:
    """Each member, with its bytes if `wanted` says so of its name."""
    path = source.store.path(name)
    with source.reading_of(name) as file, as_damage(path, tarfile.TarError, ValueError):
        archive: Any = tarfile.TarFile(fileobj=_Headers(file), tarinfo=_Strict)  # type: ignore[arg-type]
        number = 0
        while info := archive.next():
            archive.members.clear()  # or it would keep them all
            problem, data = _problem(info), None
            if not problem and info.isreg() and wanted(info.name):
                file.seek(info.offset_data)
                if len(data := file.read(info.size)) < info.size:
                    raise CorpusError(f"{path}: is cut short in {printable(info.name)}")
            # A packed archive has no bytes at which a member could be found again.
            member = Member(
                printable(info.name), number=number if is_gzip(name) else None, problem=problem
            )
            packed = None if is_gzip(name) else (info.offset_data, info.size)
            yield Entry(info, source.audio(name, member, packed), data, problem)
            number += 1
        while is_gzip(name) and file.read(_MOST_HEADER_BYTES):  # its checksum comes last
            pass


class TarWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def add(self, name: str, data: bytes, like: tarfile.TarInfo | None = None) -> None:
        """A member with the kind, the mode and the time of another."""
        info = tarfile.TarInfo(name)
        info.size = len(data)
        if like:
            info.mode, info.mtime = like.mode, int(like.mtime)
            info.type = tarfile.DIRTYPE if like.isdir() else tarfile.REGTYPE
        self._file.write(info.tobuf(encoding="utf-8"))
        self._file.write(data)
        self._file.write(bytes(-len(data) % tarfile.BLOCKSIZE))


@contextmanager
def new_tar(target: Store, name: str) -> Iterator[TarWriter]:
    with writing(target, name) as file:
        yield TarWriter(file)
        file.write(bytes(2 * tarfile.BLOCKSIZE))
