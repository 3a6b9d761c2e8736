"""JSONL manifests as NeMo has them, and the manifest that every new corpus gets."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from tetrasim.audio.finding import Locator
from tetrasim.core.errors import CorpusError
from tetrasim.core.text import read_json_lines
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
_CHANNEL_KEYS = ("channel_selector", "channel")
_RATE_KEYS = ("sample_rate", "sampling_rate", "orig_sample_rate", "orig_sr")
_FEATURE_KEYS = ("features", "feature_file", "feature_filepath", "feature_filename")
_OWN_KEYS = frozenset(("id", "audio_filepath", "offset", "duration", "text", "speaker"))


class Manifest(Listing):
    """One JSON object a line, with at least `audio_filepath`."""

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return path.name.lower().removesuffix(".gz").endswith((".jsonl", ".json", ".ndjson"))

    def utterances(self) -> Iterator[Utterance]:
        locate = Locator([self.path.parent, Path()])
        inside = os.path.join(os.path.abspath(self.path.parent), "")
        for number, row in read_json_lines(self.path):
            try:
                yield _utterance(row, locate, inside)
            except CorpusError as error:
                raise CorpusError(f"{self.path}, line {number}: {error}") from None

    def write(self, destination: Destination) -> None:
        name = self.path.name.removesuffix(".gz")
        if name.lower() not in (MANIFEST, "failures.jsonl"):
            rows = map(manifest_row, destination.entries())
            destination.write_lines(name, map(msgspec.json.encode, rows))


def _utterance(row: dict[str, Any], locate: Locator, inside: str) -> Utterance:
    if not all(map(str.islower, row)):
        row = {key.lower() if key.lower() in _OWN_KEYS else key: row[key] for key in row}
    path = row.get("audio_filepath")
    if not isinstance(path, str) or not path or "\0" in path:
        raise CorpusError(f"needs a path under audio_filepath; its keys are {', '.join(row)}")
    channel, key = None, path
    for name in _CHANNEL_KEYS:
        if type(row.get(name)) is int:
            channel, key = row[name], f"{path}#{row[name]}"
    own_id, offset, duration = row.get("id"), row.get("offset"), None
    own_id = None if own_id in (None, "") else str(own_id)
    if offset is None:
        utterance_id = key = own_id or key
    else:
        offset = seconds(offset, "offset")
        duration = None if row.get("duration") is None else seconds(row["duration"], "duration")
        utterance_id = own_id or f"{key}@{offset}"
    stem = stem_of(path.removeprefix(inside)) + ("" if channel is None else f"-{channel}")
    recording = Recording(key, stem, locate(path), channel)
    text = "" if row.get("text") is None else str(row["text"])
    return Utterance(utterance_id, recording, text, row.get("speaker"), offset, duration, row)


def manifest_row(entry: Entry) -> dict[str, Any]:
    """An entry's keys, with those that described the old audio brought up to date or left out."""
    utterance, output = entry.utterance, entry.output
    row: dict[str, Any] = {"id": entry.id, "audio_filepath": output.path}
    if utterance.offset is not None:
        row["offset"] = utterance.offset
    row |= {"duration": entry.duration, "text": utterance.text, "speaker": utterance.speaker}
    for key, value in (utterance.extra or {}).items():
        if key in _RATE_KEYS:
            row[key] = output.rate
        elif key == "num_samples":
            row[key] = round(entry.duration * output.rate)
        elif key in _CHANNEL_KEYS and type(value) is int:
            row[f"source_{key}"] = value  # the new file is mono
        elif key not in _OWN_KEYS and key not in _FEATURE_KEYS:
            row[key] = value
    return row


def write_manifest(destination: Destination) -> None:
    """Write the manifest that also says what was drawn and what happened."""
    rows = (
        manifest_row(entry) | {"drawn": entry.output.drawn, "events": entry.output.events}
        for entry in destination.entries()
    )
    destination.write_lines(MANIFEST, map(msgspec.json.encode, rows))
