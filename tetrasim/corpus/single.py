"""One audio file, as a corpus."""

import os
from collections.abc import Iterator
from pathlib import Path

from tetrasim.audio.finding import is_audio_name
from tetrasim.core.files import printable
from tetrasim.corpus.listing import Listing, Recording, Utterance


class SingleFile(Listing):
    """Its id is the file's name."""

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return path.is_file() and is_audio_name(path.name)

    def utterances(self) -> Iterator[Utterance]:
        name = printable(self.path.name)
        yield Utterance(name, Recording(name, self.path.stem, os.path.abspath(self.path)))
