"""Shards on disk."""

import contextlib
import gzip
import json
import tarfile
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.helpers import cli, put, refused, rows, tree
from tests.shards import KINDS, clip, lines, make_shards, members_of, put_tar
from tests.test_damaged_files import damaged
from tetrasim import read_audio
from tetrasim.corpus.loading import distinct_utterances, load_utterances
from tetrasim.corpus.reading import Reading
from tetrasim.corpus.shards.webdataset import WebDataset
from tetrasim.errors import CorpusError
from tetrasim.storage.stores import Disk

each_kind = pytest.mark.parametrize("kind", KINDS)
RADIO = "-c", "tetra-field"


def contents(source):
    """By id: the text, the speaker and the samples."""
    speech = load_utterances(distinct_utterances(source))
    return {u.id: (u.text, u.speaker, x.tobytes(), rate) for u, x, rate in speech}


def as_loose_files(listed, *options):
    for number, row in enumerate(listed):
        Path(f"{row['id']}.flac").write_bytes(clip(number))
    put("m.jsonl", [row | {"audio_filepath": f"{row['id']}.flac"} for row in listed])
    cli("corpus", "m.jsonl", "loose", *RADIO, *options)
    return contents("loose/manifest.jsonl")


def reports(folder, name):
    (path,) = Path(folder).glob(f"*.tetrasim/{name}.jsonl")
    return rows(path)


def corpus_files(folder):
    return {name: data for name, data in tree(Path(folder)).items() if ".tetrasim" not in name}


@each_kind
@pytest.mark.parametrize("options", [[], ["--copies", 2, "--suffix", "-r", "--format", "wav"]])
def test_an_utterance_is_as_it_would_be_in_a_loose_file(kind, options, here):
    listed = make_shards(kind, "in")
    assert "Read 8 utterances, 8 with text" in cli("corpus", "in", "out", *RADIO, *options).out
    assert contents("out") == as_loose_files(listed, *options)
    assert corpus_files("in").keys() <= corpus_files("out").keys()
    ours, theirs = reports("out", "manifest"), rows("loose/manifest.jsonl")
    assert [(r["id"], r["drawn"], r["events"]) for r in ours] == [
        (r["id"], r["drawn"], r["events"]) for r in theirs
    ]


def test_other_members_and_columns_are_kept(here):
    for kind in KINDS:
        make_shards(kind, kind, replaced={1: b"no audio"})
        cli("corpus", kind, f"{kind}-out", status=1)
    old, new = members_of("webdataset/part-0.tar"), members_of("webdataset-out/part-0.tar")
    assert (
        list(new) == [name for name in old if not name.startswith("u1")] and new["u2.cls"] == b"7"
    )
    assert json.loads(new["u2.json"]) == json.loads(old["u2.json"]) | {"sample_rate": 8000}
    moods = gzip.decompress((here / "shar-out/mood.000000.jsonl.gz").read_bytes())
    assert moods == lines({"cut_id": f"u{n}", "mood": f"of u{n}"} for n in (0, 2, 3))
    table = pytest.importorskip("pyarrow.parquet").read_table(
        "parquet-out/data/train-00000.parquet"
    )
    assert table.column("tags").to_pylist() == [[1, 2]] * 3
    assert [row["id"] for row in rows("nemo-out/sharded_manifests/manifest_0.json")] == [
        "u0",
        "u2",
        "u3",
    ]


