"""Each stage, codec, link, front end and adapter through the Python API, beside its fastest peer."""

import functools
import importlib
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import librosa
import numpy as np
import soxr

import tetrasim
from benchmarks.etsi_script import through_programs
from benchmarks.harness import SECONDS, etsi_program, pieces, row, run, speed, table
from tetrasim.audio.samples import to_pcm
from tetrasim.link import traffic_channel
from tetrasim.link.etsi_files import to_serial

Function = Callable[[np.ndarray], object]
Case = tuple[str, int, Function, dict[str, Function]]  # name, rate, ours, peers
_POINTS = [[100, -20], [300, 0], [1000, 0], [2500, 6], [3400, 0], [4000, -20]]


def installed(name: str):
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def ours(kind: str, rate: int = 8000, /, **fields: object) -> Function:
    channel = tetrasim.Channel([{"type": kind, **fields}])
    return lambda x: channel(x, rate, key="benchmark")


def through(*commands: str) -> dict[str, Function]:
    """Programs in a pipe, on raw samples."""
    program = commands[0].split()[0]
    raw = {"sox": "-t f32 -r 8000 -c 1 -", "ffmpeg": "-f f32le -ar 8000 -ac 1"}[program]
    line = " | ".join(commands).replace("RAW", raw)
    return (
        {program: lambda x: run("sh", "-c", line, input=x.tobytes())}
        if shutil.which(program)
        else {}
    )


def augmenting(name: str, rate: int = 8000, **settings: object) -> dict[str, Function]:
    if not (library := installed("audiomentations")):
        return {}
    transform = getattr(library, name)(p=1, **settings)
    return {f"audiomentations {name}": lambda x: transform(x, rate)}


