"""Whatever happens to a source or a run, a destination ends as a fresh one would, and no file is lost."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import cli, make_corpus, put, put_tones, refused, rows, tone, tree
from tetrasim import write_audio
from tetrasim.audio.writing import encode_audio

OPTIONS = ["-c", "hiss.toml", "--copies", 2, "-j", 1]
HISS = 'version = 1\nstage = [{ type = "noise", kind = "hiss", level_db = -40 }]\n'
pytestmark = pytest.mark.usefixtures("here")


class Source:
    """A corpus in one of several formats, and random edits to it."""

    def __init__(self, form, rng):
        self.form, self.rng, self.listed = form, rng, {}
        for _ in range(5):
            self.add()
        self.save()

    def some_id(self):
        return self.rng.choice(sorted(self.listed))

    def some_file(self):
        return Path("in", self.listed[self.some_id()]["file"])

    def write(self, path):
        """Always of the same size and time, as out of one archive."""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode_audio(tone(self.rng.randrange(200, 3000), 0.2), 8000, "wav"))
        os.utime(path, (1e9, 1e9))

    def add(self):
        rng = self.rng
        file = (
            f"{rng.choice(['close', 'far/away'])}/{rng.choice('abcA')}.{rng.choice(['wav', 'au'])}"
        )
        self.write(Path("in", file))
        self.listed[f"u{rng.randrange(9)}"] = {"file": file, "text": "new", "offset": 0}

    def remove(self):
        if len(self.listed) > 2:
            gone = self.listed.pop(self.some_id())["file"]
            if all(row["file"] != gone for row in self.listed.values()):
                Path("in", gone).unlink(missing_ok=True)

    def record_again(self):
        self.write(self.some_file())

    def damage(self):
        self.some_file().write_bytes(b"not audio")

    def swap(self):
        first, second = self.listed[self.some_id()], self.listed[self.some_id()]
        first["file"], second["file"] = second["file"], first["file"]

    def correct(self):
        self.listed[self.some_id()]["text"] = f"take {self.rng.randrange(99)}"

    def move_segment(self):
        self.listed[self.some_id()]["offset"] = self.rng.choice([0, 0.05, 5])

    def edit(self):
        edits = self.add, self.remove, self.record_again, self.damage, self.swap, self.correct
        self.rng.choice([*edits, self.move_segment])()
        self.save()

    def save(self):
        listed = sorted(self.listed.items())
        self.rng.shuffle(listed)
        if self.form == "tree":
            for _, row in listed:
                put(Path("in", row["file"]).with_suffix(".txt"), row["text"])
        elif self.form == "nemo":
            put("in/train.json", [row | {"audio_filepath": row["file"]} for _, row in listed])
        elif self.form == "table":
            put(
                "in/a.csv",
                "id,path,text\n" + "".join(f"{n},{r['file']},{r['text']}\n" for n, r in listed),
            )
        else:
            put("in/wav.scp", "".join(f"{name} {row['file']}\n" for name, row in listed))
            put("in/text", "".join(f"{name} {row['text']}\n" for name, row in listed))
            Path("in/segments").unlink(missing_ok=True)
            if any(row["offset"] for _, row in listed):
                put("in/segments", "".join(f"{n} {n} {row['offset']} -1\n" for n, row in listed))


def killed_run(moment, *options, calls=("replace", "unlink")):
    """Kill a run and its workers just before or after one of them renames or removes a file."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] != 0
    try:
        os.setsid()
        ticks = iter(range(moment, -1, -1))

        def tick():
            if not next(ticks):
                os.killpg(0, signal.SIGKILL)

        def deadly(call):
            return lambda *args, **keywords: (tick(), call(*args, **keywords), tick())[1]

        for name in calls:
            setattr(os, name, deadly(getattr(os, name)))
        cli("corpus", "in", "out", *OPTIONS, *options, status=(0, 1))
    finally:
        os._exit(0)


def contents(name):
    """Listings may have the folder's own path. Empty folders count too."""
    root = Path(name).resolve()
    files = {path: data.replace(bytes(root), b"DEST") for path, data in tree(root).items()}
    folders = {
        p.relative_to(root) for p in root.rglob("*") if p.is_dir() and ".tetrasim" not in p.parts
    }
    return files, folders


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("form", ["tree", "nemo", "table", "kaldi"])
@pytest.mark.parametrize("seed", range(int(os.environ.get("TETRASIM_TEST_SEEDS", 2))))
def test_after_any_edits_and_kills_a_resumed_destination_equals_a_fresh_one(form, seed):
    rng, kills = random.Random(f"{form} {seed}"), 0
    put("hiss.toml", HISS)
    source = Source(form, rng)
    for _ in range(6):
        for _ in range(rng.randrange(1, 4)):
            source.edit()
            if rng.random() < 0.7:
                kills += killed_run(rng.randrange(20), *rng.choice([[], [], ["--shard", "1/2"]]))
        if Path("out/.tetrasim/unfinished").exists():
            assert "only part of a corpus" in refused("features", "out", "features")
        elif Path("out/manifest.jsonl").exists():
            assert all(
                Path("out", r["audio_filepath"]).exists() for r in rows("out/manifest.jsonl")
            )
        for shard in rng.choice([["0/1"], ["0/2", "1/2"]]):
            cli("corpus", "in", "out", *OPTIONS, "--shard", shard, status=(0, 1))
        shutil.rmtree("fresh", ignore_errors=True)
        cli("corpus", "in", "fresh", *OPTIONS, status=(0, 1))
        for folder in ("out", "fresh"):
            put(f"{folder}/notes/mine.txt", "the user's")
        assert contents("out") == contents("fresh")
    assert kills


