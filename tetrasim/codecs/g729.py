"""G.729 Annex A, the codec of many gateways, through the system's bcg729."""

import ctypes
import functools

import numpy as np

from tetrasim.codecs.base import Codec
from tetrasim.codecs.native import bind, find_library, row_addresses


@functools.cache
def _library() -> ctypes.CDLL:
    return bind(
        find_library("bcg729", "av", "apt install libbcg729-0"),
        {
            "initBcg729EncoderChannel": "i>p",
            "bcg729Encoder": "pppp>",
            "closeBcg729EncoderChannel": "p>",
            "initBcg729DecoderChannel": ">p",
            "bcg729Decoder": "ppiiiip>",
            "closeBcg729DecoderChannel": "p>",
        },
    )


class G729(Codec):
    """A frame is as in an RTP packet (RFC 3551). Lost frames get the decoder's own concealment."""

    frame_samples, frame_bytes, frame_bits = 80, 10, 80
    delay = 40  # specified: its look-ahead

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._library = _library()

    def _encode(self, pcm: np.ndarray) -> np.ndarray:
        speech = pcm.reshape(-1, self.frame_samples)
        frames = np.zeros((len(speech), self.frame_bytes), np.uint8)
        encode, length = self._library.bcg729Encoder, ctypes.byref(ctypes.c_uint8())
        state = self._library.initBcg729EncoderChannel(0)  # without detection of pauses
        for samples, frame in zip(row_addresses(speech), row_addresses(frames), strict=True):
            encode(state, samples, frame, length)
        self._library.closeBcg729EncoderChannel(state)
        return frames

    def _decode(self, frames: np.ndarray, lost: np.ndarray) -> np.ndarray:
        frames = frames * ~lost[:, None]  # nothing of a lost frame may reach the decoder
        speech = np.zeros((len(frames), self.frame_samples), np.int16)
        # Until a frame has arrived, there is nothing to conceal from.
        first = len(lost) if lost.all() else int(lost.argmin())
        rows = row_addresses(frames[first:]), row_addresses(speech[first:]), lost[first:].tolist()
        decode, state = self._library.bcg729Decoder, self._library.initBcg729DecoderChannel()
        for frame, samples, is_lost in zip(*rows, strict=True):
            decode(state, frame, self.frame_bytes, is_lost, 0, 0, samples)
        self._library.closeBcg729DecoderChannel(state)
        return speech.ravel()
