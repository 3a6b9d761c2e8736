"""The README's ratios to ETSI's programs.

A shared machine drifts, so both sides take turns for several rounds, and each keeps its best.
"""

import itertools
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import tetrasim
from benchmarks import etsi_script
from benchmarks.harness import (
    TETRASIM,
    etsi_program,
    lasting,
    make_corpus,
    one_core,
    pieces,
    row,
    run,
    table,
    timed,
    utterances,
)
from tetrasim.audio.samples import to_pcm
from tetrasim.workers.pools import core_count

_ROUNDS, _CORPUS_ROUNDS = 15, 3
_SCRIPT_SHARE = 5  # its time is proportional to the files, so a fifth of them is enough
Job = Callable[[], float]  # does the work, and returns its seconds for one second of speech


def _in_turns(jobs: dict[str, Job], rounds: int) -> dict[str, float]:
    """Multiples of real time."""
    costs = [{name: job() for name, job in jobs.items()} for _ in range(rounds)]
    return {name: 1 / min(each[name] for each in costs) for name in jobs}


def _on(clips: list[np.ndarray], rate: int, work: Callable[[list[np.ndarray]], object]) -> Job:
    def job() -> float:
        start = time.perf_counter()
        work(clips)
        return (time.perf_counter() - start) * rate / sum(map(len, clips))

    return job


def _steps(programs: list[str]) -> float:
    """Returns the speed of ETSI's codec."""
    codec, field = tetrasim.load_channel("tetra"), tetrasim.load_channel("tetra-field", rate=16000)
    speech, short = utterances("read-speech/all.jsonl", 8000)[::5], pieces(1.5, 16000) * 4
    keys = map(str, itertools.count())

    def theirs(clips: list[np.ndarray]) -> None:
        for x in clips:
            etsi_script.through_programs(to_pcm(x), *programs)

    peers = {
        "long": _on(pieces(60, 8000), 8000, theirs),
        "short": _on(pieces(1.5, 8000), 8000, theirs),
    }
    ours = {
        "`tetra`, `batch` of read speech": _on(speech, 8000, lambda xs: codec.batch(xs, 8000)),
        "`tetra`, a call for each": _on(speech, 8000, lambda xs: [codec(x, 8000) for x in xs]),
        "`tetra-field`, `batch` of 1.5 s clips": _on(
            short, 16000, lambda xs: field.batch(xs, 16000, [next(keys) for _ in xs])
        ),
        "`tetra-field`, a call for each": _on(
            short, 16000, lambda xs: [field(x, 16000, key=next(keys)) for x in xs]
        ),
    }
    speeds = _in_turns(peers | ours, _ROUNDS)
    table("one core", "times real time", "ratio to ETSI on a minute", "to ETSI on the same clips")
    row("ETSI's codec on a minute", speeds["long"], "", "")
    row("ETSI's codec on 1.5 s clips", speeds["short"], "", "")
    for name in ours:
        alike = speeds[name] / speeds["short"] if "field" in name else ""
        row(name, speeds[name], speeds[name] / speeds["long"], alike)
    return speeds["long"]


def _command(seconds: float, target: Path, *command: object) -> Job:
    def job() -> float:
        shutil.rmtree(target, ignore_errors=True)
        return timed(*command) / seconds

    return job


def _corpus(folder: Path, hours: float, rate: int, suffix: str) -> tuple[Path, float]:
    clips = utterances("read-speech/all.jsonl", rate)
    return make_corpus(folder, clips, lasting(hours, clips, rate), rate, suffix)


def _codec_in_corpus(folder: Path, hours: float, etsi_speed: float) -> None:
    manifest, seconds = _corpus(folder / "wav", hours, 8000, "wav")
    command = [*TETRASIM, "corpus", manifest, folder / "out", "--format", "wav", "-j", 1, "-c"]
    jobs = {
        name: _command(seconds, folder / "out", *command, name) for name in ("tetra", "narrowband")
    }
    whole, bare = _in_turns(jobs, _CORPUS_ROUNDS).values()
    added = 1 / (1 / whole - 1 / bare)
    row(f"`corpus` on {hours:g} h of WAV at 8 kHz, all of it", whole, whole / etsi_speed, "")
    row("what `tetra` adds to that over `narrowband`", added, added / etsi_speed, "")


def _whole_job(folder: Path, hours: float, programs: list[str]) -> None:
    manifest, seconds = _corpus(folder / "flac", hours, 16000, "flac")
    part, part_seconds = _corpus(folder / "part", hours / _SCRIPT_SHARE, 16000, "flac")
    target = folder / "out"
    script = sys.executable, etsi_script.__file__, part, target, *programs
    jobs = {
        "the ETSI script": _command(part_seconds, target, *script),
        "`corpus`": _command(seconds, target, *TETRASIM, "corpus", manifest, target),
    }
    speeds = _in_turns(jobs, _CORPUS_ROUNDS)
    table(f"{hours:g} h of FLAC, {core_count()} cores", "seconds", "times real time", "ratio")
    for name, speed in speeds.items():
        row(name, seconds / speed, speed, speed / speeds["the ETSI script"])


def headlines(folder: Path, scale: float) -> None:
    programs = [etsi_program("scoder"), etsi_program("sdecoder")]
    if not all(programs):
        print("The headlines need ETSI's programs; set TETRASIM_ETSI_DIR.", file=sys.stderr)
        return
    run(*TETRASIM, "demo", folder / "warm")
    with one_core():
        _codec_in_corpus(folder, 10 * scale, _steps(programs))
    _whole_job(folder, 10 * scale, programs)
