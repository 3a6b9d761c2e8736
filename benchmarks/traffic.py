"""Segments and logs: their speed and memory, and whether the times of turns and words are right."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import tetrasim
from benchmarks.harness import (
    TETRASIM,
    lasting,
    make_corpus,
    pieces,
    row,
    run,
    table,
    timed,
    utterances,
)
from benchmarks.jobs import measured
from tetrasim.audio.samples import to_pcm

_CTC = "ctc:facebook/wav2vec2-base-960h"
_STRINGS, _NOISE = 100, 5e-4  # of five digits; -66 dB


def _write_rows(path: Path, rows: list[dict[str, object]]) -> Path:
    path.write_text("".join(json.dumps(each) + "\n" for each in rows))
    return path


def logs(folder: Path, scale: float) -> None:
    """Ten hours, times `scale`, through tetra-field."""
    hours, minute = 10 * scale, to_pcm(pieces(60, 16000)[0])
    run(*TETRASIM, "demo", folder / "warm", "-c", "tetra-field")
    with soundfile.SoundFile(folder / "long.flac", "w", 16000, 1, "PCM_16") as file:
        for _ in range(round(60 * hours)):
            file.write(minute)
    segments = [
        {"audio_filepath": "long.flac", "offset": 6 * n, "duration": 5, "speaker": n % 50}
        for n in range(round(600 * hours))
    ]
    source = _write_rows(folder / "long.jsonl", segments)
    table(f"{hours:g} h in one file, in segments of 5 s", "seconds", "peak MB")
    for command in ("corpus", "traffic"):
        row(
            f"`{command}`",
            *measured(*TETRASIM, command, source, folder / command, "-c", "tetra-field"),
        )

    table(f"{hours:g} h of speech", "`corpus`, seconds", "`traffic`", "hours of logs", "ratio")
    for name, clips in (("read speech", "read-speech/all.jsonl"), ("AN4", "an4/train.jsonl")):
        speech = utterances(clips, 16000)
        manifest, _ = make_corpus(folder / name, speech, lasting(hours, speech))
        plain, logged = (
            timed(*TETRASIM, command, manifest, folder / f"{name} {command}", "-c", "tetra-field")
            for command in ("corpus", "traffic")
        )
        made = sum(soundfile.info(p).duration for p in (folder / f"{name} traffic").glob("*.flac"))
        row(name, plain, logged, made / 3600, plain / logged)


def _joined_digits(digits: Path, folder: Path, noise: float) -> np.ndarray:
    """Write strings.jsonl, with pauses of up to 0.3 s. Returns the start and end of each clip."""
    known = [json.loads(line) for line in (digits / "fsdd-test.jsonl").read_text().splitlines()]
    speakers, rng = sorted({each["speaker"] for each in known}), np.random.default_rng(0)
    listed, truth = [], []
    for number in range(_STRINGS):
        own = [each for each in known if each["speaker"] == speakers[number % len(speakers)]]
        chosen, x = [own[n] for n in rng.choice(len(own), 5)], np.zeros(2000)
        for each in chosen:
            clip = tetrasim.read_audio(digits / each["audio_filepath"], 8000)[0]
            truth.append((len(x) / 8000, (len(x) + len(clip)) / 8000))
            x = np.concatenate([x, clip, np.zeros(rng.integers(2400))])
        name, x = f"{number:03}.wav", np.pad(x, (0, 800))
        tetrasim.write_audio(folder / name, x + rng.normal(0, noise, len(x)), 8000)
        text = " ".join(each["text"] for each in chosen)
        listed.append({"audio_filepath": name, "text": text, "speaker": own[0]["speaker"]})
    _write_rows(folder / "strings.jsonl", listed)
    return np.array(truth)


def _wer(*files: object) -> str:
    found = json.loads(subprocess.check_output([*TETRASIM, "wer", *map(str, files), "--json"]))
    return "{:.1f} ({:.1f} to {:.1f})".format(found["wer"], *found["interval"])


def alignment() -> None:
    """On the test speakers of the spoken digits and of AN4."""
    data = Path(os.environ["TETRASIM_TEST_DATA"])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, words = folder / "digits.npz", folder / "words.ctm"
        run(*TETRASIM, "asr", "train", data / "digits/fsdd-train.jsonl", model, "--whole-words")
        table("words with both edges within 50 ms, %", "our recogniser", "wav2vec 2.0")
        for label, noise in (("in silence", 0), ("in noise at -66 dB", _NOISE)):
            truth, shares = _joined_digits(data / "digits", folder, noise), []
            for aligner in (model, _CTC):
                run(*TETRASIM, "asr", "align", aligner, folder / "strings.jsonl", "-o", words)
                times = np.loadtxt(words, usecols=(2, 3)).cumsum(axis=1)
                shares.append(100 * (abs(times - truth) <= 0.05).all(axis=1).mean())
            row(label, *shares)

        an4, model = data / "an4", folder / "an4.npz"
        knowledge = "--lexicon", an4 / "an4.dic", "--lm", an4 / "an4.lm", "--rate", 8000
        run(*TETRASIM, "asr", "train", an4 / "train.jsonl", model, *knowledge)
        (settings := folder / "clean.toml").write_text(
            "version = 1\nempty_share = 0\nrecorder = []"
        )
        clean = "-c", "narrowband", "--settings", settings
        run(*TETRASIM, "traffic", an4 / "test.jsonl", folder / "logs", *clean)
        table("AN4", "WER")
        for label, source in (
            ("its utterances", an4 / "test.jsonl"),
            ("their turns", folder / "logs"),
        ):
            run(*TETRASIM, "asr", "decode", model, source, "-o", folder / "heard")
            row(label, _wer(source, folder / "heard"))
