"""Recognising a listing's format."""

from pathlib import Path
from typing import TypeAlias

from tetrasim.corpus.account import MANIFEST
from tetrasim.corpus.folder import Folder
from tetrasim.corpus.kaldi import Kaldi
from tetrasim.corpus.lhotse import Lhotse
from tetrasim.corpus.listing import Listing
from tetrasim.corpus.reading import Reading
from tetrasim.corpus.single import SingleFile
from tetrasim.corpus.state import command_of, refuse_unfinished
from tetrasim.corpus.tables.listing import Tables
from tetrasim.errors import CorpusError
from tetrasim.storage.files import AnyPath

Source: TypeAlias = AnyPath | Listing

# The first that fits is taken.
FORMATS: tuple[type[Listing], ...] = (Kaldi, Lhotse, SingleFile, Tables, Folder)


def open_listing(source: Source, reading: Reading | None = None) -> Listing:
    """The corpus in a file or folder."""
    if isinstance(source, Listing):
        return source
    path, reading = Path(source), reading or Reading()
    if not path.exists():
        raise CorpusError(f"{path}: no such file or folder")
    if not (path.is_file() or path.is_dir()):
        raise CorpusError(f"{path}: a pipe or a device, but a listing is read more than once")
    refuse_unfinished(path)
    if command_of(path) == "traffic":  # its other listings say the same again
        path /= MANIFEST
    for kind in FORMATS:
        if listing := kind.recognise(path, reading):
            if kind is not Tables and any(reading.columns.values()):
                raise CorpusError(f"{path}: has no table with the columns that --column names")
            return listing
    raise CorpusError(f"{path}: not a folder, an audio file, or a listing in a known format")
