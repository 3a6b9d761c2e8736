"""The six promises of the README."""

import os
import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import cli, db, lag, pcm_of, refused, rows, spawn, speech_at, tone, tree
from tests.test_damaged_files import good_files
from tetrasim import Channel, TetrasimError, load_channel, write_audio
from tetrasim.audio.samples import to_pcm
from tetrasim.composition.files import PRESETS as ALL_PRESETS
from tetrasim.storage.files import atomic_write

PRESETS = [name for name in ALL_PRESETS if name not in ("tetra-etsi", "field")]
DRAWN = ["--set", "resample.rate={ uniform = [5000, 8000] }"]


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("samples", [0, 1, 239, 241, 8001])
def test_1_odd_lengths_are_kept(preset, samples, speech):
    y = load_channel(preset)(speech[4000 : 4000 + samples], 8000)
    assert (y.shape, y.dtype) == ((samples,), np.float32)


@given(
    st.integers(0, 5000),
    st.sampled_from([8000, 11025, 16000, 22050, 44100, 48000]),
    st.sampled_from([None, 16000, 44100]),
)
def test_1_the_length_is_the_rate_ratio_with_halves_rounded_up(samples, rate, output_rate):
    y = load_channel("tetra", rate=output_rate)(np.zeros(samples), rate)
    assert len(y) == int(Fraction(samples * (output_rate or 8000), rate) + Fraction(1, 2))


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_1_speech_is_not_delayed(preset, rate, speech):
    assert abs(lag(speech, load_channel(preset)(speech_at(rate), rate))) <= (preset == "amr475")


@pytest.mark.parametrize("preset", PRESETS)
def test_2_every_interface_gives_the_same_samples(preset, tmp_path):
    x = np.tile(to_pcm(speech_at(44100)), 3)  # more than one block
    stereo = np.stack([x, x // 2], axis=1)
    (tmp_path / "in").mkdir()
    soundfile.write(tmp_path / "in" / "a.wav", stereo, 44100)
    settings = ["-c", preset, "--seed", 7, *DRAWN]
    cli("run", tmp_path / "in" / "a.wav", tmp_path / "run.wav", *settings)
    cli("corpus", tmp_path / "in", tmp_path / "out", *settings)
    channel = load_channel(preset, overrides={"resample.rate": {"uniform": [5000, 8000]}})
    for variant, audio in [
        (channel, stereo),
        (pickle.loads(pickle.dumps(channel)), stereo.T / 32768),
    ]:
        expected = to_pcm(variant(audio, 44100, seed=7, key="a.wav"))
        assert np.array_equal(pcm_of(tmp_path / "run.wav"), expected)
        assert np.array_equal(pcm_of(tmp_path / "out" / "a.flac"), expected)


def test_2_without_a_key_the_samples_choose_the_draws(speech):
    channel = Channel([{"type": "resample", "rate": {"uniform": [8000, 48000]}}])
    a, again, b = (
        channel.simulate(x, 8000).drawn for x in (speech[:99], speech[:99], speech[1:100])
    )
    assert a == again != b
    assert channel.simulate(speech[:99], 8000, copy=1).drawn != a


@pytest.mark.parametrize("preset", ["narrowband", "tetra"])
@pytest.mark.parametrize("gain", [0.1, 1])
def test_3_nothing_is_normalised(preset, gain, speech):
    assert db(load_channel(preset)(speech * gain, 8000)) == pytest.approx(
        db(speech * gain), abs=1.5
    )


@pytest.mark.parametrize("preset", ["narrowband", "tetra"])
def test_3_a_sine_over_full_scale_is_clipped_counted_and_never_wrapped(preset, tmp_path):
    x = tone(200, amplitude=1.2)
    soundfile.write(tmp_path / "hot.wav", x, 8000, "FLOAT")
    assert "clipped" in cli("run", tmp_path / "hot.wav", tmp_path / "out.wav", "-c", preset).err
    settled = np.flatnonzero(abs(x) > 1)[300:]
    assert (np.sign(pcm_of(tmp_path / "out.wav")[settled]) == np.sign(x[settled])).all()
    result = load_channel(preset).simulate(x, 8000)
    assert abs(result.audio).max() <= 1
    assert result.events["clipped_samples"] >= np.count_nonzero(abs(x) > 1)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("gain", [0, 1e-4, 100])
def test_3_silent_quiet_and_clipped_speech_stay_finite(preset, gain, speech):
    assert abs(load_channel(preset)(np.clip(speech * gain, -1, 1), 8000)).max() <= 1


def test_4_an_input_is_never_overwritten(clip, tmp_path):
    before = tree(tmp_path)
    os.link(clip, tmp_path / "link.flac")
    assert "also an input" in refused("run", clip, clip)
    assert "also an input" in refused("run", clip, tmp_path / "link.flac")
    assert "destination" in refused("corpus", tmp_path, tmp_path)
    assert clip.read_bytes() == before["clip.flac"]


def test_4_the_callers_array_is_left_alone(speech):
    for preset in PRESETS:
        x = speech.copy()
        assert not np.shares_memory(load_channel(preset)(x, 8000), x)
        assert np.array_equal(x, speech)


def test_4_a_file_appears_whole_or_not_at_all(tmp_path):
    (tmp_path / "a").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "a") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"old"}


