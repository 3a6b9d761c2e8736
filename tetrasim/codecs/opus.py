"""Opus (RFC 6716), in process through libopus."""

import ctypes
import functools

import numpy as np

from tetrasim.codecs.base import Codec
from tetrasim.codecs.native import bind, find_library, row_addresses
from tetrasim.errors import CodecError, SettingError

INSTALL = "pip install --force-reinstall av, or apt install libopus0"
_RATES = (8000, 12000, 16000, 24000, 48000)
_BITRATES = range(6000, 96001)
_LENGTH_BYTES = 2
# From opus_defines.h.
_APPLICATION_VOIP = 2048
_SET_BITRATE = 4002
_SET_DTX = 4016
_GET_LOOKAHEAD = 4027


@functools.cache
def _library() -> ctypes.CDLL:
    return bind(
        find_library("opus", "av", INSTALL),
        {
            "opus_get_version_string": ">s",
            "opus_encoder_create": "iiip>p",
            "opus_encoder_ctl": "pi>i",  # and one variadic argument
            "opus_encode": "ppipi>i",
            "opus_encoder_destroy": "p>",
            "opus_decoder_create": "iip>p",
            "opus_decode": "ppipii>i",
            "opus_decoder_destroy": "p>",
        },
    )


class Opus(Codec):
    """Opus for voice, in 20 ms frames at a variable bit rate, with the decoder's own concealment.

    A frame is the packet's length in two bytes, then the packet, then zeros.
    """

    frame_bytes = 512

    def __init__(
        self, name: str, bitrate: int = 12000, rate: int = 8000, dtx: bool = False
    ) -> None:
        super().__init__(name)
        if bitrate not in _BITRATES:
            raise SettingError(f"bitrate: Opus takes 6000 to 96000 bit/s, not {bitrate}")
        if rate not in _RATES:
            raise SettingError(f"rate: Opus takes one of {_RATES}, not {rate}")
        self._bitrate, self._dtx, self._library = bitrate, dtx, _library()
        self.rate, self.frame_samples = rate, rate // 50
        state, lookahead = self._new_encoder(), ctypes.c_int32()
        self._library.opus_encoder_ctl(state, _GET_LOOKAHEAD, ctypes.byref(lookahead))
        self._library.opus_encoder_destroy(state)
        self.delay = lookahead.value

    def fingerprint(self) -> str:
        return self._library.opus_get_version_string().decode()

    def _new_encoder(self) -> int:
        state = self._library.opus_encoder_create(self.rate, 1, _APPLICATION_VOIP, None)
        self._library.opus_encoder_ctl(state, _SET_BITRATE, ctypes.c_int32(self._bitrate))
        self._library.opus_encoder_ctl(state, _SET_DTX, ctypes.c_int32(self._dtx))
        return state

    def _encode(self, pcm: np.ndarray) -> np.ndarray:
        speech = pcm.reshape(-1, self.frame_samples)
        frames = np.zeros((len(speech), self.frame_bytes), np.uint8)
        encode, state = self._library.opus_encode, self._new_encoder()
        room = self.frame_bytes - _LENGTH_BYTES
        lengths = [
            encode(state, samples, self.frame_samples, frame + _LENGTH_BYTES, room)
            for samples, frame in zip(row_addresses(speech), row_addresses(frames), strict=True)
        ]
        self._library.opus_encoder_destroy(state)
        frames.view("<u2")[:, 0] = _checked(lengths)
        return frames

    def _decode(self, frames: np.ndarray, lost: np.ndarray) -> np.ndarray:
        speech = np.empty((len(frames), self.frame_samples), np.int16)
        lengths = np.minimum(frames.view("<u2")[:, 0], self.frame_bytes - _LENGTH_BYTES)
        lengths[lost] = 0  # an empty packet asks for concealment
        decode = self._library.opus_decode
        state = self._library.opus_decoder_create(self.rate, 1, None)
        rows = zip(row_addresses(frames), lengths.tolist(), row_addresses(speech), strict=True)
        counts = [
            decode(state, frame + _LENGTH_BYTES, length, samples, self.frame_samples, 0)
            for frame, length, samples in rows
        ]
        self._library.opus_decoder_destroy(state)
        _checked(counts)
        return speech.ravel()


def _checked(results: list[int]) -> list[int]:
    if min(results) < 0:
        raise CodecError(f"libopus failed with error {min(results)}")
    return results
