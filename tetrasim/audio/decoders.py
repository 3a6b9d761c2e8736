"""Decoding audio files block by block, with miniaudio, libsndfile or else FFmpeg (PyAV).

libsndfile silently shortens some ordinary files, so those go to FFmpeg, and a file that holds
less than its header promises is refused.
"""

import itertools
import os
import re
import struct
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, BinaryIO

import numpy as np
import soundfile

from tetrasim.audio.finding import HEADERLESS, has_audio_header
from tetrasim.audio.joined import part_starts, read_at
from tetrasim.audio.resampling import resample_blocks
from tetrasim.audio.samples import BLOCK_SAMPLES, check_rate, check_size, in_blocks, to_float
from tetrasim.errors import AudioError, naming

_UNKNOWN_SIZE = 0x7E000000  # programs that write to a pipe put this or more in the header
_UNKNOWN_FRAMES = 1 << 62
_SHORT_CHUNK = re.compile(r"(?:data|SSND|Data Size|Riff size|riff) *: (\d+) \(should be (\d+)\)")
_SIXTEEN_BITS = ("PCM_16", "ULAW", "ALAW")
# Playlists and the like are left out: they would make FFmpeg open other files or the network.
_CONTAINERS = (
    "aac,ac3,amr,ape,asf,avi,caf,dss,eac3,flac,flv,g722,g729,matroska,mov,mp3,mpeg,mpegts,"
    "nistsphere,ogg,qcp,shn,tta,voc,wav,wv"
)
# Bare frames. Stray bytes between them, as where recordings were joined, are stepped over.
_SELF_SYNCHRONISING = ("mp3", "aac", "ac3", "eac3")
_MOST_UNDECODABLE = 0.2  # of the packets; beyond it the file is something else, or ruined
# Before PyAV 19, FFmpeg's own AMR decoders stop at discontinuous transmission.
_WITH_PAUSES = {"amrnb": "libopencore_amrnb", "amrwb": "libopencore_amrwb"}
# In STREAMINFO: 20 bits of rate, 3 of channels, 5 of depth, 36 of length.
_FLAC_FORM = slice(18, 26)
_SHORT_FLAC_SAMPLES = 1 << 22
_SHORT_FLAC_BYTES = 4 * _SHORT_FLAC_SAMPLES
_SIZE_MARGIN = 1.01
_COPY_BYTES = 1 << 20
_SLACK_SECONDS = 0.25  # between what a compressed stream's header says and what it holds
_CUT_SHORT = "the file is cut short: it holds less audio than its header says"


class Decoder:
    """An open file. `blocks` gives float32 arrays of shape (samples, channels), once."""

    rate: int
    channels: int
    expected_samples: int  # by the header, or 0 if it does not say
    knows_length = False  # whether that is exact
    can_skip = False  # exactly, and without decoding
    warning = ""

    def blocks(self) -> Iterator[np.ndarray]:
        raise NotImplementedError

    def skip(self, samples: int) -> int:
        """Before `blocks`, jump ahead if it `can_skip`. Returns how far it went."""
        return 0

    def close(self) -> None:
        raise NotImplementedError


def open_decoder(file: BinaryIO, suffix: str = "", raw_rate: int | None = None) -> Decoder:
    """Choose a decoder by what an unbuffered, seekable file holds.

    Its `suffix` matters only if it has no header, and `raw_rate` only if that implies no rate.
    """
    head = read_at(file, 0, 1024)
    if not head:
        raise AudioError("the file is empty")
    if suffix in HEADERLESS and not has_audio_header(head):
        return _open_headerless(file, suffix, raw_rate)
    if len(starts := part_starts(file, head)) > 1:
        return _Joined(file, starts)
    if head[:4] == b"RIFF" and _never_closed(file, head):
        decoder = _FFmpeg(file, {"ignore_length": "1"})
        decoder.warning = "the header ends the audio too early; read to the end of the file"
        return decoder
    if head[0] == 0xFF or head[:3] == b"ID3":  # MPEG audio, whose length libsndfile guesses
        return _FFmpeg(file, {})
    if form := _short_flac_form(head):
        return _ShortFlac(file, head, *form)
    return _open_with_header(file, head)


def _open_with_header(file: BinaryIO, head: bytes) -> Decoder:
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


