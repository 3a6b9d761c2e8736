"""A pretrained CTC model from Hugging Face, as a large-vocabulary judge."""

import importlib
from pathlib import Path
from typing import Any

import numpy as np

from tetrasim.asr.language_model import END, START, UNKNOWN, read_arpa
from tetrasim.audio.resampling import resample
from tetrasim.core.errors import CodecError, FormatError, describe
from tetrasim.corpus.listing import Utterance

INSTALL = 'pip install ".[ctc]" in the tetrasim folder'
PREFIX = "ctc:"
_PIECE_SECONDS, _CONTEXT_SECONDS = 26, 2  # attention needs the square of the length
_SHORTEST_SECONDS = 0.1


def _import(*alternatives: str) -> Any:
    for name in alternatives:
        try:
            return importlib.import_module(name)
        except ImportError:
            continue
    raise CodecError(f"{alternatives[0]} is not installed; {INSTALL}")


class CtcRecogniser:
    """A model by name or folder. It decodes greedily, or by beam search with a KenLM or ARPA `lm`."""

    def __init__(self, name: str, lm: Path | None = None, lm_weight: float | None = None) -> None:
        self._torch, transformers = _import("torch"), _import("transformers")
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            self._extractor = transformers.AutoFeatureExtractor.from_pretrained(
                name, trust_remote_code=False
            )
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                name, trust_remote_code=False
            )
            self._model = transformers.AutoModelForCTC.from_pretrained(
                name, trust_remote_code=False
            ).eval()
        except (OSError, ValueError) as error:
            raise FormatError(
                f"{name}: cannot be loaded as a CTC model: {describe(error)}"
            ) from None
        self.rate = self._extractor.sampling_rate
        self._beam_search = (
            self._with_lm(lm, 0.5 if lm_weight is None else lm_weight) if lm else None
        )

    def _with_lm(self, lm: Path, weight: float) -> Any:
        build = _import("pyctcdecode", "ctc_beam_decoder").build_ctcdecoder
        labels = self._tokenizer.convert_ids_to_tokens(range(self._model.config.vocab_size))
        words = None
        with lm.open("rb") as file:
            is_binary = file.read(7) == b"mmap lm"
        if not is_binary:
            words = [
                g[0] for g in read_arpa(lm) if len(g) == 1 and g[0] not in (START, END, UNKNOWN)
            ]
            # The model's letters must be in the same case as the words, or none would be known.
            case = str.upper if sum(map(str.isupper, words)) > len(words) / 2 else str.lower
            if len({case(label) for label in labels}) == len(labels):
                labels = [
                    label if label.startswith(("<", "[")) else case(label) for label in labels
                ]
        try:
            return build(labels, str(lm), words, alpha=weight)
        except OSError as error:
            raise FormatError(f"{lm}: KenLM cannot read it: {describe(error)}") from None

    def _logits(self, x: np.ndarray) -> np.ndarray:
        piece = _PIECE_SECONDS * self.rate
        context = _CONTEXT_SECONDS * self.rate
        parts = []
        for start in range(0, max(1, len(x) - context), piece):
            first, last = max(0, start - context), start + piece + context
            inputs = self._extractor(x[first:last], sampling_rate=self.rate, return_tensors="pt")
            with self._torch.inference_mode():
                logits = self._model(**inputs).logits[0].float().numpy()
            scale = len(logits) / len(x[first:last])
            end = None if last >= len(x) else round((start + piece - first) * scale)
            parts.append(logits[round((start - first) * scale) : end])
        return np.concatenate(parts)

    def transcribe(self, x: np.ndarray, rate: int) -> str:
        """The words in float32 mono audio."""
        if len(x) < _SHORTEST_SECONDS * rate:
            return ""
        logits = self._logits(resample(x, rate, self.rate))
        if self._beam_search:
            return self._beam_search.decode(logits)
        return self._tokenizer.decode(logits.argmax(axis=1).tolist())

    def __call__(self, utterance: Utterance, x: np.ndarray, rate: int) -> tuple[str, str]:
        """An utterance's id and words."""
        return utterance.id, self.transcribe(x, rate)
