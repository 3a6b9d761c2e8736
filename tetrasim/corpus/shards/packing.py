"""Packing any corpus into new shards, with one clip for each utterance."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import msgspec

from tetrasim.audio.samples import ArrayBlocks
from tetrasim.corpus.listing import Entry, Listing, Output, Utterance
from tetrasim.corpus.loading import by_recording, distinct_utterances, load_utterances
from tetrasim.corpus.plan import safe_stem, tagged
from tetrasim.corpus.shards.base import Row, Sent
from tetrasim.corpus.shards.parquet import arrow, new_parquet
from tetrasim.corpus.shards.sending import ShardSender
from tetrasim.corpus.shards.tars import new_tar
from tetrasim.corpus.tables.columns import KNOWN, usual
from tetrasim.errors import TetrasimError
from tetrasim.storage.stores import Store

Clips = Iterable[tuple[Row, Sent]]


def _write_tar(target: Store, name: str, clips: Clips) -> None:
    with new_tar(target, name) as out:
        for row, sent in clips:
            # A key ends at its first dot, so the id itself is in the JSON.
            key = safe_stem(row["id"]).replace(".", "_")
            key = key if key == row["id"] else tagged(key, row["id"])
            out.add(f"{key}.{sent.file_format}", sent.data)
            out.add(f"{key}.json", msgspec.json.encode(row, enc_hook=str))
            out.add(f"{key}.txt", row["text"].encode(errors="replace"))


def _write_parquet(target: Store, name: str, clips: Clips) -> None:
    """A listing's other keys may differ from row to row, so they are one column of JSON."""
    kinds = {
        "id": "string",
        "duration": "float64",
        "text": "string",
        "speaker": "string",
        "other": "string",
    }
    features = {column: {"dtype": kind, "_type": "Value"} for column, kind in kinds.items()}
    about = json.dumps({"info": {"features": {"audio": {"_type": "Audio"}} | features}})
    audio = arrow().struct([("bytes", "binary"), ("path", "string")])
    schema = arrow().schema([("audio", audio), *kinds.items()], {"huggingface": about})
    with new_parquet(target, name, schema) as out:
        for row, sent in clips:
            own = {column: row.pop(column, None) for column in kinds if column != "other"}
            own["speaker"] = None if own["speaker"] is None else str(own["speaker"])
            own["audio"] = {"bytes": sent.data, "path": f"{own['id']}.{sent.file_format}"}
            own["other"] = msgspec.json.encode(row, enc_hook=str).decode()
            out.add(arrow().RecordBatch.from_pylist([own], schema))


PACKINGS: dict[str, tuple[str, Callable[[Store, str, Clips], None]]] = {
    "webdataset": ("tar", _write_tar),
    "parquet": ("parquet", _write_parquet),
}


class Pack(NamedTuple):
    """A new shard. Each utterance has its listing's other keys as its `place`."""

    name: str
    utterances: list[Utterance]


def _other_keys(listing: Listing, utterance: Utterance) -> Row:
    """But for those that place it in its old recording."""
    entry = Entry(utterance, Output("", 0, 0, 1, {}, {}), "", utterance.duration or 0)
    stale = (*KNOWN["start"], *KNOWN["end"], "n_frames")
    return {
        key: value for key, value in listing.other_keys(entry).items() if usual(key) not in stale
    }


def packs_of(listing: Listing, packing: str, size: int) -> list[Pack]:
    """Of `size` utterances. Those of one recording stay together, so that it is read once."""
    groups = by_recording(distinct_utterances(listing))
    ordered = [u._replace(place=_other_keys(listing, u)) for group in groups for u in group]
    return [
        Pack(f"shard-{number:06}.{PACKINGS[packing][0]}", ordered[first : first + size])
        for number, first in enumerate(range(0, len(ordered), size))
    ]


def write_pack(pack: Pack, packing: str, target: Store, send: ShardSender) -> None:
    def clips() -> Iterator[tuple[Row, Sent]]:
        for listed, x, rate in load_utterances(pack.utterances, failed=send.fail):
            key = listed.recording.key if listed.offset is None else listed.id
            alone = listed._replace(
                recording=listed.recording._replace(key=key), offset=None, duration=None, inner=()
            )
            try:
                copies = send.through([alone], ArrayBlocks(x, rate), "flac")
            except (TetrasimError, MemoryError) as error:
                send.fail([listed], error)
                continue
            for sent in copies:
                row = {"id": listed.id + sent.suffix, "duration": sent.samples / sent.rate}
                row |= {"text": listed.text, "speaker": listed.speaker}
                yield (
                    row | sent.corrected({k: v for k, v in listed.place.items() if k not in row}),
                    sent,
                )

    PACKINGS[packing][1](target, pack.name, clips())
