import contextlib
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from tests.helpers import cli, db, pcm_of, refused, rows, snr, stage
from tetrasim import TetrasimError, open_codec
from tetrasim.link.links import Fading
from tetrasim.link.tetra.etsi_files import from_slot_file, to_serial, to_slot_file
from tetrasim.link.tetra.traffic_channel import CLASSES, protect, recover

NOISY = ["static-4dB", "static-6dB", "tu50-10dB", "ht200-10dB", "hard-8pct", "ties", "edge"]


@pytest.mark.parametrize(
    ("command", "source", "expected"),
    [("protect", f"{name}.cod", f"{name}.chan") for name in ("speech", "patterns")]
    + [("protect", "speech.cod", "stolen.chan")]
    + [("recover", f"{name}.chan", f"{name}.dec") for name in [*NOISY, "stolen-tu50-9dB"]],
)
def test_the_reference_vectors_byte_for_byte(data, tmp_path, command, source, expected):
    folder = data / "tetra-channel"
    cli("codec", command, folder / source, tmp_path / "out", *["--stolen"] * ("stolen" in expected))
    assert (tmp_path / "out").read_bytes() == (folder / expected).read_bytes()


def test_a_third_partys_traffic_decodes(data, etsi_tables, tmp_path):
    folder = data / "radio" / "hello-tetra"
    cli("codec", "recover", folder / "testfile.acelp", tmp_path / "bits")
    assert (tmp_path / "bits").read_bytes() == (folder / "speech-frames.cod").read_bytes()
    cli("codec", "decode", tmp_path / "bits", tmp_path / "a.wav", "--codebooks", etsi_tables)
    assert snr(pcm_of(folder / "decoded.flac"), pcm_of(tmp_path / "a.wav")) > 21  # it is at -44 dB


