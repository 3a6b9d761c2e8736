"""OpenAI's Whisper as a judge. It decodes greedily, as transformers does with ``num_beams=1``."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tetrasim.asr.pretrained import SHORTEST_SECONDS, Pretrained
from tetrasim.audio.resampling import resample
from tetrasim.corpus.loading import Spoken
from tetrasim.errors import SettingError

_BATCH = 8
_SPARE_TOKENS, _TOKENS_A_SECOND = 16, 15  # the model itself has room for 448 in 30 s


class Whisper(Pretrained):
    """Without a `language`, it guesses one for each utterance."""

    kind, loader = "a Whisper model", "WhisperForConditionalGeneration"
    cuts_loops = False  # whether to stop at more tokens than so short a clip can hold

    def __init__(
        self, name: str, *, language: str | None = None, device: str | None = None
    ) -> None:
        super().__init__(name, device)
        self._settings: dict[str, Any] = {"num_beams": 1, "do_sample": False}
        code = self.language = language and self._code_of(language)
        if getattr(self.model.generation_config, "is_multilingual", True):
            # A model that was fine-tuned may keep a task of its own; a judge never translates.
            self._settings |= {"task": "transcribe", "language": code}
        elif code not in (None, "en"):
            raise SettingError(f"--language {language}: {name} knows only English")

    @staticmethod
    def _code_of(language: str) -> str:
        from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

        if (code := TO_LANGUAGE_CODE.get(language.lower(), language.lower())) not in LANGUAGES:
            raise SettingError(
                f"--language {language}: give a name or a code, such as german or de"
            )
        return code

    def _batch(self, clips: list[np.ndarray], *, long: bool) -> list[str]:
        """Long audio is heard window by window, each from the last time stamp of the one before."""
        whole = {"truncation": False, "padding": "longest"} if long else {}
        inputs = self.extractor(
            clips, sampling_rate=self.rate, return_tensors="pt", return_attention_mask=True, **whole
        ).to(self.device, self.model.dtype)
        settings = self._settings | {"return_timestamps": long}
        most = _SPARE_TOKENS + _TOKENS_A_SECOND * max(map(len, clips)) // self.rate
        if self.cuts_loops and most + _SPARE_TOKENS < self.model.config.max_target_positions:
            settings["max_new_tokens"] = most
        with self.torch.inference_mode():
            tokens = self.model.generate(**inputs, **settings)
        return [
            " ".join(t.split())
            for t in self.tokenizer.batch_decode(tokens, skip_special_tokens=True)
        ]

    def __call__(self, speech: Iterable[Spoken]) -> list[tuple[str, str]]:
        heard: dict[str, str] = {}
        waiting: dict[str, np.ndarray] = {}

        def hear_those_waiting() -> None:
            heard.update(zip(waiting, self._batch(list(waiting.values()), long=False), strict=True))
            waiting.clear()

        for utterance, x, rate in speech:
            heard[utterance.id], x = "", resample(x, rate, self.rate)
            if len(x) > self.extractor.n_samples:
                (heard[utterance.id],) = self._batch([x], long=True)
            elif len(x) >= SHORTEST_SECONDS * self.rate:
                waiting[utterance.id] = x
            if len(waiting) == _BATCH:
                hear_those_waiting()
        if waiting:
            hear_those_waiting()
        return list(heard.items())
