"""A folder tree of audio files, with transcripts if it is laid out as LibriSpeech is."""

import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from tetrasim.audio.finding import is_audio_name, walk
from tetrasim.core.files import printable
from tetrasim.corpus.kaldi import read_table
from tetrasim.corpus.listing import Destination, Listing, Recording, Utterance, stem_of


class Folder(Listing):
    """Every audio file under a folder. Its id is that of a ``*.trans.txt``, or else its path."""

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return path.is_dir()

    def files(self) -> Iterable[Path]:
        return (self.path / utterance.place for utterance in self.utterances() if utterance.place)

    def utterances(self) -> Iterator[Utterance]:
        root = os.path.join(os.path.realpath(self.path), "")
        self._has_transcripts = False
        for prefix, names in walk(self.path):
            transcripts = [prefix + name for name in names if name.lower().endswith(".trans.txt")]
            said = {key: (text, t) for t in transcripts for key, text in read_table(self.path / t)}
            self._has_transcripts |= bool(said)
            for name in filter(is_audio_name, names):
                path, stem = prefix + name, stem_of(name)
                if stem in said:
                    text, transcript = said.pop(stem)
                    recording = Recording(stem, prefix + stem, root + path)
                    yield Utterance(stem, recording, text, stem.partition("-")[0], place=transcript)
                else:
                    key = printable(path)
                    yield Utterance(key, Recording(key, prefix + stem, root + path))
            for key, (text, transcript) in said.items():  # so that a missing file is reported
                recording = Recording(key, prefix + key, f"{root}{prefix}{key}.flac")
                yield Utterance(key, recording, text, place=transcript)

    def write(self, destination: Destination) -> None:
        if not self._has_transcripts:
            return
        transcribed = (entry for entry in destination.entries() if entry.utterance.place)
        for _, in_folder in itertools.groupby(
            transcribed, lambda e: os.path.dirname(e.utterance.place)
        ):
            by_file = sorted(in_folder, key=lambda entry: entry.utterance.place)
            for name, entries in itertools.groupby(by_file, lambda entry: entry.utterance.place):
                lines = (f"{entry.id} {entry.utterance.text}".encode() for entry in entries)
                destination.write_lines(name, sorted(lines))
        for path in self.path.glob("*.TXT"):  # speakers, chapters and the licence
            destination.copy(path, path.name)
