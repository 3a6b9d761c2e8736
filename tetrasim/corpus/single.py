"""One audio file, as a corpus."""

import os
from collections.abc import Iterator
from pathlib import Path

from tetrasim.audio.finding import is_audio
from tetrasim.corpus.account import Account
from tetrasim.corpus.audio import Audio
from tetrasim.corpus.listing import Listing, Recording, Utterance
from tetrasim.corpus.reading import Reading
from tetrasim.storage.files import printable


class SingleFile(Listing):
    """Its id is the file's name."""

    @classmethod
    def recognise(cls, path: Path, reading: Reading) -> Listing | None:
        return cls(path, reading) if path.is_file() and is_audio(path.parent, path.name) else None

    def _read(self, account: Account) -> Iterator[Utterance]:
        name, audio = printable(self.path.name), Audio(os.path.abspath(self.path))
        yield Utterance(name, Recording(name, self.path.stem, audio))
