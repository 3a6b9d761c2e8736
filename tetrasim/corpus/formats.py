"""Recognising a listing's format."""

from pathlib import Path

from tetrasim.core.errors import CorpusError
from tetrasim.core.files import AnyPath
from tetrasim.corpus.folder import Folder
from tetrasim.corpus.listing import Listing
from tetrasim.corpus.manifest import Manifest
from tetrasim.corpus.single import SingleFile

FORMATS: tuple[type[Listing], ...] = (Folder, Manifest, SingleFile)  # the first that fits is taken


def open_listing(source: AnyPath) -> Listing:
    """The corpus in a file or folder."""
    path = Path(source)
    if not path.exists():
        raise CorpusError(f"{path}: no such file or folder")
    for kind in FORMATS:
        if kind.recognises(path):
            return kind(path)
    raise CorpusError(f"{path}: not a corpus; give a folder or a JSONL manifest")
