"""`tetrasim wer` in each format, beside jiwer and sclite."""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import TETRASIM, fastest, row, run, table

_UTTERANCES = (20, 20_000)
_WORDS, _VOCABULARY, _WRONG = 15, 3000, 0.2
_SECONDS, _IN_A_RECORDING = 5, 200  # of an utterance, and how many follow each other


def _texts(count: int) -> tuple[list[str], list[str]]:
    rng = np.random.default_rng(0)
    said = rng.integers(_VOCABULARY, size=(count, _WORDS))
    heard = np.where(rng.random(said.shape) < _WRONG, rng.permutation(said), said)
    return tuple(
        [" ".join(f"w{word}x" for word in line) for line in side] for side in (said, heard)
    )


def _clock(seconds: int, mark: str) -> str:
    return f"00:{seconds // 60:02}:{seconds % 60:02}{mark}000"


def _files(texts: list[str]) -> Iterator[tuple[str, str]]:
    """The same words in each format: a file's name, and its text."""
    ids = [f"s{n // _IN_A_RECORDING:03}-{n:05}" for n in range(len(texts))]
    named = list(zip(ids, texts, strict=True))
    yield "kaldi", "".join(f"{key} {text}\n" for key, text in named)
    yield "lines", "".join(f"{text}\n" for text in texts)
    yield "a.trn", "".join(f"{text} ({key})\n" for key, text in named)
    yield "a.jsonl", "".join(json.dumps({"id": key, "text": text}) + "\n" for key, text in named)

    stm, ctm = [], []
    for first in range(0, len(texts), _IN_A_RECORDING):
        name, own = f"r{first:05}", texts[first : first + _IN_A_RECORDING]
        spans = [(_SECONDS * n, _SECONDS * (n + 1), text) for n, text in enumerate(own)]
        for start, end, text in spans:
            stm.append(f"{name} 1 {name} {start} {end} {text}\n")
            ctm += [f"{name} 1 {start + n / 4} 0.2 {word}\n" for n, word in enumerate(text.split())]
        for suffix, head, mark in (("srt", "", ","), ("vtt", "WEBVTT\n\n", ".")):
            cues = (
                f"{n}\n{_clock(start, mark)} --> {_clock(end, mark)}\n{text}\n\n"
                for n, (start, end, text) in enumerate(spans, 1)
            )
            yield f"{suffix}/{name}.{suffix}", head + "".join(cues)
        segments = [{"start": start, "end": end, "text": text} for start, end, text in spans]
        yield f"whisper/{name}.json", json.dumps({"text": " ".join(own), "segments": segments})
    yield "a.stm", "".join(stm)
    yield "a.ctm", "".join(ctm)


def _pairs() -> Iterator[tuple[str, list[str], list[str] | None]]:
    """A name, our arguments, and the fastest peer that takes the same files."""
    jiwer, sctk = shutil.which("jiwer", path=Path(sys.executable).parent), shutil.which("sctk")

    def sclite(ref: str, hyp: str, *more: str) -> list[str] | None:
        files = ["-r", f"ref/a.{ref}", ref, "-h", f"hyp/a.{hyp}", hyp]
        return sctk and [sctk, "sclite", *files, *more, "-o", "sum", "stdout"]

    by_line = jiwer and [jiwer, "-r", "ref/lines", "-h", "hyp/lines"]
    yield "lines", ["ref/lines", "hyp/lines", "--format", "lines"], by_line
    yield "kaldi", ["ref/kaldi", "hyp/kaldi"], None
    yield "table", ["ref/a.jsonl", "hyp/a.jsonl"], None
    yield "trn", ["ref/a.trn", "hyp/a.trn"], sclite("trn", "trn", "-i", "rm")
    yield "stm, ctm", ["ref/a.stm", "hyp/a.ctm"], sclite("stm", "ctm")
    for folder in ("srt", "vtt", "whisper"):
        yield f"stm, {folder}", ["ref/a.stm", f"hyp/{folder}"], None


def formats(folder: Path, scale: float) -> None:
    counts = (_UTTERANCES[0], round(scale * _UTTERANCES[1]))
    for count in counts:
        for side, texts in zip(("ref", "hyp"), _texts(count), strict=True):
            for name, text in _files(texts):
                (path := folder / str(count) / side / name).parent.mkdir(
                    parents=True, exist_ok=True
                )
                path.write_text(text)

    def seconds(count: int, *command: object) -> float:
        return fastest(lambda: run(*command, cwd=folder / str(count)))

    table("`wer`, seconds (and the peer's)", *(f"{count:,} utterances" for count in counts))
    for name, arguments, peer in _pairs():
        ours = [f"{seconds(count, *TETRASIM, 'wer', *arguments):.2f}" for count in counts]
        theirs = [f" ({seconds(count, *peer):.2g})" if peer else "" for count in counts]
        row(name, *map(str.__add__, ours, theirs))
