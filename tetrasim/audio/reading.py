"""Audio files and pipes as mono blocks."""

import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tetrasim.audio.decoders import open_decoder
from tetrasim.audio.resampling import gather
from tetrasim.audio.samples import check_rate, check_size, mix_down
from tetrasim.core.errors import AudioError, naming
from tetrasim.core.files import AnyPath

DEMO_CLIP = Path(__file__).parents[1] / "data" / "demo.flac"
_KEPT_SAMPLES = 1 << 23  # up to here, the second pass of the mix-down does not decode again


class AudioStream:
    """A file as `MonoBlocks`, at its own `rate`.

    `audio_channel` picks a channel, counted from 0; without it they are mixed down.
    """

    def __init__(self, file: BinaryIO, name: object, audio_channel: int | None = None) -> None:
        self._file, self._name, self._audio_channel = file, name, audio_channel
        self._decoder = open_decoder(file)
        self._kept: list[np.ndarray] | None = None
        self._started = False
        self.rate, self.channels = self._decoder.rate, self._decoder.channels
        self.expected_samples = self._decoder.expected_samples
        if audio_channel is not None and not 0 <= audio_channel < self.channels:
            self.close()
            raise AudioError(f"no channel {audio_channel}: it has {self.channels}, counted from 0")

    @property
    def warning(self) -> str:
        """What was odd about the file, once it has been read."""
        return self._decoder.warning

    def __iter__(self) -> Iterator[np.ndarray]:
        if self._audio_channel is not None:
            return (block[:, self._audio_channel] for block in self._decode())
        return mix_down(self._decode, self.channels)

    def read(self, rate: int | None = None) -> tuple[np.ndarray, int]:
        """All the samples at `rate`, by default the file's own, and that rate."""
        rate = self.rate if rate is None else check_rate(rate)
        samples, _ = gather(self, rate)
        if self.warning:
            logging.getLogger("tetrasim").warning("%s: %s", self._name, self.warning)
        return samples, rate

    def _decode(self) -> Iterator[np.ndarray]:
        if self._kept is not None:
            yield from self._kept
            return
        if self._started:
            self._decoder.close()
            self._decoder = open_decoder(self._file)
        self._started = True
        kept, count = [], 0
        for block in self._decoder.blocks():
            count += len(block)
            check_size(count, self.channels, self.rate)
            if count * self.channels <= _KEPT_SAMPLES:
                kept.append(block)
            yield block
        if count * self.channels <= _KEPT_SAMPLES:
            self._kept = kept

    def close(self) -> None:
        self._decoder.close()


@contextmanager
def open_stream(
    file: BinaryIO, name: object, audio_channel: int | None = None
) -> Iterator[AudioStream]:
    """Read audio from an unbuffered, seekable file. Errors, also in the body, gain its name."""
    with naming(name), closing(AudioStream(file, name, audio_channel)) as stream:
        yield stream


@contextmanager
def open_audio(path: AnyPath, audio_channel: int | None = None) -> Iterator[AudioStream]:
    """Open an audio file, a named pipe, or standard input if the path is ``-``."""
    piped = os.fspath(path) == "-"
    with ExitStack() as stack:
        file: BinaryIO = sys.stdin.buffer if piped else stack.enter_context(open(path, "rb", 0))
        if piped or not file.seekable():  # decoders need to seek
            spool = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            shutil.copyfileobj(file, spool)
            file = spool
        yield stack.enter_context(
            open_stream(file, "standard input" if piped else path, audio_channel)
        )


def read_audio(
    path: AnyPath, rate: int | None = None, *, audio_channel: int | None = None
) -> tuple[np.ndarray, int]:
    """A file's samples, as float32 mono at `rate` (by default its own), and that rate."""
    with open_audio(path, audio_channel) as stream:
        return stream.read(rate)
