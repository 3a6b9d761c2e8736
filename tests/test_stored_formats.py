"""What release 0.1.0 wrote. These files never change: every later release must open them.

The shipped presets and codebooks are the samples of the other formats.
"""

import json
import os
from pathlib import Path

import pytest

from tests.helpers import cli, refused, rows, tree

STORED = Path(__file__).with_name("stored")
JOB = {
    "version": 1, "seed": 0, "number of copies": 1, "format": "flac", "audio channel": None,
    "channel": "fe080564b4f488ec3f5cb14a70c3f8bbcf2cf36d251e357984d62e0df696547a",  # tetra
}  # fmt: skip
RECORD = (
    '["clip.flac","f40508d6c9f26074",[["clip.flac",4,8000,8000,{},{"clipped_samples":3}]],"",""]\n'
)


def test_a_recogniser_of_format_1(clip):
    cli("asr", "decode", STORED / "recogniser-1.npz", clip, "-o", heard := clip.with_name("heard"))
    assert heard.read_text() == "clip.flac a b\n"


def test_resume_state_of_format_1(clip, tmp_path):
    os.utime(clip, (0, 0))
    (state := tmp_path / "out" / ".tetrasim").mkdir(parents=True)
    (state / "job.json").write_text(json.dumps(JOB | {"source": str(clip.resolve())}))
    (state / "journal-01798892504809489757-0-of-1.jsonl").write_text(RECORD)
    (tmp_path / "out" / "clip.flac").write_bytes(b"kept")
    assert "Kept 1 recording" in cli("corpus", clip, tmp_path / "out").out
    assert rows(tmp_path / "out" / "manifest.jsonl")[0]["events"] == {"clipped_samples": 3}


LOSSY = 'codec.link={ type = "loss", rate = { uniform = [0, 0.1] } }'


@pytest.mark.parametrize(
    ("options", "fingerprint", "drawn"),
    [
        (
            ["-c", "tetra-field"],
            "651f9a796fa8bddc82b2e9ee29d07c1f2087fe3b46dac90636a12bae2571bc4f",
            {},
        ),
        (
            ["--set", LOSSY],
            "efb283146d0f5c979adb8f1a58bc4c316f891fe8e9df7cf1ecb3f9efef41abae",
            {"codec.link.rate": 1},
        ),
    ],
)
def test_what_release_0_2_made_wrongly_is_made_again(clip, tmp_path, options, fingerprint, drawn):
    os.utime(clip, (0, 0))
    (state := tmp_path / "out" / ".tetrasim").mkdir(parents=True)
    job = JOB | {"source": str(clip.resolve()), "channel": fingerprint}
    (state / "job.json").write_text(json.dumps(job))
    gone = RECORD.replace("clip.flac", "gone.flac")
    journal = RECORD.replace("{}", json.dumps(drawn)) + gone
    (state / "journal-01798892504809489757-0-of-1.jsonl").write_text(journal)
    for name in ("clip.flac", "gone.flac"):
        (tmp_path / "out" / name).write_bytes(b"kept")
    assert "only part of a corpus" in refused("features", tmp_path / "out", tmp_path / "features")
    assert "another channel" in refused("corpus", clip, tmp_path / "out", "-c", "tetra-radio")
    assert "made again" in cli("corpus", clip, tmp_path / "out", *options).err
    cli("corpus", clip, tmp_path / "fresh", *options)
    assert tree(tmp_path / "out") == tree(tmp_path / "fresh")
    assert "Kept 1" in cli("corpus", clip, tmp_path / "out", *options).out
