"""The `push-to-talk` stage."""

import functools
from typing import Annotated

import numpy as np
from msgspec import Meta

from tetrasim.stages.base import Context, Stage

MutedMs = Annotated[float, Meta(ge=0, le=60_000)]

_RAMP_SECONDS = 0.004


@functools.cache
def _ramp(rate: int) -> np.ndarray:
    return np.linspace(0, 1, round(_RAMP_SECONDS * rate), dtype=np.float32)


class PushToTalk(Stage, frozen=True, kw_only=True):
    """Mute the first `start_ms` and the last `end_ms`, like a key pressed late or let go early."""

    start_ms: MutedMs = 0
    end_ms: MutedMs = 0

    @property
    def is_equipment(self) -> bool:
        return False

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        ramp = _ramp(context.rate)
        for side, milliseconds in ((x, self.start_ms), (x[::-1], self.end_ms)):
            if muted := round(milliseconds * context.rate / 1000):
                side[:muted] = 0
                rising = side[muted : muted + len(ramp)]
                rising *= ramp[: len(rising)]
        return x
