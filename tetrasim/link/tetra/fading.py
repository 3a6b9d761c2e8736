"""The `fading` link, and what it needs of a codec."""

from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta

from tetrasim.errors import SettingError
from tetrasim.link.base import Carried, Delivery
from tetrasim.link.tetra.air_interface import send
from tetrasim.link.tetra.propagation import RadioPath, parse_model
from tetrasim.link.tetra.traffic_channel import protect, recover
from tetrasim.settings.tables import Settings

Share = Annotated[float, Meta(ge=0, le=1)]
Decibels = Annotated[float, Meta(ge=-50, le=150)]
_INTERFERER_LATE = 0.25  # of a symbol; assumed


class TetraTraffic:
    """The base of codecs whose frames are TETRA's 137 bits, and so fit its traffic channel."""

    def protect(self, frames: np.ndarray, stolen: np.ndarray) -> np.ndarray:
        """Channel coding, as `traffic_channel.protect` does it."""
        return protect(frames, stolen)

    def recover(self, soft: np.ndarray, stolen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Channel decoding, as `traffic_channel.recover` does it."""
        return recover(soft, stolen)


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
        profile, named = parse_model(self.model)
        if (named is not None) + (self.speed_kmh is not None) != (profile != "static"):
            raise SettingError("give a speed once, as in TU50 or as speed_kmh; static has none")
        return profile, named or self.speed_kmh or 0

    def check(self, codec: Carried) -> None:
        if not isinstance(codec, TetraTraffic):
            raise SettingError(f"link: fading carries only TETRA frames, not those of {codec.name}")

    def transmit(self, frames: np.ndarray, codec: Any, rng: "np.random.Generator") -> Delivery:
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
