"""G.711 and GSM full rate, from libsndfile."""

import ctypes
import functools
import io

import numpy as np
import soundfile

from tetrasim.audio.samples import in_blocks
from tetrasim.codecs.base import UnconcealedCodec
from tetrasim.codecs.native import bind, call_by_rows, find_library
from tetrasim.errors import NotInstalledError

_GSM_CALLS = {"gsm_create": ">p", "gsm_encode": "ppp>", "gsm_decode": "ppp>i", "gsm_destroy": "p>"}


def _open(buffer: io.BytesIO, mode: str, subtype: str) -> soundfile.SoundFile:
    return soundfile.SoundFile(buffer, mode, 8000, 1, subtype, format="RAW")


def _encode_raw(pcm: np.ndarray, subtype: str) -> np.ndarray:
    with _open(buffer := io.BytesIO(), "w", subtype) as file:
        file.write(pcm)
    return np.frombuffer(buffer.getbuffer(), np.uint8)


def _decode_raw(octets: np.ndarray, subtype: str, samples: int) -> np.ndarray:
    with _open(io.BytesIO(octets.tobytes()), "r", subtype) as file:
        return file.read(samples, "int16")


def _without_lowest(pcm: np.ndarray) -> np.ndarray:
    return np.maximum(pcm, -32767)  # libsndfile turns -32768 into a positive peak


@functools.cache
def _tables(subtype: str) -> tuple[np.ndarray, np.ndarray]:
    """The octet for each 16-bit pattern, and the sample for each octet."""
    every_sample = _without_lowest(np.arange(1 << 16).astype(np.int16))
    return _encode_raw(every_sample, subtype), _decode_raw(np.arange(256, dtype="u1"), subtype, 256)


def _look_up(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return np.concatenate([table.take(block) for block in in_blocks(indices)])


class G711(UnconcealedCodec):
    """G.711 in packets of 20 ms."""

    frame_bytes = 160

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._octets, self._samples = _tables(name.removeprefix("g711-").upper())

    def _encode(self, pcm: np.ndarray) -> np.ndarray:
        return _look_up(self._octets, pcm.view(np.uint16)).reshape(-1, self.frame_bytes)

    def _decode_all(self, frames: np.ndarray) -> np.ndarray:
        return _look_up(self._samples, frames.ravel())


@functools.cache
def _libgsm() -> ctypes.CDLL | None:
    """The system's build of what libsndfile has a copy of: the same bits, over twice as fast."""
    try:
        return bind(find_library("gsm", "av", ""), _GSM_CALLS)
    except NotInstalledError:
        return None


class Gsm(UnconcealedCodec):
    """GSM 06.10. A frame is as in a .gsm file."""

    frame_bytes = 33

    def _encode(self, pcm: np.ndarray) -> np.ndarray:
        speech = _without_lowest(pcm)
        if not (library := _libgsm()):
            return _encode_raw(speech, "GSM610").reshape(-1, self.frame_bytes)
        frames = np.empty((len(pcm) // self.frame_samples, self.frame_bytes), np.uint8)
        state = library.gsm_create()
        call_by_rows(library.gsm_encode, state, speech.reshape(len(frames), -1), frames)
        library.gsm_destroy(state)
        return frames

    def _decode_all(self, frames: np.ndarray) -> np.ndarray:
        # Either library skips a frame without this signature, but they leave other samples for it.
        frames = frames.copy()
        frames[:, 0] = frames[:, 0] & 0x0F | 0xD0
        if not (library := _libgsm()):
            return _decode_raw(frames, "GSM610", len(frames) * self.frame_samples)
        speech = np.empty((len(frames), self.frame_samples), np.int16)
        state = library.gsm_create()
        call_by_rows(library.gsm_decode, state, frames, speech)
        library.gsm_destroy(state)
        return speech.ravel()
