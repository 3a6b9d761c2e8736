"""JSONL manifests as NeMo has them, and the manifest that every new corpus gets."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from tetrasim.audio.finding import STATE_FOLDER, Locator, is_audio_name, walk
from tetrasim.core.errors import CorpusError
from tetrasim.core.text import read_json_rows
from tetrasim.corpus.listing import (
    Destination,
    Entry,
    Listing,
    Recording,
    Utterance,
    seconds,
    stem_of,
)

MANIFEST = "manifest.jsonl"
_USUAL_NAMES = (MANIFEST, "manifest.json")
_CHANNEL_KEYS = ("channel_selector", "channel")
_RATE_KEYS = ("sample_rate", "sampling_rate", "orig_sample_rate", "orig_sr")
_FEATURE_KEYS = ("features", "feature_file", "feature_filepath", "feature_filename")
_OWN_KEYS = frozenset(("id", "audio_filepath", "offset", "duration", "text", "speaker"))


class Manifest(Listing):
    """One JSON object a line, with at least `audio_filepath`."""

    @classmethod
    def recognises(cls, path: Path) -> bool:
        if not path.is_dir():
            return path.name.lower().removesuffix(".gz").endswith((".jsonl", ".json", ".ndjson"))
        # A folder stands for its manifest if we wrote it, or if the audio is elsewhere.
        return any((path / name).is_file() for name in _USUAL_NAMES) and (
            (path / STATE_FOLDER).is_dir()
            or not any(is_audio_name(name) for _, names in walk(path) for name in names)
        )

    def __init__(self, path: Path, allow_shell: bool = False) -> None:
        if path.is_dir():
            path = next(path / name for name in _USUAL_NAMES if (path / name).is_file())
        super().__init__(path, allow_shell)

    def utterances(self) -> Iterator[Utterance]:
        locate = Locator([self.path.parent, Path()])
        inside = os.path.join(os.path.abspath(self.path.parent), "")
        for place, row in read_json_rows(self.path):
            try:
                yield _utterance(row, locate, inside)
            except CorpusError as error:
                raise CorpusError(f"{self.path}, {place}: {error}") from None

    def write(self, destination: Destination) -> None:
        if (name := self.path.name).lower() not in (MANIFEST, "failures.jsonl"):
            rows = map(manifest_row, destination.entries())
            destination.write_lines(name, map(msgspec.json.encode, rows))


def _channel(row: dict[str, Any]) -> int | None:
    return next((row[name] for name in _CHANNEL_KEYS if type(row.get(name)) is int), None)


def _source_name(row: dict[str, Any]) -> str:
    channel = _channel(row)
    return f"{row['audio_filepath']}" + ("" if channel is None else f"#{channel}")


def row_id(row: dict[str, Any]) -> str | None:
    """A row's own id, or else its path with any channel and offset."""
    if row.get("id") not in (None, ""):
        return str(row["id"])
    if "audio_filepath" not in row:
        return None
    offset = row.get("offset")
    return _source_name(row) + ("" if offset is None else f"@{seconds(offset, 'offset')}")


def _utterance(row: dict[str, Any], locate: Locator, inside: str) -> Utterance:
    if not all(map(str.islower, row)):
        row = {key.lower() if key.lower() in _OWN_KEYS else key: row[key] for key in row}
    path = row.get("audio_filepath")
    if not isinstance(path, str) or not path or "\0" in path:
        raise CorpusError(f"needs a path under audio_filepath; its keys are {', '.join(row)}")
    utterance_id = key = str(row_id(row))
    channel, offset, duration = _channel(row), row.get("offset"), None
    if offset is not None:
        key, offset = _source_name(row), seconds(offset, "offset")
        duration = None if row.get("duration") is None else seconds(row["duration"], "duration")
    stem = stem_of(path.removeprefix(inside)) + ("" if channel is None else f"-{channel}")
    recording = Recording(key, stem, locate(path), channel)
    text = "" if row.get("text") is None else str(row["text"])
    return Utterance(utterance_id, recording, text, row.get("speaker"), offset, duration, row)


def updated_keys(row: dict[str, Any], entry: Entry) -> dict[str, Any]:
    """A row with the keys that described the old audio brought up to date or left out."""
    new: dict[str, Any] = {}
    for key, value in row.items():
        if key in _RATE_KEYS:
            new[key] = entry.output.rate
        elif key == "num_samples":
            new[key] = round(entry.duration * entry.output.rate)
        elif key in _CHANNEL_KEYS and value == entry.utterance.recording.audio_channel is not None:
            new[f"source_{key}"] = value  # the new file is mono
        elif key not in _FEATURE_KEYS:
            new[key] = value
    return new


def manifest_row(entry: Entry) -> dict[str, Any]:
    """An entry's own keys, then its listing's others."""
    utterance = entry.utterance
    row: dict[str, Any] = {"id": entry.id, "audio_filepath": entry.output.path}
    if utterance.offset is not None:
        row["offset"] = utterance.offset
    row |= {"duration": entry.duration, "text": utterance.text, "speaker": entry.speaker}
    others = {key: value for key, value in (utterance.extra or {}).items() if key not in _OWN_KEYS}
    return row | updated_keys(others, entry)


def write_manifest(destination: Destination) -> None:
    """Write the manifest that also says what was drawn and what happened."""
    rows = (
        manifest_row(entry) | {"drawn": entry.output.drawn, "events": entry.output.events}
        for entry in destination.entries()
    )
    destination.write_lines(MANIFEST, map(msgspec.json.encode, rows))
