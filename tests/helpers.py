import contextlib
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
import soundfile
from scipy import signal

import tetrasim
from tetrasim.audio.reading import DEMO_CLIP
from tetrasim.cli import main
from tetrasim.errors import NotInstalledError

ROOT = Path(__file__).parents[1]
DEMO = DEMO_CLIP
COMMAND = [sys.executable, "-m", "tetrasim"]


class Finished(NamedTuple):
    status: int
    out: str
    err: str


def cli(*arguments, status=0):
    """Run a command in this process, as the console script does."""
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["tetrasim", *map(str, arguments)]),
        mock.patch.dict(os.environ),
        mock.patch.object(sys, "unraisablehook", sys.unraisablehook),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            messages = [s for s in err.getvalue().splitlines(True) if not s.startswith("Compiling")]
            finished = Finished(stop.code or 0, out.getvalue(), "".join(messages))
    assert finished.status in np.atleast_1d(status), finished
    return finished


def refused(*arguments, status=1):
    """The one line with which a command fails."""
    (line,) = cli(*arguments, status=status).err.splitlines()
    assert line.startswith("error: ")
    return line


def spawn(*arguments, **options):
    """Run a command in a process of its own."""
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, **options)


def skip_without_library(codec):
    """For the codecs that only the system can bring."""
    if codec in ("g729", "amr-wb"):
        try:
            tetrasim.open_codec(codec)
        except NotInstalledError as error:
            pytest.skip(str(error))


def speech_at(rate):
    return tetrasim.read_audio(DEMO, rate)[0]


def stage(kind, /, **fields):
    return tetrasim.Channel([{"type": kind, **fields}])


def tone(hz, seconds=1.0, rate=8000, amplitude=0.25):
    return (amplitude * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate)) / rate)).astype(
        "f4"
    )


def db(x):
    return 10 * np.log10(np.mean(np.square(x, dtype=float)) + 1e-30)


def snr(reference, x):
    return db(reference) - db(reference.astype(float) - x)


def lag(reference, x):
    """How many samples `x` is late."""
    correlation = signal.correlate(x.astype(float), reference.astype(float), method="fft")
    return int(correlation.argmax()) - (len(reference) - 1)


def pcm_of(path):
    return soundfile.read(path, dtype="int16")[0]


def rows(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def write_rows(path, listed):
    path.write_text("".join(json.dumps(row) + "\n" for row in listed), "utf-8")
    return path


def make_corpus(folder, count, seconds=0.5):
    """A folder of `count` different clips."""
    x, size = speech_at(16000), round(16000 * seconds)
    for i in range(count):
        tetrasim.write_audio(folder / f"s{i % 3}" / f"u{i}.wav", np.roll(x, -997 * i)[:size], 16000)
    return folder


def tree(folder):
    """The bytes of each file that is not hidden."""
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(p): (folder / p).read_bytes() for p in files if not p.parts[0].startswith(".")}


def put(name, content):
    """Write text, or rows as JSONL, in a folder made if need be."""
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, str):
        return write_rows(path, content)
    path.write_text(content, "utf-8", newline="")
    return path


def put_tones(name, *hz, seconds=1.0, rate=16000):
    """A file with one tone on each track."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(name, np.stack([tone(each, seconds, rate) for each in hz], 1), rate)


def pitches(x, rate):
    """The frequencies that are strong, to the nearest 100 Hz."""
    spectrum = abs(np.fft.rfft(x * np.hanning(len(x))))
    strong = np.flatnonzero(spectrum > spectrum.max() / 4) * rate / len(x)
    return sorted({int(round(hz, -2)) for hz in strong})
