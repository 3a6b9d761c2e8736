"""Lhotse's recordings, supervisions and cuts, read and written without Lhotse."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from tetrasim.corpus.account import MANIFEST, Account
from tetrasim.corpus.audio import Audio
from tetrasim.corpus.listing import (
    Destination,
    Entry,
    Listing,
    Output,
    Recording,
    Segment,
    Utterance,
    Word,
    seconds,
)
from tetrasim.corpus.reading import Reading
from tetrasim.errors import AudioError, CorpusError, TetrasimError, naming
from tetrasim.storage.text import read_json_rows

Row = dict[str, Any]
_KINDS = ("recordings", "supervisions", "cuts")
_SAVE_FIRST = "write its audio to files first, as with CutSet.save_audios"


def _rows(path: Path) -> Iterator[Row]:
    return (row for _, row in read_json_rows(path))


def _kind(path: Path) -> str | None:
    if not path.is_file() or not path.name.removesuffix(".gz").endswith((".json", ".jsonl")):
        return None
    try:
        first = next(_rows(path), {})
    except TetrasimError:
        if path.name.endswith((".jsonl", ".gz")) and any(kind in path.name for kind in _KINDS):
            raise  # or the rest would be read without it
        return None
    if "audio_filepath" in first or "id" not in first:
        return None
    if "supervisions" in first or str(first.get("type")).endswith("Cut"):
        return "cuts"
    return (
        "recordings" if "sources" in first else "supervisions" if "recording_id" in first else None
    )


def _manifests(path: Path) -> dict[str, list[Path]]:
    """A folder's manifests by kind, or a file and the one that is named as its partner."""
    if path.is_dir():
        paths = [p for p in sorted(path.glob("*.json*")) if any(kind in p.name for kind in _KINDS)]
    else:
        partners = (path.name.replace(a, b) for a, b in (_KINDS[:2], _KINDS[1::-1]))
        paths = list(dict.fromkeys([path, *map(path.with_name, partners)]))
    kinds = [_kind(p) for p in paths]
    return {kind: [p for p, k in zip(paths, kinds, strict=True) if k == kind] for kind in _KINDS}


@contextmanager
def _reading(path: Path, row: Row) -> Iterator[None]:
    with naming(f"{path}, {row.get('id')}"):
        try:
            yield
        except TetrasimError:
            raise
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise CorpusError(f"a field is missing or not as Lhotse writes it: {error}") from None


def _as_list(channel: Any) -> list[int]:
    return channel if isinstance(channel, list) else [channel]


def _words(supervision: Row) -> Iterator[Word]:
    """An alignment's times are the recording's, also inside a cut. A pause has no symbol."""
    for item in (supervision.get("alignment") or {}).get("word") or ():
        fields = (
            [item[key] for key in ("symbol", "start", "duration")]
            if isinstance(item, dict)
            else item
        )
        symbol, start, duration, *_ = fields
        if symbol.strip():
            yield Word(symbol, float(start), float(start) + float(duration))


def _inside(supervision: Row, cut: str, cut_start: float) -> Segment:
    """One of a cut's several supervisions, which may begin before the cut does."""
    start = cut_start + float(supervision["start"])
    end = start + seconds(supervision["duration"], "duration")
    start = seconds(max(start, 0), "start")
    speaker, text = supervision.get("speaker"), supervision.get("text") or ""
    return Segment(str(supervision["id"]), cut, start, max(start, end), speaker, text)


