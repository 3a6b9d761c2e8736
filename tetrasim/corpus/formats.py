"""Recognising a listing's format."""

from pathlib import Path

from tetrasim.core.errors import CorpusError
from tetrasim.core.files import AnyPath
from tetrasim.corpus.folder import Folder
from tetrasim.corpus.kaldi import Kaldi
from tetrasim.corpus.lhotse import Lhotse
from tetrasim.corpus.listing import Listing
from tetrasim.corpus.manifest import Manifest
from tetrasim.corpus.single import SingleFile
from tetrasim.corpus.tables import AudioFolder, CommonVoice

# The first that fits is taken.
FORMATS: tuple[type[Listing], ...] = (
    Kaldi,
    Lhotse,
    CommonVoice,
    AudioFolder,
    Manifest,
    Folder,
    SingleFile,
)


def open_listing(source: AnyPath, *, allow_shell: bool = False) -> Listing:
    """The corpus in a file or folder."""
    path = Path(source)
    if not path.exists():
        raise CorpusError(f"{path}: no such file or folder")
    for kind in FORMATS:
        if kind.recognises(path):
            return kind(path, allow_shell)
    raise CorpusError(f"{path}: not a folder, an audio file, or a listing in a known format")
