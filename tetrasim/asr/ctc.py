"""A pretrained CTC model from Hugging Face, as a large-vocabulary judge."""

import mmap
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tetrasim.asr.language_model import END, NEVER, START, UNKNOWN, read_arpa, to_arpa, words_in
from tetrasim.asr.pretrained import SHORTEST_SECONDS, Pretrained, need
from tetrasim.asr.words import words_of
from tetrasim.audio.resampling import resample
from tetrasim.corpus.loading import Spoken
from tetrasim.errors import FormatError, describe

_PIECE_SECONDS, _CONTEXT_SECONDS = 26, 2  # attention needs the square of the length


def _words_of_binary(lm: Path) -> list[str]:
    """KenLM ends its file with the vocabulary: <unk> first, and a NUL after each word."""
    with lm.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if (start := data.rfind(b"<unk>\0")) < 0:
            raise FormatError(f"{lm}: holds no vocabulary; build it again without -v, or give ARPA")
        words = data[start:].decode(errors="replace").split("\0")
    return [word for word in words if word not in ("", START, END, UNKNOWN)]


@contextmanager
def _for_kenlm(lm: Path) -> Iterator[tuple[Path, list[str]]]:
    """A file that KenLM takes, which of ARPA files is only the strictest form, and its words."""
    with lm.open("rb") as file:
        is_binary = file.read(7) == b"mmap lm"
    if is_binary:
        yield lm, _words_of_binary(lm)
        return
    model = {(START,): (NEVER, 0.0), (END,): (0.0, 0.0)} | read_arpa(lm)
    if max(map(len, model)) == 1:  # it needs a bigram; this one changes no probability
        model[START, END] = model[(START,)][1] + model[(END,)][0], 0.0
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "plain.arpa")).write_text(to_arpa(model), "utf-8", newline="\n")
        yield path, words_in(model)


@contextmanager
def _without_stderr() -> Iterator[None]:
    kept = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


def _in_case_of(words: list[str], labels: list[str]) -> list[str]:
    """A model's letters must be in the same case as the words, or none would be known."""
    case = str.upper if sum(map(str.isupper, words)) > len(words) / 2 else str.lower
    if not words or len(set(map(case, labels))) < len(labels):
        return labels
    return [label if label.startswith(("<", "[")) else case(label) for label in labels]


class CtcRecogniser(Pretrained):
    """It decodes greedily, or by beam search with a KenLM or ARPA `lm`."""

    kind, loader = "a CTC model", "AutoModelForCTC"

    def __init__(
        self,
        name: str,
        *,
        lm: Path | None = None,
        lm_weight: float | None = None,
        device: str | None = None,
    ) -> None:
        super().__init__(name, device)
        self.blank: int = self.model.config.pad_token_id
        space = getattr(self.tokenizer, "word_delimiter_token_id", None)
        self.between_words: list[int] = [] if space is None else [space]
        self._beam_search = (
            self._with_lm(lm, 0.5 if lm_weight is None else lm_weight) if lm else None
        )

    def _with_lm(self, lm: Path, weight: float) -> Any:
        build = need("pyctcdecode", "ctc_beam_decoder", extra="ctc").build_ctcdecoder
        labels = self.tokenizer.convert_ids_to_tokens(range(self.model.config.vocab_size))
        with _for_kenlm(lm) as (path, words):
            try:
                with _without_stderr():  # KenLM draws a progress bar, and advertises binary files
                    return build(_in_case_of(words, labels), str(path), words, alpha=weight)
            except OSError as error:
                raise FormatError(f"{lm}: KenLM cannot read it: {describe(error)}") from None

    def tokens_of(self, text: str) -> list[int] | None:
        """In the model's own letter case, and without punctuation unless it has that."""
        plain = " ".join(words_of(text))
        for spelling in (" ".join(words_of(text, "none")), plain, plain.upper()):
            tokens = self.tokenizer(spelling, add_special_tokens=False).input_ids
            if not {self.tokenizer.unk_token_id, self.blank} & {*tokens}:
                return tokens
        return None

    def logits(self, x: np.ndarray) -> np.ndarray:
        """A row for each frame of audio at the model's rate."""
        piece = _PIECE_SECONDS * self.rate
        context = _CONTEXT_SECONDS * self.rate
        parts = []
        for start in range(0, max(1, len(x) - context), piece):
            first, last = max(0, start - context), start + piece + context
            inputs = self.extractor(x[first:last], sampling_rate=self.rate, return_tensors="pt")
            inputs = inputs.to(self.device, self.model.dtype)
            with self.torch.inference_mode():
                logits = self.model(**inputs).logits[0].float().cpu().numpy()
            scale = len(logits) / len(x[first:last])
            end = None if last >= len(x) else round((start + piece - first) * scale)
            parts.append(logits[round((start - first) * scale) : end])
        return np.concatenate(parts)

    def transcribe(self, x: np.ndarray, rate: int) -> str:
        """The words in float32 mono audio."""
        if len(x) < SHORTEST_SECONDS * rate:
            return ""
        logits = self.logits(resample(x, rate, self.rate))
        if self._beam_search:
            return self._beam_search.decode(logits)
        return self.tokenizer.decode(logits.argmax(axis=1).tolist())

    def __call__(self, speech: Iterable[Spoken]) -> list[tuple[str, str]]:
        # One at a time, since padding changes what a model without an attention mask hears.
        return [(utterance.id, self.transcribe(x, rate)) for utterance, x, rate in speech]
