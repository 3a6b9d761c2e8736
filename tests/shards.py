"""Small corpora in each format of shards, written with tarfile and pyarrow as their makers do."""

import gzip
import io
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import speech_at
from tetrasim.audio.writing import encode_audio

KINDS = ("webdataset", "nemo", "shar", "parquet")
SAMPLES = 8000


def clip(number, form="flac", samples=SAMPLES):
    return encode_audio(np.resize(np.roll(speech_at(16000), -3001 * number), samples), 16000, form)


def put_tar(path, members):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz" if str(path).endswith("gz") else "w") as archive:
        for name, data in members:
            (info := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(info, io.BytesIO(data))


def members_of(path):
    with tarfile.open(path) as archive:
        return {info.name: archive.extractfile(info).read() for info in archive}


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def _webdataset(folder, shard, rows):
    members = []
    for row, data in rows:
        about = {"speaker": row["speaker"], "sample_rate": 16000, "mood": "calm"}
        members += [(f"{row['id']}.flac", data), (f"{row['id']}.json", json.dumps(about).encode())]
        members += [(f"{row['id']}.txt", row["text"].encode()), (f"{row['id']}.cls", b"7")]
    put_tar(folder / f"part-{shard}.tar", members)


def _nemo(folder, shard, rows):
    put_tar(folder / f"audio_{shard}.tar", [(f"{row['id']}.flac", data) for row, data in rows])
    listed = [
        row | {"audio_filepath": f"{row['id']}.flac", "duration": 0.5, "shard_id": shard}
        for row, _ in rows
    ]
    with open(folder / "tarred_audio_manifest.json", "ab") as file:
        file.write(lines(listed))


def _shar(folder, shard, rows):
    cuts, members = [], []
    for row, data in rows:
        name = row["id"]
        recording = {"id": name, "sources": [{"type": "shar", "channels": [0], "source": ""}]}
        recording |= {
            "sampling_rate": 16000,
            "num_samples": SAMPLES,
            "duration": 0.5,
            "channel_ids": [0],
        }
        span = {"start": 0, "duration": 0.5, "channel": 0}
        said = row | span | {"recording_id": name}
        cuts.append(
            {"id": name, **span, "supervisions": [said], "recording": recording, "type": "MonoCut"}
        )
        members += [(f"{name}.flac", data), (f"{name}.json", lines([recording]))]
    put_tar(folder / f"recording.{shard:06}.tar", members)
    (folder / f"cuts.{shard:06}.jsonl.gz").write_bytes(gzip.compress(lines(cuts)))
    moods = [{"cut_id": row["id"], "mood": f"of {row['id']}"} for row, _ in rows]
    (folder / f"mood.{shard:06}.jsonl.gz").write_bytes(gzip.compress(lines(moods)))


def _parquet(folder, shard, rows):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    listed = [
        row | {"audio": {"bytes": data, "path": f"{row['id']}.flac"}, "tags": [1, 2]}
        for row, data in rows
    ]
    (folder / "data").mkdir(exist_ok=True)
    parquet.write_table(
        arrow.Table.from_pylist(listed), folder / f"data/train-{shard:05}.parquet", row_group_size=3
    )


def make_shards(kind, folder, shards=2, each=4, replaced=(), samples=SAMPLES):
    """The rows of the utterances u0, u1 and so on. `replaced` has other bytes for some, by number."""
    (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
    (folder / "tarred_audio_manifest.json").unlink(missing_ok=True)
    rows = [
        {"id": f"u{n}", "text": f"Grüße {n}", "speaker": f"s{n % 3}"} for n in range(shards * each)
    ]
    for shard in range(shards):
        own = range(shard * each, (shard + 1) * each)
        clips = [(rows[n], replaced[n] if n in replaced else clip(n, samples=samples)) for n in own]
        globals()[f"_{kind}"](folder, shard, clips)
    return rows