def _spans(row: Row, channels: dict[int, Recording], said: list[Row]) -> Iterator[Utterance]:
    """A cut or a supervision, on each of its channels."""
    start = seconds(row["start"], "start")
    duration = seconds(row["duration"], "duration")
    said = sorted(said, key=lambda supervision: supervision.get("start", 0))
    wanted = _as_list(row.get("channel", 0))
    for channel in wanted:
        if channel not in channels:
            raise CorpusError(f"its recording has no channel {channel}")
        # Each side of a call has its own words.
        own = [s for s in said if not wanted[1:] or channel in _as_list(s.get("channel", 0))]
        text = " ".join(s["text"] for s in own if s.get("text"))
        extra = {k: v for s in own[:1] for k, v in s.items() if k in ("language", "gender")}
        speaker = own[0].get("speaker") if own else None
        name = f"{row['id']}#{channel}" if wanted[1:] else str(row["id"])
        words = [word for supervision in own for word in _words(supervision)]
        inner = [_inside(s, name, start) for s in own] if own[1:] else []
        recording = channels[channel]
        yield Utterance(name, recording, text, speaker, start, duration, extra, words, inner)


def cut_utterance(cut: Row, audio: Audio) -> Utterance:
    """A cut whose audio is all of one file, as in Shar."""
    with _reading(Path(audio.path), cut):
        if len(channels := _as_list(cut.get("channel", 0))) > 1:
            raise CorpusError("has several channels; make a cut of each, as with to_mono")
        if cut["start"] or not isinstance(cut["recording"], dict):
            raise CorpusError("does not start with its recording")
        recording = Recording(str(cut["id"]), str(cut["id"]), audio)
        (utterance,) = _spans(cut, {channels[0]: recording}, cut.get("supervisions", []))
    return utterance if utterance.inner else utterance._replace(offset=None)


