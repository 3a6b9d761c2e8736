import json
import os
import shutil
import subprocess
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import cli, db, pcm_of, refused, rows, snr, tone
from tetrasim import TetrasimError, load_channel, mix_down, read_audio
from tetrasim.audio.resampling import gather, resample


def test_odd_files_behave_as_expected(data, caplog):
    folder = data / "odd-files"
    clean = soundfile.read(folder / "audio" / "clean.wav", dtype="float32")[0]
    for name, about in json.loads((folder / "expected.json").read_text("utf-8")).items():
        expect = about["expect"]
        try:
            x, rate = read_audio(folder / name)
        except TetrasimError as error:
            assert "clear-error" in expect or "int16-scale" in name, error
            assert name in str(error)
            continue
        assert expect != "clear-error" and "warning" not in expect, name
        assert len(x) / rate == pytest.approx(about["samples"] / about["sample_rate"], abs=0.01)
        if expect in ("identical", "speech-must-survive"):
            assert np.array_equal(x, clean), name
        elif expect.startswith("similar"):
            late = 39 if name.endswith(".amr") else 0  # the codec's delay is in the file
            found = resample(x, rate, 8000)[late:][:23560]
            assert snr(resample(clean, 16000, 8000), found) > (3 if late else 8), name
        elif "twin" in about:
            assert np.array_equal(x, read_audio(folder / "audio" / about["twin"])[0])


@pytest.mark.parametrize("declared", [0, 8000])
def test_a_wav_that_was_never_closed_is_read_to_its_end(tmp_path, speech, declared):
    path = tmp_path / "open.wav"
    soundfile.write(path, speech, 8000)
    whole, content = pcm_of(path), bytearray(path.read_bytes())
    content[4:8] = (36 + declared).to_bytes(4, "little")
    content[40:44] = declared.to_bytes(4, "little")
    path.write_bytes(content)
    assert "read to the end" in cli("run", path, tmp_path / "out.wav", "-c", "narrowband").err
    assert np.array_equal(pcm_of(tmp_path / "out.wav"), whole)


def write_mp3(path, x, **options):
    with av.open(path, "w", options=options) as file:
        stream = file.add_stream("mp3", 8000, layout="mono", options={"flags": "+qscale"})
        frame = av.AudioFrame.from_ndarray(x[None], "fltp", "mono")
        frame.sample_rate = 8000
        file.mux([*stream.encode(frame), *stream.encode(None)])


def test_a_variable_rate_mp3_without_a_header_is_read_to_its_end(tmp_path, speech):
    x = np.concatenate([speech[4000:12000], np.zeros(80000, "f4")])
    write_mp3(tmp_path / "a.mp3", x, write_xing="0")
    assert soundfile.info(tmp_path / "a.mp3").frames < len(x)  # libsndfile's guess
    assert len(x) <= len(read_audio(tmp_path / "a.mp3")[0]) < len(x) + 2000


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "AIFF", "AU", "NIST", "RF64", "W64", "MP3"])
def test_a_file_cut_short_is_refused(tmp_path, speech, kind):
    path = tmp_path / "cut"
    soundfile.write(path, speech, 8000, format=kind)
    assert len(read_audio(path)[0]) == len(speech)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "cut" in refused("run", path, tmp_path / "out.wav").removeprefix(f"error: {path}")


def test_a_playlist_is_not_followed(tmp_path, clip):
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile clip.flac\n")
    assert "not audio" in refused("run", tmp_path / "list.wav", tmp_path / "out.wav")


@pytest.mark.parametrize("gains", [(1, 1), (0, 1), (1, -1), (0, 0, 1, 0, 0, 0)])
def test_speech_keeps_its_level_in_the_mix(tmp_path, speech, gains):
    soundfile.write(tmp_path / "a.wav", np.outer(speech, gains), 8000, "FLOAT")
    assert np.array_equal(read_audio(tmp_path / "a.wav")[0], speech)


