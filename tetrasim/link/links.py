"""The links that a channel file can put between an encoder and its decoder."""

import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, Protocol

import numpy as np
from msgspec import Meta

from tetrasim.core.errors import ChannelError
from tetrasim.core.settings import Settings

Share = Annotated[float, Meta(ge=0, le=1)]
Decibels = Annotated[float, Meta(ge=-50, le=150)]
_INTERFERER_LATE = 0.25  # of a symbol; assumed


class Carried(Protocol):
    """What a link needs of a codec."""

    name: str
    frame_bits: int

    def flip(self, frames: np.ndarray, errors: np.ndarray) -> np.ndarray: ...


class Delivery(NamedTuple):
    """What reaches the decoder, and what else there is to report."""

    frames: np.ndarray
    lost: np.ndarray
    events: dict[str, Any]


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
                raise ChannelError(f"{field}: goes only with {needs}")
        if self.trace and self.model:
            raise ChannelError("model: a trace has none")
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
            raise ChannelError(f"link: bit-errors works with TETRA and AMR, not with {codec.name}")

    def transmit(self, frames: np.ndarray, codec: Carried, rng: "np.random.Generator") -> Delivery:
        errors = self.hits(len(frames) * codec.frame_bits, rng).reshape(len(frames), -1)
        events = {"raw_bit_error_rate": int(np.count_nonzero(errors)) / errors.size}
        return Delivery(codec.flip(frames, errors), np.zeros(len(frames), bool), events)


class Fading(Settings, frozen=True, kw_only=True, tag="fading"):
    """The TETRA radio link: channel coding, modulation, fading, noise and interference."""

    algorithm: ClassVar[int] = 2  # as a stage's

    model: str = "TU50"
    speed_kmh: Annotated[float, Meta(ge=0, le=2000)] | None = None
    es_n0_db: Decibels | None = None
    interference_db: Decibels | None = None  # C/I: the carrier over a co-channel interferer
    carrier_mhz: Annotated[float, Meta(ge=30, le=3000)] = 400
    stolen: Share = 0  # of the slots, whose first half goes to signalling

    def __post_init__(self) -> None:
        self._profile_and_speed()

    def _profile_and_speed(self) -> tuple[str, float]:
        from tetrasim.link.propagation import parse_model

        profile, named = parse_model(self.model)
        if (named is not None) + (self.speed_kmh is not None) != (profile != "static"):
            raise ChannelError("give a speed once, as in TU50 or as speed_kmh; static has none")
        return profile, named or self.speed_kmh or 0

    def check(self, codec: Carried) -> None:
        if not hasattr(codec, "protect"):
            raise ChannelError(f"link: fading carries only TETRA frames, not those of {codec.name}")

    def transmit(self, frames: np.ndarray, codec: Any, rng: "np.random.Generator") -> Delivery:
        from tetrasim.link.air_interface import send
        from tetrasim.link.propagation import RadioPath

        setting = *self._profile_and_speed(), self.carrier_mhz, rng
        wanted, interferer = RadioPath(*setting), None
        if self.interference_db is not None:
            interferer = RadioPath(*setting, 10 ** (-self.interference_db / 20), _INTERFERER_LATE)
        stolen = rng.random(-(-len(frames) // 2)) < self.stolen
        sent = codec.protect(frames, stolen) < 0
        soft = send(sent, wanted, interferer, self.es_n0_db, rng)
        received, lost = (rows[: len(frames)] for rows in codec.recover(soft, stolen))
        events = {
            "raw_bit_error_rate": int(np.count_nonzero((soft < 0) != sent)) / sent.size,
            "undetected_bit_errors": int(np.count_nonzero((received != frames)[~lost])),
        }
        return Delivery(received, lost, events)


Link = PacketLoss | BitErrors | Fading
