"""Recognising a listing's format."""

from pathlib import Path
from typing import TypeAlias

from tetrasim.corpus.account import MANIFEST
from tetrasim.corpus.folder import Folder
from tetrasim.corpus.kaldi import Kaldi
from tetrasim.corpus.lhotse import Lhotse
from tetrasim.corpus.listing import Listing
from tetrasim.corpus.mirror import mirrored
from tetrasim.corpus.reading import Reading
from tetrasim.corpus.shards.listing import Sharded
from tetrasim.corpus.single import SingleFile
from tetrasim.corpus.state import command_of, refuse_unfinished
from tetrasim.corpus.tables.listing import Tables
from tetrasim.errors import CorpusError
from tetrasim.storage.files import AnyPath
from tetrasim.storage.stores import url_of

Source: TypeAlias = AnyPath | Listing

# Of loose files. The first that fits is taken.
FORMATS: tuple[type[Listing], ...] = (Kaldi, Lhotse, SingleFile, Tables, Folder)


def open_listing(source: Source, reading: Reading | None = None) -> Listing:
    """The corpus in a file or folder, on disk or at a URL."""
    if isinstance(source, Listing):
        return source
    path, reading = Path(source), reading or Reading()
    if (url := url_of(source)) and url.startswith("file://"):
        path, url = Path(url.removeprefix("file://")), None
    if not url:
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise CorpusError(f"{path}: a pipe or a device, but a listing is read more than once")
        refuse_unfinished(path)
    listing = Sharded.recognise(path, reading)
    if not listing and url:
        copy, mirror = mirrored(url)
        root = reading.root or (None if copy.is_dir() else copy.parent)
        listing = _loose(copy, reading._replace(root=root))
        listing.mirror = mirror
    listing = listing or _loose(path, reading)
    listing.url = url
    return listing


def _loose(path: Path, reading: Reading) -> Listing:
    if not path.exists():
        raise CorpusError(f"{path}: no such file or folder")
    if command_of(path) == "traffic":  # its other listings say the same again
        path /= MANIFEST
    for kind in FORMATS:
        if listing := kind.recognise(path, reading):
            if kind is not Tables and any(reading.columns.values()):
                raise CorpusError(f"{path}: has no table with the columns that --column names")
            return listing
    raise CorpusError(f"{path}: not a folder, an audio file, or a listing in a known format")
