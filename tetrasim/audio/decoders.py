"""Decoding audio files block by block, with libsndfile or else FFmpeg (PyAV).

libsndfile silently shortens some ordinary files, so those go to FFmpeg, and a file that holds
less than its header promises is refused.
"""

import os
import re
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import soundfile

from tetrasim.audio.samples import BLOCK_SAMPLES, check_rate, check_size, to_float
from tetrasim.core.errors import AudioError

_UNKNOWN_SIZE = 0x7E000000  # programs that write to a pipe put this or more in the header
_UNKNOWN_FRAMES = 1 << 62
_SHORT_CHUNK = re.compile(r"(?:data|SSND|Data Size|Riff size|riff) *: (\d+) \(should be (\d+)\)")
_SIXTEEN_BITS = ("PCM_16", "ULAW", "ALAW")
# Playlists and the like are left out: they would make FFmpeg open other files or the network.
_CONTAINERS = "aac,ac3,amr,ape,asf,avi,caf,eac3,matroska,mov,mp3,nistsphere,ogg,shn,tta,wav,wv"
_SLACK_SECONDS = 0.25  # between what a compressed stream's header says and what it holds
_CUT_SHORT = "the file is cut short: it holds less audio than its header says"


class Decoder:
    """An open file. `blocks` gives float32 arrays of shape (samples, channels), once."""

    rate: int
    channels: int
    expected_samples: int  # by the header, or 0 if it does not say
    warning = ""

    def blocks(self) -> Iterator[np.ndarray]:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError


def open_decoder(file: BinaryIO) -> Decoder:
    """Choose a decoder by what an unbuffered, seekable file holds, whatever its name."""
    file.seek(0)
    head = file.read(1024)
    if not head:
        raise AudioError("the file is empty")
    if head[:4] == b"RIFF" and _never_closed(file, head):
        decoder = _FFmpeg(file, {"ignore_length": "1"})
        decoder.warning = "the header ends the audio too early; read to the end of the file"
        return decoder
    if head[0] == 0xFF:  # MPEG audio, whose length libsndfile guesses
        return _FFmpeg(file, {})
    file.seek(0)
    try:
        # libsndfile closes a descriptor that it fails to open, so it gets its own.
        sound = _Sequential(os.dup(file.fileno()))
    except soundfile.LibsndfileError:
        return _FFmpeg(file, {})
    if sound.subtype.startswith("MPEG"):
        sound.close()
        return _FFmpeg(file, {})
    return _Libsndfile(sound, head)


def _never_closed(file: BinaryIO, head: bytes) -> bool:
    """Whether a WAV file's samples go on past the size that its header gives."""
    end = file.seek(0, os.SEEK_END)
    complete = int.from_bytes(head[4:8], "little") + 8 == end
    position, name, size = 12, b"", 0
    while name != b"data":
        file.seek(position)
        if len(chunk := file.read(8)) < 8 or not chunk[:4].strip(b"\0"):
            return False
        name, size = struct.unpack("<4sI", chunk)
        position += 8 + size + size % 2
    if position + 8 > end or (complete and size > 0):
        return False
    file.seek(position)
    name, size = struct.unpack("<4sI", file.read(8))
    is_chunk = re.fullmatch(rb"[\w ]{4}", name) and position + 8 + size <= end + 1
    return not is_chunk and not name.startswith((b"ID3", b"TAG", b"APET"))


class _Sequential(soundfile.SoundFile):
    def seekable(self) -> bool:
        return False  # or soundfile seeks after each read, which fails in FLAC of unknown length

    def flush(self) -> None:
        pass


class _Libsndfile(Decoder):
    def __init__(self, sound: _Sequential, head: bytes) -> None:
        self._sound = sound
        self.rate, self.channels = check_rate(sound.samplerate), sound.channels
        self.expected_samples = sound.frames if sound.frames < _UNKNOWN_FRAMES else 0
        if count := head[:4] == b"NIST" and re.search(rb"sample_count -i (\d+)", head):
            # Some corpora count the samples of all channels together.
            self.expected_samples = max(sound.frames, int(count[1]) // self.channels)
        check_size(self.expected_samples, self.channels, self.rate)
        sizes = _SHORT_CHUNK.search(sound.extra_info)
        if sizes and int(sizes[2]) + 1 < int(sizes[1]) < _UNKNOWN_SIZE:
            raise AudioError(_CUT_SHORT)

    def blocks(self) -> Iterator[np.ndarray]:
        dtype = "int16" if self._sound.subtype in _SIXTEEN_BITS else "float32"  # int16 is faster
        size, count = BLOCK_SAMPLES // self.channels, 0
        while wanted := min(size, self._sound.frames - count):
            try:
                block = self._sound.read(wanted, dtype, always_2d=True)
            except soundfile.LibsndfileError as error:
                raise AudioError(f"the file is damaged or cut short: {error}") from None
            if not len(block):
                break
            count += len(block)
            yield to_float(block)
        if count < self.expected_samples:
            raise AudioError(_CUT_SHORT)
        if self._sound.format == "OGG" and "end-of-stream" in self._sound.extra_info.lower():
            self.warning = "the Ogg stream has no end mark and may be cut short"

    def close(self) -> None:
        self._sound.close()


class _FFmpeg(Decoder):
    def __init__(self, file: BinaryIO, options: dict[str, str]) -> None:
        import av

        file.seek(0)
        options = options | {"format_whitelist": _CONTAINERS}
        # Older releases of PyAV stop at tags that are not UTF-8; the newer ones lack this setting.
        has_setting = hasattr(av.container.Container, "metadata_errors")
        lenient: Any = {"metadata_errors": "ignore"} if has_setting else {}
        try:
            self._container: Any = av.open(file, "r", options=options, **lenient)
            self._stream = self._container.streams.audio[0]
            self.rate, self.channels = self._stream.rate, self._stream.channels
        except (av.FFmpegError, OSError, IndexError, AttributeError):
            raise AudioError("not audio in a known format, or its header is damaged") from None
        # Bare MPEG streams have a real length only with the header that also gives a start time.
        stream = self._stream
        guessed = self._container.format.name in ("mp3", "aac", "amr") and not stream.start_time
        seconds = 0 if guessed else (stream.duration or 0) * (stream.time_base or 0)
        self.expected_samples = max(0, round(seconds * check_rate(self.rate)))
        check_size(self.expected_samples, self.channels, self.rate)

    def blocks(self) -> Iterator[np.ndarray]:
        import av

        stream, count = self._stream, 0
        convert = av.AudioResampler("fltp", frame_size=(1 << 16) // self.channels)
        try:
            for frame in _then_none(self._container.decode(stream)):
                for converted in convert.resample(frame):
                    count += converted.samples
                    yield to_float(converted.to_ndarray().T)
        except AudioError:
            raise
        except (av.FFmpegError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise AudioError(
                f"cannot be decoded past {count / self.rate:.1f} s: {reason}"
            ) from None
        if self.expected_samples > count + _SLACK_SECONDS * self.rate:
            raise AudioError(_CUT_SHORT)

    def close(self) -> None:
        self._container.close()


def _then_none(frames: Iterator[Any]) -> Iterator[Any]:
    yield from frames
    yield None  # flushes the converter
