"""The `sound` stage."""

from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta

from tetrasim.audio.levels import amplitude, level_db
from tetrasim.audio.noises import hiss
from tetrasim.audio.sounds import collection, read_sound
from tetrasim.errors import SettingError
from tetrasim.settings.names import choose
from tetrasim.stages.base import Context, Hertz, Level, Milliseconds, Stage
from tetrasim.storage.files import cached_until_changed

_RAMP_SECONDS = 0.004
_TONE_HZ, _DURATION_MS, _LEVEL_DB = (1000.0,), 100, -26


@cached_until_changed
def _read(path: Path, rate: int) -> np.ndarray:
    return read_sound(path, rate)[0]


def _with_ramps(y: np.ndarray, rate: int) -> np.ndarray:
    """So that it starts and stops without a click."""
    from_edge = np.minimum(np.arange(len(y)), np.arange(len(y))[::-1]) + 1
    return (y * np.minimum(1, from_edge / (_RAMP_SECONDS * rate))).astype(np.float32)


class Sound(Stage, frozen=True, kw_only=True):
    """Add tones, a burst of noise or the recording in `file`, once. What does not fit is cut off."""

    kind: str | None = None  # by default a recording if there is a file, and else a tone
    file: Path | None = None
    hz: Hertz | Annotated[tuple[Hertz, ...], Meta(min_length=1, max_length=100)] | None = None
    duration_ms: Annotated[float, Meta(gt=0, le=10_000)] | None = None  # of each tone
    level_db: Level | None = None  # a recording otherwise keeps its own
    at: str = "start"
    offset_ms: Milliseconds = 0  # how far it stays from the start, the end, or both

    def __post_init__(self) -> None:
        kind = self.kind or ("recording" if self.file else "tone")
        self._set("kind", choose(kind, ("tone", "squelch", "recording"), "kind"))
        self._set("at", choose(self.at, ("start", "end", "random"), "place"))
        if (self.file is None) == (self.kind == "recording"):
            raise SettingError("give a file, or else the kind tone or squelch")
        if self.hz is not None and self.kind != "tone":
            raise SettingError("hz: applies only to a tone")
        if self.duration_ms is not None and self.file:
            raise SettingError("duration_ms: does not apply to a recording")

    @property
    def is_equipment(self) -> bool:
        return self.at != "random"

    def files(self) -> list[Path]:
        return collection(self.file) if self.file else []

    def _generated(self, context: Context) -> np.ndarray:
        rate = context.rate
        count = max(1, round((self.duration_ms or _DURATION_MS) * rate / 1000))
        if self.kind == "squelch":
            return _with_ramps(hiss(count, rate, context.rng), rate)
        tones = np.atleast_1d(_TONE_HZ if self.hz is None else self.hz)
        if tones.max() >= rate / 2:
            raise SettingError(f"hz: audio at {rate} Hz cannot hold a tone of {tones.max():g} Hz")
        turns = 2 * np.pi * np.arange(count) / rate
        return np.concatenate([_with_ramps(np.sin(hz * turns), rate) for hz in tones])

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        wanted_db = self.level_db
        if self.file:
            y = _read(context.pick(self.files()), context.rate)
        else:
            y, wanted_db = self._generated(context), _LEVEL_DB if wanted_db is None else wanted_db
        if wanted_db is not None and y.any():  # 0 Hz is a rest, which does not count
            y = y * amplitude(wanted_db - level_db(y[y != 0]))

        earliest = round(self.offset_ms * context.rate / 1000)
        latest = len(x) - earliest - len(y)
        if self.at == "random":
            start = int(context.rng.integers(earliest, max(earliest, latest), endpoint=True))
        else:
            start = earliest if self.at == "start" else latest
        first, last = (min(max(n, 0), len(x)) for n in (start, start + len(y)))
        x[first:last] += y[first - start : last - start] if first < last else 0
        context.events["start_s"] = round(first / context.rate, 4)
        context.events["end_s"] = round(last / context.rate, 4)
        return x
