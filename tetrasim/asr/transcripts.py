"""Files of references and hypotheses: Kaldi text, trn and JSONL, or any corpus."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tetrasim.core.errors import CorpusError
from tetrasim.core.files import AnyPath, write_bytes
from tetrasim.core.text import read_json_rows, read_lines
from tetrasim.corpus.kaldi import read_table
from tetrasim.corpus.listing import one_word
from tetrasim.corpus.loading import listed_utterances
from tetrasim.corpus.manifest import row_id

_TRN = re.compile(r"(.*)\(([^\s()]+)(?: -?\d+)?\)")
_MARKS = ("<s>", "</s>")
_PREDICTIONS = ("pred_text", "hyp", "hypothesis", "prediction")


def _json_rows(path: Path, hypotheses: bool) -> Iterator[tuple[str, str, Any]]:
    for place, row in read_json_rows(path):
        row = {key.lower(): value for key, value in row.items()}
        key = next((k for k in (*_PREDICTIONS * hypotheses, "text") if k in row), None)
        if key is None or (name := row_id(row)) is None:
            raise CorpusError(f"{path}, {place}: needs id or audio_filepath, and text")
        yield name, str(row[key] or ""), row.get("speaker")


def _corpus_rows(path: Path) -> Iterator[tuple[str, str, Any]]:
    return ((u.id, u.text, u.speaker) for u in listed_utterances(path))


def _rows(path: Path, hypotheses: bool) -> Iterator[tuple[str, str, Any]]:
    if path.is_dir() or (path.suffix.lower() in (".tsv", ".csv") and not hypotheses):
        yield from _corpus_rows(path)
        return
    lines = [line for _, line in read_lines(path)]
    start = "".join(lines[:200])
    if re.match(r'\[?\s*\{\s*"', start) or path.suffix.lower() in (".json", ".jsonl"):
        if '"supervisions"' in start:  # Lhotse's cuts
            yield from _corpus_rows(path)
        else:
            yield from _json_rows(path, hypotheses)
        return
    trn = [found for line in lines if (found := _TRN.fullmatch(line))]
    if len(trn) == len(lines) and len({found[2] for found in trn}) > len(trn) / 2:
        # sclite takes the start of an id for the speaker.
        yield from ((m[2], m[1], re.split("[-_]", m[2])[0]) for m in trn)
    elif path.suffix.lower() == ".trn" and lines:
        raise CorpusError(f"{path}: each line of a trn file ends in its own (id)")
    else:
        speakers = dict(read_table(path.with_name("utt2spk")))
        yield from ((name, text, speakers.get(name)) for name, text in read_table(path))


def read_transcripts(
    path: AnyPath, *, hypotheses: bool = False
) -> tuple[dict[str, str], dict[str, Any]]:
    """The texts and the speakers, by id. In hypotheses, NeMo's `pred_text` goes before `text`."""
    texts, speakers = dict[str, str](), dict[str, Any]()
    for name, text, speaker in _rows(Path(path), hypotheses):
        if (name := one_word(name)) in texts:
            raise CorpusError(f"{path}: the id {name!r} is there twice")
        texts[name] = " ".join(w for w in text.split() if w not in _MARKS)
        speakers[name] = speaker
    return texts, speakers


def write_transcripts(path: AnyPath, texts: Mapping[str, str]) -> None:
    """Write ``id words`` lines."""
    write_bytes(
        path, "".join(f"{one_word(n)} {t}".rstrip() + "\n" for n, t in texts.items()).encode()
    )