def test_5_missing_codebooks_stop_the_job_before_any_output(clip, tmp_path):
    message = refused("corpus", tmp_path, tmp_path / "out", "--set", "codec.codebooks=gone.json")
    assert "gone.json" in message
    assert not (tmp_path / "out").exists()


def test_6_errors_are_one_line_with_the_file_and_the_cause(clip, tmp_path):
    (tmp_path / "page.wav").write_text("<html>404</html>")
    out = tmp_path / "out.wav"
    assert "page.wav: not audio" in refused("run", tmp_path / "page.wav", out)
    assert "gone.wav: No such file" in refused("run", tmp_path / "gone.wav", out)
    assert "out.xyz: the name must end in" in refused("run", clip, tmp_path / "out.xyz")
    assert "sample rate" in refused("run", clip, out, "--rate", 10**9)
    assert "--seed" in refused("run", clip, out, "--seed", "x", status=2)
    assert not out.exists()
    (tmp_path / "cut.flac").write_bytes(clip.read_bytes()[:100_000])  # fails while resampling
    for name in ("page.wav", "cut.flac"):
        finished = spawn("run", tmp_path / name, out, "-c", "narrowband", text=True)
        assert (finished.returncode, len(finished.stderr.splitlines())) == (1, 1)


@pytest.mark.parametrize(
    ("audio", "rate", "cause"),
    [
        (np.full(9, np.nan), 8000, "NaN"),
        (np.full(9, 9000.0), 8000, "divide them by 32768"),
        (np.zeros(9, np.int64), 8000, "int64"),
        (np.zeros((2, 2, 2)), 8000, "dimensions"),
        (np.zeros(9), 8000.5, "sample rate"),
        (np.zeros((100, 100)), 8000, "100 channels"),
    ],
)
def test_6_unusable_arrays_are_refused(audio, rate, cause):
    with pytest.raises(TetrasimError, match=cause):
        load_channel("tetra")(audio, rate)


def test_importing_loads_nothing_heavy():
    script = "import sys, tetrasim, tetrasim.cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_demo_is_what_run_gives(tmp_path):
    cli("demo", tmp_path)
    assert (tmp_path / "spectrograms.png").read_bytes().startswith(b"\x89PNG")
    cli("run", tmp_path / "before.wav", tmp_path / "again.wav")
    assert np.array_equal(pcm_of(tmp_path / "after.wav"), pcm_of(tmp_path / "again.wav"))


def test_pipes_work_in_and_out(clip, tmp_path):
    (tmp_path / "piped.wav").write_bytes(spawn("run", "-", "-", input=clip.read_bytes()).stdout)
    cli("run", clip, tmp_path / "out.wav")
    assert np.array_equal(pcm_of(tmp_path / "piped.wav"), pcm_of(tmp_path / "out.wav"))


def test_a_corpus_of_real_speech(data, tmp_path):
    source = data / "read-speech" / "all.jsonl"
    assert "Wrote 220 recordings" in cli("corpus", source, tmp_path / "out").out
    for old, new in zip(rows(source), rows(tmp_path / "out" / "manifest.jsonl"), strict=True):
        assert (new["text"], new["speaker"]) == (old["text"], old["speaker"])
        frames = soundfile.info(source.parent / old["audio_filepath"]).frames
        assert soundfile.info(tmp_path / "out" / new["audio_filepath"]).frames == (frames + 1) // 2


def test_nothing_is_written_for_no_samples_in_flac(tmp_path):
    write_audio(tmp_path / "empty.wav", np.zeros(0), 16000)
    assert "use WAV" in refused("run", tmp_path / "empty.wav", tmp_path / "out.flac")
    cli("run", tmp_path / "empty.wav", tmp_path / "out.wav")
    assert soundfile.info(tmp_path / "out.wav").frames == 0


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("kaldi/wav.scp", "kaldi/text"),
        ("kaldi", "kaldi/spk2gender"),
        ("lhotse", "lhotse/supervisions.jsonl"),
        ("lhotse/recordings.jsonl", "lhotse/supervisions.jsonl"),
        ("voice.tsv", "a.wav"),
    ],
)
def test_4_no_file_of_a_corpus_is_taken_as_an_output(source, target):
    with good_files():
        for command in (["asr", "train"], ["codec", "train"], ["dsr", "train"]):
            assert "also an input" in refused(*command, source, target)
        assert "also an input" in refused("asr", "decode", "model.npz", source, "-o", target)
