"""A folder tree of audio files, with transcripts beside them or as LibriSpeech has them."""

import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tetrasim.audio.finding import is_audio, walk
from tetrasim.corpus.account import Account
from tetrasim.corpus.audio import Audio
from tetrasim.corpus.kaldi import read_table
from tetrasim.corpus.listing import Destination, Listing, Recording, Utterance, stem_of
from tetrasim.corpus.reading import Reading
from tetrasim.errors import CorpusError
from tetrasim.storage.files import printable
from tetrasim.storage.text import read_lines

_OWN_TEXT_SUFFIXES = (".normalized.txt", ".txt", ".lab")
_TIMES = re.compile(
    r"\d+(\.\d+)?\s+(\d{4,}|\d+\.\d+)(\s|$)"
)  # TIMIT's, HTK's and Audacity's labels


class _Transcript(NamedTuple):
    """Where an utterance's text is."""

    shared: str = ""  # the path of a chapter's file
    own_suffix: str = ""  # or what follows the stem of the audio's name


def _one_sentence(path: Path) -> str | None:
    """The text of a file that has one line, without times."""
    lines = [line for _, line in itertools.islice(read_lines(path), 2)]
    return None if lines[1:] or _TIMES.match("".join(lines)) else "".join(lines)


class Folder(Listing):
    """Every audio file under a folder. Its id is that of a ``*.trans.txt``, or else its path."""

    _has_chapters = False

    @classmethod
    def recognise(cls, path: Path, reading: Reading) -> Listing | None:
        return cls(path, reading) if path.is_dir() else None

    def _chapters(
        self, prefix: str, names: list[str], account: Account
    ) -> dict[str, tuple[str, _Transcript]]:
        said: dict[str, tuple[str, _Transcript]] = {}
        for name in (prefix + name for name in names if name.lower().endswith(".trans.txt")):
            account.uses(self.path / name)
            self._has_chapters = True
            for key, text in read_table(self.path / name):
                if key in said:
                    raise CorpusError(f"{self.path / name}: the id {key!r} is there twice")
                said[key] = text, _Transcript(shared=name)
        return said

    def _read(self, account: Account) -> Iterator[Utterance]:
        root = os.path.join(os.path.realpath(self.path), "")
        for prefix, names in walk(self.path):
            folder, said = self.path / prefix, self._chapters(prefix, names, account)
            texts = {n.lower(): n for n in names if n.lower().endswith(_OWN_TEXT_SUFFIXES)}
            for name in (name for name in names if is_audio(folder, name)):
                stem, audio = stem_of(name), Audio(root + prefix + name)
                if stem in said:
                    text, place = said.pop(stem)
                    recording = Recording(stem, prefix + stem, audio)
                    yield Utterance(stem, recording, text, stem.partition("-")[0], place=place)
                    continue
                key = printable(prefix + name)
                utterance = Utterance(key, Recording(key, prefix + stem, audio))
                yield (
                    _with_own_text(utterance, folder, stem, texts, account) if texts else utterance
                )
            for key, (text, place) in said.items():  # so that a missing file is reported
                recording = Recording(key, prefix + key, Audio(f"{root}{prefix}{key}.flac"))
                yield Utterance(key, recording, text, place=place)
        for path in self._about():
            account.uses(path)

    def _about(self) -> list[Path]:
        """LibriSpeech's speakers, chapters and licence."""
        return sorted(self.path.glob("*.TXT")) if self._has_chapters else []

    def write(self, destination: Destination) -> None:
        if not self.account().files:
            return
        transcribed = (entry for entry in destination.entries() if entry.utterance.place)
        for _, in_folder in itertools.groupby(
            transcribed, lambda e: os.path.dirname(e.output.path)
        ):
            lines: dict[str, list[bytes]] = {}
            for entry in in_folder:
                shared, own_suffix = entry.utterance.place
                line = f"{entry.id} {entry.utterance.text}" if shared else entry.utterance.text
                name = shared or stem_of(entry.output.path) + own_suffix
                lines.setdefault(name, []).append(line.encode())
            for name, own in lines.items():
                destination.write_lines(name, sorted(own))
        for path in self._about():
            destination.copy(path, path.name)


def _with_own_text(
    utterance: Utterance, folder: Path, stem: str, texts: dict[str, str], account: Account
) -> Utterance:
    """`texts` has the names of the folder's text files, under their spelling in lower case."""
    for suffix in _OWN_TEXT_SUFFIXES:
        name = texts.get(stem.lower() + suffix, "")
        if name.startswith(stem) and name and (text := _one_sentence(folder / name)) is not None:
            account.uses(folder / name)
            return utterance._replace(text=text, place=_Transcript(own_suffix=name[len(stem) :]))
    return utterance
