"""One table: from its rows to utterances, and from the new corpus back to rows."""

import collections
import functools
import itertools
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tetrasim.audio.finding import Locator, is_audio_name
from tetrasim.corpus.audio import Audio
from tetrasim.corpus.listing import Entry, Listing, Recording, Utterance, stem_of
from tetrasim.corpus.tables.cells import cell_text, stretch_of, track_of
from tetrasim.corpus.tables.columns import (
    KNOWN,
    TEXT_FILE,
    Columns,
    Names,
    find_columns,
    is_audio_column,
    is_known,
    names_a_file,
    usual,
    with_given,
)
from tetrasim.corpus.tables.dialects import (
    AUDIOFOLDER,
    COMMON_VOICE,
    FAIRSEQ,
    LJSPEECH,
    NEMO,
    SPEECHBRAIN,
    dialect_of,
)
from tetrasim.corpus.tables.files import Delimited, FairseqPaths, Row, TableFile
from tetrasim.errors import CorpusError, TetrasimError, describe
from tetrasim.storage.text import read_lines

_SAMPLE_ROWS = 50
_PLACEHOLDER = re.compile(r"^(\$[\w.]+|\$?\{\w+\})/+")  # SpeechBrain's, for a folder it is told
_IN_ZIP = re.compile(r"(.+):(\d{1,18}):(\d{1,18})")  # fairseq's first byte and count
_RATE_KEYS = ("sample_rate", "sampling_rate", "orig_sample_rate", "orig_sr")
# Files that were made from the old audio, and do not belong to the new.
_DERIVED_KEYS = (
    "features",
    "feature_file",
    "feature_filepath",
    "feature_filename",
    "clean_filepath",
)
_RESPELLED = (*KNOWN["audio"], *KNOWN["text"], *KNOWN["speaker"])


class Place(NamedTuple):
    """Where an utterance came from."""

    table: "Table"
    row: Row
    columns: Columns
    in_samples: bool  # whether the row's start and end are


def _path_key(cell: Row) -> str:
    """SpeechBrain and datasets may have a table of its own in the audio's cell."""
    return "file" if "file" in cell else "path"


def _path_in(cell: Any) -> str:
    path = cell.get(_path_key(cell)) if isinstance(cell, dict) else cell
    return path.strip() if isinstance(path, str) and "\0" not in path else ""