def _open_headerless(file: BinaryIO, suffix: str, raw_rate: int | None) -> Decoder:
    coding, rate = HEADERLESS[suffix]
    if coding.islower():  # FFmpeg's name, not libsndfile's
        return _FFmpeg(file, {}, coding)
    if rate is None and raw_rate is None:
        raise AudioError("has no header; if it holds 16-bit mono samples, give --raw-rate HZ")
    file.seek(0)
    form = {
        "format": "RAW",
        "subtype": coding,
        "endian": "FILE" if coding != "PCM_16" else "LITTLE",
    }
    sound = _Sequential(os.dup(file.fileno()), "r", check_rate(rate or raw_rate), 1, **form)
    return _Libsndfile(sound, b"")


@contextmanager
def excerpt(file: BinaryIO, start: int, count: int) -> Iterator[BinaryIO]:
    """Some of a file's bytes, as a file of their own."""
    with tempfile.TemporaryFile(buffering=0) as part:
        file.seek(start)
        while count and (chunk := file.read(min(count, _COPY_BYTES))):
            count -= part.write(chunk)
        yield part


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
    knows_length = True

    def __init__(self, sound: _Sequential, head: bytes) -> None:
        self._sound, self._skipped = sound, 0
        self.rate, self.channels = check_rate(sound.samplerate), sound.channels
        self.expected_samples = sound.frames if sound.frames < _UNKNOWN_FRAMES else 0
        if count := head[:4] == b"NIST" and re.search(rb"sample_count -i (\d+)", head):
            # Some corpora count the samples of all channels together.
            self.expected_samples = max(sound.frames, int(count[1]) // self.channels)
        is_plain = sound.subtype.startswith(("PCM_", "FLOAT", "ULAW", "ALAW"))
        self.can_skip = is_plain and self.expected_samples > 0
        check_size(self.expected_samples, self.channels, self.rate)
        sizes = _SHORT_CHUNK.search(sound.extra_info)
        if sizes and int(sizes[2]) + 1 < int(sizes[1]) < _UNKNOWN_SIZE:
            raise AudioError(_CUT_SHORT)

    def skip(self, samples: int) -> int:
        if self.can_skip and 0 < samples < min(self.expected_samples, self._sound.frames):
            try:
                self._skipped = self._sound.seek(samples)
            except soundfile.LibsndfileError as error:
                raise AudioError(f"the file is damaged or cut short: {error}") from None
        return self._skipped

    def blocks(self) -> Iterator[np.ndarray]:
        dtype = "int16" if self._sound.subtype in _SIXTEEN_BITS else "float32"  # int16 is faster
        size, count = BLOCK_SAMPLES // self.channels, self._skipped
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


def _short_flac_form(head: bytes) -> tuple[int, int, int] | None:
    """The rate, channels and samples of 16-bit FLAC that is short enough to be decoded whole."""
    if head[:4] != b"fLaC" or len(head) < _FLAC_FORM.stop:
        return None
    fields = int.from_bytes(head[_FLAC_FORM])
    rate, channels, bits = fields >> 44, (fields >> 41 & 7) + 1, (fields >> 36 & 31) + 1
    samples = fields & (1 << 36) - 1
    fits = bits == 16 and 0 < samples * channels <= _SHORT_FLAC_SAMPLES
    return (rate, channels, samples) if fits else None


class _ShortFlac(Decoder):
    """What most corpora hold. miniaudio decodes it in 60 % of libsndfile's time, but only whole."""

    knows_length = can_skip = True

    def __init__(self, file: BinaryIO, head: bytes, rate: int, channels: int, samples: int) -> None:
        self.rate, self.channels, self.expected_samples = check_rate(rate), channels, samples
        self._file, self._head = file, head
        self._usual: Decoder | None = None

    def _opened(self) -> Decoder:
        self._usual = self._usual or _open_with_header(self._file, self._head)
        return self._usual

    def skip(self, samples: int) -> int:
        return self._opened().skip(samples) if samples else 0

    def _whole(self) -> np.ndarray | None:
        """None for a damaged file. miniaudio would leave out its bad frames without a word."""
        import miniaudio

        size = min(self._file.seek(0, os.SEEK_END), _SHORT_FLAC_BYTES)
        try:
            decoded = miniaudio.flac_read_s16(read_at(self._file, 0, size))
        except miniaudio.DecodeError:
            return None
        if len(decoded.samples) != self.expected_samples * self.channels:
            return None
        return np.frombuffer(decoded.samples, np.int16).reshape(-1, self.channels)

    def blocks(self) -> Iterator[np.ndarray]:
        if self._usual or (whole := self._whole()) is None:
            return self._opened().blocks()
        return map(to_float, in_blocks(whole))

    def close(self) -> None:
        if self._usual:
            self._usual.close()


class _FFmpeg(Decoder):
    def __init__(self, file: BinaryIO, options: dict[str, str], form: str | None = None) -> None:
        import av

        file.seek(0)
        options = options | {"format_whitelist": _CONTAINERS}
        # Older releases of PyAV stop at tags that are not UTF-8; the newer ones lack this setting.
        has_setting = hasattr(av.container.Container, "metadata_errors")
        lenient: Any = {"metadata_errors": "ignore"} if has_setting else {}
        try:
            self._container: Any = av.open(file, "r", form, options=options, **lenient)
            self._stream = self._container.streams.audio[0]
            self._coded = self._stream.codec_context
            self.rate, self.channels = self._coded.rate, self._coded.channels
        except (av.FFmpegError, OSError, IndexError, AttributeError):
            raise AudioError("not audio in a known format, or its header is damaged") from None
        if (count := len(self._container.streams.audio)) > 1:
            self.warning = f"holds {count} audio streams, of which only the first is read"
        seconds = (self._stream.duration or 0) * (self._stream.time_base or 0)
        if self._container.format.name in (*_SELF_SYNCHRONISING, "amr"):
            # Their length is a guess from the file's size, unless a header promises more bytes.
            promised = seconds * (self._coded.bit_rate or 0) / 8
            seconds = seconds if promised > _SIZE_MARGIN * self._container.size else 0
        self.expected_samples = max(0, round(seconds * check_rate(self.rate)))
        check_size(self.expected_samples, self.channels, self.rate)

    def blocks(self) -> Iterator[np.ndarray]:
        import av

        count = 0
        try:
            for frame in _converted(self._frames(), self._coded.layout.name, self.rate):
                count += frame.samples
                yield to_float(frame.to_ndarray().T)
        except AudioError:
            raise
        except (av.FFmpegError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise AudioError(
                f"cannot be decoded past {count / self.rate:.1f} s: {reason}"
            ) from None
        if self.expected_samples > count + _SLACK_SECONDS * self.rate:
            raise AudioError(_CUT_SHORT)

    def _frames(self) -> Iterator[Any]:
        import av

        decoder = self._coded
        if (better := _WITH_PAUSES.get(decoder.name)) in av.codecs_available:
            decoder = av.CodecContext.create(better, "r")
        packets = skipped = lost_bytes = 0
        for packet in self._container.demux(self._stream):
            packets += 1
            try:
                yield from decoder.decode(packet)
            except av.FFmpegError:
                if self._container.format.name not in _SELF_SYNCHRONISING:
                    raise
                skipped, lost_bytes = skipped + 1, lost_bytes + packet.size
        if skipped > _MOST_UNDECODABLE * packets:
            raise AudioError(f"damaged: {skipped:,} of its {packets:,} frames cannot be decoded")
        if skipped:
            self.warning = f"{lost_bytes:,} bytes cannot be decoded; what follows them may be early"

    def close(self) -> None:
        self._container.close()


def _converted(frames: Iterator[Any], layout: str, rate: int) -> Iterator[Any]:
    """Large frames of floats. A stream may change its rate or its channels on the way."""
    import av

    def form(frame: Any) -> tuple[str, str, int]:
        return frame.format.name, frame.layout.name, frame.sample_rate

    size = (1 << 16) // len(av.AudioLayout(layout).channels)
    for _, alike in itertools.groupby(frames, form):
        convert = av.AudioResampler("fltp", layout, rate, frame_size=size)
        for frame in itertools.chain(alike, [None]):  # None flushes it
            yield from convert.resample(frame)


class _Joined(Decoder):
    """Files end to end, each brought to the rate and the channels of the first."""

    def __init__(self, file: BinaryIO, starts: list[int]) -> None:
        self._file = file
        self._spans = list(itertools.pairwise([*starts, file.seek(0, os.SEEK_END)]))
        with self._part(0) as first:
            self.rate, self.channels, self.expected_samples = first.rate, first.channels, 0

    @contextmanager
    def _part(self, number: int) -> Iterator[Decoder]:
        start, end = self._spans[number]
        with (
            naming(f"part {number + 1} of {len(self._spans)}"),
            excerpt(self._file, start, end - start) as file,
            closing(open_decoder(file)) as decoder,
        ):
            yield decoder
            self.warning = self.warning or decoder.warning

    def blocks(self) -> Iterator[np.ndarray]:
        for number in range(len(self._spans)):
            with self._part(number) as part:
                for block in resample_blocks(part.blocks(), part.rate, self.rate, part.channels):
                    if part.channels != self.channels:
                        block = block.mean(axis=1, keepdims=True).repeat(self.channels, axis=1)
                    yield block

    def close(self) -> None:
        pass
