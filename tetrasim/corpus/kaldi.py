"""Kaldi data directories."""

import collections
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from tetrasim.audio.finding import Locator
from tetrasim.core.errors import CorpusError, naming
from tetrasim.core.text import read_lines
from tetrasim.corpus.listing import Destination, Entry, Listing, Recording, Utterance, seconds

# These describe the old audio or its features, or are made anew.
_LEFT_OUT = re.compile(
    r".*\.(scp|ark)|.*2num_frames|frame_shift|segments|spk2utt|utt2spk|.*2dur|manifest\.jsonl|failures\.jsonl"
)
_OWN = re.compile(r"wav\.scp|segments|text|(utt|spk|reco)2\w+")
_COPIED = ("stm", "glm", "ctm", "rttm")
_SIDES = {"A": 0, "B": 1, "1": 0, "2": 1}


def read_table(path: Path) -> Iterator[tuple[str, str]]:
    """Each line's first word and the rest of it. A missing file has no lines."""
    for _, line in read_lines(path) if path.is_file() else ():
        key, *rest = line.split(None, 1)
        yield key, "".join(rest)


class _Lookup:
    """Finds each key of a table once, holding only the lines that are out of order."""

    def __init__(self, path: Path) -> None:
        self._lines, self._passed = read_table(path), dict[str, str]()

    def pop(self, wanted: str) -> str | None:
        if wanted in self._passed:
            return self._passed.pop(wanted)
        for key, value in self._lines:
            if key == wanted:
                return value
            self._passed[key] = value
        return None


class Kaldi(Listing):
    """A folder with ``wav.scp``, or that file."""

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return path.name == "wav.scp" or (path / "wav.scp").is_file()

    def files(self) -> Iterable[Path]:
        return (path for path in self.folder.iterdir() if _OWN.fullmatch(path.name))

    def _recordings(self) -> Iterator[tuple[str, Recording]]:
        # Kaldi's paths start where its recipe runs, which is usually above the data directory.
        locate = Locator([Path(), self.folder, *self.folder.resolve().parents[:3]])
        sides = dict(read_table(self.folder / "reco2file_and_channel"))
        uses = (
            collections.Counter(s for _, s in read_table(self.folder / "wav.scp")) if sides else {}
        )
        for key, source in read_table(self.folder / "wav.scp"):
            if source.endswith("|"):
                with naming(f"{self.folder / 'wav.scp'}, {key}"):
                    yield key, self.from_command(key, source[:-1].strip(), locate)
            elif not source or "\0" in source:
                raise CorpusError(f"{self.folder / 'wav.scp'}: {key} has no path or command")
            else:
                side = _SIDES.get(sides.get(key, "")[-1:]) if uses.get(source, 0) > 1 else None
                yield key, Recording(key, f"audio/{key}", locate(source), side)

    def _segments(self) -> Iterator[Utterance]:
        recordings: dict[str, Recording] = {}
        for key, recording in self._recordings():
            if recordings.setdefault(key, recording) is not recording:
                raise CorpusError(f"{self.folder / 'wav.scp'}: the id {key!r} is there twice")
        for key, line in read_table(self.folder / "segments"):
            where = f"{self.folder / 'segments'}, {key}:"
            source, *times = line.split() or [""]
            if len(times) not in (2, 3) or not "".join(times[2:] or "0").isdecimal():
                raise CorpusError(f"{where} expected a recording, a start and an end")
            if source not in recordings:
                raise CorpusError(f"{where} the recording {source} is not in wav.scp")
            recording = recordings[source]
            start = seconds(times[0], f"{where} the start")
            if times[2:]:
                name = f"{source}-{times[2]}"
                recording = recording._replace(
                    key=name, stem=f"audio/{name}", audio_channel=int(times[2])
                )
            duration = None
            if not re.fullmatch(r"-1(\.0*)?", times[1]):  # which means the end of the recording
                duration = round(seconds(times[1], f"{where} the end") - start, 9)
                if duration <= 0:
                    raise CorpusError(f"{where} does not end after its start")
            yield Utterance(key, recording, offset=start, duration=duration, place=source)

    def utterances(self) -> Iterator[Utterance]:
        texts = _Lookup(self.folder / "text")
        speakers = _Lookup(self.folder / "utt2spk")
        whole = (Utterance(key, recording, place=key) for key, recording in self._recordings())
        for u in self._segments() if (self.folder / "segments").is_file() else whole:
            yield u._replace(
                text=" ".join((texts.pop(u.id) or "").split()), speaker=speakers.pop(u.id)
            )

    def write(self, destination: Destination) -> None:
        def write(name: str, rows: Iterable[tuple[str, object]]) -> None:
            # Kaldi wants the order of `LC_ALL=C sort`.
            lines = (
                f"{key} {value}".rstrip().encode(errors="surrogateescape") for key, value in rows
            )
            destination.write_lines(name, sorted(lines))

        def audio(path: str) -> str:  # Kaldi itself reads only WAV
            whole = str(destination.root / path)
            return f"flac -c -d -s {shlex.quote(whole)} |" if path.endswith(".flac") else whole

        def recordings() -> Iterator[tuple[str, Entry]]:
            seen = set()
            for entry in destination.entries():
                if (name := entry.utterance.recording.key + entry.suffix) not in seen:
                    seen.add(name)
                    yield name, entry

        entries = destination.entries
        write("wav.scp", ((name, audio(e.output.path)) for name, e in recordings()))
        write("reco2dur", ((name, e.output.duration) for name, e in recordings()))
        write("utt2dur", ((e.id, e.duration) for e in entries()))
        write("utt2spk", ((e.id, e.speaker or e.id) for e in entries()))
        spoken = collections.defaultdict(list)
        for key, speaker in read_table(destination.root / "utt2spk"):
            spoken[speaker].append(key)
        write("spk2utt", ((speaker, " ".join(keys)) for speaker, keys in spoken.items()))
        del spoken
        if (self.folder / "segments").is_file():
            write("segments", ((e.id, _segment(e)) for e in entries()))
        if destination.copies > 1 and not (self.folder / "utt2uniq").is_file():
            write("utt2uniq", ((e.id, e.utterance.id) for e in entries()))  # keeps copies together

        for path in sorted(self.folder.iterdir()):
            if path.name in _COPIED:
                destination.copy(path, path.name)
            if not path.is_file() or _LEFT_OUT.fullmatch(path.name):
                continue
            if path.name == "utt2num_samples":
                write(path.name, ((e.id, round(e.duration * e.output.rate)) for e in entries()))
                continue
            if path.name.startswith(("text", "utt2")):
                renamed: Iterable[tuple[str, str]] = ((e.id, e.utterance.id) for e in entries())
            elif path.name.startswith("spk2"):
                renamed = {(e.speaker, e.utterance.speaker) for e in entries()}
            elif path.name.startswith("reco2"):
                renamed = ((name, e.utterance.place) for name, e in recordings())
            else:
                continue
            table = {key: " ".join(value.split()) for key, value in read_table(path)}
            write(path.name, ((new, table[old]) for new, old in renamed if old in table))


def _segment(entry: Entry) -> str:
    start = entry.utterance.offset or 0
    return (
        f"{entry.utterance.recording.key}{entry.suffix} {start} {round(start + entry.duration, 9)}"
    )
