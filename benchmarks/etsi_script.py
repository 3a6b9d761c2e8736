"""The peer for whole jobs: what one would write around soxr and ETSI's programs, on all cores.

Usage: python etsi_script.py MANIFEST DEST SCODER SDECODER
"""

import json
import multiprocessing
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import soxr


def through_programs(pcm: np.ndarray, scoder: str, sdecoder: str) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        np.pad(pcm, (0, 40 + -(len(pcm) + 40) % 240)).tofile(f"{folder}/in")
        for command in ([scoder, "in", "bits", "unused"], [sdecoder, "bits", "out"]):
            subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
        return np.fromfile(f"{folder}/out", np.int16)[40 : 40 + len(pcm)]


def convert(name: str) -> None:
    manifest, destination, *programs = sys.argv[1:]
    x, rate = soundfile.read(Path(manifest).parent / name, dtype="float32")
    pcm = (soxr.resample(x, rate, 8000) * 32768).clip(-32768, 32767).astype(np.int16)
    target = Path(destination, name.lstrip("/"))
    target.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(target, through_programs(pcm, *programs), 8000)


if __name__ == "__main__":
    names = [
        json.loads(line)["audio_filepath"] for line in Path(sys.argv[1]).read_text().splitlines()
    ]
    with multiprocessing.Pool() as pool:
        pool.map(convert, names, chunksize=8)
