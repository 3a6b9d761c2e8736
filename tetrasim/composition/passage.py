"""One utterance on its way through the stages that were drawn for it."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from tetrasim.audio.resampling import gather, resample, resampled_length
from tetrasim.audio.samples import MonoBlocks, limit
from tetrasim.composition.steps import Drawn, Step, draw_all
from tetrasim.numerics.arrays import fit_length
from tetrasim.numerics.seeds import Seeds
from tetrasim.stages.base import Context, Losses


class Passage:
    """Call `read`, then `advance` while stages are `waiting`, and then `finish`."""

    def __init__(
        self, steps: Sequence[Step], blocks: MonoBlocks, seeds: Seeds, has_speech: bool = True
    ) -> None:
        self._blocks, self._seeds, self._has_speech = blocks, seeds, has_speech
        self.drawn: dict[str, Any] = {}
        self.events: dict[str, Any] = {"clipped_samples": 0}
        self.losses: list[Losses] = []
        self.waiting: deque[Drawn] = deque(draw_all(steps, seeds, self.drawn))

    def read(self, output_rate: int) -> None:
        """The audio is never held whole before the first stage's rate."""
        first = self.waiting[0].stage if self.waiting else None
        self._rate = first.working_rate(self._blocks.rate) if first else output_rate
        self.audio, self._samples = gather(self._blocks, self._rate)

    def _bring_to(self, rate: int) -> None:
        if rate != self._rate:
            # Lengths come from the input's, so that rounding never adds up.
            length = resampled_length(self._samples, self._blocks.rate, rate)
            self.audio = fit_length(resample(self.audio, self._rate, rate), length)
            self._rate = rate

    def advance(self) -> Context:
        """Apply the next stage."""
        stage = self.waiting.popleft()
        context = stage.context(self._rate, self._seeds, self._has_speech)
        self._bring_to(context.rate)
        if len(self.audio):
            self.audio = stage.apply(self.audio, context)
        self.events["clipped_samples"] += context.clipped_samples
        for event, value in context.events.items():
            self.events[f"{context.name}.{event}"] = value
        if context.losses:
            self.losses.append(context.losses)
        return context

    def finish(self, output_rate: int) -> np.ndarray:
        self._bring_to(output_rate)
        self.events["clipped_samples"] += limit(self.audio)
        return self.audio
