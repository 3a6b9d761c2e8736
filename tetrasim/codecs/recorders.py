"""What recorders store their logs in: MP3 through FFmpeg (PyAV), and IMA ADPCM from libsndfile."""

import io
import struct
from typing import Any

import numpy as np
import soundfile

from tetrasim.audio.samples import to_pcm
from tetrasim.codecs.adpcm import encode_with_ffmpeg
from tetrasim.codecs.base import UnconcealedCodec
from tetrasim.errors import NotInstalledError, SettingError

# Specified, in kbit/s, for MPEG-2 and 2.5. At these rates no frame needs a byte of padding.
_MP3_BITRATES = {
    8000: (8, 16, 24, 32, 40, 48, 56, 64),
    16000: (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}
_WAVE_FORMAT_IMA_ADPCM = 0x11


class Mp3(UnconcealedCodec):
    """LAME at a constant bit rate. A frame is as in an .mp3 file, and borrows no bits from others."""

    frame_samples = 576
    delay = 1105  # specified by LAME: 576 in the encoder, and 529 in any decoder

    def __init__(self, name: str, bitrate: int = 16000, rate: int = 8000) -> None:
        import av

        super().__init__(name)
        if rate not in _MP3_BITRATES:
            raise SettingError(f"rate: MP3 takes one of {tuple(_MP3_BITRATES)}, not {rate}")
        if bitrate not in (known := tuple(1000 * kbit for kbit in _MP3_BITRATES[rate])):
            raise SettingError(f"bitrate: MP3 at {rate} Hz takes one of {known}, not {bitrate}")
        if "libmp3lame" not in av.codecs_available:
            raise NotInstalledError("this PyAV has no MP3 encoder; pip install its wheel")
        self.rate, self._bitrate = rate, bitrate
        self.frame_bytes = self.frame_samples * bitrate // (8 * rate)

    def fingerprint(self) -> str:
        import av

        return f"libavcodec {av.library_versions['libavcodec']}"

    def _encode(self, pcm: np.ndarray) -> np.ndarray:
        return encode_with_ffmpeg(self, "libmp3lame", pcm, self._bitrate, "s16p", reservoir="0")

    def _decode_all(self, frames: np.ndarray) -> np.ndarray:
        import av

        decoder: Any = av.CodecContext.create("mp3float", "r")
        y = np.zeros((len(frames), self.frame_samples), np.float32)
        for frame, samples in zip(frames, y, strict=True):
            packet = av.Packet(self.frame_bytes)  # with the padding that FFmpeg reads into
            packet.update(frame)
            for decoded in decoder.decode(packet):
                samples[:] = np.frombuffer(decoded.planes[0], np.float32, self.frame_samples)
        return to_pcm(y.ravel())


class ImaAdpcm(UnconcealedCodec):
    """IMA (DVI) ADPCM at 32 kbit/s. A frame is a block as in a WAV file."""

    frame_samples, frame_bytes = 505, 256

    def _encode(self, pcm: np.ndarray) -> np.ndarray:
        soundfile.write(buffer := io.BytesIO(), pcm, self.rate, "IMA_ADPCM", format="WAV")
        size = len(pcm) // self.frame_samples * self.frame_bytes
        return np.frombuffer(buffer.getbuffer()[-size:], np.uint8).reshape(-1, self.frame_bytes)

    def _decode_all(self, frames: np.ndarray) -> np.ndarray:
        # libsndfile reads this coding only inside a WAV file.
        byte_rate = self.rate * self.frame_bytes // self.frame_samples
        layout = 1, self.rate, byte_rate, self.frame_bytes, 4, 2, self.frame_samples
        form = struct.pack("<4sIHHIIHHHH", b"fmt ", 20, _WAVE_FORMAT_IMA_ADPCM, *layout)
        body = b"WAVE" + form + struct.pack("<4sI", b"data", frames.size) + frames.tobytes()
        file = io.BytesIO(struct.pack("<4sI", b"RIFF", len(body)) + body)
        return soundfile.read(file, dtype="int16")[0]
