"""What users would take instead. Each function gives {name: callable}, or nothing if not installed."""

import importlib
import shutil
import subprocess
from collections.abc import Callable
from typing import NamedTuple

import librosa
import numpy as np
import soxr

from benchmarks.etsi_script import through_programs
from benchmarks.harness import etsi_program, run
from tetrasim.audio.samples import to_pcm

Function = Callable[[np.ndarray], object]
Peers = dict[str, Function]
_RAW = {"sox": "-t f32 -r 8000 -c 1 -", "ffmpeg": "-f f32le -ar 8000 -ac 1"}


class Program(NamedTuple):
    """A peer that starts a process for each input, as our command does."""

    function: Function

    def __call__(self, x: np.ndarray) -> object:
        return self.function(x)


def installed(name: str):
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def pipe(*commands: str) -> Peers:
    """SoX or FFmpeg, on raw samples wherever a command says RAW."""
    program = commands[0].split()[0]
    line = " | ".join(commands).replace("RAW", _RAW[program])
    peer = Program(lambda x: run("sh", "-c", line, input=x.tobytes(), stdout=subprocess.PIPE))
    return {{"sox": "SoX", "ffmpeg": "FFmpeg"}[program]: peer} if shutil.which(program) else {}


def sox(effect: str) -> Peers:
    return pipe(f"sox RAW RAW {effect}")


def sox_codec(kind: str, options: str = "") -> Peers:
    return pipe(f"sox RAW -t {kind} {options} -", f"sox -t {kind} -r 8000 -c 1 - RAW")


def ffmpeg_filter(name: str) -> Peers:
    return pipe(f"ffmpeg RAW -i - -af {name} RAW -")


def ffmpeg_codec(container: str, options: str = "") -> Peers:
    return pipe(f"ffmpeg RAW -i - {options} -f {container} -", f"ffmpeg -f {container} -i - RAW -")


def etsi() -> Peers:
    programs = etsi_program("scoder"), etsi_program("sdecoder")
    peer = Program(lambda x: through_programs(to_pcm(x), *programs))
    return {"ETSI": peer} if all(programs) else {}


def audiomentations(name: str, needs: str = "numpy", **settings: object) -> Peers:
    if not (library := installed("audiomentations")) or not installed(needs):
        return {}
    transform = getattr(library, name)(p=1, **settings)
    return {"audiomentations": lambda x: transform(x, 8000)}


def lhotse(name: str, rate: int = 8000, /, **settings: object) -> Peers:
    if not (library := installed("lhotse.augmentation")):
        return {}
    transform = getattr(library, name)(**settings)
    return {"Lhotse": lambda x: transform(x[None], rate)}


def phonesim(name: str, rate: int = 8000, /, **settings: object) -> Peers:
    if not (library := installed("phonesim")):
        return {}
    import torch

    stage, generator = getattr(library, name)(**settings), torch.Generator()

    def process(x: np.ndarray) -> object:
        context = library.SimContext(rate, generator=generator)
        return stage.process(torch.from_numpy(x)[None, None], context)

    return {"phonesim": process}


def oversampled_tanh(x: np.ndarray) -> np.ndarray:
    return soxr.resample(np.tanh(10 * soxr.resample(x, 8000, 64000)), 64000, 8000)


def direct_harmonics(x: np.ndarray, size: int, hop: int) -> np.ndarray:
    spectra = librosa.stft(x, n_fft=size, hop_length=hop)
    magnitude, phase = abs(spectra), np.angle(spectra)
    for n in range(2, 22):
        low = slice(1, size // 2 // n + 1)
        spectra[n::n] += 0.002 * magnitude[low] * np.exp(1j * n * phase[low])
    return librosa.istft(spectra, hop_length=hop, length=len(x))


def mfcc() -> Peers:
    """At 16 kHz."""

    def with_librosa(x: np.ndarray) -> np.ndarray:
        static = librosa.feature.mfcc(
            y=x, sr=16000, n_mfcc=13, n_fft=512, win_length=400, hop_length=160, n_mels=26
        )
        deltas = (librosa.feature.delta(static, width=5, order=n) for n in (1, 2))
        return np.vstack([static, *deltas])

    def with_kaldi(x: np.ndarray) -> np.ndarray:
        options = kaldi.MfccOptions()
        options.frame_opts.dither = 0
        online = kaldi.OnlineMfcc(options)
        online.accept_waveform(16000, x)
        return np.array([online.get_frame(i) for i in range(online.num_frames_ready)])

    peers: Peers = {"librosa": with_librosa}
    if kaldi := installed("kaldi_native_fbank"):
        peers["kaldi-native-fbank"] = with_kaldi
    if library := installed("lhotse"):
        extractor = library.Mfcc()
        peers["Lhotse"] = lambda x: extractor.extract(x, 16000)
    return peers