@pytest.fixture
def finished():
    make_corpus(Path("in"), 3)
    cli("corpus", "in", "out", "-c", "narrowband")
    return ["out", "-c", "narrowband"]


def test_a_users_file_in_the_way_is_left_alone(finished):
    Path("in/s0/u0.wav").rename("u0.wav")
    cli("corpus", "in", *finished)
    put("out/s0/u0.flac", "mine, where an output once was")
    Path("u0.wav").rename("in/s0/u0.wav")
    assert "tetrasim did not write it" in cli("corpus", "in", *finished, status=1).err
    assert Path("out/s0/u0.flac").read_text().startswith("mine")


def test_a_listing_that_was_corrected_by_hand_is_left_alone(finished):
    put(
        "out/manifest.jsonl",
        corrected := Path("out/manifest.jsonl").read_text().replace('""', '"a"'),
    )
    assert "was edited" in refused("corpus", "in", *finished)
    assert Path("out/manifest.jsonl").read_text() == corrected


def test_a_corpus_may_move_but_another_may_not_take_its_place(finished):
    shutil.copytree("in", "moved", copy_function=shutil.copyfile)
    shutil.rmtree("in")
    assert "Kept 3 recordings" in cli("corpus", "moved", *finished).out
    before = tree(Path("out"))
    Path("moved").rename("other")
    put_tones("other/s1/u1.wav", 400)
    assert "another source" in refused("corpus", "other", *finished)
    assert tree(Path("out")) == before


def test_outputs_are_not_removed_because_a_disk_is_not_there():
    put_tones("disk/a.wav", 400)
    put("m.jsonl", [{"audio_filepath": "disk/a.wav"}])
    cli("corpus", "m.jsonl", "out")
    shutil.rmtree("disk")
    assert "none of its audio is there" in refused("corpus", "m.jsonl", "out")
    assert len(rows("out/manifest.jsonl")) == 1 and Path("out/disk/a.flac").exists()


def test_no_part_of_an_unfinished_destination_is_a_corpus():
    make_corpus(Path("in"), 12)
    cli("corpus", "in", "half", "--shard", "1/2")
    for source in ("half", "half/s0", next(Path("half").rglob("*.flac"))):
        assert "only part of a corpus" in refused("corpus", source, "next")
    assert "only part" in refused("asr", "train", "half", "model")


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("run a.wav", "b.wav"),
        ("probe", "b.wav"),
        ("dsr train m.jsonl", "test.jsonl"),
        ("codec train m.jsonl", "test.jsonl"),
        ("asr train m.jsonl", "test.jsonl"),
        ("asr lm m.jsonl", "test.jsonl"),
        ("asr decode model m.jsonl -o", "text"),
        ("codec encode a.wav", "b.wav"),
        ("codec decode a.wav", "b.wav"),
        ("codec protect a.wav", "b.wav"),
        ("codec recover a.wav", "b.wav"),
        ("loss generate --rate 0.1 --packets 9", "trace.txt"),
        ("loss fit a.wav --plot", "mine.png"),
        ("inspect a.wav -o", "index.html"),
        ("calibrate --pair a.wav a.wav -o radio.toml #", "radio-noise.wav"),
        ("demo . #", "before.wav"),
        ("experiment r.toml -o . #", "results.csv"),
    ],
)
def test_no_command_replaces_a_file_that_it_did_not_write(command, output):
    put_tones("a.wav", 400)
    put("m.jsonl", [{"audio_filepath": "a.wav", "text": "a"}])
    put(output, "the user's")
    words = command.split()
    assert "--overwrite" in refused(*(words[:-1] if words[-1] == "#" else [*words, output]))
    assert Path(output).read_text() == "the user's"


def test_a_command_replaces_its_own_output_until_that_is_changed():
    write_audio("a.wav", tone(400), 8000)
    Path("b.wav").touch()  # as mktemp leaves it
    for channel in ("tetra", "narrowband"):
        cli("run", "a.wav", "b.wav", "-c", channel)
    assert Path("b.wav").read_bytes() == Path("a.wav").read_bytes()
    assert "--overwrite" in refused("probe", "b.wav")
    write_audio("b.wav", np.zeros(9), 8000)
    assert "--overwrite" in refused("run", "a.wav", "b.wav")
    cli("run", "a.wav", "b.wav", "-c", "narrowband", "--overwrite")
    assert Path("b.wav").read_bytes() == Path("a.wav").read_bytes()
    assert "also an input" in refused("run", "a.wav", "a.wav", "--overwrite")
    put("features/feats.ark", "the user's")
    assert "already holds" in refused("features", "a.wav", "features")


def test_a_script_needs_no_main_guard_where_workers_are_spawned():
    make_corpus(Path("in"), 4)
    script = """import json, multiprocessing, tetrasim
spawn = multiprocessing.get_context("spawn")
multiprocessing.get_context = lambda _=None: spawn
print(tetrasim.transform_corpus("in", "out", "narrowband", jobs=2).written)
"""
    assert json.loads(subprocess.check_output([sys.executable, put("script.py", script)])) == 4


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_a_file_system_without_flock(monkeypatch):
    def no_flock(*_):
        raise OSError(38, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", no_flock)
    put("hiss.toml", HISS)
    make_corpus(Path("in"), 4)
    assert killed_run(3, calls=["replace"])  # and leaves its lock behind
    assert "Read 4" in cli("corpus", "in", "out", *OPTIONS).out
    assert len(rows("out/manifest.jsonl")) == 8
