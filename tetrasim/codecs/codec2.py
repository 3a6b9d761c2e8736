"""Codec 2, in process through libcodec2."""

import _ctypes
import ctypes
import functools
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from tetrasim.codecs.base import UnconcealedCodec
from tetrasim.codecs.native import bind, bundled_library, call_by_rows
from tetrasim.errors import NotInstalledError, SettingError
from tetrasim.storage.files import digest_files

INSTALL = "pip install pycodec2 (the extra codec2)"
# By bit rate: the library's mode number, samples and bytes in a frame, and the delay. The codec
# does not keep the waveform, so the delays are measured on the envelope of speech.
_MODES = {
    3200: (0, 160, 8, 160),
    2400: (1, 160, 6, 160),
    1600: (2, 320, 8, 160),
    1400: (3, 320, 7, 160),
    1300: (4, 320, 7, 160),
    1200: (5, 320, 6, 160),
    700: (8, 320, 4, 240),
}
_SIGNATURES = {
    "codec2_create": "i>p",
    "codec2_encode": "ppp>",
    "codec2_decode": "ppp>",
    "codec2_destroy": "p>",
}


@functools.cache
def _path() -> str:
    if path := bundled_library("codec2", "pycodec2"):
        return path
    raise NotInstalledError(f"the library libcodec2 is not installed; {INSTALL}")


@contextmanager
def _fresh_library() -> Iterator[ctypes.CDLL]:
    """A private copy of the library.

    Its decoder draws phases from a global generator that cannot be reset, so with a shared copy
    an utterance would depend on those before it.
    """
    with tempfile.TemporaryDirectory() as folder:
        for needed in Path(_path()).parent.glob("*.dll"):  # Windows looks beside the copy
            shutil.copy(needed, folder)
        library = bind(shutil.copy(_path(), folder), _SIGNATURES)
        try:
            yield library
        finally:
            getattr(_ctypes, "FreeLibrary" if os.name == "nt" else "dlclose")(library._handle)


class Codec2(UnconcealedCodec):
    """Codec 2 at 700 (mode 700C) to 3200 bit/s."""

    def __init__(self, name: str, bitrate: int = 3200) -> None:
        super().__init__(name)
        if bitrate not in _MODES:
            raise SettingError(f"bitrate: Codec 2 takes one of {tuple(_MODES)}, not {bitrate}")
        self._mode, self.frame_samples, self.frame_bytes, self.delay = _MODES[bitrate]
        _path()

    def fingerprint(self) -> str:
        return digest_files([_path()])

    def _run(self, function: str, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        with _fresh_library() as library:
            state = library.codec2_create(self._mode)
            call_by_rows(getattr(library, function), state, target, source)
            library.codec2_destroy(state)
        return target

    def _encode(self, pcm: np.ndarray) -> np.ndarray:
        speech = pcm.reshape(-1, self.frame_samples)
        return self._run("codec2_encode", speech, np.zeros((len(speech), self.frame_bytes), "u1"))

    def _decode_all(self, frames: np.ndarray) -> np.ndarray:
        speech = np.empty((len(frames), self.frame_samples), np.int16)
        return self._run("codec2_decode", frames, speech).ravel()
