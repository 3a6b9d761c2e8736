"""Kaldi data directories."""

import collections
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tetrasim.corpus.account import Account, Unheeded
from tetrasim.corpus.audio import Audio
from tetrasim.corpus.listing import (
    Destination,
    Entry,
    Listing,
    Recording,
    Utterance,
    seconds,
)
from tetrasim.corpus.reading import Reading
from tetrasim.errors import CorpusError, naming
from tetrasim.storage.text import read_lines

_MADE_ANEW = re.compile(r"wav\.scp|segments|spk2utt|utt2spk|utt2dur|reco2dur")
_OF_FEATURES = re.compile(r".*\.(scp|ark)|.*2num_frames|frame_shift")
_BY_ID = re.compile(r"text.*|(utt|spk|reco)2.*")
_FILE_FIELD = {"stm": 0, "ctm": 0, "rttm": 1}  # NIST's files, and which field names the audio
_SIDES = {"A": 0, "B": 1, "1": 0, "2": 1}
_SIDES_FILE = "reco2file_and_channel"
_IN_ARCHIVE = re.compile(r"(.+):(\d{1,18})")


def read_table(path: Path) -> Iterator[tuple[str, str]]:
    """Each line's first word and the rest of it. A missing file has no lines."""
    for _, line in read_lines(path) if path.exists() or path.is_symlink() else ():
        key, *rest = line.split(None, 1)
        yield key, "".join(rest)


def _refuse_repeats(path: Path) -> None:
    seen: set[int] = set()
    for key, _ in read_table(path):
        if hash(key) in seen:
            raise CorpusError(f"{path}: the id {key!r} is there twice")
        seen.add(hash(key))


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

    def rest(self) -> list[str]:
        """The keys that were not asked for."""
        return [*self._passed, *(key for key, _ in self._lines)]


class Kaldi(Listing):
    """A folder with ``wav.scp``, or that file."""

    @classmethod
    def recognise(cls, path: Path, reading: Reading) -> Listing | None:
        return (
            cls(path, reading) if path.name == "wav.scp" or (path / "wav.scp").is_file() else None
        )

    def _carried(self) -> list[Path]:
        """The files that the new directory gets too."""

        def is_carried(name: str) -> bool:
            by_id = _BY_ID.fullmatch(name) and not _OF_FEATURES.fullmatch(name)
            return bool(by_id or _MADE_ANEW.fullmatch(name) or name in (*_FILE_FIELD, "glm"))

        return [p for p in sorted(self.folder.iterdir()) if p.is_file() and is_carried(p.name)]

    def _sides(self) -> dict[str, int]:
        sides = {}
        for key, line in read_table(self.folder / _SIDES_FILE):
            if len(line.split()) != 2:
                raise CorpusError(f"{self.folder / _SIDES_FILE}, {key}: expected a file and a side")
            if (side := line.split()[1].upper()) in _SIDES:
                sides[key] = _SIDES[side]
        return sides

    def _audio(self, source: str, locate: Callable[[str], str]) -> Audio:
        if not source or "\0" in source:
            raise CorpusError("has no path or command")
        if source.endswith("|"):
            return self.from_command(source[:-1].strip(), locate)
        if packed := _IN_ARCHIVE.fullmatch(source):
            return Audio(locate(packed[1]), packed=(int(packed[2]), None))
        return Audio(locate(source))

    def _recordings(self) -> Iterator[tuple[str, Recording]]:
        locate, sides = self.recipe_locator(self.folder), self._sides()
        for key, source in read_table(scp := self.folder / "wav.scp"):
            with naming(f"{scp}, {key}"):
                audio = self._audio(source, locate)
            if key in sides and audio.track is None and self.reading.audio_channel is None:
                audio = audio._replace(track=sides[key], side=True)
            yield key, Recording(key, f"audio/{key}", audio)

    def _segments(self, account: Account) -> Iterator[Utterance]:
        recordings = dict(self._recordings())
        unused = dict.fromkeys(recordings)
        for key, line in read_table(self.folder / "segments"):
            where = f"{self.folder / 'segments'}, {key}:"
            source, *times = line.split() or [""]
            if len(times) not in (2, 3) or not re.fullmatch("[0-9]{0,2}", "".join(times[2:])):
                raise CorpusError(f"{where} expected a recording, a start and an end")
            if source not in recordings:
                raise CorpusError(f"{where} the recording {source} is not in wav.scp")
            recording = recordings[source]
            unused.pop(source, None)
            start = seconds(times[0], f"{where} the start")
            if times[2:]:
                name = f"{source}-{times[2]}"
                audio = recording.audio._replace(track=int(times[2]), side=False)
                recording = Recording(name, f"audio/{name}", audio)
            duration = None
            if not re.fullmatch(r"-1(\.0*)?", times[1]):  # which means the end of the recording
                duration = round(seconds(times[1], f"{where} the end") - start, 9)
                if duration <= 0:
                    raise CorpusError(f"{where} does not end after its start")
            yield Utterance(key, recording, offset=start, duration=duration, place=source)
        for source in unused:
            account.leave_out(source, "a recording without segments")

    def _read(self, account: Account) -> Iterator[Utterance]:
        if not isinstance(account, Unheeded):
            for name in ("wav.scp", "text", "utt2spk", _SIDES_FILE):
                _refuse_repeats(self.folder / name)
        for path in self._carried():
            account.uses(path)
        texts = _Lookup(self.folder / "text")
        speakers = _Lookup(self.folder / "utt2spk")
        whole = (Utterance(key, recording, place=key) for key, recording in self._recordings())
        segments = self.folder / "segments"
        for u in self._segments(account) if segments.exists() or segments.is_symlink() else whole:
            text = " ".join((texts.pop(u.id) or "").split())
            yield u._replace(text=text, speaker=speakers.pop(u.id) or None)
        for key in texts.rest():
            account.leave_out(key, "a transcript of no utterance")
        for key in speakers.rest():
            account.leave_out(key, "in utt2spk, but no utterance")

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

        entries = destination.entries
        write("wav.scp", ((name, audio(e.output.path)) for name, e in _recordings(entries())))
        write("reco2dur", ((name, e.output.duration) for name, e in _recordings(entries())))
        write("utt2dur", ((e.id, e.duration) for e in entries()))
        write("utt2spk", ((e.id, e.speaker or e.id) for e in entries()))
        spoken = collections.defaultdict(list)
        for key, speaker in read_table(destination.root / "utt2spk"):
            spoken[speaker].append(key)
        write("spk2utt", ((speaker, " ".join(keys)) for speaker, keys in spoken.items()))
        del spoken
        if (self.folder / "segments").is_file():
            write("segments", ((e.id, _segment(e)) for e in entries()))
        if any(destination.suffixes) and not (self.folder / "utt2uniq").is_file():
            write("utt2uniq", ((e.id, e.utterance.id) for e in entries()))  # keeps copies together

        for path in self._carried():
            if path.name in _FILE_FIELD and any(destination.suffixes):
                destination.write_lines(path.name, _for_each_copy(path, destination.suffixes))
            elif path.name in (*_FILE_FIELD, "glm"):
                destination.copy(path, path.name)
            elif not _MADE_ANEW.fullmatch(path.name):
                write(path.name, _renamed(path, entries()))


