"""Transcripts in a corpus, or in a table of JSON or CSV."""

import collections
import os
import re
from collections.abc import Iterator
from pathlib import Path

from tetrasim.asr.transcripts.passage import Passage
from tetrasim.corpus.formats import open_listing
from tetrasim.corpus.kaldi import Kaldi
from tetrasim.corpus.lhotse import Lhotse
from tetrasim.corpus.listing import Listing, stem_of
from tetrasim.corpus.reading import Reading
from tetrasim.corpus.tables.cells import cell_text
from tetrasim.corpus.tables.columns import KNOWN, find_columns, is_audio_column, usual, with_given
from tetrasim.corpus.tables.files import TableFile, open_table_file
from tetrasim.errors import TranscriptError, naming

_PREDICTIONS = (
    "pred_text", "hyp", "hypothesis", "prediction", "pred", "predicted_text", "hyp_text",
    "predicted", "asr_text",
)  # fmt: skip
_REFERENCES = ("ref", "reference", "ref_text", "ground_truth", "target", "truth")
_LIKE_A_PREDICTION = re.compile("pred|hyp|asr|decod|recog|whisper|output|transcri|text|result")
_NOT_TEXT = re.compile("(^|_)(lang(uage)?|model|path|filepath|file|id|name|confidence|score)$")


def corpus_passages(listing: Listing) -> Iterator[Passage]:
    for u in listing.utterances():
        if u.id is not None:
            audio, start = u.recording.audio, u.offset or 0
            recording = stem_of(
                os.path.basename(audio.files[0] if audio.files else u.recording.key)
            )
            if audio.member:  # a shard holds many
                recording = u.recording.key
            if isinstance(listing, Kaldi):  # its CTM names recordings by their ids
                recording = u.place
            side = (
                "" if audio.track is None or isinstance(listing, Kaldi) else "AB"[audio.track % 2]
            )
            end = start + u.duration if u.duration else float("inf")
            yield Passage(u.text, u.id, u.speaker, recording, side, start, end, u)


def _hypothesis_column(file: TableFile, given: str | None) -> str:
    """A file may have the reference beside the hypothesis, so `text` is taken only if it is alone."""
    seen = dict.fromkeys(file.header, True)  # each name, and whether it ever has text
    for _, row in () if seen else file.rows():
        seen |= {name: seen.get(name) or isinstance(value, str) for name, value in row.items()}
    own = {usual(name): name for name in seen}
    if given:
        options = [usual(given)] if usual(given) in own else []
    elif not (options := [name for name in _PREDICTIONS if name in own]):
        if "drawn" in own:
            raise TranscriptError(f"{file.path}: is a corpus's manifest, which holds no hypotheses")
        texts = (name for name in own if seen[own[name]] and not _NOT_TEXT.search(name))
        options = [
            name for name in texts if name in KNOWN["text"] or _LIKE_A_PREDICTION.search(name)
        ]
        options += _other_prose(file, options) if options else []
    if len(options) != 1:
        choice = (
            " or ".join(map(own.__getitem__, options)) or f"one of {', '.join(filter(None, seen))}"
        )
        raise TranscriptError(
            f"{file.path}: {choice} could be the hypothesis; give --column hyp=NAME"
        )
    return options[0]


def _other_prose(file: TableFile, taken: list[str]) -> list[str]:
    """Columns of any other name that mostly hold several words."""
    known = {*taken, *_REFERENCES, *(name for names in KNOWN.values() for name in names)}
    counts, rows = collections.Counter[str](), 0
    for _, row in file.rows():
        rows += 1
        cells = ((usual(key), cell) for key, cell in row.items() if isinstance(cell, str))
        counts.update(name for name, cell in cells if re.search(r"[^\W\d] [^\W\d]", cell))
    return [
        n for n, k in counts.items() if 2 * k > rows and n not in known and not _NOT_TEXT.search(n)
    ]


def table_passages(path: Path, reading: Reading, hypotheses: bool) -> Iterator[Passage]:
    given = dict(reading.columns)
    hypothesis = given.pop("hyp", None)
    if lhotse := Lhotse.recognise(path, reading):
        if hypotheses:
            raise TranscriptError(f"{path}: is a corpus, which holds no hypotheses")
        yield from corpus_passages(lhotse)
        return

    def is_key(name: str) -> bool:
        return usual(name) in (*KNOWN["id"], *map(usual, given.values())) or is_audio_column(name)

    numbered = any(map(str.isdecimal, given.values())) and not hypotheses
    if (file := open_table_file(path, is_key, numbered=numbered)) is None:
        raise TranscriptError(
            f"{path}: no header names a column of ids or files; give --column id=NAME"
        )
    names = file.header or list(next(file.rows(), ("", {}))[1])
    if hypotheses and names:
        given = {role: name for role, name in given.items() if usual(name) in map(usual, names)}
        given["text"] = _hypothesis_column(file, hypothesis)
    elif "text" not in given and (said := [n for n in names if usual(n) in _REFERENCES]):
        given["text"] = said[0]

    columns = find_columns(names, with_given(KNOWN, given))
    if columns.audio or any(map(is_audio_column, names)) or names[:1] in (["1"], ["audio"]):
        listing = open_listing(path, reading._replace(columns=given))
        for u in listing.utterances() if hypotheses else ():
            if not u.place.columns.text:
                raise TranscriptError(
                    f"{path}: {u.id} has no {given['text']}, though other rows do"
                )
        yield from corpus_passages(listing)
        return
    known = with_given(KNOWN, given)
    for place, row in file.rows():
        columns = find_columns(row, known)
        with naming(f"{path}, {place}"):
            if not (cell_text(row, columns.id) and columns.text):
                raise TranscriptError(
                    f"needs id or audio_filepath, and {given.get('text', 'text')}"
                )
            speaker = cell_text(row, columns.speaker) or None
            yield Passage(cell_text(row, columns.text), cell_text(row, columns.id), speaker)
