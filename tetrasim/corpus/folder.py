"""A folder tree of audio files."""

import os
from collections.abc import Iterator
from pathlib import Path

from tetrasim.audio.finding import is_audio_name, walk
from tetrasim.core.files import printable
from tetrasim.corpus.listing import Listing, Recording, Utterance, stem_of


class Folder(Listing):
    """Every audio file under a folder. An id is the path from there."""

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return path.is_dir()

    def utterances(self) -> Iterator[Utterance]:
        root = os.path.join(os.path.realpath(self.path), "")
        for prefix, names in walk(self.path):
            for name in filter(is_audio_name, names):
                path = prefix + name
                yield Utterance(
                    printable(path), Recording(printable(path), stem_of(path), root + path)
                )
