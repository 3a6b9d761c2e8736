"""Adapting a CTC model, such as wav2vec 2.0."""

import copy
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from tetrasim.asr.adapt.learner import Learner
from tetrasim.asr.adapt.plan import Plan
from tetrasim.asr.adapt.windows import Window
from tetrasim.asr.ctc import CtcRecogniser
from tetrasim.corpus.listing import Utterance

_WINDOW_SECONDS = 20
_BASE_WIDTH, _RATE = 768, 3e-5  # for wav2vec2-base, and in proportion lower for wider models


class CtcLearner(Learner):
    """Without transcripts, it learns the original's probabilities of the letters in each frame."""

    judge: CtcRecogniser
    kept = 0

    def __init__(self, judge: CtcRecogniser, plan: Plan) -> None:
        super().__init__(judge, plan)
        self.window = plan.window or _WINDOW_SECONDS
        self.learning_rate = _RATE * _BASE_WIDTH / self.model.config.hidden_size

    def objection(self, text: str) -> str | None:
        lacking = self.judge.tokens_of(text) is None
        return "with characters that the model lacks, such as digits" if lacking else None

    def begin(self, speech: list[Utterance]) -> None:
        if not self.plan.transcripts:
            self._teacher = copy.deepcopy(self.model).requires_grad_(False)
        if hasattr(self.model, "freeze_feature_encoder"):  # as its authors do
            self.model.freeze_feature_encoder()

    def _log_probabilities(self, model: Any, x: np.ndarray) -> Any:
        """A row for each frame."""
        with torch.autocast("cpu", enabled=False):
            inputs = self.judge.extractor(x, sampling_rate=self.judge.rate, return_tensors="pt")
        return model(**inputs.to(self.judge.device)).logits[0].float().log_softmax(dim=1)

    def _loss_of(self, window: Window) -> Any:
        """In nats for each frame."""
        found = self._log_probabilities(self.model, window.heard)
        if not window.turns:
            return -found[:, self.judge.blank].mean()
        if not self.plan.transcripts:
            wanted = self._log_probabilities(self._teacher, window.clean)
            return functional.kl_div(found, wanted, reduction="batchmean", log_target=True)
        tokens: list[int] = []
        for turn in window.turns:
            tokens += [*(self.judge.tokens_of(turn.text) or ()), *self.judge.between_words]
        labels = torch.tensor(tokens, dtype=torch.long, device=found.device)
        total = functional.ctc_loss(
            found,
            labels,
            (len(found),),
            (len(tokens),),
            self.judge.blank,
            "sum",
            zero_infinity=True,
        )
        return total / len(found)

    def loss(self, windows: list[Window]) -> Any:
        # One at a time, since padding changes what a model without an attention mask hears.
        return sum(map(self._loss_of, windows)) / len(windows)
