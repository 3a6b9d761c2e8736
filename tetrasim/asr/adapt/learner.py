"""What `adapt` needs to know about a kind of model."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from tetrasim.asr.adapt.plan import Plan
from tetrasim.asr.adapt.windows import Window
from tetrasim.asr.pretrained import Pretrained
from tetrasim.corpus.listing import Utterance


class Learner(ABC):
    """It changes the model of its `judge`, and leaves `requires_grad` on for what is to be trained.

    The model stays in its mode for inference: the channel is augmentation enough, and without
    dropout no random state has to be kept for resuming.
    """

    window: float  # seconds
    learning_rate: float
    normalise = "basic"  # how its words are best scored
    kept: float  # the share of the original weights that is mixed back in

    def __init__(self, judge: Pretrained, plan: Plan) -> None:
        self.judge, self.plan = judge, plan
        self.model = judge.model.float()

    @abstractmethod
    def objection(self, text: str) -> str | None:
        """Why a transcript cannot be learned, if it cannot."""

    @abstractmethod
    def begin(self, speech: list[Utterance]) -> None:
        """Make the model ready for training. Until now it is the original."""

    @abstractmethod
    def loss(self, windows: list[Window]) -> Any:
        """Their mean loss, as a tensor."""

    def save(self, folder: Path) -> None:
        """Write what transformers' `from_pretrained` reads."""
        for part in (self.model, self.judge.extractor, self.judge.tokenizer):
            part.save_pretrained(folder)