@given(st.integers(0, 2**32), st.integers(0, 70))
def test_frames_survive_a_few_errors_in_the_protected_bits(seed, count):
    rng = np.random.default_rng(seed)
    frames, stolen = rng.integers(0, 2, (count, 137), np.uint8), rng.random((count + 1) // 2) < 0.3
    soft = from_slot_file(to_slot_file(protect(frames, stolen)))
    soft[:, rng.integers(432)] *= -1
    received, bad = (part[:count] for part in recover(soft, stolen))
    assert np.array_equal(bad, np.column_stack([stolen, 0 * stolen]).ravel()[:count])
    protected = np.array([*CLASSES[1], *CLASSES[2]]) - 1
    assert np.array_equal(received[~bad][:, protected], frames[~bad][:, protected])


@given(st.lists(st.sampled_from([b"\x21\x6b", b"\x81", bytes(1378), bytes(1380)]), max_size=5))
def test_any_channel_file_is_read_or_refused(parts):
    with contextlib.suppress(TetrasimError):
        assert recover(from_slot_file(b"".join(parts)))[0].shape[1] == 137


def test_a_serial_file_is_not_taken_for_a_channel_file(tmp_path):
    (tmp_path / "bits").write_bytes(bytes(2760))
    assert "not a file of TETRA slots" in refused(
        "codec", "recover", tmp_path / "bits", tmp_path / "o"
    )


def error_rates(slots=12000, **settings):
    rng = np.random.default_rng(1)
    frames = rng.integers(0, 2, (2 * slots, 137), np.uint8)
    _, lost, events = Fading(**settings).transmit(frames, open_codec("tetra"), rng)
    return 100 * events["raw_bit_error_rate"], 100 * lost.mean()


@pytest.mark.parametrize(
    ("model", "es_n0_db", "raw", "erased"),
    [
        ("static", 3, 16.4, 68.4), ("static", 5, 9.96, 7.98), ("TU50", 4, 20.8, 61.7),
        ("TU50", 12, 5.50, 10.3), ("TU50", 16, 2.39, 2.65), ("HT200", 10, 9.20, 11.6),
        ("HT200", 14, 4.92, 2.28), ("BU50", 12, 5.75, 10.9), ("RA200", 8, 10.2, 16.1),
        ("RA200", 12, 4.51, 2.10), ("TU5", 12, 5.54, 13.9), ("TU5", 16, 2.42, 5.93),
    ],
)  # fmt: skip
def test_error_rates_are_those_of_an_independent_simulation(model, es_n0_db, raw, erased):
    found = error_rates(60000 if model == "TU5" else 12000, model=model, es_n0_db=es_n0_db)
    assert found == (pytest.approx(raw, rel=0.06), pytest.approx(erased, rel=0.2))


def test_echoes_and_interference_set_a_floor():
    assert error_rates(model="HT200")[0] == pytest.approx(1.39, rel=0.1)
    assert error_rates(model="TU50", interference_db=19)[0] == pytest.approx(1.14, rel=0.1)
    assert error_rates(model="HT200", interference_db=19)[0] == pytest.approx(2.47, rel=0.1)
    assert error_rates(100, model="static") == (0, 0)


@pytest.mark.parametrize("es_n0_db", [4, 8, 10])
def test_raw_bit_errors_follow_the_closed_forms(es_n0_db):
    ratio = 10 ** (es_n0_db / 10)
    a2, b2 = ratio * (1 - 0.5**0.5), ratio * (1 + 0.5**0.5)
    static = stats.ncx2.sf(b2, 2, a2) - special.i0(np.sqrt(a2 * b2)) * np.exp(-ratio) / 2
    assert error_rates(4000, model="static", es_n0_db=es_n0_db)[0] == pytest.approx(
        100 * static, rel=0.02
    )
    mu = special.j0(2 * np.pi * 18.53 / 18000) * ratio / (1 + ratio)
    rayleigh = (1 - mu / np.sqrt(2 - mu**2)) / 2
    assert error_rates(model="TU50", es_n0_db=es_n0_db)[0] == pytest.approx(
        100 * rayleigh, rel=0.04
    )


def test_undetected_errors_reach_the_speech(speech):
    clean = stage("codec")(speech, 8000)
    assert np.array_equal(
        stage("codec", link={"type": "fading", "model": "static"})(speech, 8000), clean
    )
    result = stage("codec", link={"type": "fading", "model": "static", "es_n0_db": 9}).simulate(
        speech, 8000
    )
    assert result.events["codec.lost_frames"] == 0 < result.events["codec.undetected_bit_errors"]
    assert 0 < snr(clean, result.audio) < 20


def test_stealing_loses_first_frames(speech):
    link = {"type": "fading", "model": "static", "stolen": 1}
    result = stage("codec", link=link).simulate(speech[:7900], 8000)
    assert (result.events["codec.frames"], result.events["codec.lost_frames"]) == (34, 17)


@pytest.mark.skipif(not os.environ.get("TETRASIM_ETSI_DIR"), reason="TETRASIM_ETSI_DIR is not set")
def test_the_reference_programs_see_the_same_link(speech):
    frames = np.random.default_rng(0).integers(0, 2, (301, 137), np.uint8)
    ours, theirs = (
        Fading(es_n0_db=9).transmit(frames, open_codec(name), np.random.default_rng(0))
        for name in ("tetra", "tetra-etsi")
    )
    assert np.array_equal(ours.frames, theirs.frames)
    assert np.array_equal(ours.lost, theirs.lost)
    y = stage("codec", name="tetra-etsi", link={"type": "fading", "es_n0_db": 14})(speech, 8000)
    assert db(y) == pytest.approx(db(speech), abs=3)


def test_the_manifest_records_the_links_errors(clip, tmp_path):
    cli("corpus", clip, tmp_path / "out", "-c", "tetra-field", "--set", "codec.link.es_n0_db=8")
    (row,) = rows(tmp_path / "out" / "manifest.jsonl")
    assert 0.03 < row["events"]["codec.raw_bit_error_rate"] < 0.25
    assert 0 < row["events"]["codec.lost_frames"] < row["events"]["codec.frames"] == 337
    assert row["drawn"]["codec.link.model"] in ("TU5", "TU50", "BU50", "HT100", "RA130")


def test_a_capture_that_ends_inside_a_slot_gives_its_whole_slots(tmp_path):
    frames = np.random.default_rng(0).integers(0, 2, (6, 137))
    (tmp_path / "bits").write_bytes(to_serial(frames) + bytes(10))
    assert "last 10 bytes" in cli("codec", "protect", tmp_path / "bits", tmp_path / "slots").err
    (tmp_path / "cut").write_bytes((tmp_path / "slots").read_bytes()[:-500])
    assert "inside a slot" in cli("codec", "recover", tmp_path / "cut", tmp_path / "back").err
    assert (tmp_path / "back").read_bytes() == to_serial(frames[:4])