def direct_harmonics(x: np.ndarray) -> np.ndarray:
    spectra = librosa.stft(x, n_fft=1024, hop_length=128)
    magnitude, phase = abs(spectra), np.angle(spectra)
    for n in range(2, 22):
        low = slice(1, 512 // n + 1)
        spectra[n::n] += 0.002 * magnitude[low] * np.exp(1j * n * phase[low])
    return librosa.istft(spectra, hop_length=128, length=len(x))


def stages(folder: Path) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    tetrasim.write_audio(noise := folder / "noise.wav", rng.normal(0, 0.1, 240000), 8000)
    tetrasim.write_audio(
        room := folder / "room.wav", rng.normal(0, 0.1, 4000) * np.geomspace(1, 1e-3, 4000), 8000
    )
    yield (
        "resample",
        16000,
        ours("resample", 16000, rate=8000),
        {"soxr, which we call": lambda x: soxr.resample(x, 16000, 8000)},
    )
    yield (
        "level",
        8000,
        ours("level", target_db=-26),
        (augmenting("LoudnessNormalization") if installed("loudness") else {})
        | through("sox RAW RAW norm -6"),
    )
    yield "noise, hiss", 8000, ours("noise", kind="hiss", snr_db=10), augmenting("AddGaussianSNR")
    yield (
        "noise, recorded",
        8000,
        ours("noise", file=str(noise), snr_db=10),
        augmenting("AddBackgroundNoise", sounds_path=noise),
    )
    yield (
        "noise, engine",
        8000,
        ours("noise", kind="engine", snr_db=10),
        augmenting("AddColorNoise"),
    )
    yield (
        "eq",
        8000,
        ours("eq", points=_POINTS),
        augmenting("SevenBandParametricEQ") | through("sox RAW RAW sinc 300-3400"),
    )
    for method in ("true-frequency", "printed"):
        yield (
            f"harmonics, {method}",
            8000,
            ours("harmonics", thd_percent=5, method=method),
            {"direct librosa": direct_harmonics},
        )
    limiter = (
        augmenting("Limiter") if installed("cylimiter") or installed("numpy_audio_limiter") else {}
    )
    yield (
        "compressor",
        8000,
        ours("compressor", threshold_db=-30),
        limiter | through("sox RAW RAW compand 0.005,0.1 -30,-30,0,-22"),
    )
    yield (
        "saturation",
        8000,
        ours("saturation", ceiling_db=-20),
        augmenting("TanhDistortion") | through("sox RAW RAW overdrive"),
    )
    yield (
        "room",
        8000,
        ours("room", impulse_response=str(room)),
        augmenting("ApplyImpulseResponse", ir_path=room),
    )
    yield "push-to-talk", 8000, ours("push-to-talk", start_ms=200), augmenting("TimeMask")
    yield "loss", 8000, ours("loss", rate=0.1, burst=3), {}
    if installed("sox") and shutil.which("sox"):
        yield "sox", 8000, ours("sox", effects=["overdrive"]), through("sox RAW RAW overdrive")


def codecs(folder: Path) -> Iterator[Case]:
    programs = [etsi_program(name) for name in ("scoder", "sdecoder", "ccoder", "cdecoder")]
    reference = (
        {"ETSI's programs": lambda x: through_programs(to_pcm(x), *programs[:2])}
        if all(programs)
        else {}
    )
    yield "tetra", 8000, ours("codec"), reference
    for name, kind in (("amr475", "amr-nb -C 0"), ("gsm", "gsm"), ("g711-ulaw", "ul")):
        back = f"sox -t {kind.split()[0]} -r 8000 -c 1 - RAW"
        yield name, 8000, ours("codec", name=name), through(f"sox RAW -t {kind} -", back)
    for name, options, kind in (
        ("g726", "", "g726"),
        ("g722", "-ar 16000", "g722"),
        ("opus", "-b:a 12k -application voip", "opus"),
        ("codec2", "-mode 3200", "codec2"),
    ):
        if name != "codec2" or installed("pycodec2"):
            yield (
                name,
                8000,
                ours("codec", name=name),
                through(
                    f"ffmpeg RAW -i - {options} -f {kind} -",
                    f"ffmpeg -f {kind.replace('opus', 'ogg')} -i - RAW -",
                ),
            )
    for link in (
        {"type": "loss", "rate": 0.1},
        {"type": "bit-errors", "rate": 0.01},
        {"type": "fading", "es_n0_db": 16},
    ):
        yield f"tetra with {link['type']}", 8000, ours("codec", link=link), reference

    frames = tetrasim.open_codec("tetra").encode(to_pcm(pieces(SECONDS[-1], 8000)[0]))

    def their_coding(x: np.ndarray) -> None:
        (folder / "bits").write_bytes(to_serial(frames[: len(x) // 240]))
        run(programs[2], "bits", "chan", cwd=folder)
        run(programs[3], "chan", "back", cwd=folder)

    def our_coding(x: np.ndarray) -> object:
        return traffic_channel.recover(traffic_channel.protect(frames[: len(x) // 240]))

    yield (
        "channel coding and decoding",
        8000,
        our_coding,
        {"ccoder and cdecoder": their_coding} if all(programs) else {},
    )


def front_ends(_: Path) -> Iterator[Case]:
    def with_librosa(x: np.ndarray) -> np.ndarray:
        static = librosa.feature.mfcc(
            y=x, sr=16000, n_mfcc=13, n_fft=512, win_length=400, hop_length=160, n_mels=26
        )
        return np.vstack(
            [static, *(librosa.feature.delta(static, width=5, order=n) for n in (1, 2))]
        )

    def with_kaldi(x: np.ndarray) -> np.ndarray:
        options = knf.MfccOptions()
        options.frame_opts.dither = 0
        online = knf.OnlineMfcc(options)
        online.accept_waveform(16000, x)
        return np.array([online.get_frame(i) for i in range(online.num_frames_ready)])

    peers = {"librosa": with_librosa} | (
        {"kaldi-native-fbank": with_kaldi} if (knf := installed("kaldi_native_fbank")) else {}
    )
    for name, rate in (("htk", 16000), ("es201108", 16000), ("afe", 8000)):
        yield (
            name,
            rate,
            lambda x, name=name, rate=rate: tetrasim.extract_features(x, rate, name),
            peers if rate == 16000 else {},
        )


def adapters(_: Path) -> Iterator[Case]:
    """Each takes 16 kHz through `tetra-field` and back, against the same without an adapter."""
    channel = tetrasim.load_channel("tetra-field", rate=16000)
    plain = {"our plain channel": lambda x: channel(x, 16000, key="benchmark")}
    if module := installed("tetrasim.integrations.torch"):
        dataset = module.ChannelDataset([None], sample_rate=16000)
        yield "PyTorch", 16000, lambda x: (dataset.dataset.__setitem__(0, x), dataset[0]), plain
    if module := installed("tetrasim.integrations.audiomentations"):
        transform = module.RadioChannel(p=1)
        yield "audiomentations", 16000, lambda x: transform(x, 16000), plain
    if module := installed("tetrasim.integrations.lhotse"):
        yield (
            "Lhotse",
            16000,
            lambda x: module.TetrasimChannel("tetra-field", 16000, len(x), "a")(x[None], 16000),
            plain,
        )


def compare(cases: Callable[[Path], Iterator[Case]], lengths: tuple[int, ...]) -> None:
    """One row a case: our multiples of real time, and in brackets the ratio to the fastest peer."""
    table(
        cases.__name__.replace("_", " "),
        *(f"{seconds} s" for seconds in lengths),
        "fastest peer at the longest",
    )
    peer_speed = functools.cache(
        lambda f, seconds, rate: speed(f, pieces(seconds, rate)[:10], rate)
    )
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for name, rate, function, peers in cases(Path(folder)):
            cells, best = [], ""
            for seconds in lengths:
                inputs = pieces(seconds, rate)
                own = speed(function, inputs, rate)
                theirs = {n: peer_speed(f, seconds, rate) for n, f in peers.items()}
                best = max(theirs, key=theirs.get, default="")
                cells.append(f"{own:,.0f}" + (f" ({own / theirs[best]:.1f})" if best else ""))
            row(name, *cells, best or "none")
