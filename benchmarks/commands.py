"""Every command, start-up included."""

import itertools
import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import tetrasim
from benchmarks.harness import (
    TETRASIM,
    data_folder,
    etsi_program,
    fastest,
    pieces,
    row,
    run,
    table,
)
from tetrasim.audio.reading import DEMO_CLIP
from tetrasim.audio.samples import to_pcm
from tetrasim.corpus.loading import distinct_utterances, load_utterances

_BARE_SCRIPT = """import numba, numpy, soundfile, soxr
@numba.njit(cache=True)
def first(x): return x[0]
first(numpy.zeros(1))
"""
_LIBROSA_SCRIPT = """import json, multiprocessing, sys, librosa, numpy, soundfile
def features(line):
    x, rate = soundfile.read(json.loads(line)["audio_filepath"], dtype="float32")
    c = librosa.feature.mfcc(y=x, sr=rate, n_mfcc=13, n_fft=512, hop_length=160, n_mels=26)
    return [c, *(librosa.feature.delta(c, width=5, order=n) for n in (1, 2))]
first, *others = open(sys.argv[1])
with open(sys.argv[2], "wb") as out:
    numpy.save(out, features(first))  # before the workers start, so that they need not load librosa
    with multiprocessing.Pool() as pool:
        for each in pool.imap(features, others, 16):
            numpy.save(out, each)
"""
_RECIPE = """version = 1
title = "One model"
data = { train = ["corpus.jsonl"], test = ["corpus.jsonl"] }
table = [{ title = "One cell", train = ["tetra"], test = ["tetra"] }]
"""
Command = tuple[str, str, list | None]  # its name, the rest of it, and a peer


def _write_corpus(folder: Path, seconds: int) -> None:
    """Transcribed utterances that last at least so long together."""
    source = data_folder() / "an4" / "train.jsonl" if data_folder() else DEMO_CLIP
    rows, total = [], 0.0
    for number, (said, x, rate) in enumerate(
        itertools.cycle(load_utterances(distinct_utterances(source), 16000))
    ):
        if total >= seconds:
            break
        tetrasim.write_audio(path := folder / "audio" / f"{number}.flac", x, rate)
        text = said.text or "some words"
        rows.append(
            {"id": number, "audio_filepath": str(path), "text": text, "speaker": said.speaker}
        )
        total += len(x) / rate
    (folder / "corpus.jsonl").write_text("".join(json.dumps(r) + "\n" for r in rows))


def _commands(folder: Path, seconds: int) -> Iterator[Command]:
    """They run in `folder`, in order. `new` is removed before each."""
    speech = pieces(seconds, 16000)[0]
    tetrasim.write_audio(folder / "in.flac", speech, 16000)
    to_pcm(pieces(seconds, 8000)[0]).tofile(folder / "in.raw")
    (folder / "recipe.toml").write_text(_RECIPE)
    _write_corpus(folder, seconds)
    script = [sys.executable, Path(__file__).with_name("etsi_script.py"), "corpus.jsonl", "new"]
    scoder, sdecoder, ccoder, cdecoder = map(
        etsi_program, ("scoder", "sdecoder", "ccoder", "cdecoder")
    )

    sox = [shutil.which("sox"), "in.flac", "-r", 8000, "theirs.flac"]
    yield "run -c narrowband", "in.flac out.flac", sox
    for preset in ("tetra", "tetra-field", "tetra-radio"):
        yield f"run -c {preset}", "in.flac radio.flac", None
    yield "corpus", "corpus.jsonl new", [*script, scoder, sdecoder]
    yield "codec encode", "in.raw bits --codebooks builtin", [scoder, "in.raw", "a", "b"]
    yield "codec decode", "bits out.raw --codebooks builtin", [sdecoder, "bits", "theirs.raw"]
    yield "codec protect", "bits slots", [ccoder, "bits", "a"]
    yield "codec recover", "slots back", [cdecoder, "slots", "a"]
    yield "loss generate", f"trace.txt --preset EP3 --packets {50 * seconds}", None
    yield "loss fit", "trace.txt --json", None
    yield "inspect", "in.flac -c tetra-field -o page.html", None
    yield (
        "features",
        "corpus.jsonl new",
        [sys.executable, "-c", _LIBROSA_SCRIPT, "corpus.jsonl", "a"],
    )
    yield "asr train", "corpus.jsonl model.npz", None
    yield "asr decode", "model.npz corpus.jsonl -o heard", None
    yield "asr lm", "corpus.jsonl words.arpa", None
    yield "asr align", "model.npz corpus.jsonl -o words.ctm", None
    yield "traffic", "corpus.jsonl new --words words.ctm", None
    yield "experiment", "recipe.toml -o new", None
    if seconds >= 10:  # these refuse less
        yield "calibrate --pair", "in.flac radio.flac -o fit.toml --force", None
    if seconds >= 100:
        yield "calibrate --received", "radio.flac --like corpus.jsonl -o fit.toml --force", None
        yield "codec train", "corpus.jsonl codebooks.json", None
        yield "dsr train", "corpus.jsonl codebooks.npz", None


def _once(folder: Path, *command: object) -> None:
    shutil.rmtree(folder / "new", ignore_errors=True)
    run(*command, cwd=folder)


def _seconds(folder: Path, *command: object) -> float:
    return fastest(lambda: _once(folder, *command))


def commands(folder: Path, lengths: tuple[int, ...]) -> None:
    (folder / "bare.py").write_text(_BARE_SCRIPT)
    table("without input", "seconds")
    row(
        "a bare script that calls one cached Numba function",
        _seconds(folder, sys.executable, "bare.py"),
    )
    for command in ("--help", "channels", "probe probe.wav", "demo", "doctor"):
        row(f"`{command}`", _seconds(folder, *TETRASIM, *command.split()))

    cells: dict[str, dict[int, str]] = {}
    for seconds in lengths:
        (own_folder := folder / str(seconds)).mkdir()
        for name, rest, peer in _commands(own_folder, seconds):
            command = [*TETRASIM, *name.split(), *rest.split()]
            programs = [command, peer] if peer and all(peer) else [command]
            for program in programs if name not in cells else ():  # let them compile
                _once(own_folder, *program)
            own, *theirs = (_seconds(own_folder, *program) for program in programs)
            cell = f"{own:.2f}" + "".join(f" ({seconds:.3g})" for seconds in theirs)
            cells.setdefault(name, {})[seconds] = cell
    table("seconds (and the peer's)", *(f"{seconds:,} s" for seconds in lengths))
    for name, by_length in cells.items():
        row(f"`{name}`", *(by_length.get(seconds, "") for seconds in lengths))
