"""Against a real S3 server, which these tests start on the loopback address."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress

import pytest

from tests.helpers import COMMAND, cli, put, rows, spawn, tree
from tests.shards import clip, make_shards

s3fs = pytest.importorskip("s3fs")
pytestmark = pytest.mark.skipif(not shutil.which("minio"), reason="MinIO's server is not on PATH")
USER, SECRET = "tetra-user", "tetra-secret-key"
RADIO = "-c", "tetra-field"


class Server:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        self.folder, url = folder, f"http://{self.address}"
        self.files = s3fs.S3FileSystem(
            key=USER, secret=SECRET, endpoint_url=url, use_listings_cache=False
        )
        own = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        self.environment = own | {"AWS_ACCESS_KEY_ID": USER, "AWS_SECRET_ACCESS_KEY": SECRET}
        self.environment |= {"FSSPEC_S3_ENDPOINT_URL": url, "AWS_EC2_METADATA_DISABLED": "true"}

    def start(self):
        settings = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": SECRET}
        settings |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "HOME": str(self.folder)}
        command = [
            shutil.which("minio"),
            "server",
            "--quiet",
            "--address",
            self.address,
            self.folder / "data",
        ]
        self.process = subprocess.Popen(
            command, env=settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        wait_for(lambda: self.files.ls("") is not None)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def run(self, *arguments, status=0, **changes):
        finished = spawn(*arguments, env=self.environment | changes, text=True)
        assert finished.returncode == status, finished.stderr
        return finished.stdout + finished.stderr

    def begin(self, *arguments):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*COMMAND, *map(str, arguments)], env=self.environment, **quiet)

    def tree(self, prefix):
        found = self.files.cat(f"bucket/{prefix}", recursive=True, on_error="omit")
        return {name.removeprefix(f"bucket/{prefix}/"): data for name, data in found.items()}

    def corpus(self, prefix):
        return {name: data for name, data in self.tree(prefix).items() if ".tetrasim" not in name}

    def tars(self, prefix):
        return self.files.glob(f"bucket/{prefix}/*.tar")


def wait_for(condition):
    deadline = time.monotonic() + 90
    while time.monotonic() < deadline:
        with suppress(Exception):
            if condition():
                return
        time.sleep(0.02)
    pytest.fail("it did not come about")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("minio"))
    try:
        server.start()
        server.files.mkdir("bucket")
        yield server
    finally:
        server.stop()


@pytest.fixture(scope="module")
def unbroken(server, tmp_path_factory):
    """What a run on disk makes of the shards that are then put under s3://bucket/in."""
    folder = tmp_path_factory.mktemp("shards")
    make_shards("webdataset", folder / "in", shards=24, each=6, samples=160000)
    cli("corpus", folder / "in", folder / "out", *RADIO)
    server.files.put(str(folder / "in"), "bucket/in", recursive=True)
    return tree(folder / "out")


def test_a_job_that_is_killed_finishes_with_the_bytes_of_an_unbroken_one(server, unbroken):
    command = "corpus", "s3://bucket/in", "s3://bucket/killed", *RADIO
    with server.begin(*command, "-j", 1) as job:
        wait_for(lambda: len(server.tars("killed")) >= 2)
        job.send_signal(signal.SIGKILL)
    partial = server.corpus("killed")
    assert len(partial) < 24 and partial.items() <= unbroken.items()
    assert "only part of a corpus" in server.run(
        "corpus", "s3://bucket/killed", "s3://bucket/more", status=1
    )
    shown = server.run(*command)
    assert "Kept" in shown and server.corpus("killed") == unbroken
    everything = b"".join(server.tree("killed").values()) + shown.encode()
    assert USER.encode() not in everything and SECRET.encode() not in everything


def test_a_job_outlasts_its_server_going_away(server, unbroken):
    with server.begin("corpus", "s3://bucket/in", "s3://bucket/away", *RADIO, "-j", 1) as job:
        wait_for(lambda: server.tars("away"))
        server.stop()
        assert "trying again" in next(line for line in job.stderr if "shards," not in line)
        server.start()
        job.stderr.read()
    assert job.returncode == 0 and server.corpus("away") == unbroken


@pytest.mark.parametrize("kind", ["nemo", "shar", "parquet"])
def test_each_format_goes_to_a_store_and_is_read_from_it(kind, server, here):
    make_shards(kind, "in")
    cli("corpus", "in", "out", *RADIO)
    server.run("corpus", "in", f"s3://bucket/{kind}", *RADIO)
    assert server.corpus(kind) == {
        n: data for n, data in tree(here / "out").items() if ".tetrasim" not in n
    }
    server.run("features", f"s3://bucket/{kind}", "remote")
    cli("features", "out", "local")
    assert (here / "remote/feats.ark").read_bytes() == (here / "local/feats.ark").read_bytes()


def test_loose_files_in_a_store_are_a_source(server, here):
    put("in/lists/m.jsonl", [{"id": "u", "audio_filepath": "../audio/a.flac", "text": "hello"}])
    put("in/audio/a.flac", "").write_bytes(clip(0))
    server.files.put("in", "bucket/loose", recursive=True)
    cli("corpus", "in/lists/m.jsonl", "local", *RADIO)
    server.run("corpus", "s3://bucket/loose/lists/m.jsonl", "remote", *RADIO)
    assert tree(here / "remote") == tree(here / "local")
    assert "Kept 1" in server.run("corpus", "s3://bucket/loose/lists/m.jsonl", "remote", *RADIO)
    server.run("corpus", "s3://bucket/loose/audio", "folder")
    assert [row["id"] for row in rows("folder/manifest.jsonl")] == ["a.flac"]


def test_wrong_credentials_are_one_line_that_does_not_have_them(server, here):
    wrong = {"AWS_SECRET_ACCESS_KEY": "not-the-secret"}
    (line,) = server.run("corpus", "s3://bucket/in", "out", status=1, **wrong).splitlines()
    assert (
        line.startswith("error: s3://bucket/in")
        and "not-the-secret" not in line
        and USER not in line
    )
