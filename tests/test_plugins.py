import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import cli, make_corpus, pcm_of, put, rows, spawn, stage, tone
from tetrasim import Channel, read_audio
from tetrasim.audio.samples import to_pcm
from tetrasim.errors import ChannelError, CodecError, NotInstalledError, StageError
from tetrasim.settings import names

X = tone(300)
CHANNEL = """version = 1
[[stage]]
type = "dropouts"
share = { uniform = [0.1, 0.3] }
[[stage]]
type = "codec"
name = "coarse"
bits = { uniform = [5, 8] }
link = { type = "loss", rate = 0.1 }
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder into which pip has installed the package."""
    folder = tmp_path_factory.mktemp("site")
    install = "install --quiet --no-index --no-deps --no-build-isolation --target"
    source = Path(__file__).with_name("plugin")
    subprocess.run([sys.executable, "-m", "pip", *install.split(), folder, source], check=True)
    return folder


@pytest.fixture(autouse=True)
def installed(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    names.plugins.cache_clear()
    yield
    names.plugins.cache_clear()


def test_a_corpus_goes_through_them_on_two_workers(here):
    make_corpus(here / "in", 60, seconds=2)
    put("toy.toml", CHANNEL)
    assert spawn("corpus", "in", "out", "-c", "toy.toml", "-j", 2).returncode == 0
    made = rows("out/manifest.jsonl")
    assert len({row["events"]["dropouts.process"] for row in made}) == 2
    assert {row["drawn"]["codec.bits"] for row in made} == {5, 6, 7, 8}
    channel = Channel([{"type": "include", "channel": "toy.toml"}])
    for row in made:
        pcm = pcm_of(here / "out" / row["audio_filepath"])
        assert pcm.any() and not (pcm % 2 ** (16 - row["drawn"]["codec.bits"])).any()
        expected = channel(*read_audio(here / "in" / row["id"]), key=row["id"])
        assert np.array_equal(pcm, to_pcm(expected))


def test_a_codec_owns_its_options():
    with pytest.raises(ChannelError, match=r"dtx: does not apply to the codec coarse.*bits, cut"):
        stage("codec", name="coarse", dtx=True)
    with pytest.raises(ChannelError, match="bits: Expected int"):
        stage("codec", name="coarse", bits="many")
    with pytest.raises(ChannelError, match="bits: does not apply to the codec gsm"):
        stage("codec", name={"choice": ["coarse", "gsm"]}, bits=4)


def test_bit_errors_reach_its_frames():
    clean = to_pcm(stage("codec", name="coarse")(X, 8000))
    hit = to_pcm(stage("codec", name="coarse", link={"type": "bit-errors", "rate": 0.05})(X, 8000))
    assert np.unpackbits((clean ^ hit).view(np.uint8)).sum() / 64000 == pytest.approx(0.05, rel=0.1)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("short", "returned 7999 samples for 8000"),
        ("double", "returned float64, not float32"),
        ("nan", "returned NaN"),
        ("rows", r"returned the shape \(1, 8000\)"),
        ("nothing", "returned NoneType"),
        ("raises", "KeyError: 'gain'"),
    ],
)
def test_the_stage_at_fault_is_named(fault, message):
    channel = Channel([{"type": "faulty", "fault": fault, "label": "mine"}, {"type": "codec"}])
    with pytest.raises(StageError, match=f"stage mine: {message}"):
        channel(X, 8000)


def test_a_stage_may_return_any_view():
    channel = Channel([{"type": "faulty", "fault": "view"}, {"type": "level", "gain_db": 0}])
    assert np.array_equal(channel(X, 8000), X[::-1])


def test_the_codec_at_fault_is_named():
    with pytest.raises(CodecError, match=r"stage codec: the decoder of coarse .*\(7999,\)"):
        stage("codec", name="coarse", cut=True)(X, 8000)
    with pytest.raises(StageError, match="stage codec: ValueError: negative shift"):
        stage("codec", name="coarse", bits=9)


def test_what_does_not_load_is_named_and_spoils_nothing_else():
    with pytest.raises(NotInstalledError, match="absent of toy-radio does not load"):
        stage("absent")
    with pytest.raises(ChannelError, match=r"choose from resample.*dropouts"):
        stage("drop-outs")
    assert "coarse            yes" in cli("doctor").out


def test_the_fingerprint_follows_the_algorithm_and_not_the_class_name(monkeypatch):
    import toy_radio

    tables = [{"type": "dropouts"}, {"type": "codec", "name": "coarse"}]
    prints = [Channel(tables).fingerprint()]
    for kind in (toy_radio.Dropouts, toy_radio.Coarse):
        kind.__name__ = "Renamed"
        assert Channel(tables).fingerprint() == prints[-1]
        monkeypatch.setattr(kind, "algorithm", 2)
        prints.append(Channel(tables).fingerprint())
    assert len(set(prints)) == 3