@each_kind
def test_a_bad_row_and_a_cut_shard_are_named_and_the_rest_goes_on(kind, here):
    make_shards(kind, "in", shards=3, replaced={5: clip(5)[:900]})
    first = min(p for p in (here / "in").rglob("*") if p.suffix in (".tar", ".parquet"))
    first.write_bytes(first.read_bytes()[: first.stat().st_size // 1024 * 512])
    shown = cli("corpus", "in", "out", status=1).err
    assert first.name in shown and "u5" in shown and "2 failed" in shown
    assert sorted(contents("out")) == sorted(f"u{n}" for n in (4, 6, 7, 8, 9, 10, 11))
    assert len(reports("out", "failures")) == 2 and not list((here / "out").rglob(first.name))
    assert "2 failed" in cli("corpus", "in", "out", status=1).err
    assert "2 utterances failed" in cli("features", "in", "feats", status=1).err


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(share=st.floats(0, 1), name=st.sampled_from(["a.tar", "a.tar.gz"]))
def test_a_tar_that_is_cut_anywhere_gives_all_or_fails(share, name, here):
    put_tar(name, [(f"{n}.wav", clip(n, "wav", 234)) for n in range(5)])
    data = (here / name).read_bytes()[:6144]  # the rest is padding
    (here / name).write_bytes(data[: round(share * len(data)) // 16 * 16])
    source = WebDataset(Disk(here), Reading())
    try:
        found = list(source.utterances(source.find([name])[0]))
    except CorpusError as error:
        assert "cut short" in str(error)
    else:
        assert len(found) == 5


@each_kind
@settings(max_examples=settings().max_examples // 5)
@given(
    choice=st.integers(0, 9),
    edits=st.lists(st.tuples(st.integers(0, 99999), st.integers(0, 999)), min_size=1, max_size=3),
)
def test_a_damaged_shard_never_gives_a_traceback(kind, choice, edits):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        make_shards(kind, "in", shards=1, each=2, samples=40)
        files = sorted(path for path in Path("in").rglob("*") if path.is_file())
        data = (path := files[choice % len(files)]).read_bytes()
        if path.suffix == ".gz":
            path.write_bytes(gzip.compress(damaged(gzip.decompress(data).decode(), edits)))
        elif path.suffix == ".json":
            path.write_bytes(damaged(data.decode(), edits))
        else:
            used = len(data.rstrip(b"\0"))
            path.write_bytes(damaged(data[:used], edits) + data[used:])
        for command in ("corpus in out -c narrowband -j 1 --copies 2", "features in feats -j 1"):
            finished = cli(*command.split(), status=(0, 1))
            assert finished.status == 0 or "error: " in finished.err


@each_kind
def test_jobs_parts_and_resuming_give_the_same_bytes(kind, here):
    make_shards(kind, "in", shards=3)
    cli("corpus", "in", "one", *RADIO, "-j", 1)
    assert "last shard to finish" in cli("corpus", "in", "parts", *RADIO, "--shard", "0/2").out
    assert "only part of a corpus" in refused("features", "parts", "feats")
    cli("corpus", "in", "parts", *RADIO, "--shard", "1/2")
    assert corpus_files("one") == corpus_files("parts")
    assert "Kept 3 shards" in cli("corpus", "in", "one", *RADIO).out

    for path in [p for p in (here / "in").rglob("*") if p.is_file()]:
        path.unlink()
    make_shards(kind, "in", shards=2, replaced={2: clip(40)})
    cli("corpus", "in", "one", *RADIO)
    cli("corpus", "in", "fresh", *RADIO)
    assert corpus_files("one") == corpus_files("fresh") != corpus_files("parts")
    assert reports("one", "manifest") == reports("fresh", "manifest")
    assert "another seed" in refused("corpus", "in", "one", *RADIO, "--seed", 1)


def test_no_name_leads_outside_and_no_file_of_another_is_replaced(here):
    names = ["../evil.wav", "/abs.wav", "a/../../b.wav", "good.wav"]
    put_tar("in/a.tar", [(name, clip(0, "wav")) for name in names] + [("../README", b"x")])
    with tarfile.open("in/a.tar", "a") as archive:
        (link := tarfile.TarInfo("link.wav")).type, link.linkname = tarfile.SYMTYPE, "good.wav"
        archive.addfile(link)
    assert "4 failed" in cli("corpus", "in", "out", status=1).err
    assert list(members_of("out/a.tar")) == ["good.wav"]
    assert sorted(path.name for path in here.iterdir()) == ["in", "out"]

    put_tar("in/b.tar", [("x.wav", clip(1, "wav"))])
    put("out/b.tar", "mine")
    assert "is in the way" in cli("corpus", "in", "out", status=1).err
    assert (here / "out/b.tar").read_text() == "mine"
    assert "already holds" in refused("corpus", "in", put("mine/notes.txt", "a").parent)


def test_a_member_past_the_limit_is_not_read_and_the_next_is(here):
    (huge := tarfile.TarInfo("huge.wav")).size = 3 << 30
    put_tar("rest.tar", [("next.wav", clip(0, "wav"))])
    with open("a.tar", "wb") as file:
        file.write(huge.tobuf())
        file.seek(huge.size, 1)  # a hole
        file.write((here / "rest.tar").read_bytes())
    tracemalloc.start()
    listed = distinct_utterances("a.tar")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [u.id for u in listed] == ["huge", "next"] and peak < 20e6
    assert "larger than the limit of 1 GB" in cli("corpus", "a.tar", "out", status=1).err
    assert list(members_of("out/a.tar")) == ["next.wav"]


@each_kind
def test_other_commands_read_shards(kind, here):
    listed = make_shards(kind, "in")
    cli("features", "in", "feats", "--format", "npy")
    assert len(list((here / "feats").rglob("*.npy"))) == 8
    put("heard", "".join(f"{row['id']} grüße\n" for row in listed))
    assert json.loads(cli("wer", "in", "heard", "--json").out)["wer"] == 50
    cli("traffic", "in", "logs", "-c", "narrowband")
    assert {r["text"] for r in rows("logs/manifest.jsonl")} - {""} == {r["text"] for r in listed}


def test_a_shard_of_bare_samples_is_made_again_for_another_rate(here):
    put_tar("a.tar", [("u.pcm", np.full(8000, 999, "<i2").tobytes())])
    for rate in (8000, 16000):
        cli("corpus", "a.tar", "out", "-c", "narrowband", "--raw-rate", rate)
        assert reports("out", "manifest")[0]["duration"] == 8000 / rate


def test_packed_tars_and_patterns_are_read(here):
    pytest.importorskip("braceexpand")
    for n in range(3):
        put_tar(
            f"in/s-{n:02}.tgz",
            [(f"d/{n}.wav", clip(n, "wav")), (f"d/{n}.clean.wav", clip(9, "wav"))],
        )
    assert sorted(contents("in/s-{00..01}.tgz")) == ["d/0", "d/1"]
    assert "s-03.tgz: no such file" in refused("corpus", "in/s-{00..03}.tgz", "out")
    cli("corpus", "in/s-*.tgz", "out", "-c", "narrowband")
    assert members_of("out/s-02.tgz")["d/2.clean.wav"] == clip(9, "wav")
    (here / "2.wav").write_bytes(clip(2, "wav"))
    assert np.frombuffer(contents("out")["d/2"][2], "f4") == pytest.approx(
        read_audio("2.wav", 8000)[0], abs=1e-4
    )


def test_an_archive_beside_loose_files_is_not_taken_for_shards(here):
    put_tar("in/download.tar.gz", [("x.wav", clip(0, "wav"))])
    (here / "in/a.wav").write_bytes(clip(1, "wav"))
    assert list(contents("in")) == ["a.wav"]


def test_the_segments_of_a_nemo_member_are_transmissions(here):
    put_tar("in/audio_0.tar", [("a.wav", clip(0, "wav", 48000)), ("unlisted.wav", clip(1, "wav"))])
    listed = [
        {"audio_filepath": name, "offset": n, "duration": 0.8, "text": f"{n}", "shard_id": 0}
        for n, name in enumerate(["a.wav", "a-sub1.wav", "a-sub2.wav"])
    ]
    put("in/tarred_audio_manifest.json", listed)
    shown = cli("corpus", "in/tarred_audio_manifest.json", "out", *RADIO, "--format", "flac").err
    assert "audio that no listing names" in shown and list(members_of("out/audio_0.tar")) == [
        "a.flac"
    ]
    names = [row["audio_filepath"] for row in rows("out/tarred_audio_manifest.json")]
    assert names == ["a.flac", "a-sub1.flac", "a-sub2.flac"]
    assert len({row["drawn"]["level.target_db"] for row in reports("out", "manifest")}) == 3


@pytest.mark.parametrize("packing", ["webdataset", "parquet"])
def test_a_loose_corpus_is_packed(packing, here):
    pytest.importorskip("pyarrow")
    listed = [{"id": f"a.b/{n}", "text": f"t {n}", "speaker": "s"} for n in range(5)]
    (here / "a.b").mkdir()
    expected = as_loose_files(listed)
    packed = ["corpus", "m.jsonl", "out", *RADIO, "--pack", packing, "--pack-size", 2]
    assert "Wrote 3 shards" in cli(*packed).out and contents("out") == expected
    (here / "a.b/4.flac").write_bytes(clip(30))
    assert "Kept 2 shards" in cli(*packed).out


def test_a_listing_on_disk_cannot_name_a_url_unless_that_is_allowed(here):
    fsspec = pytest.importorskip("fsspec")
    fsspec.filesystem("memory").pipe("/bucket/a.flac", clip(0))
    put("m.jsonl", [{"id": "u", "audio_filepath": "memory://bucket/a.flac"}])
    put("kaldi/wav.scp", "u memory://bucket/a.flac\n")
    for source in ("m.jsonl", "kaldi"):
        assert "give --allow-urls" in refused("corpus", source, "out")
    cli("corpus", "m.jsonl", "out", "--allow-urls", "-j", 1)
    assert [row["duration"] for row in rows("out/manifest.jsonl")] == [0.5]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("corpus s3://key:hunter2@bucket/a out", "may hold a password"),
        ("corpus in https://host/a?token=hunter2", "may hold a password"),
        ("corpus in/a.wav s3://bucket/a", "give --pack"),
        ("traffic in s3://bucket/a", "must be on disk"),
        ("asr lm in s3://bucket/a", "must be on disk"),
        ("corpus in out --pack webdataset --suffix .x", "no dot"),
    ],
)
def test_what_cannot_work_is_refused_without_repeating_secrets(command, cause, here):
    put("in/a.wav", "").write_bytes(clip(0, "wav"))
    line = refused(*command.split())
    assert cause in line and "hunter2" not in line and not (here / "s3:").exists()
