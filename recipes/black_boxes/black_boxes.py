"""Other people's noise suppressors and level controls, as stages for stand-in radios.

Calibration is tested on them as black boxes: nothing in tetrasim is built on how they work.
"""

import ctypes
import functools
from fractions import Fraction

import av
import numpy as np

from tetrasim import Context, Stage
from tetrasim.audio.samples import to_float, to_pcm
from tetrasim.codecs.native import bind, find_library, row_addresses
from tetrasim.numerics.arrays import fit_length, round_up

# From speex_preprocess.h.
_SET_AGC, _SET_AGC_LEVEL, _SET_NOISE_SUPPRESS, _SET_AGC_MAX_GAIN = 2, 6, 18, 30
_RNNOISE_RATE, _RNNOISE_FRAME, _RNNOISE_DELAY = 48000, 480, 960


@functools.cache
def _speexdsp() -> ctypes.CDLL:
    signatures = {
        "speex_preprocess_state_init": "ii>p",
        "speex_preprocess_ctl": "pip>i",
        "speex_preprocess_run": "pp>i",
        "speex_preprocess_state_destroy": "p>",
    }
    return bind(find_library("speexdsp", "av", "apt install libspeexdsp1"), signatures)


@functools.cache
def _rnnoise() -> ctypes.CDLL:
    signatures = {"rnnoise_create": "p>p", "rnnoise_process_frame": "ppp>", "rnnoise_destroy": "p>"}
    return bind(find_library("rnnoise", "pyrnnoise", "pip install pyrnnoise"), signatures)


class SpeexDsp(Stage, frozen=True, kw_only=True):
    """SpeexDSP's preprocessor, with its level control if `agc_level` is given."""

    suppress_db: int = -15
    agc_level: float | None = None
    agc_max_gain_db: int = 30

    def prepare(self) -> None:
        _speexdsp()

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        library, frame = _speexdsp(), context.rate // 50  # its output is one frame late
        state = library.speex_preprocess_state_init(frame, context.rate)
        settings: dict = {_SET_NOISE_SUPPRESS: ctypes.c_int(self.suppress_db)}
        if self.agc_level:
            settings[_SET_AGC] = ctypes.c_int(1)
            settings[_SET_AGC_LEVEL] = ctypes.c_float(self.agc_level)
            settings[_SET_AGC_MAX_GAIN] = ctypes.c_int(self.agc_max_gain_db)
        for request, value in settings.items():
            library.speex_preprocess_ctl(state, request, ctypes.byref(value))
        pcm = to_pcm(x, round_up(len(x) + frame, frame))
        for samples in row_addresses(pcm.reshape(-1, frame)):
            library.speex_preprocess_run(state, samples)
        library.speex_preprocess_state_destroy(state)
        return to_float(pcm[frame : frame + len(x)])


class RnNoise(Stage, frozen=True, kw_only=True):
    """Xiph's RNNoise, a recurrent network."""

    def prepare(self) -> None:
        _rnnoise()

    def working_rate(self, rate: int) -> int:
        return _RNNOISE_RATE

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        library, state = _rnnoise(), _rnnoise().rnnoise_create(None)
        y = fit_length(x * 32768, round_up(len(x) + _RNNOISE_DELAY, _RNNOISE_FRAME))
        for samples in row_addresses(y.reshape(-1, _RNNOISE_FRAME)):
            library.rnnoise_process_frame(state, samples, samples)
        library.rnnoise_destroy(state)
        return y[_RNNOISE_DELAY : _RNNOISE_DELAY + len(x)] / 32768


class NoiseReduce(Stage, frozen=True, kw_only=True):
    """The spectral gate of noisereduce, for noise that changes."""

    share: float = 0.9

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        from noisereduce import reduce_noise

        with np.errstate(all="ignore"):  # it divides by the level of digital silence
            y = reduce_noise(x, context.rate, prop_decrease=self.share, n_fft=256)
        return np.nan_to_num(y).astype(np.float32)


def through_ffmpeg(x: np.ndarray, rate: int, name: str, options: str, delay: int = 0) -> np.ndarray:
    """Apply one of FFmpeg's audio filters, whose output is `delay` samples late."""
    graph = av.filter.Graph()
    source = graph.add_abuffer(
        format="flt", sample_rate=rate, layout="mono", time_base=Fraction(1, rate)
    )
    as_floats, sink = graph.add("aformat", "flt"), graph.add("abuffersink")
    graph.link_nodes(source, graph.add(name, options), as_floats, sink).configure()
    frame = av.AudioFrame.from_ndarray(fit_length(x, len(x) + delay)[None], "flt", "mono")
    frame.sample_rate, frame.pts = rate, 0
    graph.push(frame)
    graph.push(None)
    pieces = [np.zeros(0, np.float32)]
    while True:
        try:
            pieces.append(graph.pull().to_ndarray()[0])
        except EOFError:
            return fit_length(np.concatenate(pieces)[delay:], len(x))


class NonLocalMeans(Stage, frozen=True, kw_only=True):
    """FFmpeg's anlmdn, which averages patches of the waveform that are alike."""

    strength: float = 0.01

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        delay = round(0.008 * context.rate)  # its patch of 2 ms and its search of 6 ms
        return through_ffmpeg(x, context.rate, "anlmdn", f"s={self.strength}", delay)


class DynamicNormaliser(Stage, frozen=True, kw_only=True):
    """FFmpeg's dynaudnorm, which looks `frames` of `frame_ms` around each moment."""

    frame_ms: int = 100
    frames: int = 11
    peak: float = 0.5
    max_gain: float = 10

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        options = f"f={self.frame_ms}:g={self.frames}:p={self.peak}:m={self.max_gain}"
        return through_ffmpeg(x, context.rate, "dynaudnorm", options)
