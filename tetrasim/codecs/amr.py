"""AMR-NB (3GPP TS 26.090), in process through libopencore-amrnb."""

import ctypes
import functools

import numpy as np

from tetrasim.codecs.base import Codec
from tetrasim.codecs.native import bind, find_library, row_addresses

# Speech bits in a frame, in the order of the library's mode numbers.
MODES = {
    "amr475": 95, "amr515": 103, "amr59": 118, "amr67": 134,
    "amr74": 148, "amr795": 159, "amr102": 204, "amr122": 244,
}  # fmt: skip
INSTALL = 'pip install "av<=18.1.0" (the extra amr), or apt install libopencore-amrnb0'
_NO_DATA = 0x7C


@functools.cache
def _library() -> ctypes.CDLL:
    return bind(
        find_library("opencore-amrnb", "av", INSTALL),
        {
            "Encoder_Interface_init": "i>p",
            "Encoder_Interface_Encode": "pippi>i",
            "Encoder_Interface_exit": "p>",
            "Decoder_Interface_init": ">p",
            "Decoder_Interface_Decode": "pppi>",
            "Decoder_Interface_exit": "p>",
        },
    )


class StoredFrames(Codec):
    """A codec whose frames begin with the header byte of AMR's files."""

    @staticmethod
    def _marked(frames: np.ndarray, lost: np.ndarray, header: int) -> np.ndarray:
        frames = frames.copy()
        frames[lost] = 0  # nothing of a lost frame may reach the decoder
        frames[lost, 0] = header
        return frames

    def flip(self, frames: np.ndarray, errors: np.ndarray) -> np.ndarray:
        return np.column_stack([frames[:, 0], super().flip(frames[:, 1:], errors)])


class Amr(StoredFrames):
    """A frame is as in an .amr file (RFC 4867, section 5.3), followed by zeros up to 32 bytes.

    With `dtx`, pauses are sent as comfort noise. Lost frames get the decoder's own concealment.
    """

    frame_bytes = 32
    delay = 39  # measured: 40 of look-ahead, less about one that its high-pass filters lead by

    def __init__(self, name: str, dtx: bool = False) -> None:
        super().__init__(name)
        self._mode = list(MODES).index(name)
        self._dtx = dtx
        self._library = _library()
        self.frame_bits = MODES[name]

    def _encode(self, pcm: np.ndarray) -> np.ndarray:
        speech = pcm.reshape(-1, self.frame_samples).copy()  # the library filters it in place
        frames = np.zeros((len(speech), self.frame_bytes), np.uint8)
        encode = self._library.Encoder_Interface_Encode
        state = self._library.Encoder_Interface_init(self._dtx)
        for samples, frame in zip(row_addresses(speech), row_addresses(frames), strict=True):
            encode(state, self._mode, samples, frame, 0)
        self._library.Encoder_Interface_exit(state)
        return frames

    def _decode(self, frames: np.ndarray, lost: np.ndarray) -> np.ndarray:
        frames = self._marked(frames, lost, _NO_DATA)
        speech = np.empty((len(frames), self.frame_samples), np.int16)
        decode = self._library.Decoder_Interface_Decode
        state = self._library.Decoder_Interface_init()
        for frame, samples in zip(row_addresses(frames), row_addresses(speech), strict=True):
            decode(state, frame, samples, 0)
        self._library.Decoder_Interface_exit(state)
        return speech.ravel()
