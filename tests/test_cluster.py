import json
import subprocess
import sys
import time

import pytest

from tests.helpers import cli, refused, tree
from tests.shards import make_shards
from tests.test_resume import SETTINGS, big, under_way  # noqa: F401

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster(tmp_path_factory):
    """A scheduler and two workers, as processes on loopback."""
    folder = tmp_path_factory.mktemp("dask")
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    common += ["--scheduler-file", folder / "scheduler.json"]
    worker = ["worker", "--nthreads", "1", "--no-nanny", "--local-directory", folder]
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *role, *common], stderr=subprocess.DEVNULL)
        for role in (["scheduler", "--port", "0"], worker, worker)
    ]
    try:
        with distributed.Client(
            scheduler_file=str(folder / "scheduler.json"), timeout=60
        ) as client:
            client.wait_for_workers(2, timeout=60)
        yield json.loads((folder / "scheduler.json").read_text())["address"], processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_dask_gives_the_same_bytes_although_a_worker_is_killed(big, cluster, tmp_path):  # noqa: F811
    (source, expected), (address, processes) = big, cluster
    run = under_way(source, tmp_path, "--scheduler", address)
    processes[1].kill()
    assert not (tmp_path / "manifest.jsonl").exists()
    assert run.wait(120) == 0, run.stderr.read()
    assert tree(tmp_path) == expected
    assert "Kept 80" in cli("corpus", source, tmp_path, *SETTINGS, "--scheduler", address).out

    processes[0].kill()
    time.sleep(0.1)
    with pytest.importorskip("dask").config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        message = refused("corpus", source, tmp_path, *SETTINGS, "--scheduler", address)
    assert "no Dask scheduler answers" in message


def test_dask_gives_the_same_shards_and_logs(cluster, here):
    make_shards("nemo", "in", shards=3)
    for command in ("corpus", "traffic"):
        cli(command, "in", f"{command}-local")
        cli(command, "in", f"{command}-dask", "--scheduler", cluster[0])
        local, remote = (tree(here / f"{command}-{where}") for where in ("local", "dask"))
        assert {n: data for n, data in local.items() if "lhotse" not in n}.items() <= remote.items()
        assert local.keys() == remote.keys()
