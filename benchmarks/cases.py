"""Every stage, codec, link and front end, each with its peers."""

import functools
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soxr

import tetrasim
from benchmarks import peers
from benchmarks.harness import SECONDS, etsi_program, pieces, run
from benchmarks.peers import Function, Peers, audiomentations, lhotse, phonesim, sox
from tetrasim.audio.samples import to_pcm
from tetrasim.link.tetra import traffic_channel
from tetrasim.link.tetra.etsi_files import to_serial

_POINTS = [[100, -20], [300, 0], [1000, 0], [2500, 6], [3400, 0], [4000, -20]]


class Case(NamedTuple):
    """`ours` is a stage's table or a preset, which all interfaces take, or else a function."""

    name: str
    ours: dict[str, Any] | str | Function
    peers: Peers
    rate: int = 8000


def stages(folder: Path) -> Iterator[Case]:
    rng, noise, room = np.random.default_rng(0), folder / "noise.wav", folder / "room.wav"
    tetrasim.write_audio(noise, rng.normal(0, 0.1, 240000), 8000)
    tetrasim.write_audio(room, rng.normal(0, 0.1, 4000) * np.geomspace(1, 1e-3, 4000), 8000)

    yield Case(
        "resample",
        {"type": "resample", "rate": 8000},
        {"soxr": lambda x: soxr.resample(x, 16000, 8000)}
        | phonesim("ResampleStage", 16000, from_sr=16000, to_sr=8000)
        | lhotse("Resample", 16000, source_sampling_rate=16000, target_sampling_rate=8000)
        | peers.pipe("sox -t f32 -r 16000 -c 1 - RAW"),
        16000,
    )
    yield Case(
        "level",
        {"type": "level", "target_db": -26},
        audiomentations("LoudnessNormalization", "loudness")
        | phonesim("SpeechLevelStage")
        | sox("norm -6"),
    )
    yield Case(
        "noise, hiss",
        {"type": "noise", "kind": "hiss", "snr_db": 10},
        audiomentations("AddGaussianSNR") | phonesim("NoiseStage"),
    )
    yield Case(
        "noise, engine",
        {"type": "noise", "kind": "engine", "snr_db": 10},
        audiomentations("AddColorNoise") | phonesim("AmbientNoiseStage"),
    )
    yield Case(
        "noise, recorded",
        {"type": "noise", "file": str(noise), "snr_db": 10},
        audiomentations("AddBackgroundNoise", sounds_path=noise),
    )
    yield Case(
        "eq",
        {"type": "eq", "points": _POINTS},
        audiomentations("SevenBandParametricEQ")
        | phonesim("BandlimitStage")
        | sox("sinc 300-3400"),
    )
    yield Case("suppressor", {"type": "suppressor"}, peers.ffmpeg_filter("afftdn"))
    yield Case(
        "suppressor, with the network",
        {"type": "suppressor", "network": 0.7},
        peers.ffmpeg_filter("afftdn"),
    )
    weights = Path(__file__).parents[1] / "tests" / "stored" / "gain-1.npz"
    yield Case("fitted-gain", {"type": "fitted-gain", "weights": str(weights)}, {})
    yield Case("agc", {"type": "agc"}, peers.ffmpeg_filter("dynaudnorm"))
    for method, size in (("true-frequency", 512), ("printed", 1024)):  # as our own frames are
        yield Case(
            f"harmonics, {method}",
            {"type": "harmonics", "thd_percent": 5, "method": method},
            {"librosa": functools.partial(peers.direct_harmonics, size=size, hop=128)},
        )
    yield Case(
        "compressor",
        {"type": "compressor", "threshold_db": -30},
        audiomentations("Limiter", "numpy_audio_limiter")
        | phonesim("AGCStage", mode="dynamic")
        | sox("compand 0.005,0.1 -30,-30,0,-22"),
    )
    saturation = {"type": "saturation", "ceiling_db": -20}
    yield Case(
        "saturation",
        saturation,
        {"soxr and tanh": peers.oversampled_tanh} | sox("rate 64k overdrive rate 8k"),
    )
    yield Case(
        "saturation, beside peers that alias",
        saturation,
        audiomentations("TanhDistortion")
        | lhotse("Clipping", gain_db=20)
        | phonesim("ClipStage")
        | sox("overdrive"),
    )
    yield Case(
        "room",
        {"type": "room", "impulse_response": str(room)},
        audiomentations("ApplyImpulseResponse", ir_path=room),
    )
    yield Case(
        "push-to-talk", {"type": "push-to-talk", "start_ms": 200}, audiomentations("TimeMask")
    )
    yield Case("sound", {"type": "sound", "at": "random"}, sox("synth sine mix 1000"))
    for conceal in (False, True):
        yield Case(
            "loss, concealed" if conceal else "loss",
            {"type": "loss", "rate": 0.1, "burst": 3, "conceal": conceal},
            phonesim("PacketLossStage", loss_rate=0.1, burst_probability=2 / 3, conceal=conceal),
        )
    if peers.installed("sox") and shutil.which("sox"):
        yield Case("sox", {"type": "sox", "effects": ["overdrive"]}, sox("overdrive"))