def test_a_channel_can_be_chosen(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.stack([tone(300), tone(700)], 1), 8000, "FLOAT")
    assert np.array_equal(read_audio(tmp_path / "a.wav", audio_channel=1)[0], tone(700))
    assert "no channel 2" in refused("run", tmp_path / "a.wav", "-", "--audio-channel", 2)


class Blocks(list):
    rate = expected_samples = 0


@given(
    st.lists(st.integers(0, 9000), max_size=5),
    st.sampled_from([11025, 16000, 44100, 48000]),
    st.sampled_from([0, 4000, 9000, 20000]),
)
def test_neither_blocks_nor_the_expected_length_affect_resampling(cuts, rate, expected_samples):
    x = np.random.default_rng(0).normal(0, 0.1, 9000).astype("f4")
    blocks = Blocks(np.split(x, sorted(cuts)))
    blocks.rate, blocks.expected_samples = rate, expected_samples
    assert np.array_equal(gather(blocks, rate)[0], x)
    y, count = gather(blocks, 8000)
    assert count == len(x)
    assert np.array_equal(y, soxr.resample(x, rate, 8000))


def test_nothing_aliases():
    assert db(resample(tone(4200, rate=16000), 16000, 8000)[500:-500]) < -110


def test_a_long_file_is_never_held_at_its_own_rate(tmp_path):
    block = np.random.default_rng(0).integers(-9000, 9000, (96000, 2), np.int16)
    with soundfile.SoundFile(tmp_path / "long.wav", "w", 96000, 2) as file:
        for _ in range(240):
            file.write(block)
    tracemalloc.start()
    assert len(read_audio(tmp_path / "long.wav", 8000)[0]) == 240 * 8000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 240 * 96000 * 4 * 0.75  # of one channel as float32


@pytest.mark.parametrize(
    ("kind", "place", "content", "cause"),
    [
        ("flac", 22, (25 * 3600 * 8000).to_bytes(4, "big"), "limit of 24 hours"),
        ("wav", 22, (65).to_bytes(2, "little"), "65 channels"),
        ("wav", 24, (384_001).to_bytes(4, "little"), "from 1000 to 384000 Hz"),
        ("wav", 24, (999).to_bytes(4, "little"), "from 1000 to 384000 Hz"),
    ],
)
def test_a_header_beyond_the_limits_is_refused(tmp_path, kind, place, content, cause):
    soundfile.write(path := tmp_path / f"a.{kind}", tone(300), 8000)
    data = path.read_bytes()
    path.write_bytes(data[:place] + content + data[place + len(content) :])
    assert cause in refused("run", path, tmp_path / "out.wav")


def test_a_tag_that_is_not_utf_8_does_not_matter(tmp_path):
    with soundfile.SoundFile(path := tmp_path / "a.wav", "w", 8000, 1) as file:
        file.title = "Mxller"
        file.write(tone(300))
    data = path.read_bytes().replace(b"Mxller", "Müller".encode("latin-1"))
    size = data.index(b"data") + 4  # never closed, so that FFmpeg reads it
    path.write_bytes(data[:size] + bytes(4) + data[size + 4 :])
    assert len(read_audio(path)[0]) == 8000


needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs FFmpeg's program")


def encoded(path, hz, *options):
    """Two seconds of a tone, as FFmpeg writes them."""
    soundfile.write(source := path.with_name("tone.aiff"), tone(hz, 2, 16000), 16000)
    subprocess.run(["ffmpeg", "-y", "-v", "error", "-i", source, *options, path], check=True)
    source.unlink()
    return path.read_bytes()


def pitch_at(x, rate, seconds):
    return abs(np.fft.rfft(x[round(seconds * rate) :][:rate])).argmax()


