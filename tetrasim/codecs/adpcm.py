"""G.726 and G.722, through FFmpeg (PyAV)."""

import io
from typing import Any

import numpy as np

from tetrasim.audio.samples import in_blocks
from tetrasim.codecs.base import Codec, UnconcealedCodec
from tetrasim.errors import SettingError

_G726_BITRATES = (16000, 24000, 32000, 40000)


def encode_with_ffmpeg(
    codec: Codec, name: str, pcm: np.ndarray, bitrate: int, form: str = "s16", **options: str
) -> np.ndarray:
    """A codec's frames from one of FFmpeg's encoders that has a constant bit rate."""
    import av

    encoder: Any = av.CodecContext.create(name, "w")
    encoder.sample_rate, encoder.bit_rate = codec.rate, bitrate
    encoder.layout, encoder.format, encoder.options = "mono", form, options
    stream = bytearray()
    for block in in_blocks(pcm):  # one huge frame would take FFmpeg twice as long
        frame = av.AudioFrame.from_ndarray(block[None], form, "mono")
        frame.sample_rate = codec.rate
        stream += b"".join(map(bytes, encoder.encode(frame)))
    stream += b"".join(map(bytes, encoder.encode(None)))
    size = len(pcm) // codec.frame_samples * codec.frame_bytes
    return np.frombuffer(stream, np.uint8, size).reshape(-1, codec.frame_bytes)


class _FFmpeg(UnconcealedCodec):
    """An ADPCM codec, whose stream is cut into packets of 20 ms."""

    def _demuxer_options(self) -> dict[str, str]:
        return {}

    def _encode(self, pcm: np.ndarray) -> np.ndarray:
        bitrate = self.frame_bytes * 8 * self.rate // self.frame_samples
        return encode_with_ffmpeg(self, self.name, pcm, bitrate)

    def _decode_all(self, frames: np.ndarray) -> np.ndarray:
        import av

        stream = io.BytesIO(frames.tobytes())
        pcm, filled = np.empty(len(frames) * self.frame_samples, np.int16), 0
        with av.open(stream, "r", self.name, self._demuxer_options()) as container:
            for frame in container.decode(audio=0):
                pcm[filled : (filled := filled + frame.samples)] = frame.to_ndarray()[0]
        return pcm


class G726(_FFmpeg):
    """G.726 at 16, 24, 32 or 40 kbit/s, run 6 dB below the level of the audio.

    FFmpeg's decoder wraps around where it overshoots full scale, so it needs that headroom.
    """

    def __init__(self, name: str, bitrate: int = 32000) -> None:
        super().__init__(name)
        if bitrate not in _G726_BITRATES:
            raise SettingError(f"bitrate: G.726 takes one of {_G726_BITRATES}, not {bitrate}")
        self.frame_bytes = bitrate // 400

    def _demuxer_options(self) -> dict[str, str]:
        return {"code_size": str(8 * self.frame_bytes // self.frame_samples)}

    def _encode(self, pcm: np.ndarray) -> np.ndarray:
        return super()._encode(pcm // 2)

    def _decode_all(self, frames: np.ndarray) -> np.ndarray:
        return 2 * super()._decode_all(frames).clip(-16384, 16383)


class G722(_FFmpeg):
    """Wideband G.722 at 64 kbit/s."""

    rate, frame_samples, frame_bytes, delay = 16000, 320, 160, 22
