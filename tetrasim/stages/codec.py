"""The `codec` stage: encoder, link and decoder."""

import functools
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import numpy as np

from tetrasim.audio.pcm import dequantise, quantise
from tetrasim.codecs import find_codec, open_codec, refuse_other_options
from tetrasim.codecs.base import Codec
from tetrasim.link.links import Link
from tetrasim.numerics.arrays import writable
from tetrasim.settings.names import package_of
from tetrasim.stages.base import Context, Stage


def _version(part: Codec | Link | None) -> str:
    """A first version adds nothing to a fingerprint, as in the destinations that users hold."""
    return str(part.algorithm) if part and part.algorithm > 1 else ""


class CodecStage(Stage, frozen=True, kw_only=True, dict=True):
    """Encode and decode with the codec `name`, at the codec's own sample rate.

    Each codec has a variant of this class, with its options as further fields.
    """

    codec_class: ClassVar[type[Codec]]

    name: str = "tetra"
    link: Link | None = None

    @classmethod
    def variant(cls, fields: dict[str, Any]) -> type[Stage]:
        name, kind = find_codec(fields.get("name", "tetra"))
        refuse_other_options(name, kind, fields.keys() - {"name", "link", "probability"})
        return _variant(kind)

    @classmethod
    def packages(cls) -> list[str]:
        return list(filter(None, [package_of(cls.codec_class)]))

    def _options(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self.codec_class.options()}
        return {name: value for name, value in values.items() if value is not None}

    @functools.cached_property
    def codec(self) -> Codec:
        return open_codec(self.name, **self._options())

    def working_rate(self, rate: int) -> int:
        return self.codec.rate

    def prepare(self) -> None:
        codec = self.codec
        if self.link:
            self.link.check(codec)

    def files(self) -> list[Path]:
        values = *self._options().values(), getattr(self.link, "trace", None)
        return [value for value in values if isinstance(value, Path)]

    def fingerprint(self) -> str:
        outside = self.codec.fingerprint() + super().fingerprint()
        return f"{_version(self.codec)}{outside}{_version(self.link)}"

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        codec = self.codec
        frame_count = -(-(len(x) + codec.delay) // codec.frame_samples)
        pcm = np.zeros(frame_count * codec.frame_samples, np.int16)
        context.clipped_samples = quantise(x, pcm)
        if self.link:
            frames, lost, context.events = self.link.transmit(codec.encode(pcm), codec, context.rng)
            context.note_losses(lost, codec.frame_samples, codec.delay)
            pcm = codec.decode(frames, lost)
        else:
            pcm = codec.round_trip(pcm)
        # A sample at a limit means that the decoder's own limiter was at work.
        context.clipped_samples += dequantise(writable(pcm[codec.delay :], np.int16), x)
        return x


@functools.cache
def _variant(kind: type[Codec]) -> Any:
    fields: list[Any] = [
        (name, option.kind) if option.required else (name, option.kind | None, None)
        for name, option in kind.options().items()
    ]
    return msgspec.defstruct(
        kind.__name__, fields, bases=(CodecStage,), namespace={"codec_class": kind}, kw_only=True
    )
