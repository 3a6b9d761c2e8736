"""Whole corpus jobs: their speed, their scaling and their memory."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import soundfile

import tetrasim
from benchmarks.harness import (
    TETRASIM,
    etsi_program,
    lasting,
    make_corpus,
    pieces,
    row,
    run,
    table,
    timed,
    utterances,
)
from tetrasim.audio.samples import to_pcm
from tetrasim.workers.pools import core_count

_NO_TRIMMING = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}


def corpora(folder: Path, scale: float) -> None:
    """Ten hours of read speech, and 20,000 one-second files, times `scale`."""
    programs = etsi_program("scoder"), etsi_program("sdecoder")
    script = Path(__file__).with_name("etsi_script.py")
    clips = utterances("read-speech/all.jsonl", 16000)
    table(
        f"corpus job, {core_count()} cores",
        "hours",
        "seconds",
        "times real time",
        "peer's seconds",
        "ratio",
    )
    sets = [
        ("read speech", clips, lasting(10 * scale, clips), ("tetra-field",)),
        ("one-second files", pieces(1, 16000), round(scale * 20_000), ("tetra",)),
    ]
    for name, speech, count, channels in sets:
        manifest, seconds = make_corpus(folder / name, speech, count)
        # The script's time is proportional to the files, so a fifth of them is enough to time.
        part = manifest.with_name("part.jsonl")
        part.write_text("".join(manifest.read_text().splitlines(True)[: count // 5]))
        theirs = (
            5 * timed(sys.executable, script, part, folder / "peer", *programs)
            if all(programs)
            else np.nan
        )
        for channel in channels:
            run(*TETRASIM, "demo", folder / "warm", "-c", channel)
            own = timed(*TETRASIM, "corpus", manifest, folder / f"{name}-{channel}", "-c", channel)
            row(
                f"{name}, `{channel}`, against the ETSI script",
                seconds / 3600,
                own,
                seconds / own,
                theirs,
                theirs / own,
            )

    for name, speech in (
        (("AN4", utterances("an4/train.jsonl", 16000)), ("read speech", clips))
        if shutil.which("sox")
        else ()
    ):
        manifest, seconds = make_corpus(
            folder / f"amr {name}", speech, max(len(speech), round(2 * len(speech) * scale))
        )
        each = 'sox "$0" -r 8000 -t amr-nb -C 0 - | sox -t amr-nb - "$0.out.flac"'
        found = f"find {shlex.quote(str(manifest.parent))} -name '*[0-9].flac' -print0"
        theirs = timed(
            "sh", "-c", f"{found} | xargs -0 -n 1 -P {core_count()} sh -c {shlex.quote(each)}"
        )
        own = timed(*TETRASIM, "corpus", manifest, folder / f"amr {name} out", "-c", "amr475")
        row(
            f"{name}, `amr475`, against SoX under xargs",
            seconds / 3600,
            own,
            seconds / own,
            theirs,
            theirs / own,
        )


def _on_dask(target: Path, manifest: Path, workers: int, settings: dict[str, None]) -> float:
    import dask
    from distributed import LocalCluster

    with (
        mock.patch.dict(os.environ),  # Dask leaves its workers' variables, which slow later parts
        dask.config.set(settings),
        LocalCluster(
            host="127.0.0.1", n_workers=workers, threads_per_worker=1, dashboard_address=None
        ) as cluster,
    ):
        return timed(
            *TETRASIM, "corpus", manifest, target, "--scheduler", cluster.scheduler_address
        )


def scaling(folder: Path, scale: float) -> None:
    clips = utterances("read-speech/all.jsonl", 16000)
    manifest, seconds = make_corpus(folder / "scaling", clips, lasting(20 * scale, clips))
    table(f"{seconds / 3600:.0f} hours", "one worker, seconds", "two workers", "ratio")
    one, two = (timed(*TETRASIM, "corpus", manifest, folder / f"local{n}", "-j", n) for n in (1, 2))
    row("local", one, two, one / two)
    for name, settings in {"Dask": {}, "Dask, without trimming memory": _NO_TRIMMING}.items():
        one, two = (_on_dask(folder / f"{name} {n}", manifest, n, settings) for n in (1, 2))
        row(name, one, two, one / two)


def measured(*command: object) -> tuple[float, float]:
    """Seconds, and the peak megabytes of the largest process, read by a small parent of its own."""
    script = (
        "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:]);"
        "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = time.perf_counter()
    output = subprocess.check_output(
        [sys.executable, "-c", script, *map(str, command)], stderr=subprocess.DEVNULL
    )
    return time.perf_counter() - start, int(output.split()[-1]) / 1024


def memory(folder: Path, scale: float) -> None:
    table("`run -c tetra-field`, 48 kHz stereo", "seconds", "peak MB")
    run(*TETRASIM, "demo", folder / "warm", "-c", "tetra-field")
    minute = np.stack([to_pcm(pieces(60, 48000)[0])] * 2, axis=1)
    for hours in (scale, 10 * scale):
        with soundfile.SoundFile(folder / "long.rf64", "w", 48000, 2, "PCM_16") as file:
            for _ in range(round(60 * hours)):
                file.write(minute)
        row(
            f"{hours:g} h",
            *measured(
                *TETRASIM, "run", folder / "long.rf64", folder / "long.flac", "-c", "tetra-field"
            ),
        )
    (folder / "long.rf64").unlink()

    tetrasim.write_audio(folder / "clip.flac", pieces(1, 16000)[0], 16000)
    with (folder / "million.jsonl").open("w") as file:
        for n in range(1_000_000):
            path = f"{n // 1000}/{n}.flac" if n >= 3000 else "clip.flac"
            file.write(
                json.dumps(
                    {
                        "id": f"u{n}",
                        "audio_filepath": path,
                        "duration": 1,
                        "text": "some words " * 8,
                    }
                )
                + "\n"
            )
    start = time.perf_counter()
    command = [*TETRASIM, "corpus", folder / "million.jsonl", folder / "million"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not any((folder / "million").glob("*.flac")):
            time.sleep(0.05)
        waited = time.perf_counter() - start
        status = Path(f"/proc/{process.pid}/status").read_text()
        process.send_signal(signal.SIGINT)
    table("a million utterances", "seconds to the first file", "peak MB until then")
    row("JSONL", waited, int(status.split("VmHWM:")[1].split()[0]) / 1024)
