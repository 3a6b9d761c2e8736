"""Timing, and the speech that is timed."""

import functools
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile

from tetrasim.audio.reading import DEMO_CLIP
from tetrasim.audio.samples import to_pcm
from tetrasim.corpus.loading import distinct_utterances, load_utterances

TETRASIM = [sys.executable, "-m", "tetrasim"]
SECONDS = (1, 10, 600)
_ENOUGH_SECONDS = 0.4


def data_folder() -> Path | None:
    folder = os.environ.get("TETRASIM_TEST_DATA")
    return Path(folder).resolve() if folder else None


def etsi_program(name: str) -> str | None:
    return shutil.which(name, path=os.environ.get("TETRASIM_ETSI_DIR"))


def utterances(manifest: str, rate: int) -> list[np.ndarray]:
    """A corpus of the test data, or without it the demo clip."""
    source = data_folder() / manifest if data_folder() else DEMO_CLIP
    return [x for _, x, _ in load_utterances(distinct_utterances(source), rate)]


@functools.cache
def _all_speech(rate: int) -> np.ndarray:
    return np.concatenate(utterances("read-speech/all.jsonl", rate))


@functools.lru_cache(maxsize=6)
def pieces(seconds: float, rate: int) -> list[np.ndarray]:
    """Different pieces of speech, so that the processor cannot learn one's branches."""
    count, size = max(1, int(40 // seconds)), round(seconds * rate)
    return list(np.resize(_all_speech(rate), (count, size)))


@contextmanager
def one_core() -> Iterator[None]:
    """Keep this process and its children on one core, or a pipe of two programs would have two."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def fastest(function: Callable[[], object]) -> float:
    """The best time of a few runs, or of one if it is slow."""
    times = []
    while (len(times) < 3 and sum(times) < 2) or sum(times) < _ENOUGH_SECONDS:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def speed(function: Callable[[np.ndarray], object], inputs: list[np.ndarray], rate: int) -> float:
    """Multiples of real time, after compiling."""
    function(inputs[0][:rate])
    return sum(map(len, inputs)) / rate / fastest(lambda: [function(x) for x in inputs])


def run(*command: object, **options: object) -> None:
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run(list(map(str, command)), check=True, **quiet | options)


def timed(*command: object) -> float:
    os.sync()
    start = time.perf_counter()
    run(*command)
    return time.perf_counter() - start


def make_corpus(
    folder: Path, clips: list[np.ndarray], count: int, rate: int = 16000, suffix: str = "flac"
) -> tuple[Path, float]:
    """A manifest of `count` files, links to a few real ones, and its seconds."""
    rows = []
    for number in range(count):
        path = folder / f"{number // 1000}" / f"{number}.{suffix}"
        if number < len(clips):
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, to_pcm(clips[number]), rate)  # at the usual level, as corpora are
        else:
            path.parent.mkdir(exist_ok=True)
            os.link(folder / rows[number % len(clips)]["audio_filepath"], path)
        rows.append({"audio_filepath": str(path.relative_to(folder)), "text": "some words"})
    (folder / "all.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "all.jsonl", sum(len(clips[n % len(clips)]) for n in range(count)) / rate


def lasting(hours: float, clips: list[np.ndarray], rate: int = 16000) -> int:
    """How many files like these clips last so long."""
    return round(hours * 3600 * rate / np.mean([len(x) for x in clips]))


def table(*header: str) -> None:
    print()
    row(*header)
    row(*["---"] * len(header))


def row(*cells: object) -> None:
    texts = [
        (f"{c:,.0f}" if c >= 100 else f"{c:.3g}") if isinstance(c, float) else str(c) for c in cells
    ]
    print("| " + " | ".join(texts) + " |", flush=True)
