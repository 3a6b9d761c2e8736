"""Telling which format a transcript has, and reading it."""

import itertools
import re
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from tetrasim.asr.transcripts import nist, subtitles
from tetrasim.asr.transcripts.passage import Passage, Transcript
from tetrasim.corpus.reading import Reading
from tetrasim.errors import TranscriptError
from tetrasim.storage.files import AnyPath, write_bytes
from tetrasim.storage.stores import url_of
from tetrasim.storage.text import MAX_JSON_BYTES, one_word, read_lines, read_text

FORMATS = ("kaldi", "lines", "trn", "stm", "ctm", "srt", "vtt", "whisper", "table")
_BY_SUFFIX = {
    **{f".{name}": name for name in ("trn", "stm", "ctm", "srt", "vtt")},
    **dict.fromkeys((".json", ".jsonl", ".ndjson", ".csv"), "table"),
}
_PER_RECORDING = (".json", ".vtt", ".srt", ".txt")  # Whisper writes all; the first is taken
_LIKE_AN_ID = re.compile(r"\d|_|\w/\w|\w\.[a-z]\w{1,4}$")
_KALDI_HEADER = re.compile(r'"?(id|key|utt\w*|path|file\w*|audio\w*|client_id)"?\t', re.IGNORECASE)
_LINES_TO_TELL = 1000


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _whisper_document(path: Path) -> Any:
    with suppress(msgspec.DecodeError, RecursionError):
        if subtitles.is_whispers(document := msgspec.json.decode(read_text(path, MAX_JSON_BYTES))):
            return document
    return None


def _is_shards(path: Path) -> bool:
    """Whether only a corpus can have this name."""
    ends = (".tar", ".tar.gz", ".tgz", ".parquet", "tarred_audio_manifest.json")
    return bool(url_of(path)) or path.name.lower().endswith(ends)


def named_format(path: Path) -> str | None:
    """The format that a file's name leaves no doubt about."""
    if path.is_dir() or _is_shards(path):
        return "folder"
    if _suffix(path) == ".json" and _whisper_document(path):
        return "whisper"
    return _BY_SUFFIX.get(_suffix(path))


def evident_format(path: Path) -> str | None:
    """The format that a file shows by itself, or None for lines that may begin with ids or words."""
    if named := named_format(path):
        return named
    numbered = list(itertools.islice(read_lines(path), _LINES_TO_TELL))
    lines = [line for _, line in numbered if not line.startswith(";;")]
    if not lines:
        return None
    if re.match(r'\[?\s*\{\s*"', "".join(lines[:3])):
        return "whisper" if _whisper_document(path) else "table"
    if lines[0].startswith("WEBVTT") or any(map(subtitles.TIMING.fullmatch, lines[:2])):
        return "srt"
    # One odd line does not make it another format: the reader names that line.
    for kind in ("ctm", "stm", "trn"):
        found = [match for line in lines if (match := nist.LINES[kind].fullmatch(line))]
        if 2 * len(found) > len(lines) and _is_telling(kind, found):
            return kind
    has_header = any(map(_KALDI_HEADER.match, lines[:5]))
    if has_header or all("|" in line.split()[0] for line in lines):
        return "table"
    if _suffix(path) == ".tsv" and "\t" not in lines[0]:  # a title, or fairseq's folder
        return "table"
    return "kaldi" if path.name == "text" else None


def _is_telling(kind: str, found: list[re.Match[str]]) -> bool:
    """Kaldi's text may have digits for words, or end in ``(laughs)``."""
    if kind == "trn":
        ids = {match[2] for match in found}
        starts_with_ids = all(_LIKE_AN_ID.search(match[0].split()[0]) for match in found)
        ends_with_ids = all(map(_LIKE_AN_ID.search, ids))
        return 2 * len(ids) > len(found) and (ends_with_ids or not starts_with_ids)
    times = slice(2, 4) if kind == "ctm" else slice(3, 5)
    return any("." in time for match in found for time in match.groups("")[times])


def guess_ids(path: Path, others: Container[str]) -> str:
    """Whether lines begin with ids or with words. `others` are ids that the other side has for sure."""
    lines = list(read_lines(path))
    firsts = [line.split()[0] for _, line in lines]
    is_id = [word in others or bool(_LIKE_AN_ID.search(word)) for word in firsts]
    repeats = len(set(firsts)) < len(firsts)
    if all(is_id) or (all("\t" in line for _, line in lines) and not repeats):
        return "kaldi"
    if repeats and 2 * sum(is_id) < len(is_id):
        return "lines"
    number, word = next(
        (n, w) for (n, _), w, ok in zip(lines, firsts, is_id, strict=True) if not ok
    )
    raise TranscriptError(
        f"{path}, line {number}: is {word!r} an id or a word? Give --format kaldi if each line "
        "begins with an id, or --format lines to compare line by line"
    )


