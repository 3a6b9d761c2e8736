"""AMR-WB (3GPP TS 26.190), through the system's vo-amrwbenc and opencore-amrwb."""

import ctypes
import functools

import numpy as np

from tetrasim.codecs.amr import StoredFrames
from tetrasim.codecs.native import bind, find_library, row_addresses
from tetrasim.errors import SettingError

# In the order of the libraries' mode numbers.
_BITRATES = (6600, 8850, 12650, 14250, 15850, 18250, 19850, 23050, 23850)
_INSTALL = "apt install libvo-amrwbenc0 libopencore-amrwb0"
_SPEECH_LOST = 14 << 3 | 4  # a frame's header


@functools.cache
def _libraries() -> tuple[ctypes.CDLL, ctypes.CDLL]:
    encoder = {"E_IF_init": ">p", "E_IF_encode": "pippi>i", "E_IF_exit": "p>"}
    decoder = {"D_IF_init": ">p", "D_IF_decode": "pppi>", "D_IF_exit": "p>"}
    return (
        bind(find_library("vo-amrwbenc", "av", _INSTALL), encoder),
        bind(find_library("opencore-amrwb", "av", _INSTALL), decoder),
    )


class AmrWideband(StoredFrames):
    """A frame is as in an .awb file (RFC 4867, section 5.3), followed by zeros up to 61 bytes.

    It runs 6 dB below the level of the audio, since the libraries turn clipped input into noise.
    """

    rate, frame_samples, frame_bytes = 16000, 320, 61
    delay = 95  # measured: 80 of look-ahead, and its resampling filters

    def __init__(self, name: str, bitrate: int = 12650, dtx: bool = False) -> None:
        super().__init__(name)
        if bitrate not in _BITRATES:
            raise SettingError(f"bitrate: AMR-WB takes one of {_BITRATES}, not {bitrate}")
        self._mode, self._dtx = _BITRATES.index(bitrate), dtx
        self._encoder, self._decoder = _libraries()
        self.frame_bits = bitrate * self.frame_samples // self.rate

    def _encode(self, pcm: np.ndarray) -> np.ndarray:
        speech = pcm.reshape(-1, self.frame_samples) // 2
        frames = np.zeros((len(speech), self.frame_bytes), np.uint8)
        encode, state = self._encoder.E_IF_encode, self._encoder.E_IF_init()
        for samples, frame in zip(row_addresses(speech), row_addresses(frames), strict=True):
            encode(state, self._mode, samples, frame, self._dtx)
        self._encoder.E_IF_exit(state)
        return frames

    def _decode(self, frames: np.ndarray, lost: np.ndarray) -> np.ndarray:
        frames = self._marked(frames, lost, _SPEECH_LOST)
        speech = np.empty((len(frames), self.frame_samples), np.int16)
        decode, state = self._decoder.D_IF_decode, self._decoder.D_IF_init()
        for frame, samples in zip(row_addresses(frames), row_addresses(speech), strict=True):
            decode(state, frame, samples, 0)
        self._decoder.D_IF_exit(state)
        return 2 * speech.ravel().clip(-16384, 16383)
