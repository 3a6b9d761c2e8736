import json
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import DEMO, cli, db, lag, make_corpus, pcm_of, refused, snr
from tetrasim import TetrasimError, open_codec, read_audio, write_audio
from tetrasim.audio.filters import Fir, apply_fir
from tetrasim.audio.samples import to_pcm
from tetrasim.codecs.tetra.bitstream import FIELD_BITS
from tetrasim.codecs.tetra.codebooks import load_codebooks
from tetrasim.numerics.vectors import REGISTER

SPEECH = ["an4_female", "an4_male", "an4_bandpass", "an4_noisy", "librivox_a", "librivox_b"]


@pytest.fixture(scope="module")
def vectors(data):
    return data / "tetra-reference" / "vectors"


@pytest.fixture(scope="module")
def with_etsi_tables(etsi_tables):
    return open_codec("tetra", codebooks=etsi_tables)


def stream(path):
    words = np.fromfile(path, "<i2").reshape(-1, 138)
    return words[:, 1:], words[:, 0] != 0


def fields(bits):
    parts = np.split(bits.astype(int), np.cumsum(FIELD_BITS)[:-1], axis=1)
    return np.stack([part @ (1 << np.arange(part.shape[1])[::-1]) for part in parts], axis=1)


@pytest.mark.parametrize(
    ("name", "least_db"),
    [(name, 40) for name in [*SPEECH, "clipped"]]
    + [(f"{name}.bfi", 39) for name in ("an4_female", "an4_male", "librivox_a")]
    + [("sweep", 35), ("quiet", 19)],
)
def test_decoder_matches_the_reference(vectors, with_etsi_tables, name, least_db):
    decoded = with_etsi_tables.decode(*stream(vectors / f"{name}.bits"))
    assert snr(pcm_of(vectors / f"{name}.out.wav"), decoded) > least_db


def test_encoder_makes_the_references_choices(vectors, with_etsi_tables):
    same = []
    for name in SPEECH:
        theirs = fields(stream(vectors / f"{name}.bits")[0])
        ours = fields(with_etsi_tables.encode(pcm_of(vectors / f"{name}.in.wav")))
        same.append(ours[: len(theirs)] == theirs)
    agreement = np.concatenate(same).mean(axis=0)
    assert agreement[:3].mean() > 0.95
    # Two encoders drift apart after one different choice; a wrong search would be far lower still.
    assert agreement[3::5].mean() > 0.38  # pitch
    assert agreement[4::5].mean() > 0.2  # pulses, out of 16384
    assert agreement[7::5].mean() > 0.33  # gains


def test_our_codebooks_sound_like_the_reference_on_unseen_speech(data, vectors, with_etsi_tables):
    pesq = pytest.importorskip("pesq").pesq

    def score(x, codec):
        return pesq(8000, x, codec.decode(codec.encode(x)), "nb")

    ours = open_codec("tetra")
    few = [vectors / name for name in ("librivox_a", "librivox_b", "clipped")]
    pairs = [(pcm_of(f"{path}.in.wav"), pcm_of(f"{path}.out.wav")) for path in few]
    assert abs(np.mean([score(x, ours) - pesq(8000, x, y, "nb") for x, y in pairs])) < 0.08
    files = sorted((data / "read-speech" / "test-other").rglob("*.flac"))[::3]
    many = [to_pcm(read_audio(path, 8000)[0]) for path in files]
    assert abs(np.mean([score(x, ours) - score(x, with_etsi_tables) for x in many])) < 0.05


def test_our_codebooks_share_no_row_with_etsis(etsi_tables):
    for ours, theirs in zip(
        *(load_codebooks(s).lsp for s in ("builtin", etsi_tables)), strict=True
    ):
        assert not {tuple(row) for row in ours} & {tuple(row) for row in theirs}


