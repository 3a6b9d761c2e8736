"""A loose corpus at a URL: its listings are fetched, and its audio stays where it is."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

from tetrasim.audio.finding import is_audio_name
from tetrasim.errors import CorpusError
from tetrasim.storage.stores import store_and_name, store_of

_MOST_FETCHED_BYTES = 4 << 30  # a larger file is no listing


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def mirrored(url: str) -> tuple[Path, str]:
    """A copy on disk in which audio files are empty, and the folder that stands for ``scheme://``."""
    store, name = store_and_name(url)
    names = [name]
    if not (name and store.stamp(name)):
        store = store_of(url)
        names = list(store.names())
    if not names:
        raise CorpusError(f"{url}: no such file or folder")
    top = os.path.join(os.path.realpath(tempfile.mkdtemp()), "")
    atexit.register(_remove, top, os.getpid())
    for own in names:
        copy = Path(top, store.path(own).partition("://")[2])
        if ".." in copy.parts:  # a key may be any text
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        with copy.open("wb") as file:
            if not is_audio_name(own) and (store.stamp(own) or (0,))[0] < _MOST_FETCHED_BYTES:
                with store.open(own) as remote:
                    shutil.copyfileobj(remote, file)
    return Path(top, url.partition("://")[2]), top