class Lhotse(Listing):
    """Each channel of a recording goes through the channel on its own, and keeps its number."""

    @classmethod
    def recognise(cls, path: Path, reading: Reading) -> Listing | None:
        found = any(_manifests(path).values()) if path.is_dir() else _kind(path)
        return cls(path, reading) if found else None

    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(path, reading)
        self._files = _manifests(path)
        self._locate = self.recipe_locator(self.folder)

    def other_keys(self, entry: Entry) -> dict[str, Any]:
        return entry.utterance.place or {}

    def _each(self, kind: str) -> Iterator[tuple[Path, Row]]:
        return ((path, row) for path in self._files[kind] for row in _rows(path))

    def _channels(self, recording: Row) -> dict[int, Recording]:
        if any(transform["name"] != "Resample" for transform in recording.get("transforms") or ()):
            raise CorpusError(f"has transforms, which only Lhotse can apply; {_SAVE_FIRST}")
        found = {}
        several = sum(len(source["channels"]) for source in recording["sources"]) > 1
        for source in recording["sources"]:
            for column, channel in enumerate(source["channels"]):
                key = f"{recording['id']}#{channel}" if several else str(recording["id"])
                if source["type"] == "command":
                    audio = self.from_command(source["source"].strip(" |"), self._locate)
                elif source["type"] in ("file", "url"):
                    audio = Audio(self._locate(source["source"]))
                else:
                    raise CorpusError(f"has a source of the type {source['type']}; {_SAVE_FIRST}")
                if "\0" in audio.path:
                    raise ValueError("a path holds a NUL")
                audio = audio._replace(track=column) if source["channels"][1:] else audio
                found[channel] = Recording(key, f"audio/{key}", audio)
        return found

    def _read(self, account: Account) -> Iterator[Utterance]:
        for paths in self._files.values():
            for path in paths:
                account.uses(path)
        known: dict[str, dict[int, Recording]] = {}
        for path, row in self._each("recordings"):
            with _reading(path, row):
                if row["id"] in known:
                    raise CorpusError("this id is there twice")
                known[row["id"]] = self._channels(row)
        supervised = bool(known and self._files["supervisions"])
        for path, row in (
            self._each("supervisions") if supervised or not self._files["cuts"] else ()
        ):
            with _reading(path, row):
                if row["recording_id"] not in known:
                    raise CorpusError(f"no recordings file beside it has {row['recording_id']}")
                yield from _spans(row, known[row["recording_id"]], [row])

        in_cuts = set()
        # Channels on which nothing is said are still needed, but get no line in the manifest.
        for path, row in self._each("cuts"):
            with _reading(path, row):
                if "recording" not in row:
                    raise CorpusError(f"is mixed, padded or has only features; {_SAVE_FIRST}")
                channels = self._channels(row["recording"])
                if self._files["supervisions"]:
                    in_cuts.add(str(row["recording"]["id"]))
                if not (supervised and row["recording"]["id"] in known):
                    yield from _spans(row, channels, row.get("supervisions", []))
                if len(channels) > 1:
                    yield from (Utterance(None, one) for one in channels.values())
        for _, row in () if supervised else self._each("supervisions"):
            if str(row.get("recording_id")) not in in_cuts:
                account.leave_out(str(row.get("id")), "a supervision of no recording")
        unlisted = supervised or self._files["cuts"]
        for channels in known.values():
            yield from (Utterance(None if unlisted else one.key, one) for one in channels.values())

    def write(self, destination: Destination) -> None:
        durations: dict[str, float] = {}  # of the new recordings

        def recordings(row: Row) -> Iterator[tuple[str, Row]]:
            made = {c: destination.outputs(one) for c, one in self._channels(row).items()}
            copies = zip(*made.values(), strict=False)
            for suffix, outputs in zip(destination.suffixes, copies, strict=False):
                yield (
                    suffix,
                    new_recording(f"{row['id']}{suffix}", list(made), outputs, destination.root),
                )

        def rewritten(kind: str, row: Row) -> Iterator[Row]:
            if kind == "supervisions":
                for suffix in destination.suffixes:
                    if _fits(row, end := durations.get(f"{row.get('recording_id')}{suffix}", 0)):
                        yield _renamed(row, suffix, end)
                return
            for suffix, recording in recordings(row if kind == "recordings" else row["recording"]):
                end = durations[recording["id"]] = recording["duration"]
                if kind == "recordings":
                    yield recording
                elif _fits(row, end):
                    said = [_renamed(s, suffix, math.inf) for s in row.get("supervisions", [])]
                    cut = _renamed(row, suffix, end) | {
                        "recording": recording,
                        "supervisions": said,
                    }
                    yield {key: value for key, value in cut.items() if key != "features"}

        for kind in ("recordings", "cuts", "supervisions"):
            for path in self._files[kind]:
                lines = (
                    msgspec.json.encode(new) for row in _rows(path) for new in rewritten(kind, row)
                )
                if ".jsonl" not in path.name:
                    destination.write_lines(path.name, [b"[", b",\n".join(lines), b"]"])
                else:  # manifest.jsonl is ours
                    destination.write_lines(
                        f"{kind}.jsonl" if path.name == MANIFEST else path.name, lines
                    )


def new_recording(name: str, channels: list[int], outputs: tuple[Output, ...], root: Path) -> Row:
    """Lhotse's row for files that we wrote, one for each channel."""
    longest = max(outputs, key=lambda output: output.samples)
    return {
        "id": name,
        "sources": [
            {"type": "file", "channels": [channel], "source": str(root / output.path)}
            for channel, output in zip(channels, outputs, strict=True)
        ],
        "sampling_rate": longest.rate,
        "num_samples": longest.samples,
        "duration": longest.duration,
        "channel_ids": channels,
    }


def _fits(row: Row, length: float) -> bool:
    """Whether a cut or a supervision lies in a recording of this length."""
    start, duration = seconds(row.get("start"), "start"), seconds(row.get("duration"), "duration")
    with suppress(AudioError):
        return bool(Audio("", offset=start, duration=duration).span(length))
    return False


def _renamed(row: Row, suffix: str, end: float) -> Row:
    """A cut or supervision of one copy, which goes no further than `end`."""
    ids = {key: f"{row[key]}{suffix}" for key in ("id", "recording_id") if key in row}
    return (
        row | ids | {"duration": min(float(row["duration"]), round(end - float(row["start"]), 9))}
    )
