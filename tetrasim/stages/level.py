"""The `level` stage."""

from typing import ClassVar

import numpy as np

from tetrasim.audio.levels import amplitude, speech_level_db
from tetrasim.errors import SettingError
from tetrasim.stages.base import Context, Gain, Level, Rate, Stage

_MAX_GAIN_DB = 120  # what is quieter still is not speech


class LevelStage(Stage, frozen=True, kw_only=True):
    """Apply `gain_db`, or bring the active speech level to `target_db` or into `range_db`."""

    algorithm: ClassVar[int] = 2

    gain_db: Gain | None = None
    target_db: Level | None = None
    range_db: tuple[Level, Level] | None = None
    rate: Rate | None = None  # to resample first

    def __post_init__(self) -> None:
        self._exactly_one("gain_db", "target_db", "range_db")
        if self.range_db and self.range_db[0] > self.range_db[1]:
            raise SettingError(f"range_db: the lower level comes first, not {list(self.range_db)}")

    def working_rate(self, rate: int) -> int:
        return self.rate or rate

    @property
    def is_equipment(self) -> bool:
        return False

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        gain_db = self.gain_db
        if gain_db is None:
            level = speech_level_db(x, context.rate) if context.has_speech else None
            low, high = self.range_db or (self.target_db or 0,) * 2
            if level is None:
                gain_db = 0.0
                context.events["no_speech"] = True
            else:
                gain_db = min(min(max(level, low), high) - level, _MAX_GAIN_DB)
            context.events["gain_db"] = round(gain_db, 2)
        x *= amplitude(gain_db)
        return x