class Table:
    """`prefix` is the folder that it lies in within the corpus, such as ``train/``."""

    def __init__(self, file: TableFile, listing: Listing, prefix: str = "") -> None:
        self.file, self.prefix, self._listing = file, prefix, listing
        self._sample = [row for _, row in itertools.islice(file.rows(), _SAMPLE_ROWS)]
        self.names = file.header or list(dict.fromkeys(itertools.chain(*self._sample)))
        self.dialect = dialect_of(file, self.names)
        self._given = listing.reading.columns
        self._known = with_given(self.dialect.known, self._given)
        self._by_keys: dict[tuple[str, ...], Columns] = {}
        self._has_repeats = True  # until a whole pass shows otherwise
        self._inside = os.path.join(os.path.abspath(file.path.parent), "")
        self._rate_of = functools.lru_cache(maxsize=1 << 16)(_rate_of)

    @property
    def lists_audio(self) -> bool:
        if "audio" in self._given:
            return find_columns(self.names, self._known).audio is not None
        return self.dialect is LJSPEECH or any(map(is_audio_column, self.names))

    @property
    def lists_text(self) -> bool:
        has_text = find_columns(self.names, self._known).text is not None
        return (
            has_text
            or self.dialect in (LJSPEECH, FAIRSEQ, NEMO, COMMON_VOICE)
            or bool(self._prose())
        )

    def _values(self, name: str) -> list[str]:
        return [row[name].strip() for row in self._sample if isinstance(row.get(name), str)]

    def _prose(self) -> list[str]:
        """The columns of no known name whose cells mostly have several words."""

        def is_prose(cell: str) -> bool:
            return (
                len(re.findall(r"[^\W\d]+", cell)) > 1 and " " in cell and not is_audio_name(cell)
            )

        unknown = (name for name in self.names if not is_known(name))
        return [n for n in unknown if 2 * sum(map(is_prose, self._values(n))) > len(self._sample)]

    def settle_columns(self) -> None:
        """Decide which column is the audio and which the text, or ask."""
        path, own = self.file.path, ", ".join(filter(None, self.names))
        for role, name in self._given.items():
            if name and usual(name) not in map(usual, self.names):
                raise CorpusError(f"{path}: has no column {name} for the {role}; it has {own}")
        settled: Names = {}
        if self.dialect is LJSPEECH:
            settled = {"audio": ("1",), "text": () if "text" in self._given else self._spoken()}
        elif "audio" not in self._given and self.dialect not in (NEMO, COMMON_VOICE):
            settled = {"audio": (self._audio_column(),)}
        self._known = with_given({**self.dialect.known, **settled}, self._given)
        if "text" in self._given or find_columns(self.names, self._known).text:
            return
        if self.dialect is COMMON_VOICE or (self.dialect is not NEMO and self._prose()):
            raise CorpusError(
                f"{path}, line 1: none of {own} is known to be the text; "
                "give --column text=NAME, or --column text= if there is none"
            )

    def _audio_column(self) -> str:
        names = [name for name in self.names if is_audio_column(name)]
        if self.dialect is AUDIOFOLDER:
            names = list(filter(names_a_file, names))
        if first := find_columns(names, {**KNOWN, "audio": KNOWN["audio"][:5]}).audio:
            return usual(first)
        cells = {name: _path_in(row.get(name)) for row in self._sample[:1] for name in names}
        names = [name for name, cell in cells.items() if is_audio_name(cell)] or names
        if len({cells.get(name) for name in names}) > 1:
            raise CorpusError(
                f"{self.file.path}: {' or '.join(names)} could be the audio; give --column audio=NAME"
            )
        return usual(names[0])

    def _spoken(self) -> tuple[str, ...]:
        """Without a header: the second of two columns, or LJSpeech's third, which spells it out."""

        def words(row: Row, name: str) -> set[str]:
            return set(re.findall(r"[^\W\d]+", row[name].lower()))

        filled = [name for name in self.names if any(self._values(name))]
        if filled == ["1", "2"] and any(words(row, "2") for row in self._sample):
            return ("2",)
        if filled == ["1", "2", "3"]:
            alike = [words(r, "2") & words(r, "3") or not r["3"].strip() for r in self._sample]
            if 2 * sum(map(bool, alike)) > len(alike):
                return ("3",)
        raise CorpusError(
            f"{self.file.path}: has no header; say which of its {len(self.names)} columns is the "
            "text, as in --column text=2"
        )

    def columns(self, row: Row) -> Columns:
        keys = tuple(row)
        if keys not in self._by_keys:
            self._by_keys[keys] = find_columns(keys, self._known)
        return self._by_keys[keys]

    @functools.cached_property
    def dropped(self) -> list[str]:
        """Further columns of files. Those are not carried over, so datasets could not load them."""
        audio = find_columns(self.names, self._known).audio
        others = [name for name in self.names if names_a_file(name) and name != audio]
        return others if self.dialect is AUDIOFOLDER else []

    def _locator(self) -> Locator:
        folder, root = self.file.path.parent, self._listing.reading.root
        if isinstance(self.file, FairseqPaths) and not root:
            return Locator([Path(self.file.root), folder / self.file.root])
        if self.dialect.absolute:
            return self._listing.recipe_locator(folder)
        bases = [root] if root else [folder] if self.dialect is AUDIOFOLDER else [folder, Path()]
        return Locator([bases[0] / self.dialect.clips, *bases], each=self.dialect is NEMO)

    def utterances(self, label: str = "") -> Iterator[Utterance]:
        """`label` goes before each id, in a corpus whose tables have ids in common."""
        locate, seen, repeats = self._locator(), set[int](), collections.Counter[str]()
        for place, row in self.file.rows():
            try:
                utterance, has_id = self._utterance(row, locate, label)
            except (TetrasimError, OSError) as error:
                raise CorpusError(f"{self.file.path}, {place}: {describe(error)}") from None
            if self._has_repeats and not has_id:  # audio that is listed again gets a number
                name = utterance.id
                if hash(name) in seen:
                    repeats[name] += 1
                    utterance = utterance._replace(id=f"{name}~{repeats[name] + 1}")
                seen.add(hash(name))
            yield utterance
        self._has_repeats = bool(repeats)

    def _utterance(self, row: Row, locate: Locator, label: str) -> tuple[Utterance, bool]:
        """The utterance, and whether the row gives its id."""
        columns, dialect = self.columns(row), self.dialect
        if not (columns.audio and (path := _path_in(row[columns.audio]))):
            wanted = (
                columns.audio or "audio_filepath" * (dialect is NEMO) or self._known["audio"][0]
            )
            raise CorpusError(f"needs a path under {wanted}; its keys are {', '.join(row)}")
        audio, stem = self._file_of(path, locate)
        if columns.channel and (track := track_of(columns.channel, row[columns.channel])):
            audio = audio._replace(track=track[0], side=track[1])
            stem += f"-{audio.track}"
        offset, duration, in_samples = stretch_of(row, columns, dialect, audio, self._rate_of)

        own_id = cell_text(row, columns.id)
        source = (label or self.prefix) + path
        if own_id:
            name = label + own_id
        else:
            name = (audio if offset is None else audio._replace(offset=offset)).label(source)
        key = name if offset is None else audio.label(source)
        recording = Recording(key, self.prefix + dialect.clips + stem, audio)
        speaker = row[columns.speaker] if columns.speaker else None
        speaker = speaker.strip() or None if isinstance(speaker, str) else speaker
        place = Place(self, row, columns, in_samples)
        text = self._text(row, columns)
        return Utterance(name, recording, text, speaker, offset, duration, place), bool(own_id)

    def _file_of(self, path: str, locate: Callable[[str], str]) -> tuple[Audio, str]:
        """The audio, and what its output would be called."""
        dialect = self.dialect
        if dialect is SPEECHBRAIN:
            path = _PLACEHOLDER.sub("", path)
        elif dialect is FAIRSEQ and (packed := _IN_ZIP.fullmatch(path)):
            audio = Audio(locate(packed[1]), packed=(int(packed[2]), int(packed[3])))
            return audio, f"{stem_of(os.path.basename(packed[1]))}/{packed[2]}"
        elif dialect.bare_suffixes and not is_audio_name(path):
            options = [locate(path + suffix) for suffix in (*dialect.bare_suffixes, "")]
            return Audio(next(filter(os.path.isfile, options), options[0])), path
        whole = locate(path)
        shown = whole if path.startswith("~") else path
        return Audio(whole), stem_of(shown.removeprefix(self._inside).removeprefix(dialect.clips))

    def _text(self, row: Row, columns: Columns) -> str:
        text = cell_text(row, columns.text)
        if text and columns.text and usual(columns.text) == TEXT_FILE:
            path = Locator([Path(), self.file.path.parent])(text)
            return " ".join(line for _, line in read_lines(Path(path)))
        if not text and self.dialect is LJSPEECH and "text" not in self._given:
            text = cell_text(row, "2")  # where there was nothing to spell out
        elif not text and self.dialect is FAIRSEQ and "text" not in self._given:
            text = cell_text(row, "tgt_text")
        return self.file.unquoted(text) if isinstance(self.file, Delimited) else text

    def new_row(self, entry: Entry, root: Path) -> Row:
        """The row of one copy, with all that described the old audio brought up to date."""
        _, row, columns, in_samples = entry.utterance.place
        new = {}
        for key, value in row.items():
            name = usual(key)
            if key in self.dropped or name in _DERIVED_KEYS:
                continue
            if key == columns.audio or (is_audio_column(key) and value == row[columns.audio]):
                value = self._new_cell(value, entry, root)
            elif key == columns.id and entry.suffix and cell_text(row, key):
                value = cell_text(row, key) + entry.suffix
            elif key == columns.speaker and isinstance(value, str):
                value = value.strip()
            elif key == columns.channel and (value == "" or track_of(key, value)):
                key = f"source_{name}"  # the new file is mono
            elif in_samples and key in (columns.start, columns.end):
                value = _new_samples(entry)[key == columns.end]
            else:
                value = _new_figure(name, value, entry)
            new[name if self.dialect.lower_case and usual(key) in _RESPELLED else key] = value
        return new

    def new_path(self, entry: Entry, root: Path) -> str:
        """An output's path, as the toolkit will look for it."""
        path, base = entry.output.path, self.prefix + self.dialect.clips
        if self.dialect.absolute:
            return str(root / path)
        return path.removeprefix(base) if path.startswith(base) else posixpath.relpath(path, base)

    def _new_cell(self, old: Any, entry: Entry, root: Path) -> Any:
        path = self.new_path(entry, root)
        if self.dialect is LJSPEECH:  # paths with a suffix start beside the table, ids in wavs/
            path = self.dialect.clips + path if is_audio_name(old.strip()) else stem_of(path)
        if not isinstance(old, dict):
            return path
        times = dict(zip(("start", "stop"), _new_samples(entry), strict=True))
        kept = {key: None if key in ("array", "bytes") else old[key] for key in old}
        new = {key: _new_figure(key, value, entry) for key, value in kept.items()}
        return new | {_path_key(old): path} | (times if entry.utterance.offset is not None else {})


def _rate_of(audio: Audio) -> int | None:
    """None for a file that cannot be read, which is reported when its turn comes."""
    try:
        with audio.open() as stream:
            return stream.rate
    except (TetrasimError, OSError):
        return None


def _new_samples(entry: Entry) -> tuple[int, int]:
    start, rate = entry.utterance.offset or 0, entry.output.rate
    return round(start * rate), round((start + entry.duration) * rate)


def _new_figure(name: str, value: Any, entry: Entry) -> Any:
    samples = round(entry.duration * entry.output.rate)
    if name in _RATE_KEYS:
        return entry.output.rate
    if name == "num_samples":
        return samples
    if name == "n_frames":  # fairseq counts samples, or else frames of 10 ms, which stay the same
        in_samples = re.fullmatch("[0-9]{1,18}", str(value)) and int(value) > 500 * entry.duration
        return samples if in_samples else value
    return entry.output.size if name == "wav_filesize" else value
