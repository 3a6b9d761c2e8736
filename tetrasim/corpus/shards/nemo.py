"""NeMo's tarred datasets: ``audio_N.tar``, and a manifest whose rows name their shard."""

import re
import zlib
from collections.abc import Iterator
from typing import Any

import msgspec

from tetrasim.audio.finding import is_audio_name
from tetrasim.corpus.audio import Audio
from tetrasim.corpus.listing import Utterance, seconds
from tetrasim.corpus.shards import tars
from tetrasim.corpus.shards.base import Format, Row, Sender, Sent, Shard, json_object, writing
from tetrasim.errors import CorpusError, naming
from tetrasim.storage.stores import Store

MANIFEST = "tarred_audio_manifest.json"
_TAR = re.compile(r"(.*/)?audio[^/]*_(\d+)\.tar")
_NUMBER = re.compile(r"([0-9]{1,9})(\.0)?")
_SHARDED = "sharded_manifests/manifest_{}.json"
_FURTHER_ROW = re.compile(r"-sub\d+(?=(\.\w+)?$)")  # of a member with several segments


def _folder_and_number(tar: str) -> tuple[str, int]:
    found = _TAR.fullmatch(tar)
    assert found
    return found[1] or "", int(found[2])


def _own_manifest(tar: str) -> str:
    folder, number = _folder_and_number(tar)
    return folder + _SHARDED.format(number)


class TarredNemo(Format):
    """Each folder with a manifest is a dataset, as each bucket is. The common manifest comes first."""

    def _split_up(self, manifest: str) -> dict[int, bytes]:
        """Its rows by shard, packed, since those of all shards are held at once."""
        packers, parts = dict[int, Any](), dict[int, list[bytes]]()
        for number, line in enumerate(self.lines(manifest), 1):
            with naming(f"{self.store.path(manifest)}, row {number}"):
                if not (found := _NUMBER.fullmatch(str(json_object(line).get("shard_id")))):
                    raise CorpusError("needs a whole number under shard_id")
            shard = int(found[1])
            if shard not in packers:
                packers[shard] = zlib.compressobj(1, wbits=10, memLevel=2)
            parts.setdefault(shard, []).append(packers[shard].compress(line + b"\n"))
        return {shard: b"".join([*parts[shard], packers[shard].flush()]) for shard in packers}

    def find(self, names: list[str]) -> list[Shard]:
        present, folders = set(names), dict[str, dict[int, str]]()
        for name in filter(_TAR.fullmatch, names):
            folder, number = _folder_and_number(name)
            folders.setdefault(folder, {})[number] = name
        shards = []
        for folder, own in folders.items():
            if folder + MANIFEST in present:
                rows = self._split_up(folder + MANIFEST)
                own = {n: own.get(n, f"{folder}audio_{n}.tar") for n in sorted({*own, *rows})}
                shards += [Shard((tar,), rows.get(n, zlib.compress(b""))) for n, tar in own.items()]
            elif any(_own_manifest(tar) in present for tar in own.values()):
                shards += [Shard((own[n], _own_manifest(own[n]))) for n in sorted(own)]
        return shards

    def outputs(self, shard: Shard) -> list[str]:
        return [shard.name, _own_manifest(shard.name)]

    def joined(self, shards: list[Shard]) -> dict[str, list[str]]:
        manifests: dict[str, list[str]] = {}
        for shard in shards:
            common = _folder_and_number(shard.name)[0] + MANIFEST
            manifests.setdefault(common, []).append(_own_manifest(shard.name))
        return manifests

    def _rows(self, shard: Shard) -> dict[str, list[Row]]:
        """By the name of their member."""
        lines = (
            zlib.decompress(shard.rows).splitlines() if shard.rows else self.lines(shard.files[1])
        )
        members: dict[str, list[Row]] = {}
        for number, line in enumerate(lines, 1):
            with naming(f"the manifest of {self.store.path(shard.name)}, row {number}"):
                if not isinstance(name := (row := json_object(line)).get("audio_filepath"), str):
                    raise CorpusError("has no audio_filepath")
            members.setdefault(
                name if row.get("offset") is None else _FURTHER_ROW.sub("", name), []
            ).append(row)
        return members

    def _described(self, shard: Shard, rows: list[Row], audio: Audio) -> list[Utterance]:
        found: list[Utterance] = []
        for row in rows:
            utterance = self.described(row["audio_filepath"], row, audio)
            try:
                offset, duration = (
                    row.get(key) and seconds(row[key], key) for key in ("offset", "duration")
                )
            except CorpusError as error:
                return [self.broken(row["audio_filepath"], shard.name, str(error))]
            recording = found[0].recording if found else utterance.recording
            found.append(utterance._replace(recording=recording, offset=offset, duration=duration))
        return found

    def _absent(self, shard: Shard, rows: dict[str, list[Row]]) -> Iterator[Utterance]:
        return (self.broken(name, shard.name, "is listed, but not in its shard") for name in rows)

    def utterances(self, shard: Shard) -> Iterator[Utterance]:
        rows = self._rows(shard)
        for entry in tars.entries(self, shard.name, lambda _: False):
            yield from self._described(shard, rows.pop(entry.name, []), entry.audio)
        yield from self._absent(shard, rows)

    def _new_row(self, row: Row, sent: Sent) -> bytes:
        name = row["audio_filepath"]
        further = "".join(found[0] for found in _FURTHER_ROW.finditer(name) if "offset" in row)
        stem, _, suffix = sent.renamed(name.replace(further, "") if further else name).rpartition(
            "."
        )
        new = sent.corrected(row) | {"audio_filepath": f"{stem}{further}.{suffix}"}
        if sent.suffix and (column := self.columns(row).id):
            new[column] = f"{row[column]}{sent.suffix}"
        return msgspec.json.encode(new) + b"\n"

    def rewrite(self, shard: Shard, target: Store, send: Sender) -> None:
        rows = self._rows(shard)
        with (
            writing(target, _own_manifest(shard.name)) as manifest,
            tars.new_tar(target, shard.name) as out,
        ):
            for entry in tars.entries(self, shard.name):
                if own := rows.pop(entry.name, None):
                    for sent in send(self._described(shard, own, entry.audio), entry.data or b""):
                        out.add(sent.renamed(entry.name), sent.data, entry.info)
                        manifest.writelines(self._new_row(row, sent) for row in own)
                elif entry.problem or is_audio_name(entry.name):
                    send.leave_out(entry.name, entry.problem or "audio that no listing names")
                else:
                    out.add(entry.name, entry.data or b"", entry.info)
            for utterance in self._absent(shard, rows):
                send([utterance], b"")
