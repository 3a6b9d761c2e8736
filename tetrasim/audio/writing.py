"""Writing audio files."""

import io
import os
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np
import soundfile

from tetrasim.audio.samples import ArrayBlocks, in_blocks, to_pcm
from tetrasim.errors import AudioError, naming
from tetrasim.storage.files import AnyPath, write_bytes

FORMATS = {"flac": "FLAC", "wav": "WAV", "aiff": "AIFF", "au": "AU", "sph": "NIST"}
_MAX_32_BIT_SAMPLES = (1 << 31) - 1024
_FLAC_LEVEL = 0.25  # of 1: mono speech is 1.5 % larger than by default, and is written faster


class _Spool:
    """A file for libsndfile, which would not say why a write to disk failed. So `drain` does those."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._position, self._size = file, 0, 0
        self._end_of_last = 0
        self._waiting: list[tuple[int, bytearray]] = []

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def write(self, data: bytes) -> int:
        if self._position != self._end_of_last or not self._waiting:
            self._waiting.append((self._position, bytearray()))
        self._waiting[-1][1].extend(data)
        self._position += len(data)
        self._end_of_last = self._position
        self._size = max(self._size, self._position)
        return len(data)

    def drain(self) -> None:
        for position, data in self._waiting:
            if position != self._file.tell():
                self._file.seek(position)
            self._file.write(data)
        self._waiting.clear()


def format_of(path: AnyPath) -> str:
    """The format that a file's name asks for. Pipes and devices get WAV."""
    suffix = os.path.splitext(path)[1][1:].lower()
    if not suffix and (os.fspath(path) == "-" or os.fspath(path).startswith("/dev/")):
        return "wav"
    if suffix not in FORMATS:
        raise AudioError(f"{path}: the name must end in one of .{', .'.join(FORMATS)}")
    return suffix


def write_blocks(file: BinaryIO, blocks: Iterable[np.ndarray], rate: int, file_format: str) -> int:
    """Encode float32 mono blocks into a seekable file, and return the number of samples."""
    level, count = _FLAC_LEVEL if file_format == "flac" else None, 0
    spool = _Spool(file)
    try:
        with soundfile.SoundFile(
            spool, "w", rate, 1, "PCM_16", format=FORMATS[file_format], compression_level=level
        ) as sound:
            for block in (part for whole in blocks for part in in_blocks(whole) if len(part)):
                count += len(block)
                if file_format != "flac" and count > _MAX_32_BIT_SAMPLES:
                    raise AudioError(f"too long for {file_format.upper()}; use FLAC")
                sound.buffer_write(to_pcm(block), "int16")
                spool.drain()
    except soundfile.LibsndfileError as error:
        raise AudioError(f"cannot be written at {rate} Hz: {error.error_string}") from None
    spool.drain()
    return count


def encode_audio(audio: np.ndarray, rate: int, file_format: str) -> bytes:
    """The bytes of a file with this audio."""
    blocks = ArrayBlocks(audio, rate)
    if file_format == "flac" and not blocks.expected_samples:
        raise AudioError("there are no samples to write, and FLAC cannot hold none; use WAV")
    write_blocks(buffer := io.BytesIO(), blocks, blocks.rate, file_format)
    return buffer.getvalue()


def write_audio(path: AnyPath, audio: np.ndarray, rate: int) -> None:
    """Write 16-bit mono audio, whole or not at all.

    Args:
        path: A name whose suffix says the format, or ``-`` for WAV on standard output.
        audio: Floats in ±1, or int16.
        rate: Its sample rate.

    >>> write_audio("radio.flac", np.zeros(8000), 8000)  # doctest: +SKIP
    """
    file_format = format_of(path)
    with naming(path):
        data = encode_audio(audio, rate, file_format)
    write_bytes(path, data)


def float_wav(x: np.ndarray, rate: int) -> bytes:
    """The bytes of a WAV file that keeps floats as they are."""
    from scipy.io import wavfile  # libsndfile would put the time of day into the file

    wavfile.write(buffer := io.BytesIO(), rate, x)
    return buffer.getvalue()
