"""What holds for every codec, and each outside codec against another implementation."""

import os
import shutil
import subprocess

import numpy as np
import pytest
import soundfile
from scipy import ndimage

from tests.helpers import cli, db, lag, refused, skip_without_library, snr, speech_at, stage, tone
from tetrasim import TetrasimError, open_codec
from tetrasim.audio.concealment import conceal
from tetrasim.audio.samples import to_pcm
from tetrasim.codecs import CODECS, amr, native, telephony
from tetrasim.codecs.amr import MODES
from tetrasim.codecs.native import bundled_library

VARIANTS = [{"name": name} for name in CODECS]
VARIANTS += [{"name": "g726", "bitrate": bitrate} for bitrate in (16000, 24000, 40000)]
VARIANTS += [{"name": "codec2", "bitrate": bitrate} for bitrate in (700, 1300)]
VARIANTS += [{"name": "mp3", "rate": 16000, "bitrate": 48000}, {"name": "amr-wb", "bitrate": 23850}]
VARIANTS += [{"name": "opus", "rate": 16000, "bitrate": 24000}]
needs_sox = pytest.mark.skipif(not shutil.which("sox"), reason="SoX is not installed")


@pytest.fixture(params=VARIANTS, ids=lambda variant: "-".join(map(str, variant.values())))
def variant(request):
    if request.param["name"] == "tetra-etsi" and not os.environ.get("TETRASIM_ETSI_DIR"):
        pytest.skip("TETRASIM_ETSI_DIR does not name a build of ETSI's programs")
    if request.param["name"] == "codec2":
        pytest.importorskip("pycodec2")
    skip_without_library(request.param["name"])
    return request.param


def envelope(x):
    level = np.sqrt(ndimage.uniform_filter1d(x.astype(float) ** 2, 160).clip(0))
    return level - level.mean()


def test_length_timing_and_level(variant, speech):
    channel = stage("codec", **variant).at_rate(8000)
    for samples in (0, 1, 159, 161, 239, 241, 8001):
        assert len(channel(speech[4000 : 4000 + samples], 8000)) == samples
    y = channel(np.stack([speech_at(44100)] * 2, axis=1), 44100)
    assert len(y) == len(speech)
    assert db(y) == pytest.approx(db(speech), abs=4)
    if variant["name"] == "codec2":
        assert abs(lag(envelope(speech), envelope(y))) <= 24
    else:
        assert abs(lag(speech, y)) <= 2


