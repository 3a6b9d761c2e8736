"""Parquet as Hugging Face's datasets writes it: each row holds the bytes of an audio file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from tetrasim.corpus.audio import Member
from tetrasim.corpus.listing import Utterance
from tetrasim.corpus.shards.base import (
    MOST_ROW_BYTES,
    TOO_LARGE,
    Format,
    Row,
    Sender,
    Sent,
    Shard,
    as_damage,
)
from tetrasim.corpus.tables.columns import usual
from tetrasim.errors import CorpusError, NotInstalledError
from tetrasim.storage.remote import INSTALL
from tetrasim.storage.stores import Store

_BATCH_BYTES, _BUFFER_BYTES = 4 << 20, 1 << 20
_GROUP_ROWS, _GROUP_BYTES = 100, 32 << 20  # datasets also writes 100 rows of audio at a time
_OF_SAMPLES = ("sample_rate", "sampling_rate", "num_samples")
_NO_BYTES = "has no bytes of audio; datasets embeds them when it writes with embed_table_storage"


def arrow() -> Any:
    """pyarrow, with its module `parquet`."""
    try:
        import pyarrow.parquet
    except ImportError:
        raise NotInstalledError(f"Parquet needs pyarrow; {INSTALL}") from None
    return pyarrow


def _is_binary(kind: Any) -> bool:
    return arrow().types.is_binary(kind) or arrow().types.is_large_binary(kind)


def _holds_a_file(kind: Any) -> bool:
    if arrow().types.is_struct(kind):
        return any(field.name == "bytes" and _is_binary(field.type) for field in kind)
    return _is_binary(kind)


def _features(schema: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """What datasets says of the table, and in that of each column."""
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        about = json.loads((schema.metadata or {})[b"huggingface"])
        return about, {
            k: v for k, v in dict(about["info"]["features"]).items() if isinstance(v, dict)
        }
    return {}, {}


class GroupWriter:
    """Takes batches of rows, and writes them in groups of a size that a reader can hold."""

    def __init__(self, file: BinaryIO, schema: Any) -> None:
        # Audio is packed already, and has no two values alike.
        plain = [field.name for field in schema if not _holds_a_file(field.type)]
        self._writer = arrow().parquet.ParquetWriter(
            file, schema, use_dictionary=plain, write_statistics=plain, write_batch_size=8
        )
        self._waiting: list[Any] = []

    def add(self, batch: Any) -> None:
        self._waiting.append(batch)
        rows, size = sum(map(len, self._waiting)), sum(each.nbytes for each in self._waiting)
        if rows >= _GROUP_ROWS or size >= _GROUP_BYTES:
            self.flush()

    def flush(self) -> None:
        if sum(map(len, self._waiting)):
            self._writer.write_table(arrow().Table.from_batches(self._waiting))
        self._waiting.clear()

    def close(self) -> None:
        self._writer.close()


@contextmanager
def new_parquet(target: Store, name: str, schema: Any) -> Iterator[GroupWriter]:
    with target.create(name) as file:
        writer = GroupWriter(file, schema)
        try:
            yield writer
            writer.flush()
        finally:
            writer.close()


class _Reader:
    """An open shard."""

    def __init__(self, source: Format, name: str, file: BinaryIO) -> None:
        self._path = source.store.path(name)
        with as_damage(self._path, arrow().ArrowException, ValueError):
            self._file = arrow().parquet.ParquetFile(
                file, buffer_size=_BUFFER_BYTES, pre_buffer=False
            )
            self.schema = self._file.schema_arrow
        self.column = self._audio_column(source.reading.columns.get("audio"))
        self.is_struct = arrow().types.is_struct(self.schema.field(self.column).type)

    def _audio_column(self, given: str | None) -> str:
        found = [field.name for field in self.schema if _holds_a_file(field.type)]
        declared = [
            name
            for name, about in _features(self.schema)[1].items()
            if about.get("_type") == "Audio"
        ]
        named = [name for name in found if usual(name) == usual(given or "audio")]
        choices = named if given else named or [name for name in found if name in declared] or found
        if len(choices) != 1:
            raise CorpusError(
                f"{self._path}: of its columns, {', '.join(found) or 'none'} hold the bytes of files; "
                "it needs one with audio, which --column audio=NAME chooses"
            )
        return choices[0]

    def groups(self) -> Iterator[tuple[int, int, int]]:
        """The number of each group of rows, of its first row, and of its rows."""
        first = 0
        for number in range(self._file.num_row_groups):
            yield number, first, (count := self._file.metadata.row_group(number).num_rows)
            first += count

    def row_bytes(self, group: int) -> int:
        """On average, which is all that is known of a row before it is read."""
        about = self._file.metadata.row_group(group)
        return about.total_byte_size // max(1, about.num_rows)

    def batches(self, group: int, columns: list[str] | None = None) -> Iterator[Any]:
        size = min(max(1, _BATCH_BYTES // max(1, self.row_bytes(group))), _GROUP_ROWS)
        with as_damage(self._path, arrow().ArrowException, ValueError):
            yield from self._file.iter_batches(size, [group], columns, use_threads=False)

    def files(self, batch: Any) -> list[Row]:
        """The audio column, in the form of a struct."""
        values = batch.column(self.column).to_pylist()
        return [(value or {}) if self.is_struct else {"bytes": value} for value in values]


def _new_audio(name: str, old: Any, sent: Sent) -> Any:
    if not isinstance(old, dict):
        return sent.data
    return old | {"bytes": sent.data, "path": old.get("path") and sent.renamed(old["path"])}


def _new_id(name: str, old: Any, sent: Sent) -> Any:
    return None if old is None else f"{old}{sent.suffix}"


def _new_count(name: str, old: Any, sent: Sent) -> Any:
    return sent.corrected({name: old})[name]


class Parquet(Format):
    """A row's id is that in a known column, or else its audio's path, or else its place."""

    def find(self, names: list[str]) -> list[Shard]:
        return [Shard((name,)) for name in names if name.lower().endswith(".parquet")]

    def _roles(self, reader: _Reader) -> list[str]:
        names = [name for name in reader.schema.names if name != reader.column]
        for role, given in self.reading.columns.items():
            if role != "audio" and given and usual(given) not in map(usual, names):
                raise CorpusError(f"{self.store}: has no column {given}, but {', '.join(names)}")
        columns = self.columns(names)
        return list(dict.fromkeys(filter(None, (columns.id, columns.text, columns.speaker))))

    def _utterances(
        self, shard: Shard, reader: _Reader, batch: Any, place: tuple[int, int, int]
    ) -> list[Utterance]:
        """`place` is the number of the group, and of the batch's first row in it and in the shard."""
        group, in_group, in_shard = place
        files = reader.files(batch) if reader.column in batch.schema.names else [{}] * len(batch)
        roles = self._roles(reader)
        with as_damage(self.store.path(shard.name), ValueError):
            rows = batch.select(roles).to_pylist() if roles else [{}] * len(batch)
        found = []
        for n, (row, file) in enumerate(zip(rows, files, strict=True)):
            name = file.get("path") or f"{shard.name}#{in_shard + n}"
            problem = ""
            if "bytes" in file and not 0 < len(file["bytes"] or b"") <= MOST_ROW_BYTES:
                problem = TOO_LARGE if file["bytes"] else _NO_BYTES
            member = Member(name, reader.column, group, in_group + n, problem)
            found.append(self.described(name, row, self.audio(shard.name, member)))
        return found

    def _batches(
        self, shard: Shard, reader: _Reader, columns: list[str] | None
    ) -> Iterator[tuple[Any, list[Utterance]]]:
        """Each batch with its utterances, or None with those of a group that is too large to read."""
        for group, first, count in reader.groups():
            if reader.row_bytes(group) > MOST_ROW_BYTES:
                names = (f"{shard.name}#{first + n}" for n in range(count))
                yield None, [self.broken(name, shard.name, TOO_LARGE) for name in names]
                continue
            done = 0
            for batch in reader.batches(group, columns):
                yield batch, self._utterances(shard, reader, batch, (group, done, first + done))
                done += len(batch)

    def utterances(self, shard: Shard) -> Iterator[Utterance]:
        with self.reading_of(shard.name) as file:
            reader = _Reader(self, shard.name, file)
            has_path = (
                reader.is_struct
                and reader.schema.field(reader.column).type.get_field_index("path") >= 0
            )
            columns = self._roles(reader) + [f"{reader.column}.path"] * has_path
            for _, utterances in self._batches(shard, reader, columns or [reader.column]):
                yield from utterances

    def files_of_group(self, name: str, group: int) -> Iterator[bytes]:
        with self.reading_of(name) as file:
            reader = _Reader(self, name, file)
            for batch in reader.batches(group, [reader.column]):
                yield from (each.get("bytes") or b"" for each in reader.files(batch))

    def _new_schema(self, reader: _Reader, send: Sender) -> Any:
        """Where datasets was told a sample rate, it resamples to that. Ids with a suffix are text."""
        schema, (about, features) = reader.schema, _features(reader.schema)
        if type(rate := features.get(reader.column, {}).get("sampling_rate")) is int:
            features[reader.column]["sampling_rate"] = send.output_rate(rate)
        if any(send.suffixes) and (column := self.columns(self._roles(reader)).id):
            schema = schema.set(
                schema.get_field_index(column), arrow().field(column, arrow().string())
            )
            features.get(column, {})["dtype"] = "string"
        if about:
            schema = schema.with_metadata(schema.metadata | {b"huggingface": json.dumps(about)})
        return schema

    def _new_batch(
        self, reader: _Reader, schema: Any, batch: Any, made: list[tuple[int, Sent]]
    ) -> Any:
        """`made` has the row that each new one comes from, and its audio."""
        rows = arrow().array([number for number, _ in made], "int64")
        id_column = self.columns(self._roles(reader)).id if made[0][1].suffix else None
        columns = []
        for field in schema:
            column = batch.column(field.name)
            if field.name == reader.column:
                change = _new_audio
            elif field.name == id_column:
                change = _new_id
            elif usual(field.name) in _OF_SAMPLES:
                change = _new_count
            else:
                columns.append(column.take(rows))
                continue
            old = column.to_pylist()
            values = [change(field.name, old[number], sent) for number, sent in made]
            columns.append(arrow().array(values, field.type))
        return arrow().RecordBatch.from_arrays(columns, schema=schema)

    def rewrite(self, shard: Shard, target: Store, send: Sender) -> None:
        with self.reading_of(shard.name) as file:
            reader = _Reader(self, shard.name, file)
            schema = self._new_schema(reader, send)
            with new_parquet(target, shard.name, schema) as out:
                for batch, utterances in self._batches(shard, reader, None):
                    files = [{}] * len(utterances) if batch is None else reader.files(batch)
                    made = [
                        (n, sent)
                        for n, (utterance, old) in enumerate(zip(utterances, files, strict=True))
                        for sent in send([utterance], old.get("bytes") or b"")
                    ]
                    if made:
                        out.add(self._new_batch(reader, schema, batch, made))
