"""From features to packets and back."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from tetrasim.dsr.packets import Layout, pack, unpack
from tetrasim.dsr.quantisers import FEATURES, DsrCodebooks, load_dsr_codebooks
from tetrasim.dsr.repair import REPAIRS, Arrival, Received
from tetrasim.errors import AudioError, SettingError
from tetrasim.settings.names import choose

_PACKET_MS = 20
_SENDING = re.compile(r"(?:(replicas|double)([48])|(interleave|spread))-(60|120|200)")


class DsrScheme:
    """A way of sending features and of repairing what is lost.

    Args:
        name: ``SENDING+REPAIR``. SENDING is ``replicas4``, ``replicas8``, ``double4``,
            ``double8``, ``interleave`` or ``spread``, with ``-60``, ``-120`` or ``-200`` ms;
            without it, packets are those of RFC 3557. REPAIR is ``none``, ``repetition`` (the
            default), ``interpolation``, ``weighted`` or ``mmse``.
        codebooks: From `load_dsr_codebooks`; by default the shipped ones.

    >>> DsrScheme("double8-200+weighted").bit_rate
    5200
    """

    def __init__(self, name: str = "repetition", codebooks: DsrCodebooks | None = None) -> None:
        self.name = name.strip().lower()
        self.codebooks = codebooks or load_dsr_codebooks()
        sending, plus, repair = self.name.rpartition("+")
        if not plus and repair not in REPAIRS:
            sending = repair
            repair = "mmse" if repair.startswith("spread") else "repetition"
        self._repair = REPAIRS[choose(repair, REPAIRS, "repair")]
        self.layout = Layout()
        if match := _SENDING.fullmatch(sending):
            kind = match[1] or match[3]
            self.layout = Layout(
                int(match[2] or 0),
                kind in ("double", "interleave"),
                kind == "spread",
                int(match[4]) // 10,
            )
        elif sending or not self.name:
            raise SettingError(
                f"unknown scheme {name!r}; write {'|'.join(REPAIRS)}, or one of them after "
                "replicas4|replicas8|double4|double8|interleave|spread, -60|-120|-200 and +"
            )
        self._quantisers = [self.codebooks.quantisers[s.quantiser] for s in self.layout.slots(0)]
        self._widths = [bits for quantiser in self._quantisers for bits in quantiser.bits]

    @property
    def bit_rate(self) -> int:
        """Of the payload, in bit/s."""
        return 8 * self.layout.octets * 1000 // _PACKET_MS

    @property
    def delay_ms(self) -> int:
        """What the scheme adds from end to end: twice its name's figure, since both ends wait."""
        return 2 * 10 * self.layout.reach

    def encode(self, features: np.ndarray) -> list[bytes]:
        """A packet for every 20 ms of features (frames, 14)."""
        if features.shape[1:] != (FEATURES,) or not np.isfinite(features).all():
            raise AudioError(
                f"DSR sends the {FEATURES} features of es201108 or afe, not {features.shape}"
            )
        fields = [
            quantiser.encode(features[frames]) * (frames >= 0)[:, None]
            for quantiser, (_, frames) in zip(
                self._quantisers, self.layout.slots(len(features)), strict=True
            )
        ]
        return [packet.tobytes() for packet in pack(np.hstack(fields), self._widths, self.layout)]

    def decode(self, packets: Sequence[bytes | None], frame_count: int) -> Received:
        """The features again. A packet that is None, has another length or fails its CRC is lost.

        So are those missing from the end. `frame_count` is that of the features that were sent.
        """
        slots, size = self.layout.slots(frame_count), self.layout.octets
        count = len(slots[0].frames)
        if len(packets) > count:
            raise AudioError(
                f"{frame_count} frames travel in {count} packets, not in {len(packets)}"
            )
        whole = [
            n for n, packet in enumerate(packets) if packet is not None and len(packet) == size
        ]
        octets = np.frombuffer(b"".join(packets[n] or b"" for n in whole), np.uint8)
        indices, damaged = unpack(octets.reshape(-1, size), self._widths, self.layout)
        arrivals, column = [], 0
        for quantiser, (_, frames) in zip(self._quantisers, slots, strict=True):
            usable = ~damaged & (frames[whole] >= 0)
            own = indices[usable, column : (column := column + len(quantiser.bits))]
            arrivals.append(Arrival(quantiser, frames[whole][usable], quantiser.decode(own)))
        return self._repair(frame_count, arrivals, self.codebooks)

    def transmit(self, features: np.ndarray, lose: Callable[[int], np.ndarray]) -> Received:
        """Encode and decode, without the packets for which `lose(packet_count)` is true."""
        packets = self.encode(features)
        arrived = [None if lost else p for p, lost in zip(packets, lose(len(packets)), strict=True)]
        return self.decode(arrived, len(features))
