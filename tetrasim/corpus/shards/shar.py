"""Lhotse Shar: ``cuts.N.jsonl.gz``, and for each field a file with a record for each cut, in order."""

import itertools
import re
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import msgspec

from tetrasim.corpus.lhotse import cut_utterance
from tetrasim.corpus.listing import Utterance
from tetrasim.corpus.shards import tars
from tetrasim.corpus.shards.base import Format, Row, Sender, Sent, Shard, json_object, writing
from tetrasim.corpus.shards.tars import Entry, TarWriter
from tetrasim.errors import CorpusError, naming
from tetrasim.storage.stores import Store

_FILE = re.compile(r"([^./]+)\.((?:\d+\.)?)(jsonl|jsonl\.gz|tar|tar\.gz)")
_FEATURES = "features."


def _is_tar(name: str) -> bool:
    return name.endswith(tars.SUFFIXES)


def _with_suffix(name: str, suffix: str) -> str:
    stem, dot, extension = name.rpartition(".")
    return f"{stem}{suffix}{dot}{extension}"


def _new_recording(row: Row, sent: Sent) -> Row:
    sizes = {
        "sampling_rate": sent.rate,
        "num_samples": sent.samples,
        "duration": sent.samples / sent.rate,
    }
    return row | sizes | {"id": f"{row.get('id')}{sent.suffix}"}


def _new_cut(cut: Row, sent: Sent) -> Row:
    def renamed(row: Row) -> Row:
        return row | {
            key: f"{row[key]}{sent.suffix}" for key in ("id", "recording_id") if key in row
        }

    new = renamed(cut) | {"recording": _new_recording(cut["recording"], sent)}
    new["duration"] = min(cut["duration"], sent.samples / sent.rate)
    new["supervisions"] = [renamed(supervision) for supervision in cut.get("supervisions", [])]
    return {key: value for key, value in new.items() if key != "features"}


class Shar(Format):
    """A shard's files are its cuts, its recordings, and then its other fields."""

    # Lhotse takes every other name in the folder for a field, hidden ones too.
    state_folder = "cuts.tetrasim"

    def find(self, names: list[str]) -> list[Shard]:
        numbered: dict[str, dict[str, str]] = {}
        for found in filter(None, map(_FILE.fullmatch, names)):
            numbered.setdefault(found[2], {})[found[1]] = found[0]
        if not any(
            "cuts" in own and _is_tar(own.get("recording", "")) for own in numbered.values()
        ):
            return []
        shards = []
        for number, own in sorted(numbered.items()):
            if "cuts" in own or "recording" in own:
                first = (
                    own.pop("cuts", f"cuts.{number}jsonl.gz"),
                    own.pop("recording", f"recording.{number}tar"),
                )
                shards.append(Shard((*first, *own.values())))
        return shards

    def outputs(self, shard: Shard) -> list[str]:
        return [name for name in shard.files if not name.startswith(_FEATURES)]

    def _records(self, name: str, with_data: bool) -> Iterator[Any]:
        """A line, or in a tar the data and then what describes it."""
        if not _is_tar(name):
            return self.lines(name)
        members = tars.entries(self, name, lambda _: with_data)
        return itertools.zip_longest(members, members)

    def _in_step(self, names: list[str], with_data: bool) -> Iterator[tuple[Any, ...]]:
        for records in itertools.zip_longest(*(self._records(name, with_data) for name in names)):
            for name, record in zip(names, records, strict=True):
                if record is None or (_is_tar(name) and record[1] is None):
                    raise CorpusError(
                        f"{self.store.path(name)}: has fewer cuts than the rest of its shard"
                    )
            yield records

    def _read(self, shard: Shard, line: bytes, sound: Entry, meta: Entry) -> tuple[Row, Utterance]:
        name, cut = sound.name.rpartition(".")[0], {}
        try:
            cut = json_object(line)
            if (
                problem := sound.problem
                or meta.problem
                or sound.name.endswith(".nodata") * "has no audio"
            ):
                raise CorpusError(problem)
            if cut.get("id") != name:
                raise CorpusError(f"is in the place of the cut {cut.get('id')}")
            return cut, cut_utterance(cut, sound.audio)
        except CorpusError as error:
            return cut, self.broken(name, shard.files[1], str(error))

    def utterances(self, shard: Shard) -> Iterator[Utterance]:
        for line, pair in self._in_step(list(shard.files[:2]), with_data=False):
            yield self._read(shard, line, *pair)[1]

    def _copy(self, out: Any, name: str, record: Any, suffix: str) -> None:
        """A cut's record in another field."""
        if isinstance(out, TarWriter):
            for entry in record:
                if entry.problem:
                    raise CorpusError(f"{self.store.path(name)}: {entry.name} {entry.problem}")
                out.add(_with_suffix(entry.name, suffix), entry.data or b"", entry.info)
            return
        if suffix:
            with naming(self.store.path(name)):
                row = json_object(record)
            record = msgspec.json.encode(row | {"cut_id": f"{row.get('cut_id')}{suffix}"})
        out.write(record + b"\n")

    def rewrite(self, shard: Shard, target: Store, send: Sender) -> None:
        names = self.outputs(shard)
        for name in (name for name in shard.files if name not in names):
            send.leave_out(name, "features of the old audio")
        with (
            ExitStack() as stack
        ):  # it ends the first file last, so the cuts appear after their fields
            opened = ((tars.new_tar if _is_tar(name) else writing)(target, name) for name in names)
            files: list[Any] = [stack.enter_context(each) for each in opened]
            for line, (sound, meta), *others in self._in_step(names, with_data=True):
                cut, utterance = self._read(shard, line, sound, meta)
                for sent in send([utterance], sound.data or b""):
                    new = _new_cut(cut, sent)
                    files[0].write(msgspec.json.encode(new) + b"\n")
                    files[1].add(sent.renamed(sound.name), sent.data, sound.info)
                    described = msgspec.json.encode(new["recording"]) + b"\n"
                    files[1].add(_with_suffix(meta.name, sent.suffix), described, meta.info)
                    for out, name, record in zip(files[2:], names[2:], others, strict=True):
                        self._copy(out, name, record, sent.suffix)
