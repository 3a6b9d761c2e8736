"""WebDataset: tars in which neighbouring members with the same key make a sample."""

import itertools
from collections.abc import Callable, Iterator

import msgspec

from tetrasim.audio.finding import is_audio_name
from tetrasim.corpus.listing import Utterance
from tetrasim.corpus.shards import tars
from tetrasim.corpus.shards.base import (
    MOST_ROW_BYTES,
    TOO_LARGE,
    Format,
    Sender,
    Sent,
    Shard,
    json_object,
)
from tetrasim.corpus.shards.tars import Entry, TarWriter
from tetrasim.errors import CorpusError
from tetrasim.storage.stores import Store

_TEXT_FIELDS = ("txt", "text", "wrd", "transcript")


def _split(name: str) -> tuple[str, str]:
    """A key ends at the first dot of the file's name, and the rest says which field it is."""
    folder, slash, own = name.rpartition("/")
    stem, _, field = own.partition(".")
    return folder + slash + stem, field


def _has_audio(sample: list[Entry]) -> bool:
    return any(is_audio_name(entry.name) and "/._" not in f"/{entry.name}" for entry in sample)


class WebDataset(Format):
    """The text is in a ``txt`` member, or in a ``json`` one beside the speaker and perhaps an id."""

    def find(self, names: list[str]) -> list[Shard]:
        return [Shard((name,)) for name in names if name.lower().endswith(tars.SUFFIXES)]

    def _samples(self, shard: Shard, wanted: Callable[[str], bool]) -> Iterator[list[Entry]]:
        found = tars.entries(self, shard.name, wanted)
        for _, members in itertools.groupby(found, lambda entry: _split(entry.name)[0]):
            sample, size = [], 0
            for entry in members:
                if (size := size + entry.info.size) > MOST_ROW_BYTES:
                    entry = entry._replace(data=None, problem=TOO_LARGE)
                sample.append(entry)
            yield sample

    def _audio_in(self, fields: dict[str, Entry]) -> Entry:
        if given := self.reading.columns.get("audio"):
            if given.lower() not in fields:
                raise CorpusError(f"has no member .{given}")
            return fields[given.lower()]
        sounds = [field for field in fields if is_audio_name(f".{field}")]
        plain = [field for field in sounds if "." not in field] or sounds
        if len(plain) != 1:
            raise CorpusError(
                f"has the audio {', '.join(sounds)}; choose with --column audio=FIELD"
            )
        return fields[plain[0]]

    def _text_fields(self) -> tuple[str, ...]:
        given = self.reading.columns.get("text")
        return _TEXT_FIELDS if given is None else (given.lower(),)

    def _read(self, shard: Shard, sample: list[Entry]) -> tuple[Utterance, Entry | None]:
        """The sample's utterance, and its audio's member unless something is wrong."""
        key = _split(sample[0].name)[0].removeprefix("./")
        fields = {_split(entry.name)[1].lower(): entry for entry in sample}
        try:
            if problems := [entry.problem for entry in sample if entry.problem]:
                raise CorpusError(problems[0])
            if len(fields) < len(sample):
                raise CorpusError("has two members of one name")
            sound = self._audio_in(fields)
            row = json_object(fields["json"].data or b"") if "json" in fields else {}
            utterance = self.described(key, row, sound.audio)
            if texts := [
                fields[field].data or b"" for field in self._text_fields() if field in fields
            ]:
                utterance = utterance._replace(text=texts[0].decode("utf-8-sig").strip())
        except UnicodeDecodeError:
            return self.broken(key, shard.name, "its text is not UTF-8"), None
        except CorpusError as error:
            return self.broken(key, shard.name, str(error)), None
        return utterance, sound

    def utterances(self, shard: Shard) -> Iterator[Utterance]:
        read = {"json", *self._text_fields()}
        for sample in self._samples(shard, lambda name: _split(name)[1].lower() in read):
            if _has_audio(sample):
                yield self._read(shard, sample)[0]

    def _write(self, out: TarWriter, sample: list[Entry], sound: Entry, sent: Sent) -> None:
        for entry in sample:
            (key, field), data = _split(entry.name), entry.data or b""
            if entry is sound:
                field, data = ".".join([*field.split(".")[:-1], sent.file_format]), sent.data
            elif field.lower() == "json":
                row = json_object(data)
                new = sent.corrected(row)
                if sent.suffix and (column := self.columns(row).id):
                    new[column] = f"{row[column]}{sent.suffix}"
                data = data if new == row else msgspec.json.encode(new)
            out.add(f"{key}{sent.suffix}{'.' * bool(field)}{field}", data, entry.info)

    def rewrite(self, shard: Shard, target: Store, send: Sender) -> None:
        with tars.new_tar(target, shard.name) as out:
            for sample in self._samples(shard, lambda _: True):
                if _has_audio(sample):
                    utterance, sound = self._read(shard, sample)
                    for sent in send([utterance], (sound and sound.data) or b""):
                        assert sound
                        self._write(out, sample, sound, sent)
                    continue
                for entry in sample:
                    if entry.problem:
                        send.leave_out(entry.name, entry.problem)
                    else:
                        out.add(entry.name, entry.data or b"", entry.info)
