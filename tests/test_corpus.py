import json
import os
import pty
import subprocess

import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import COMMAND, cli, make_corpus, pcm_of, refused, rows, tone, tree, write_rows
from tetrasim import write_audio
from tetrasim.corpus.plan import safe_stem

DRAWN = ["--set", "resample.rate={ uniform = [5000, 8000] }"]


@pytest.fixture
def source(tmp_path):
    return make_corpus(tmp_path / "in", 5)


def listed(source, **keys):
    files = sorted(source.rglob("*.wav"))
    return [{"audio_filepath": str(path.relative_to(source)), **keys} for path in files]


def test_a_tree_is_mirrored_as_flac(source, tmp_path):
    (source / "._u0.wav").write_bytes(b"\0\5")
    cli("corpus", source, tmp_path / "out")
    first = rows(tmp_path / "out" / "manifest.jsonl")[0]
    assert first == {
        "id": "s0/u0.wav", "audio_filepath": "s0/u0.flac", "duration": 0.5, "text": "",
        "speaker": None, "drawn": {}, "events": {"clipped_samples": 0},
    }  # fmt: skip
    info = soundfile.info(tmp_path / "out" / "s0" / "u0.flac")
    assert (info.format, info.samplerate, info.frames) == ("FLAC", 8000, 4000)


def test_bad_files_are_named_and_the_rest_go_on(source, tmp_path):
    (source / "empty.wav").touch()
    (source / "header.wav").write_bytes((source / "s0" / "u0.wav").read_bytes()[:44])
    (source / "text.wav").write_text("not audio")
    finished = cli("corpus", source, tmp_path / "out", status=1)
    assert len(list((tmp_path / "out").rglob("*.flac"))) == 5
    assert len(rows(tmp_path / "out" / "manifest.jsonl")) == 5
    failures = rows(tmp_path / "out" / "failures.jsonl")
    assert [row["id"] for row in failures] == ["empty.wav", "header.wav", "text.wav"]
    assert all(row["id"] in row["error"] and row["error"] in finished.err for row in failures)


def test_sources_never_share_an_output(tmp_path):
    for i, name in enumerate(["a.wav", "a.flac", "A.wav", "b.wav"]):
        write_audio(tmp_path / "in" / name, tone(300, seconds=0.1 * (i + 1)), 8000)
    cli("corpus", tmp_path / "in", tmp_path / "out")
    manifest = rows(tmp_path / "out" / "manifest.jsonl")
    lengths = {r["id"]: len(pcm_of(tmp_path / "out" / r["audio_filepath"])) for r in manifest}
    assert lengths == {"a.wav": 800, "a.flac": 1600, "A.wav": 2400, "b.wav": 3200}
    assert len({row["audio_filepath"].lower() for row in manifest}) == 4


def test_bytes_do_not_depend_on_jobs_order_or_other_files(source, tmp_path):
    listing = listed(source)
    cli("corpus", write_rows(source / "a.jsonl", listing), tmp_path / "a", "-j", 1, *DRAWN)
    cli("corpus", write_rows(source / "b.jsonl", listing[:0:-1]), tmp_path / "b", "-j", 3, *DRAWN)
    fewer = {name: data for name, data in tree(tmp_path / "b").items() if name.endswith("flac")}
    assert len(fewer) == 4
    assert fewer.items() < tree(tmp_path / "a").items()


def test_keys_are_carried_over_and_brought_up_to_date(source, tmp_path):
    keys = {"text": "Grüße", "speaker": 7, "lang": "de", "sample_rate": 16000, "feature_file": "f"}
    manifest = write_rows(source / "m.json", listed(source, **keys)[:1])
    cli(
        "corpus",
        manifest,
        tmp_path / "out",
        "--format",
        "wav",
        "--rate",
        22050,
        "--copies",
        2,
        *DRAWN,
    )
    first, second = rows(tmp_path / "out" / "manifest.jsonl")
    assert (first["id"], second["audio_filepath"]) == ("s0/u0.wav-copy0", "s0/u0-copy1.wav")
    assert [first.get(key) for key in keys] == ["Grüße", 7, "de", 22050, None]
    assert first["drawn"] != second["drawn"]
    assert [row["id"] for row in rows(tmp_path / "out" / "m.json")] == [first["id"], second["id"]]


def test_segments_are_cut_to_their_recording_which_keeps_its_length(clip, tmp_path):
    starts = 8.5, 1.5, 9, 99
    segments = [{"audio_filepath": clip.name, "offset": at, "duration": 2} for at in starts]
    finished = cli("corpus", write_rows(tmp_path / "m.jsonl", segments), tmp_path / "out", status=1)
    assert "clip.flac@99.0: begins after the end" in finished.err
    assert "clip.flac@9.0: ends 0.91 s after its recording" in finished.err
    found = [
        (r["id"], r["offset"], r["duration"]) for r in rows(tmp_path / "out" / "manifest.jsonl")
    ]
    assert found == [("clip.flac@8.5", 8.5, 1.59), ("clip.flac@1.5", 1.5, 2)]
    cli("run", clip, tmp_path / "whole.wav")
    assert len(pcm_of(tmp_path / "out" / "clip.flac")) == len(pcm_of(tmp_path / "whole.wav"))


def test_a_manifest_as_windows_saves_it_reads_alike(source, tmp_path):
    listing = listed(source, text="Müller", id=None)
    cli("corpus", write_rows(source / "a.jsonl", listing), tmp_path / "a")
    shouted = [{key.upper(): value for key, value in row.items()} for row in listing]
    lines = [json.dumps(row, ensure_ascii=False, separators=(",\t", ": ")) for row in shouted]
    (source / "a.jsonl").write_bytes(("\ufeff" + "\r\n\r\n".join(lines)).encode())
    cli("corpus", source / "a.jsonl", tmp_path / "b")
    assert tree(tmp_path / "a") == tree(tmp_path / "b")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"audio_filepath": "other.wav", "id": "s0/u0.wav"}', "twice"),
        ('{"path": "s0/u3.wav"}', "line 2: needs a path under audio_filepath; its keys are path"),
        ('{"audio_filepath": "s0/u3.wav", "offset": -1}', "line 2: offset"),
        ("My corpus", "line 2: not one JSON object"),
    ],
)
def test_a_bad_listing_is_refused_before_any_output(source, tmp_path, line, cause):
    (source / "m.jsonl").write_text('{"audio_filepath": "s0/u0.wav"}\n' + line)
    assert cause in refused("corpus", source / "m.jsonl", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@given(st.text("./\\: a\0é", max_size=12) | st.text(max_size=300))
def test_no_name_leaves_the_destination(stem):
    path = os.path.join("/dest", safe_stem(stem))
    assert os.path.normpath(path) == path
    assert path.startswith("/dest/")
    assert "/." not in path
    assert max(len(part.encode()) for part in path.split("/")) <= 200


def test_a_destination_inside_the_source_is_not_read_again(source):
    for _ in range(2):
        cli("corpus", source, source / "out")
        assert len(rows(source / "out" / "manifest.jsonl")) == 5


def test_a_folder_with_other_files_is_refused(source, tmp_path):
    other = make_corpus(tmp_path / "other", 1)
    assert "already holds s0" in refused("corpus", source, other)


def test_a_terminal_shows_a_bar_with_the_time_left(source, tmp_path):
    ours, theirs = pty.openpty()
    command = [*COMMAND, "corpus", source, tmp_path / "out"]
    subprocess.run(command, stderr=theirs, check=True, env=os.environ | {"TERM": "xterm"})
    shown = os.read(ours, 1 << 16).decode()
    assert "5/5" in shown
    assert "left" in shown
