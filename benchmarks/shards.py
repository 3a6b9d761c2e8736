"""Shards beside loose files and beside `datasets.map`, and their memory."""

import io
import json
import os
import shutil
import sys
import tarfile
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet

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
from tetrasim.workers.pools import core_count

_SHARDS = 20
_MAP_SCRIPT = """
import sys, datasets
from tetrasim.integrations.datasets import MapChannel
source, target, cores = sys.argv[1], sys.argv[2], int(sys.argv[3])
datasets.disable_progress_bars()
rows = datasets.load_dataset(source, split="train", cache_dir=target + "-cache", num_proc=cores)
rows = rows.cast_column("audio", datasets.Audio(decode=False))
rows = rows.map(MapChannel("tetra"), num_proc=cores)
rows.to_parquet(target + ".parquet")
"""


def _write_tar(path: Path, files: list[Path]) -> None:
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w") as archive:
        for number, file in enumerate(files):
            for field, data in (("flac", file.read_bytes()), ("txt", b"some words")):
                (info := tarfile.TarInfo(f"{path.stem}-{number}.{field}")).size = len(data)
                archive.addfile(info, io.BytesIO(data))


def _write_parquet(path: Path, files: list[Path]) -> None:
    """In groups of 100 rows, as datasets writes audio."""
    path.parent.mkdir(exist_ok=True)
    about = {
        "info": {
            "features": {"audio": {"_type": "Audio"}, "text": {"dtype": "string", "_type": "Value"}}
        }
    }
    audio = pyarrow.struct([("bytes", "binary"), ("path", "string")])
    schema = pyarrow.schema(
        [("audio", audio), ("text", "string")], {"huggingface": json.dumps(about)}
    )
    with pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for first in range(0, len(files), 100):
            rows = [
                {
                    "audio": {"bytes": file.read_bytes(), "path": f"{path.stem}-{n}.flac"},
                    "text": "some words",
                }
                for n, file in enumerate(files[first : first + 100], first)
            ]
            writer.write_table(pyarrow.Table.from_pylist(rows, schema))


_WRITERS = {"tar": _write_tar, "parquet": _write_parquet}


def _speed(folder: Path, clips: list[np.ndarray], count: int) -> list[float]:
    manifest, _ = make_corpus(folder / "loose", clips, count)
    files = sorted(manifest.parent.rglob("*.flac"))
    seconds = [timed(*TETRASIM, "corpus", manifest, folder / "loose-out")]
    for suffix, write in _WRITERS.items():
        for number in range(_SHARDS):
            write(folder / suffix / f"train-{number:02}.{suffix}", files[number::_SHARDS])
        seconds.append(timed(*TETRASIM, "corpus", folder / suffix, folder / f"{suffix}-out"))
    mapped = folder / "parquet", folder / "mapped", core_count()
    return [*seconds, timed(sys.executable, "-c", _MAP_SCRIPT, *mapped)]


def shards(folder: Path, scale: float) -> None:
    """Through the TETRA codec."""
    speech = utterances("read-speech/all.jsonl", 16000)
    run(*TETRASIM, "demo", folder / "warm")
    table(
        f"seconds on {core_count()} cores", "loose files", "WebDataset", "Parquet", "`datasets.map`"
    )
    for name, clips, count in (
        ("read speech", speech, lasting(10 * scale, speech)),
        ("one-second files", pieces(1, 16000), round(scale * 20_000)),
    ):
        row(f"{count:,} of {name}", *_speed(folder / name, clips, count))
        shutil.rmtree(folder / name)

    files = sorted(make_corpus(folder / "clips", speech, len(speech))[0].parent.rglob("*.flac"))
    repeats = round(scale * 2e9 / sum(map(os.path.getsize, files)))
    table("peak MB of a process", f"one shard of {2 * scale:g} GB", "10 small shards", "100")
    for suffix, write in _WRITERS.items():
        write(folder / f"large-{suffix}" / f"a.{suffix}", files * max(1, repeats))
        for count in (10, 100):
            for number in range(count):
                write(folder / f"{count}-{suffix}" / f"s{number}.{suffix}", files[:20])
        sources = (folder / f"{size}-{suffix}" for size in ("large", 10, 100))
        row(suffix, *(measured(*TETRASIM, "corpus", s, f"{s}-out")[1] for s in sources))