def _recordings(entries: Iterable[Entry]) -> Iterator[tuple[str, Entry]]:
    seen = set()
    for entry in entries:
        if (name := entry.utterance.recording.key + entry.suffix) not in seen:
            seen.add(name)
            yield name, entry


def _segment(entry: Entry) -> str:
    start = entry.utterance.offset or 0.0
    return (
        f"{entry.utterance.recording.key}{entry.suffix} {start} {round(start + entry.duration, 9)}"
    )


def _renamed(path: Path, entries: Iterable[Entry]) -> Iterable[tuple[str, object]]:
    """A table's lines under the new ids of its utterances, speakers or recordings."""
    if path.name == "utt2num_samples":
        return ((e.id, round(e.duration * e.output.rate)) for e in entries)
    table = {key: " ".join(value.split()) for key, value in read_table(path)}
    if path.name == _SIDES_FILE:  # sclite must take each copy for a call of its own
        sides = ((name, e, table.get(e.utterance.place)) for name, e in _recordings(entries))
        return ((name, line.replace(" ", f"{e.suffix} ")) for name, e, line in sides if line)
    if path.name.startswith("spk2"):
        renamed: Iterable[tuple[str, str]] = {(e.speaker, e.utterance.speaker) for e in entries}
    elif path.name.startswith("reco2"):
        renamed = ((name, e.utterance.place) for name, e in _recordings(entries))
    else:
        renamed = ((e.id, e.utterance.id) for e in entries)
    return ((new, table[old]) for new, old in renamed if old in table)


def _for_each_copy(path: Path, suffixes: list[str]) -> list[bytes]:
    """An STM, CTM or RTTM file: its comments, then its lines under each copy's name, sorted."""
    place, comments, lines = _FILE_FIELD[path.name], [], []
    for _, line in read_lines(path):
        fields = line.split()
        if line.startswith(";;") or len(fields) <= place:
            comments.append(line)
            continue
        for suffix in suffixes:
            lines.append([*fields[:place], fields[place] + suffix, *fields[place + 1 :]])
    lines.sort(key=lambda fields: fields[place].encode())
    return [line.encode() for line in (*comments, *map(" ".join, lines))]
