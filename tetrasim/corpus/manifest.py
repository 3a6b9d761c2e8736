"""The manifest that every new corpus gets, in the form that NeMo reads."""

from collections.abc import Iterable
from typing import Any

import msgspec

from tetrasim.corpus.account import MANIFEST
from tetrasim.corpus.listing import Destination, Entry, Listing

OWN_KEYS = ("id", "audio_filepath", "offset", "duration", "text", "speaker")


def manifest_row(entry: Entry, listing: Listing) -> dict[str, Any]:
    """An entry's own keys, then its listing's others."""
    utterance = entry.utterance
    row: dict[str, Any] = {"id": entry.id, "audio_filepath": entry.output.path}
    if utterance.offset is not None:
        row["offset"] = utterance.offset
    row |= {"duration": entry.duration, "text": utterance.text, "speaker": entry.speaker}
    return row | listing.other_keys(entry)


def _what_happened(entry: Entry) -> dict[str, Any]:
    output = entry.output
    facts: dict[str, Any] = {"drawn": output.drawn, "events": output.events}
    if output.clean:
        facts |= {"clean_filepath": output.clean[0], "lost": output.lost}
    return facts | (entry.facts or {})


def write_manifest(listing: Listing, destination: Destination, entries: Iterable[Entry]) -> None:
    """Write the manifest that also says what was drawn and what happened."""
    rows = (manifest_row(entry, listing) | _what_happened(entry) for entry in entries)
    destination.write_lines(MANIFEST, map(msgspec.json.encode, rows))
