"""Audio files and pipes as mono blocks."""

import functools
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tetrasim.audio.decoders import Decoder, open_decoder
from tetrasim.audio.joined import read_at
from tetrasim.audio.resampling import gather
from tetrasim.audio.samples import check_rate, check_size, mixed_blocks
from tetrasim.errors import AudioError, naming
from tetrasim.storage.files import AnyPath

DEMO_CLIP = Path(__file__).parents[1] / "data" / "demo.flac"
_KEPT_SAMPLES = 1 << 23  # up to here, the second pass of the mix-down does not decode again
_SHORTEN_MULAW = re.compile(rb"NIST_1A\n.*sample_coding -s\d+ m?u-?law,embedded-shorten", re.DOTALL)


class AudioStream:
    """A file as `MonoBlocks`, at its own `rate`.

    `audio_channel` picks a channel, counted from 0; without it they are mixed down.
    """

    def __init__(
        self, decoder: Callable[[], Decoder], name: object, audio_channel: int | None = None
    ) -> None:
        self._open, self._name = decoder, name
        self._decoder = decoder()
        self._kept: list[np.ndarray] | None = None
        self._started = False
        self.rate, self.channels = self._decoder.rate, self._decoder.channels
        self.expected_samples = self._decoder.expected_samples
        self.can_skip = self._decoder.can_skip
        self.choose(audio_channel)

    def choose(self, audio_channel: int | None) -> None:
        if audio_channel is not None and not 0 <= audio_channel < self.channels:
            self.close()
            raise AudioError(f"no channel {audio_channel}: it has {self.channels}, counted from 0")
        self._audio_channel = audio_channel

    @property
    def warning(self) -> str:
        """What was odd about the file, once it has been read."""
        return self._decoder.warning

    def __iter__(self) -> Iterator[np.ndarray]:
        return self._mono(self._decode)

    def length(self) -> int:
        """The number of samples, by the header where that can be trusted."""
        if self._decoder.knows_length and self.expected_samples:
            return self.expected_samples
        return sum(map(len, self._decode()))

    def between(self, start: int, end: int) -> Iterator[np.ndarray]:
        """The blocks of a stretch. What comes before it is decoded only if it cannot be skipped."""

        def blocks() -> Iterator[np.ndarray]:
            position = self._rewound().skip(start)
            for block in self._decoder.blocks():
                yield block[max(0, start - position) : end - position]
                if (position := position + len(block)) >= end:
                    return

        return self._mono(blocks)

    def _mono(self, blocks: Callable[[], Iterator[np.ndarray]]) -> Iterator[np.ndarray]:
        if self._audio_channel is not None:
            return (block[:, self._audio_channel] for block in blocks())
        return mixed_blocks(blocks, self.channels)

    def _rewound(self) -> Decoder:
        if self._started:
            self._decoder.close()
            self._decoder = self._open()
        self._started = True
        return self._decoder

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
        kept, count = [], 0
        for block in self._rewound().blocks():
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
def _through_sph2pipe(file: BinaryIO) -> Iterator[BinaryIO]:
    """No library has the lossless µ-law coding of LDC's telephone corpora."""
    if not shutil.which("sph2pipe"):
        raise AudioError("µ-law with shorten compression needs LDC's sph2pipe on PATH; install it")
    with tempfile.TemporaryDirectory() as folder:
        packed, plain = Path(folder, "packed.sph"), Path(folder, "plain.wav")
        packed.write_bytes(read_at(file, 0, -1))
        command = ["sph2pipe", "-f", "wav", "-p", str(packed), str(plain)]
        finished = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if finished.returncode:
            raise AudioError(f"sph2pipe cannot decode it: {finished.stderr.strip()}")
        with open(plain, "rb", 0) as decoded:
            yield decoded


@contextmanager
def open_stream(
    file: BinaryIO,
    name: object,
    audio_channel: int | None = None,
    raw_rate: int | None = None,
    suffix: str | None = None,
) -> Iterator[AudioStream]:
    """Read audio from an unbuffered, seekable file. Errors, also in the body, gain its name.

    A file without a header is told by `suffix`, which is by default the name's.
    """
    suffix = suffix or os.path.splitext(str(name))[1].lower()
    with naming(name), ExitStack() as stack:
        if _SHORTEN_MULAW.match(read_at(file, 0, 1024)):
            file = stack.enter_context(_through_sph2pipe(file))
        decoder = functools.partial(open_decoder, file, suffix, raw_rate)
        yield stack.enter_context(closing(AudioStream(decoder, name, audio_channel)))


@contextmanager
def open_audio(
    path: AnyPath, audio_channel: int | None = None, raw_rate: int | None = None
) -> Iterator[AudioStream]:
    """Open an audio file, a named pipe, or standard input if the path is ``-``."""
    piped, suffix = os.fspath(path) == "-", None
    with ExitStack() as stack:
        file: BinaryIO = sys.stdin.buffer if piped else stack.enter_context(open(path, "rb", 0))
        if piped or not file.seekable():  # decoders need to seek
            spool = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            shutil.copyfileobj(file, spool)
            file, suffix = spool, ".raw" if raw_rate else None
        name = "standard input" if piped else path
        yield stack.enter_context(open_stream(file, name, audio_channel, raw_rate, suffix))


def read_audio(
    path: AnyPath,
    rate: int | None = None,
    *,
    audio_channel: int | None = None,
    raw_rate: int | None = None,
) -> tuple[np.ndarray, int]:
    """A file's samples, as float32 mono at `rate` (by default its own), and that rate.

    Args:
        path: Any file that libsndfile or FFmpeg reads, or ``-`` for standard input.
        rate: The sample rate to resample to.
        audio_channel: The track to take, counted from 0, instead of mixing down.
        raw_rate: The rate of a ``.raw`` or ``.pcm`` file: 16-bit mono samples without a header.

    >>> read_audio(DEMO_CLIP, 8000)[1]
    8000
    """
    with open_audio(path, audio_channel, raw_rate) as stream:
        return stream.read(rate)
