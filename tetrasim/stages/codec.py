"""The `codec` stage: encoder, link and decoder."""

from pathlib import Path

import numpy as np

from tetrasim.audio.samples import FULL_SCALE, limit, peak, to_float, to_pcm
from tetrasim.codecs import open_codec
from tetrasim.codecs.base import Codec
from tetrasim.codecs.tetra.codebooks import CodebookSource
from tetrasim.link.links import Link
from tetrasim.stages.base import Context, Stage

_OPTIONS = ("codebooks", "dtx", "bitrate", "rate")


def _version(part: Codec | Link | None) -> str:
    """A first version adds nothing to a fingerprint, as in the destinations that users hold."""
    return str(part.algorithm) if part and part.algorithm > 1 else ""


class CodecStage(Stage, frozen=True, kw_only=True, dict=True):
    """Encode and decode with the codec `name`, at the codec's own sample rate."""

    name: str = "tetra"
    codebooks: CodebookSource | None = None
    dtx: bool | None = None
    bitrate: int | None = None
    rate: int | None = None
    link: Link | None = None

    @property
    def codec(self) -> Codec:
        if "_codec" not in self.__dict__:
            options = {o: getattr(self, o) for o in _OPTIONS if getattr(self, o) is not None}
            self.__dict__["_codec"] = open_codec(self.name, **options)
        return self.__dict__["_codec"]

    def working_rate(self, rate: int) -> int:
        return self.codec.rate

    def prepare(self) -> None:
        codec = self.codec
        if self.link:
            self.link.check(codec)

    def files(self) -> list[Path]:
        trace = getattr(self.link, "trace", None)
        return [trace] if trace else []

    def fingerprint(self) -> str:
        outside = self.codec.fingerprint() + super().fingerprint()
        return f"{_version(self.codec)}{outside}{_version(self.link)}"

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        codec = self.codec
        context.clipped_samples = limit(x)
        frame_count = -(-(len(x) + codec.delay) // codec.frame_samples)
        frames = codec.encode(to_pcm(x, frame_count * codec.frame_samples))
        lost = None
        if self.link:
            frames, lost, context.events = self.link.transmit(frames, codec, context.rng)
            context.note_losses(lost, codec.frame_samples, codec.delay)
        pcm = codec.decode(frames, lost)[codec.delay : codec.delay + len(x)]
        if peak(pcm) >= FULL_SCALE - 1:  # the decoder's own limiter was at work
            context.clipped_samples += int(np.count_nonzero((pcm == 32767) | (pcm == -32768)))
        return to_float(pcm)
