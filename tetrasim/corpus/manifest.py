"""The manifest that every new corpus gets, in the form that NeMo reads."""

from collections.abc import Iterable
from typing import Any

import msgspec

from tetrasim.corpus.account import MANIFEST
from tetrasim.corpus.listing import Destination, Entry, Listing, Output

OWN_KEYS = ("id", "audio_filepath", "offset", "duration", "text", "speaker")


def manifest_row(entry: Entry, listing: Listing) -> dict[str, Any]:
    """An entry's own keys, then its listing's others."""
    utterance = entry.utterance
    row: dict[str, Any] = {"id": entry.id, "audio_filepath": entry.output.path}
    if utterance.offset is not None:
        row["offset"] = utterance.offset
    row |= {"duration": entry.duration, "text": utterance.text, "speaker": entry.speaker}
    return row | listing.other_keys(entry)


def _what_happened(output: Output) -> dict[str, Any]:
    facts: dict[str, Any] = {"drawn": output.drawn, "events": output.events}
    return (
        facts | {"clean_filepath": output.clean[0], "lost": output.lost} if output.clean else facts
    )


def write_manifest(listing: Listing, destination: Destination, entries: Iterable[Entry]) -> None:
    """Write the manifest that also says what was drawn and what happened."""
    rows = (manifest_row(entry, listing) | _what_happened(entry.output) for entry in entries)
    destination.write_lines(MANIFEST, map(msgspec.json.encode, rows))