def test_too_loud_input_is_limited_and_never_corrupted(variant):
    channel = stage("codec", **variant)
    rate = channel.output_rate(8000)
    x = tone(400, rate=rate, amplitude=1.2)
    result = channel.simulate(x, rate)
    assert result.events["clipped_samples"] > 0
    assert np.array_equal(result.audio, channel(x.clip(-1, 1), rate))
    power = abs(np.fft.rfft(result.audio[rate // 2 :])) ** 2  # bins of 2 Hz
    assert power[180:220].sum() > 0.7 * power.sum()


def test_lost_frames_are_concealed_without_their_content(variant):
    codec = open_codec(**variant)
    frames = codec.encode(to_pcm(speech_at(codec.rate)[: 3 * codec.rate]))
    whole = codec.decode(frames).reshape(len(frames), -1)
    start = int(whole.std(axis=1).argmax())
    count = max(15, round(0.5 * codec.rate / codec.frame_samples))  # G.729 fades slowly
    lost = np.isin(np.arange(len(frames)), [0, *range(start, start + count)])
    y = codec.decode(frames, lost)
    assert np.array_equal(y, codec.decode(np.where(lost[:, None], frames[9], frames), lost))
    y = y.reshape(whole.shape)
    assert db(y[start]) > db(whole[start]) - 15
    assert db(y[start + count - 1]) < db(whole[start]) - 20
    assert len(codec.decode(frames, np.ones(len(frames), bool))) == whole.size


def test_an_utterance_does_not_depend_on_those_before(variant, speech):
    channel = stage("codec", **variant)
    first = channel(speech[:8000], 8000)
    channel(speech[8000:12000], 8000)
    assert np.array_equal(channel(speech[:8000], 8000), first)


def sox(data, *arguments):
    return subprocess.run(["sox", "-D", *arguments], input=data, capture_output=True).stdout


RAW = ["-t", "s16", "-r", "8000", "-c", "1", "-"]


@needs_sox
@pytest.mark.parametrize("mode", range(8))
def test_amr_gives_the_bits_and_samples_of_sox(mode, speech):
    pcm, codec = to_pcm(speech[:32000]), open_codec(list(MODES)[mode], dtx=True)
    pcm[16000:24000] = 0
    theirs = sox(pcm.tobytes(), *RAW, "-t", "amr-nb", "-C", str(mode), "-")
    if not theirs:
        pytest.skip("this SoX has no AMR")
    frames = codec.encode(pcm)
    sizes = {mode: 1 + (codec.frame_bits + 7) // 8, 8: 6, 15: 1}  # speech, comfort noise, no data
    assert b"#!AMR\n" + b"".join(f[: sizes[f[0] >> 3]].tobytes() for f in frames) == theirs
    assert codec.decode(frames).tobytes() == sox(theirs, "-t", "amr-nb", "-", *RAW)


def test_amr_sends_pauses_as_speech_unless_asked():
    silence = np.zeros(16000, np.int16)
    assert set(open_codec("amr475").encode(silence)[:, 0] >> 3) == {0}
    assert 15 in open_codec("amr475", dtx=True).encode(silence)[:, 0] >> 3


@needs_sox
@pytest.mark.parametrize(
    ("name", "kind"), [("gsm", "gsm"), ("g711-ulaw", "ul"), ("g711-alaw", "al")]
)
def test_sox_decodes_our_frames_alike(name, kind, speech):
    codec = open_codec(name)
    frames = codec.encode(to_pcm(speech))
    theirs = sox(frames.tobytes(), "-t", kind, "-r", "8000", "-c", "1", "-", *RAW)
    assert codec.decode(frames).tobytes() == theirs


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="FFmpeg is not installed")
@pytest.mark.parametrize(("name", "least_snr"), [("mp3", 60), ("g729", 12), ("amr-wb", 12)])
def test_ffmpeg_decodes_our_frames_alike(name, least_snr):
    """Its G.729 and AMR-WB decoders are its own, with other post-filters."""
    skip_without_library(name)
    codec = open_codec(name)
    frames = codec.encode(to_pcm(speech_at(codec.rate)))
    stream, form, gain = frames.tobytes(), name, 1
    if name == "amr-wb":
        stream, form, gain = b"#!AMR-WB\n" + frames[:, :33].tobytes(), "amr", 2
    command = ["ffmpeg", "-v", "error", "-f", form, "-i", "-", "-f", "s16le", "-"]
    decoded = subprocess.run(command, input=stream, capture_output=True, check=True).stdout
    theirs, ours = gain * np.frombuffer(decoded, np.int16).astype(float), codec.decode(frames)
    assert len(theirs) == len(ours) and abs(late := lag(ours, theirs)) <= 1
    assert snr(ours, np.roll(theirs, -late)) > least_snr


@needs_sox
def test_sox_decodes_our_ima_adpcm_alike(speech, tmp_path):
    codec, pcm = open_codec("ima-adpcm"), to_pcm(speech[: 505 * 40])
    soundfile.write(tmp_path / "a.wav", pcm, 8000, "IMA_ADPCM")
    assert codec.decode(codec.encode(pcm)).tobytes() == sox(b"", tmp_path / "a.wav", *RAW)


def test_concealment_continues_the_pitch_and_then_fades():
    x = tone(125) + tone(375)
    y = x.copy()
    y[4000:5000] = 9
    conceal(y, np.array([[4000, 5000]]), 8000)
    assert snr(x[4000:4080], y[4000:4080]) > 40
    assert not y[4480:5000].any()
    assert abs(np.diff(y)).max() < 1.1 * abs(np.diff(x)).max()


def test_a_missing_library_is_one_error_before_any_output(clip, tmp_path, monkeypatch):
    monkeypatch.setattr(native, "bundled_library", lambda *_: None)
    monkeypatch.setattr("ctypes.util.find_library", lambda _: None)
    amr._library.cache_clear()
    native.find_library.cache_clear()
    message = refused("corpus", tmp_path, tmp_path / "out", "-c", "amr475")
    assert "libopencore-amrnb is not installed; pip install" in message
    assert not (tmp_path / "out").exists()
    table = {line.split()[0]: line for line in cli("doctor").out.splitlines()}
    assert table["tetra"].split() == ["tetra", "yes"]
    assert table["amr475"].split()[1] == "no"
    assert "pip install" in table["amr475"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": "gsm", "dtx": True}, "dtx: does not apply to the codec gsm"),
        ({"name": "g726", "bitrate": 8000}, "bitrate: G.726 takes"),
        ({"name": "opus", "rate": 44100}, "rate: Opus takes"),
    ],
)
def test_an_option_that_does_not_fit_is_refused(fields, message):
    with pytest.raises(TetrasimError, match=message):
        stage("codec", **fields)


@needs_sox
class TestSoxStage:
    @pytest.fixture(autouse=True)
    def pysox(self):
        pytest.importorskip("sox")

    def test_it_gives_what_sox_does_and_repeats(self, speech, tmp_path):
        soundfile.write(tmp_path / "a.wav", speech, 8000, "FLOAT")
        effects = [
            "highpass 300",
            "overdrive 8",
            "compand 0.005,0.1 6:-60,-50,-20,-15 -3",
            "reverb",
        ]
        theirs = sox(b"", tmp_path / "a.wav", "-t", "f32", "-", *" ".join(effects).split())
        for _ in range(2):
            assert stage("sox", effects=effects)(speech, 8000).tobytes() == theirs

    def test_arguments_can_be_drawn_and_clipping_is_counted(self):
        result = stage("sox", effects=[["gain", {"uniform": [18, 20]}]]).simulate(tone(300), 8000)
        assert 18 <= result.drawn["sox.effects.0.1"] <= 20
        assert result.events["clipped_samples"] > 1000

    @pytest.mark.parametrize(
        "effect",
        [
            "noiseprof out.txt", "ladspa amp", "spectrogram", "tempo 2", "trim 1", "", "'",
            "gain 0 noiseprof out.txt", "gain 0 : newfile", "fir 1.txt", "fir -", "gain 1 2 3",
        ],
    )  # fmt: skip
    def test_files_plugins_and_changes_of_timing_are_refused(self, effect):
        with pytest.raises(TetrasimError, match="stage sox"):
            stage("sox", effects=[effect])


def test_gsm_is_the_same_with_and_without_the_systems_library(speech, monkeypatch):
    codec, pcm = open_codec("gsm"), to_pcm(speech * 8)
    garbage = np.random.default_rng(0).integers(0, 256, (50, 33), np.uint8)
    found = [codec.encode(pcm), codec.decode(codec.encode(pcm)), codec.decode(garbage)]
    if not telephony._libgsm():
        pytest.skip("libgsm is not installed")
    monkeypatch.setattr(telephony, "_libgsm", lambda: None)
    expected = [codec.encode(pcm), codec.decode(codec.encode(pcm)), codec.decode(garbage)]
    assert all(map(np.array_equal, found, expected))


def test_a_library_in_a_packages_own_folder_is_found(tmp_path, monkeypatch):
    """That is where pycodec2's wheel for Windows has it."""
    (home := tmp_path / "a_wheel").mkdir()
    for name in ("__init__.py", "libgcc_s_seh-1.dll", "libcodec2.dll"):
        (home / name).touch()
    monkeypatch.syspath_prepend(tmp_path)
    assert bundled_library("codec2", "a_wheel") == str(home / "libcodec2.dll")
