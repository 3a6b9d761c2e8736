"""How much more logs differ among themselves than a clean corpus does, written as drawn values."""

from typing import Any, NamedTuple

import numpy as np

from tetrasim.calibration.model import NOISE, OUTPUT
from tetrasim.calibration.parts import Table

_LEAST_DB, _MOST_DB = 1, 30


def _around(centre: float, width: float) -> dict[str, Any]:
    return {"uniform": [max(centre - width, -150.0), centre + width]}


class Spreads(NamedTuple):
    """Half the widths of uniform draws, in dB."""

    gain: float = 0
    speech_level: float = 0
    noise_level: float = 0
    tilt: float = 0

    def findings(self) -> dict[str, str]:
        widths = self._asdict().items()
        return {f"Drawn {name.replace('_', ' ')}": f"±{db:.1f} dB" for name, db in widths if db}

    def add_to(self, stages: list[Table]) -> None:
        after = 1 + next(i for i, table in enumerate(stages) if table.get("label") == OUTPUT)
        if self.noise_level and stages[-1].get("label") == NOISE:
            stages[-1]["level_db"] = _around(stages[-1]["level_db"], self.noise_level)
        if self.speech_level:
            gain_db = _around(0.0, self.speech_level)
            stages.insert(after, {"type": "level", "label": "speech-level", "gain_db": gain_db})
        if self.tilt:
            points = [[600, 0], [2400, _around(0.0, self.tilt)]]
            stages.insert(after, {"type": "eq", "label": "tilt", "points": points})
        if self.gain:
            gain_db = _around(0.0, self.gain)
            stages.append({"type": "level", "label": "recording-level", "gain_db": gain_db})


def extra_spreads(real: np.ndarray, simulated: np.ndarray) -> Spreads:
    """From each piece's speech level, noise level and tilt on the two sides."""
    if min(len(real), len(simulated)) < 3:
        return Spreads()
    extra = np.cov(real.T) - np.cov(simulated.T)
    shared = max(0, min(extra[0, 1], extra[0, 0], extra[1, 1]))
    variances = np.array([shared, extra[0, 0] - shared, extra[1, 1] - shared, extra[2, 2]])
    # What two samples of talkers would differ by anyway is not the radio's doing.
    chance = np.cov(real.T).diagonal()[[0, 0, 1, 2]] * np.sqrt(2 / len(real) + 2 / len(simulated))
    widths = np.sqrt(3 * variances.clip(0)) * (variances > 2 * chance)
    return Spreads(*(float(min(width, _MOST_DB)) if width >= _LEAST_DB else 0 for width in widths))
