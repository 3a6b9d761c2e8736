"""The chain of stages that is fitted, and its parameters.

Before the codec it has a room, hiss, a filter, compressors, saturation and another filter. After it
come a filter, a compressor, saturation, a last filter and recorded noise. A weak prior holds each
part at doing next to nothing, unless the recordings say otherwise.
"""

from typing import Any, NamedTuple

import numpy as np

Values = dict[str, np.ndarray]  # by part
Table = dict[str, Any]

TIMING = "timing"  # what aligning left of the delay; it is fitted, but is no part of the channel
# A measured impulse response, held as its taps; at most one of the two is there.
EARLY_DETAIL, LATE_DETAIL = "microphone detail", "receiver detail"
BEFORE_CODEC = (
    *("room", "hiss", EARLY_DETAIL, "microphone"),
    *("level control", "treble control", "amplifier", "transmitter"),
)
AFTER_CODEC = ("receiver input", "receiver control", "receiver amplifier", LATE_DETAIL)
OUTPUT_PHASE = "receiver phase"
OUTPUT, NOISE = "receiver", "noise"  # linear, so a change in them is quick to work out

_COARSE_HZ = (60, 130, 200, 300, 430, 620, 900, 1300, 1800, 2400, 3000, 3400, 3700, 4000)
_FINE_HZ = (
    *(40, 80, 120, 160, 200, 250, 300, 360, 430, 520, 620, 730, 850, 1000, 1150, 1300, 1500, 1700),
    *(1900, 2150, 2400, 2650, 2850, 3050, 3200, 3350, 3500, 3650, 3800, 4000),
)
_HISS_HZ = (60, 150, 350, 800, 1800, 4000)
KNOTS_HZ: dict[str, tuple[int, ...]] = dict.fromkeys(
    ("microphone", "transmitter", "receiver input"), _COARSE_HZ
)
KNOTS_HZ |= dict.fromkeys((OUTPUT, NOISE), _FINE_HZ)
GAIN_RANGE_DB = -100, 59
_TREBLE_HZ = 1200
_LEVEL_KNOTS = 10
_LEVEL_SPAN_DB = 50, 90


class Parameter(NamedTuple):
    """A number to fit. `step` is a change that is small but can be heard."""

    start: float
    step: float
    low: float
    high: float
    centre: float  # of the prior
    spread: float
    bend: float = np.inf  # the prior's spread of the second difference along a curve


def _curve(knots: int, spread: float, bend: float, high: float = 40) -> list[Parameter]:
    return [Parameter(0, 1, GAIN_RANGE_DB[0], high, 0, spread, bend)] * knots


class Model:
    """The chain for one piece of source audio, whose levels place the compressors' knots."""

    def __init__(self, source: np.ndarray) -> None:
        blocks = source[: len(source) // 80 * 80].reshape(-1, 80)
        peaks = 20 * np.log10(abs(blocks[blocks.any(axis=1)]).max(axis=1))
        bottom, top = np.percentile(peaks, [3, 99.5]).clip(-120, 10)
        lowest = max(top - np.clip(top - bottom, *_LEVEL_SPAN_DB), -149)
        self._level_knots = np.linspace(lowest, top, _LEVEL_KNOTS).round(1).tolist()

        def control(bend: float, attack: float, release: float) -> list[Parameter]:
            return [
                *_curve(_LEVEL_KNOTS, 20, bend),
                Parameter(attack, 0.2, -3, 9, attack, 2),  # in milliseconds, as powers of two
                Parameter(release, 0.15, 2, 12, release, 2),
                Parameter(0, 1, 0, 200, 0, 30),
                Parameter(top - 20, 2, lowest - 20, top + 9, lowest, 60),
            ]

        def saturation(ceiling_db: float) -> list[Parameter]:
            return [
                Parameter(ceiling_db, 1, max(top - 70, -150), 20, ceiling_db, 20),
                Parameter(0, 0.04, -1, 1, 0, 0.3),
                Parameter(0.3, 0.1, 0, 1, 0.3, 0.5),
            ]

        phase = Parameter(0.8, 0.2, 0, 1, 1, 0.5)
        self.parts = {
            TIMING: [Parameter(0, 1, -80, 80, 0, 20)],
            "room": [Parameter(-2, 0.15, -5, 2, -2, 1.5), Parameter(30, 1, -15, 60, 35, 30)],
            "hiss": [
                Parameter(bottom - 18, 1, -150, 0, bottom - 18, 30),
                *_curve(len(_HISS_HZ), 20, 8),
            ],
            "microphone": [*_curve(len(_COARSE_HZ), 15, 5), phase],
            "level control": control(2, 2.5, 6.5),
            "treble control": control(1, 2, 6),
            "amplifier": saturation(top),
            "transmitter": [*_curve(len(_COARSE_HZ), 15, 3), phase],
            "receiver control": control(1, 4, 8),
            "receiver amplifier": saturation(top + 8),
            OUTPUT_PHASE: [phase],
            OUTPUT: _curve(len(_FINE_HZ), 60, 6, GAIN_RANGE_DB[1]),
            NOISE: _curve(len(_FINE_HZ), 15, 3, 10),
        }

    def start(self) -> Values:
        return {part: np.array([p.start for p in ps], float) for part, ps in self.parts.items()}

    def table(self, part: str, values: Values) -> Table:
        """The stage that a part stands for."""
        v = values[part].tolist()
        fields: Table
        if part in KNOTS_HZ:
            phase = {OUTPUT: float(values[OUTPUT_PHASE][0]), NOISE: 0}.get(part, v[-1])
            fields = {
                "type": "eq",
                "phase": phase,
                "points": list(zip(KNOTS_HZ[part], v, strict=False)),
            }
        elif part in (EARLY_DETAIL, LATE_DETAIL):
            fields = {"type": "eq", "impulse_response": values[part]}
        elif part == "room":
            fields = {"type": "room", "rt60_s": 2 ** v[0], "direct_db": v[1]}
        elif part == "hiss":
            fields = {"type": "noise", "kind": "hiss", "level_db": v[0]}
            fields["points"] = list(zip(_HISS_HZ, v[1:], strict=True))
        elif part.endswith("amplifier"):
            fields = {"type": "saturation", "ceiling_db": v[0], "bias": v[1], "hardness": v[2]}
        else:
            fields = {"type": "compressor", "curve": list(zip(self._level_knots, v, strict=False))}
            fields |= {"attack_ms": 2 ** v[-4], "release_ms": 2 ** v[-3]}
            fields |= {"lookahead_ms": v[-2], "start_db": v[-1]}
            fields |= {"above_hz": _TREBLE_HZ} if part == "treble control" else {}
        return {"label": part.replace(" ", "-"), **fields}