@needs_ffmpeg
@pytest.mark.parametrize(
    ("suffix", "second", "between"),
    [
        ("ogg", [], b""),
        ("ogg", ["-c:a", "libopus", "-ac", "2"], b""),
        ("opus", [], b""),
        ("mp3", [], b""),
        ("mp3", [], b"\xaa" * 26),
        ("mp3", ["-ar", "44100", "-ac", "2"], bytes(5000)),
        ("aac", ["-ar", "8000"], b""),
        ("flac", [], b""),
        ("wav", ["-ar", "8000"], b""),
        ("au", [], b""),
    ],
    ids=lambda value: str(value)[:12],
)
def test_recordings_that_were_joined_are_read_to_the_end(tmp_path, suffix, second, between):
    path = tmp_path / f"log.{suffix}"
    path.write_bytes(encoded(path, 400) + between + encoded(path, 1000, *second))
    x, rate = read_audio(path)
    assert (rate, pitch_at(x, rate, 0.5), pitch_at(x, rate, 2.7)) == (16000, 400, 1000)
    assert 4 <= len(x) / rate < 4.3


@needs_ffmpeg
def test_a_recorders_folder_is_read_whole(tmp_path):
    (source := tmp_path / "in").mkdir()
    forms = {
        "a.3gp": ["-c:a", "aac"],
        "b.gsm": ["-ar", "8000"],
        "c.ul": ["-ar", "8000"],
        "d.g722": [],
        "e.raw": ["-f", "s16le"],
        "f.raw": ["-f", "wav", "-ar", "8000"],  # a header goes before the name
        "g.001": ["-f", "wav"],
        "h.mkv": [],
    }
    for name, options in forms.items():
        encoded(source / name, 700, *options)
    assert "e.raw: has no header" in cli("corpus", source, tmp_path / "out", status=1).err
    cli("corpus", source, tmp_path / "out", "--raw-rate", 16000)
    made = rows(tmp_path / "out" / "manifest.jsonl")
    assert [row["id"] for row in made] == list(forms)
    for row in made:
        assert pitch_at(*read_audio(tmp_path / "out" / row["audio_filepath"]), 0.5) == 700
        assert row["duration"] == pytest.approx(2, abs=0.1)


def test_raw_samples_need_their_rate(tmp_path, speech):
    pcm = np.round(speech * 32767).astype("<i2")
    pcm[0] = -1025  # the bytes that begin a frame of MP3
    pcm.tofile(raw := tmp_path / "call.raw")
    assert "--raw-rate" in refused("run", raw, tmp_path / "out.wav")
    cli("run", raw, tmp_path / "out.wav", "-c", "narrowband", "--raw-rate", 8000)
    assert np.array_equal(pcm_of(tmp_path / "out.wav"), pcm)


def test_shorten_with_mu_law_goes_through_sph2pipe(tmp_path, monkeypatch):
    header = b"NIST_1A\n   1024\nsample_coding -s27 ulaw,embedded-shorten-v2.00\nend_head\n"
    (tmp_path / "call.sph").write_bytes(header.ljust(2000))
    (tmp_path / "wav.scp").write_text("b sph2pipe -f wav -p -c 2 call.sph |\n")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "needs LDC's sph2pipe" in refused("run", tmp_path / "call.sph", tmp_path / "a.wav")

    soundfile.write(tmp_path / "decoded", np.stack([tone(300), tone(700)], 1), 8000, format="WAV")
    (tmp_path / "sph2pipe").write_text(f'#!/bin/sh\n/bin/cp "{tmp_path}/decoded" "$5"\n')
    os.chmod(tmp_path / "sph2pipe", 0o755)
    cli("corpus", tmp_path / "wav.scp", tmp_path / "out", "-c", "narrowband")
    assert pitch_at(*read_audio(tmp_path / "out" / "audio" / "b.flac"), 0) == 700


def test_a_batch_is_not_taken_for_one_recording(speech):
    many = np.outer([1, 0, 0, -1], speech)
    for audio in (many, many.T):
        with pytest.raises(TetrasimError, match="4 clips or 4 channels"):
            load_channel("tetra")(audio, 8000)
        assert np.array_equal(mix_down(audio), speech)