def test_a_wrong_low_bit_gives_a_nearby_row():
    for table in load_codebooks("builtin").tables.values():
        index = np.arange(len(table))
        low, high = (abs(table - table[index ^ bit]).mean() for bit in (1, len(table) // 2))
        assert low < 0.55 * high


def test_speech_survives_and_is_forty_samples_late(speech):
    codec, x = open_codec("tetra"), to_pcm(speech)
    y = codec.decode(codec.encode(x))
    assert lag(x, y) == 40
    assert abs(db(y) - db(x)) < 1.5
    assert snr(x[:-40], y[40 : len(x)]) > 2


def test_silence_becomes_a_few_units_of_noise():
    codec = open_codec("tetra")
    assert 0.5 < codec.decode(codec.encode(np.zeros(16000, np.int16))).std() < 8


def test_bad_frames_are_ignored_and_fade(speech):
    codec = open_codec("tetra")
    bits = codec.encode(to_pcm(speech))
    lost = (np.arange(len(bits)) >= 30) & (np.arange(len(bits)) < 50)
    y = codec.decode(bits, lost)
    assert np.array_equal(y, codec.decode(np.where(lost[:, None], 1 - bits, bits), lost))
    levels = [db(frame) for frame in y.reshape(-1, 240)]
    assert levels[31] - levels[35] == pytest.approx(24, abs=5)


@given(st.integers(0, 2**32), st.integers(0, 70), st.floats(0, 1), st.floats(0, 1))
def test_any_bits_decode_and_a_prefix_decodes_alike(seed, frames, ones, loss):
    rng, codec = np.random.default_rng(seed), open_codec("tetra")
    bits, lost = rng.random((frames, 137)) < ones, rng.random(frames) < loss
    y = codec.decode(bits, lost)
    assert len(y) == 240 * frames
    half = frames // 2
    assert np.array_equal(codec.decode(bits[:half], lost[:half]), y[: 240 * half])


def test_the_decoder_recovers_from_random_bits(speech):
    codec = open_codec("tetra")
    bits = codec.encode(to_pcm(speech))
    garbage = np.random.default_rng(0).integers(0, 2, (3000, 137), np.uint8)
    after = codec.decode(np.concatenate([garbage, bits]))[-240 * 200 :]
    assert snr(codec.decode(bits)[-240 * 200 :], after) > 30


@given(st.integers(0, 2**32), st.integers(1, 50), st.sampled_from([0, 1, 300, 10**6]))
def test_a_frames_bits_do_not_depend_on_later_input(seed, frames, amplitude):
    x = np.random.default_rng(seed).normal(0, amplitude, 240 * 50).clip(-32768, 32767).astype("i2")
    codec = open_codec("tetra")
    assert np.array_equal(codec.encode(x[: 240 * frames]), codec.encode(x)[:frames])


OTHER_PROCESSOR = """
import sys, numpy, tetrasim, tetrasim.numerics.jit as jit
jit.register_lanes = lambda: int(sys.argv[1])
x, codec = numpy.frombuffer(sys.stdin.buffer.read(), "i2"), tetrasim.open_codec("tetra")
sys.stdout.buffer.write(codec.decode(codec.encode(x)).tobytes() + codec.round_trip(x).tobytes())
from tetrasim.audio.filters import Fir, apply_fir
sys.stdout.buffer.write(apply_fir(x[:2070], Fir(x[:1000], 0)).tobytes())
"""


def test_another_processor_with_other_registers_gives_the_same_bytes(tmp_path, speech):
    x, codec = to_pcm(speech), open_codec("tetra")
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", OTHER_PROCESSOR, "8" if REGISTER == 16 else "16"]
    other = subprocess.check_output(command, input=x.tobytes(), env=generic)
    filtered = apply_fir(x[:2070], Fir(x[:1000], 0))  # just short of the next size of FFT
    assert other == 2 * codec.decode(codec.encode(x)).tobytes() + filtered.tobytes()


def test_training_repeats_and_gives_working_codebooks(tmp_path, speech):
    corpus = make_corpus(tmp_path / "speech", 7, seconds=10)
    for name in ("a.json", "b.json"):
        cli("codec", "train", corpus, tmp_path / name)
    assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()
    write_audio(tmp_path / "in.wav", speech, 8000)
    setting = f"codec.codebooks={tmp_path / 'a.json'}"
    cli("run", tmp_path / "in.wav", tmp_path / "out.wav", "--set", setting)
    assert snr(speech, read_audio(tmp_path / "out.wav")[0]) > 2


def test_training_refuses_too_little_speech(tmp_path):
    assert "60 s" in refused("codec", "train", make_corpus(tmp_path / "s", 2), tmp_path / "a.json")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda stored: stored.update(version=2), "newer tetrasim"),
        (lambda stored: stored.pop("gain_codebook"), "gain_codebook"),
        (lambda stored: stored["lsp_codebook_2"]["values"].pop(), "shape"),
        (lambda stored: stored["lsp_codebook_1"].update(divisor=0), "beyond"),
    ],
)
def test_damaged_codebooks_are_refused(tmp_path, change, cause):
    path = tmp_path / "codebooks.json"
    load_codebooks("builtin").save(path)
    stored = json.loads(path.read_text())
    change(stored)
    path.write_text(json.dumps(stored))
    with pytest.raises(TetrasimError, match=cause):
        load_codebooks(path)


@given(st.integers(0, 9000), st.integers(0, 2**32 - 1), st.sampled_from([0, 0.001, 1, 40]))
def test_the_short_way_on_a_clean_link_gives_the_decoders_samples(count, seed, gain):
    speech, _ = read_audio(DEMO, 8000)
    start = np.random.default_rng(seed).integers(len(speech) - count)
    pcm, codec = to_pcm(gain * speech[start : start + count]), open_codec("tetra")
    assert np.array_equal(codec.round_trip(pcm), codec.decode(codec.encode(pcm)))
