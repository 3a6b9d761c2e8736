"""How a model does on the held-out speech, and on transmissions without any."""

from typing import Any

import numpy as np

from tetrasim.asr.adapt.windows import surroundings
from tetrasim.asr.jobs import Work
from tetrasim.asr.scoring import score
from tetrasim.asr.words import lacks_spaces, words_of
from tetrasim.channel import Channel
from tetrasim.corpus.listing import Utterance
from tetrasim.corpus.shelf import load_one
from tetrasim.numerics.seeds import Seeds

_EMPTY_COUNT, _EMPTY_SECONDS = 16, 5


class Trial:
    """Without transcripts, what the first model hears in the clean speech stands in for them."""

    def __init__(
        self, held_out: list[Utterance], channel: Channel, rate: int, seed: int, normalise: str
    ) -> None:
        def heard(utterance: Utterance, x: np.ndarray) -> tuple[Utterance, np.ndarray, int]:
            y = channel(x, rate, seed=seed, key=utterance.id, speaker=utterance.speaker)
            return utterance, y, channel.output_rate(rate)

        rng = Seeds(seed, "trial").generator("adapt")
        self._clean = [load_one(utterance) for utterance in held_out]
        self._radio = [heard(utterance, x) for utterance, x, _ in self._clean]
        self._empty = [
            heard(held_out[0]._replace(id=f"{n}"), surroundings(_EMPTY_SECONDS * rate, rate, rng))
            for n in range(_EMPTY_COUNT)
        ]
        self._normalise = normalise
        self.has_transcripts = all(utterance.text for utterance in held_out)
        self._said = {u.id: u.text for u in held_out} if self.has_transcripts else {}

    def __call__(self, judge: Work) -> dict[str, Any]:
        """WERs in percent, also with no utterance counting more errors than words, and inventions."""
        heard = {"clean": dict(judge(self._clean)), "radio": dict(judge(self._radio))}
        said = self._said = self._said or heard["clean"]
        invented = sum(len(words_of(text)) for _, text in judge(self._empty))
        found: dict[str, Any] = {"invented": invented * 60 / (_EMPTY_COUNT * _EMPTY_SECONDS)}
        unit = "char" if lacks_spaces(said.values()) else "word"
        if any(words_of(text, self._normalise) for text in said.values()):
            for name, texts in heard.items():
                errors = score(said, texts, normalise=self._normalise, unit=unit)
                found |= {name: errors.wer, f"{name}_capped": errors.capped().wer}
                found |= {"unit": unit, "words": errors.words}
        return found
