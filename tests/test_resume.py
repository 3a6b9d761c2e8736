import functools
import os
import resource
import signal
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from tests.helpers import COMMAND, cli, make_corpus, refused, rows, spawn, tone, tree
from tetrasim import write_audio
from tetrasim.codecs.tetra.codebooks import Codebooks, load_codebooks
from tetrasim.stages.resample import Resample
from tetrasim.workers.pools import LocalPool, spread

SETTINGS = ["--set", "resample.rate={ uniform = [5000, 8000] }", "--copies", "4", "-j", "2"]


@pytest.fixture(scope="module")
def big(tmp_path_factory):
    """A corpus that takes a moment, and what an unbroken run makes of it."""
    folder = tmp_path_factory.mktemp("big")
    cli("corpus", make_corpus(folder / "in", 80, seconds=8), folder / "out", *SETTINGS)
    return folder / "in", tree(folder / "out")


@pytest.fixture
def small(tmp_path):
    return make_corpus(tmp_path / "in", 4)


def under_way(source, target, *more):
    """Start a run, and wait until it has noted some work."""
    command = [*COMMAND, "corpus", source, target, *SETTINGS, *more]
    # Tests that run in the background of a shell inherit its deafness to Ctrl-C.
    hear_ctrl_c = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    run = subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True, preexec_fn=hear_ctrl_c
    )
    while not any(path.stat().st_size for path in target.glob(".tetrasim/journal-*")):
        assert run.poll() is None, run.stderr.read()
        time.sleep(0.002)
    return run


@pytest.mark.parametrize(
    ("send", "number"), [(os.kill, signal.SIGKILL), (os.killpg, signal.SIGKILL), (os.killpg, 2)]
)
def test_a_killed_run_resumes_to_the_same_bytes(big, tmp_path, send, number):
    source, expected = big
    run = under_way(source, tmp_path)
    send(run.pid, number)
    assert "Traceback" not in run.communicate(timeout=20)[1]  # returns when the workers are gone
    assert run.returncode != 0
    assert tree(tmp_path).items() < expected.items()
    assert "Kept" in cli("corpus", source, tmp_path, *SETTINGS).out
    assert tree(tmp_path) == expected
    assert not list(tmp_path.rglob("*.partial"))


def test_ctrl_c_in_a_finaliser_still_stops_the_command():
    script = """
import signal, time
from tetrasim import cli

class Interrupted:
    def __del__(self):
        raise KeyboardInterrupt

def work():
    Interrupted()
    for _ in range(1000):
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)
cli.tetrasim.command("work")(work)
cli.main()
"""
    run = subprocess.run([COMMAND[0], "-c", script, "work"], capture_output=True, text=True)
    assert (run.returncode, run.stderr.strip()) == (130, "error: interrupted")


def children_of(parent):
    for path in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if f"PPid:\t{parent}\n" in path.read_text():
                yield int(path.parent.name)


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="finds the workers in /proc")
def test_a_dead_worker_does_not_stop_the_run(big, tmp_path):
    source, expected = big
    run = under_way(source, tmp_path)
    os.kill(next(children_of(run.pid)), signal.SIGKILL)
    assert run.wait(60) == 0
    assert tree(tmp_path) == expected


def deadly(batch):
    return [os._exit(1) if task == 7 else task for task in batch]


def test_only_the_task_that_kills_its_worker_fails():
    with closing(LocalPool(deadly, 2)) as pool:
        results = dict(
            pair for batch in spread(pool, range(40), lambda _: "died") for pair in batch
        )
    assert results == {task: "died" if task == 7 else task for task in range(40)}


def test_a_full_disk_stops_the_run_with_one_line(big, tmp_path):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    source, expected = big
    stopped = spawn("corpus", source, tmp_path, *SETTINGS, preexec_fn=little_room, text=True)
    assert stopped.returncode == 1
    assert stopped.stderr.count("\n") == 1
    assert ".flac: File too large" in stopped.stderr
    cli("corpus", source, tmp_path, *SETTINGS)
    assert tree(tmp_path) == expected


def test_a_second_run_is_kept_out(big, tmp_path):
    source, expected = big
    run = under_way(source, tmp_path)
    os.killpg(run.pid, signal.SIGSTOP)
    try:
        assert "another run" in refused("corpus", source, tmp_path, *SETTINGS)
    finally:
        os.killpg(run.pid, signal.SIGCONT)
    assert run.wait(60) == 0
    assert tree(tmp_path) == expected


@pytest.mark.parametrize("numbers", [(0, 1, 2), (3, 1, 2)])
def test_shards_add_up_to_the_whole(big, tmp_path, numbers):
    source, expected = big
    cli("corpus", source, tmp_path, *SETTINGS, "--shard", f"{numbers[0]}/3")
    assert not (tmp_path / "manifest.jsonl").exists()
    command = [*COMMAND, "corpus", source, tmp_path, *SETTINGS, "--shard"]
    together = [subprocess.Popen([*command, f"{number}/3"]) for number in numbers[1:]]
    assert [run.wait(60) for run in together] == [0, 0]
    assert tree(tmp_path) == expected


def test_only_what_changed_is_redone(small, tmp_path):
    out = tmp_path / "out"
    (small / "bad.wav").write_text("not yet")
    cli("corpus", small, out, status=1)
    write_audio(small / "bad.wav", tone(300), 8000)
    write_audio(small / "s0" / "u0.wav", tone(300, rate=16000)[:8000], 16000)  # the same size
    (out / "s1" / "u1.flac").unlink()
    (out / "s2" / "u2.flac").write_bytes(b"")
    with next(out.glob(".tetrasim/journal-*")).open("ab") as journal:
        journal.write(b'["s0/u3.wav","cut of')
    finished = cli("corpus", small, out)
    assert "Wrote 4 recordings" in finished.out
    assert "Kept 1 recording" in finished.out
    cli("corpus", small, tmp_path / "fresh")
    assert tree(out) == tree(tmp_path / "fresh")
    assert len(rows(out / "manifest.jsonl")) == 5


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (["--seed", 1], "seed"),
        (["-c", "narrowband"], "channel"),
        (["--rate", 16000], "channel"),
        (["--copies", 2], "copies"),
        (["--format", "wav"], "format"),
    ],
)
def test_other_settings_are_refused(small, tmp_path, change, named):
    cli("corpus", small, tmp_path / "out")
    before = tree(tmp_path / "out")
    assert named in refused("corpus", small, tmp_path / "out", *change)
    assert tree(tmp_path / "out") == before


def test_another_source_codebook_or_algorithm_is_refused(small, tmp_path, monkeypatch):
    builtin, path = load_codebooks("builtin"), tmp_path / "codebooks.json"
    builtin.save(path)
    rest = [tmp_path / "out", "--set", f"codec.codebooks={path}"]
    cli("corpus", small, *rest)
    assert "another source" in refused("corpus", make_corpus(tmp_path / "other", 1), *rest)
    with monkeypatch.context() as patch:
        patch.setattr(Resample, "algorithm", 99)
        assert "another channel" in refused("corpus", small, *rest)
    Codebooks({name: table[::-1] for name, table in builtin.tables.items()}).save(path)
    assert "another channel" in refused("corpus", small, *rest)