def codecs(_: Path) -> Iterator[Case]:
    opus = "-c:a libopus -b:a 12k -application voip"
    by_name = {
        "tetra": peers.etsi(),
        "tetra-etsi": peers.etsi(),
        "amr475": peers.sox_codec("amr-nb", "-C 0"),
        "amr122": peers.sox_codec("amr-nb", "-C 7"),
        "gsm": peers.sox_codec("gsm") | lhotse("Compress", codec="gsm", compression_level=0),
        "g711-ulaw": peers.sox_codec("ul") | phonesim("CompandingStage"),
        "g711-alaw": peers.sox_codec("al") | phonesim("CompandingStage", law="alaw"),
        "g726": peers.ffmpeg_codec("g726") | phonesim("CodecStage", codec="g726"),
        "g722": peers.ffmpeg_codec("g722", "-ar 16000"),
        "opus": peers.ffmpeg_codec("ogg", opus)
        | lhotse("Compress", codec="opus", compression_level=0.976),
        "mp3": peers.ffmpeg_codec("mp3", "-b:a 16k"),
        "ima-adpcm": peers.sox_codec("ima"),
        "g729": {},
        "amr-wb": {},
        "codec2": peers.ffmpeg_codec("codec2", "-mode 3200"),
    }
    for name, others in by_name.items():
        yield Case(name, {"type": "codec", "name": name}, others)


def links(folder: Path) -> Iterator[Case]:
    """With the TETRA codec, beside ETSI's programs doing the codec alone."""
    for link in (
        {"type": "loss", "rate": 0.1},
        {"type": "bit-errors", "rate": 0.01},
        {"type": "fading", "es_n0_db": 16},
    ):
        yield Case(f"tetra with {link['type']}", {"type": "codec", "link": link}, peers.etsi())
    for preset in ("tetra-radio", "tetra-handset", "tetra-field"):
        yield Case(preset, preset, peers.etsi())
    options = [
        {"channel": "tetra-radio"}
    ] * 4  # alike, or the best time would be the cheapest one's
    yield Case(
        "one-of, among four tetra-radio", {"type": "one-of", "option": options}, peers.etsi()
    )
    in_a_row = [{"type": "include", "channel": name} for name in ("field", "tetra-radio")]
    yield Case(
        "field, then tetra-radio", {"type": "one-of", "option": [{"stage": in_a_row}]}, peers.etsi()
    )

    frames = tetrasim.open_codec("tetra").encode(to_pcm(pieces(SECONDS[-1], 8000)[0]))
    ccoder, cdecoder = etsi_program("ccoder"), etsi_program("cdecoder")

    def theirs(x: np.ndarray) -> None:
        (folder / "bits").write_bytes(to_serial(frames[: len(x) // 240]))
        run(ccoder, "bits", "slots", cwd=folder)
        run(cdecoder, "slots", "back", cwd=folder)

    def ours(x: np.ndarray) -> object:
        return traffic_channel.recover(traffic_channel.protect(frames[: len(x) // 240]))

    yield Case("channel coding alone", ours, {"ETSI": theirs} if ccoder and cdecoder else {})


def front_ends(_: Path) -> Iterator[Case]:
    mfcc = peers.mfcc()
    for name, others, rate in (("htk", mfcc, 16000), ("es201108", mfcc, 16000), ("afe", {}, 8000)):
        ours = functools.partial(tetrasim.extract_features, rate=rate, frontend=name)
        yield Case(name, ours, others, rate)