def _kaldi(path: Path) -> Iterator[Passage]:
    def table(file: Path) -> Iterator[list[str]]:
        return ([*line.split(None, 1), ""][:2] for _, line in read_lines(file))

    beside = path.with_name("utt2spk")
    speakers = dict(table(beside)) if beside.is_file() else {}
    return (Passage(text, name, speakers.get(name)) for name, text in table(path))


def _in_folder(path: Path, reading: Reading, hypotheses: bool) -> Transcript:
    from tetrasim.asr.transcripts.tables import corpus_passages
    from tetrasim.corpus.formats import open_listing

    if (path / "text").is_file() and not (path / "wav.scp").exists():
        return Transcript(path, "kaldi", list(_kaldi(path / "text")))
    columns = {role: name for role, name in reading.columns.items() if role != "hyp"}
    listing = None if hypotheses else open_listing(path, reading._replace(columns=columns))
    if listing and listing.account().with_text:
        return Transcript(
            path, "corpus", list(corpus_passages(listing)), listing.account().omissions()
        )
    files = sorted(file for file in path.rglob("[!.]*") if _suffix(file) in _PER_RECORDING)
    is_corpus = (path / "wav.scp").exists() or (path / "manifest.jsonl").exists()
    for suffix in () if is_corpus else _PER_RECORDING:
        own = [file for file in files if _suffix(file) == suffix]
        if own and (suffix != ".json" or all(map(_whisper_document, own))):
            stems = [file.stem for file in own]
            if len(set(stems)) < len(stems):
                raise TranscriptError(
                    f"{path}: {max(stems, key=stems.count)}{suffix} is there twice"
                )
            return Transcript(path, "recordings", [p for file in own for p in _one_recording(file)])
    what = "hypotheses; give the recogniser's output" if hypotheses else "transcripts"
    raise TranscriptError(f"{path}: holds no {what}")


def _one_recording(path: Path) -> list[Passage]:
    if _suffix(path) == ".txt":
        return [Passage(" ".join(line for _, line in read_lines(path)), recording=path.stem)]
    return read_transcript(path, str(named_format(path))).passages


def read_transcript(
    path: Path, kind: str, reading: Reading | None = None, *, hypotheses: bool = False
) -> Transcript:
    """Read a file in one of `FORMATS`, or a folder."""
    reading = reading or Reading()
    if path.is_dir() or _is_shards(path):
        return _in_folder(path, reading, hypotheses)
    if kind == "table":  # which alone needs the corpus formats, and their time to import
        from tetrasim.asr.transcripts.tables import table_passages

        passages = table_passages(path, reading, hypotheses)
    elif kind == "whisper":
        if not (document := _whisper_document(path)):
            raise TranscriptError(f"{path}: not Whisper's JSON, which has a text and its segments")
        passages = subtitles.whisper_passages(path, document)
    elif kind == "lines":
        passages = (Passage(line, f"line {n}") for n, line in read_lines(path, blank=True))
    else:
        readers = {
            "kaldi": _kaldi,
            "trn": nist.read_trn,
            "stm": nist.read_stm,
            "ctm": nist.read_ctm,
        }
        passages = readers.get(kind, subtitles.read_cues)(path)
    return Transcript(path, kind, list(passages))


def read_transcripts(paths: list[Path], formats: list[str], reading: Reading) -> list[Transcript]:
    """A reference and then hypotheses.

    `formats` is empty, or has one for all files whose name does not say, or one for each side.
    """
    kinds: list[str | None] = []
    for number, path in enumerate(paths):
        if len(formats) == 2:
            kinds.append(formats[number > 0])
        else:
            kinds.append((named_format(path) or formats[0]) if formats else evident_format(path))
    found = {
        number: read_transcript(paths[number], kind, reading, hypotheses=number > 0)
        for number, kind in enumerate(kinds)
        if kind
    }
    for number in (number for number, kind in enumerate(kinds) if not kind):
        others = [*found.values()] if number == 0 else [found[0]]
        names = {name for t in others for p in t.passages for name in (p.id, p.recording) if name}
        if any(other.format == "lines" for other in others):
            kind = "lines"
        else:
            kind = guess_ids(paths[number], set(map(one_word, names)))
        found[number] = read_transcript(paths[number], kind)
    return [found[number] for number in range(len(paths))]


def write_transcripts(path: AnyPath, texts: Mapping[str, str]) -> None:
    """Write ``id words`` lines."""
    write_bytes(
        path, "".join(f"{one_word(n)} {t}".rstrip() + "\n" for n, t in texts.items()).encode()
    )
