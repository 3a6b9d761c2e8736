"""The links that a channel file can put between an encoder and its decoder."""

import re
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta

from tetrasim.errors import SettingError
from tetrasim.link.base import Carried, Delivery
from tetrasim.link.tetra.fading import Fading
from tetrasim.settings.tables import Settings


class Pattern(Settings, frozen=True, kw_only=True):
    """Which packets or bits are hit: by `rate` and `burst`, `probabilities`, a `preset` or a `trace`.

    A trace is replayed round and round from entry `start`, by default from a random one.
    """

    algorithm: ClassVar[int] = 1  # as a stage's

    model: str | None = None
    rate: float | None = None
    burst: float | None = None
    probabilities: dict[str, float] | None = None
    preset: str | None = None
    trace: Path | None = None
    start: Annotated[int, Meta(ge=0)] | None = None

    def __post_init__(self) -> None:
        self._exactly_one("rate", "probabilities", "preset", "trace")
        for field, needs in (("burst", "rate"), ("start", "trace")):
            if getattr(self, field) is not None and getattr(self, needs) is None:
                raise SettingError(f"{field}: goes only with {needs}")
        if self.trace and self.model:
            raise SettingError("model: a trace has none")
        self.source()

    def source(self) -> Any:
        """The `LossModel`, or the trace."""
        from tetrasim.link import loss_models, loss_presets, traces

        if self.trace:
            return traces.read_trace(self.trace)
        if self.preset is not None:
            return loss_presets.from_preset(self.preset, self.model)
        if self.rate is None:
            return loss_models.from_probabilities(
                self.model or "two-state", **self.probabilities or {}
            )
        default = "independent" if self.burst is None else "two-state"
        return loss_models.from_rate(self.model or default, self.rate, self.burst)

    def hits(self, count: int, rng: "np.random.Generator") -> np.ndarray:
        """A flag for each of `count` units."""
        source = self.source()
        if not self.trace:
            return source.generate(count, rng)
        start = rng.integers(len(source)) if self.start is None else self.start % len(source)
        head = source[start : start + count]
        return np.concatenate([head, np.resize(source[: count - len(head)], count - len(head))])


def parse_pattern(text: str, folder: Path) -> Pattern | None:
    """``none``, a preset, ``RATE,BURST``, a trace's path, or ``MODEL:`` before any of those three.

    A model before a trace is fitted to it.
    """
    from tetrasim.link import loss_fitting, loss_models, traces

    model, _, rest = text.partition(":")
    if model.lower() not in loss_models.MODELS:
        model, rest = "", text
    if text.lower() == "none":
        return None
    if numbers := re.fullmatch(r"(\d*\.?\d+)(?:, ?(\d*\.?\d+))?", rest):
        return Pattern(
            model=model or None,
            rate=float(numbers[1]),
            burst=float(numbers[2]) if numbers[2] else None,
        )
    if not (folder / rest).is_file() and not re.search(r"/|\.[a-z]\w+$", rest):
        return Pattern(model=model or None, preset=rest)
    if not model:
        return Pattern(trace=folder / rest)
    fits = loss_fitting.fit_trace(traces.read_trace(folder / rest)).fits
    fitted = next(fit.model for fit in fits if fit.model.name == model.lower())
    return Pattern(model=fitted.name, probabilities=fitted.probabilities)


class PacketLoss(Pattern, frozen=True, kw_only=True, tag="loss"):
    """Packets of `frames_per_packet` frames are lost, and the decoder knows which."""

    frames_per_packet: Annotated[int, Meta(ge=1, le=1000)] = 1

    def check(self, codec: Carried) -> None:
        pass

    def transmit(self, frames: np.ndarray, codec: Carried, rng: "np.random.Generator") -> Delivery:
        packets = self.hits(-(-len(frames) // self.frames_per_packet), rng)
        return Delivery(frames, packets.repeat(self.frames_per_packet)[: len(frames)], {})


class BitErrors(Pattern, frozen=True, kw_only=True, tag="bit-errors"):
    """Speech bits are inverted, and the decoder does not know."""

    def check(self, codec: Carried) -> None:
        if not codec.frame_bits:
            raise SettingError(f"link: bit-errors works with TETRA and AMR, not with {codec.name}")

    def transmit(self, frames: np.ndarray, codec: Carried, rng: "np.random.Generator") -> Delivery:
        errors = self.hits(len(frames) * codec.frame_bits, rng).reshape(len(frames), -1)
        events = {"raw_bit_error_rate": int(np.count_nonzero(errors)) / errors.size}
        return Delivery(codec.flip(frames, errors), np.zeros(len(frames), bool), events)


Link = PacketLoss | BitErrors | Fading
