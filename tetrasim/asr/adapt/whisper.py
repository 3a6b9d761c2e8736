"""Adapting Whisper. With transcripts all of it learns; without, only its encoder."""

import collections
import copy
import zlib
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from tetrasim.asr.adapt.learner import Learner
from tetrasim.asr.adapt.plan import Plan
from tetrasim.asr.adapt.windows import Window
from tetrasim.asr.whisper import Whisper
from tetrasim.asr.words import without_tags
from tetrasim.corpus.listing import Utterance
from tetrasim.corpus.shelf import load_one
from tetrasim.errors import FormatError, SettingError

_TINY_WIDTH = 384  # the rates were chosen for whisper-tiny, and fall in proportion for wider models
_RATE_WITH_TEXT, _RATE_WITHOUT = 1e-4, 2e-4
_KEPT_WITHOUT_TEXT = 0.5  # less gains little through the channel, and harms clean speech
_SILENCE_WEIGHT = 0.05  # of a loss in nats, beside one in the units of the encoder's output
_STAMP_SECONDS = 0.02  # specified: one step of the encoder's output, and of the time stamps
_STAMPED_ONE_IN = 3  # windows have time stamps, which long audio is decoded by
_LONGEST_PROMPT = 3  # the start, the language and the task
_CLIPS_FOR_LANGUAGE = 8
_IGNORED = -100  # by `cross_entropy`


def _as_written(text: str) -> str:
    """Whisper has no tokens for words in capitals, and would have to spell them out."""
    text = " ".join(without_tags(text).split())
    return " " + (text.lower() if text.isupper() else text) if text else ""


class WhisperLearner(Learner):
    """A `window` below 30 s cuts the encoder to that length, which makes the model faster."""

    judge: Whisper

    def __init__(self, judge: Whisper, plan: Plan) -> None:
        super().__init__(judge, plan)
        judge.cuts_loops = True  # they would take most of the time of the trials
        longest = judge.extractor.chunk_length
        self.window = plan.window or longest
        if self.window > longest:
            raise SettingError(f"--window: this model hears at most {longest} s")
        if self.window < longest and not plan.transcripts:
            raise SettingError("--window: Whisper needs transcripts to get used to a shorter one")
        rate = _RATE_WITH_TEXT if plan.transcripts else _RATE_WITHOUT
        self.learning_rate = rate * _TINY_WIDTH / self.model.config.d_model
        self.kept = 0 if plan.transcripts else _KEPT_WITHOUT_TEXT
        self.normalise = "whisper" if judge.language == "en" else "basic"
        self._tokens = self.model.generation_config
        if getattr(self._tokens, "no_timestamps_token_id", None) is None:
            raise FormatError(
                "its generation_config.json is outdated; copy in that of its original"
            )
        self._end = judge.tokenizer.eos_token_id
        self._languages: dict[str, int] = getattr(self._tokens, "lang_to_id", None) or {}
        self._language = self._languages.get(f"<|{judge.language or 'en'}|>")

    def objection(self, text: str) -> str | None:
        room = self.model.config.max_target_positions - _LONGEST_PROMPT - 3
        return "with more text than Whisper can write" if len(self._encode(text)) > room else None

    def begin(self, speech: list[Utterance]) -> None:
        encoder, decoder = self.model.get_encoder(), self.model.get_decoder()
        if self.plan.transcripts and self._languages and not self.judge.language:
            self._language = self._language_of(speech[:_CLIPS_FOR_LANGUAGE])
        if self.window < self.judge.extractor.chunk_length:
            self._shorten(encoder)
        if not self.plan.transcripts:
            self._teacher = copy.deepcopy(encoder).requires_grad_(False)
        encoder.requires_grad_(True)
        decoder.requires_grad_(bool(self.plan.transcripts))
        # A corpus has few of the tokens, and the others would drift away from those.
        for table in (encoder.embed_positions, decoder.embed_positions, decoder.embed_tokens):
            table.requires_grad_(False)
        # As it comes, Whisper is forbidden to end before it has said something.
        forbidden = self._tokens.begin_suppress_tokens or []
        self._tokens.begin_suppress_tokens = [t for t in forbidden if t != self._end]

    def _language_of(self, speech: list[Utterance]) -> int:
        features = self._features([load_one(utterance)[1] for utterance in speech])
        found = collections.Counter(self.model.detect_language(features).tolist())
        ((language, votes),) = found.most_common(1)
        if votes < 0.75 * len(speech):
            raise SettingError("the language of the speech is not clear; give --language")
        return language

    def _shorten(self, encoder: Any) -> None:
        positions = round(self.window / _STAMP_SECONDS)
        table = encoder.embed_positions.weight.detach()[:positions].clone()
        encoder.embed_positions = torch.nn.Embedding.from_pretrained(table)
        self.model.config.max_source_positions = encoder.max_source_positions = positions
        extractor = self.judge.extractor
        extractor.chunk_length, extractor.n_samples = self.window, self.window * self.judge.rate
        extractor.nb_max_frames = extractor.n_samples // extractor.hop_length

    def _encode(self, text: str) -> list[int]:
        """Text that looks like one of Whisper's own tokens stays text."""
        plain = _as_written(text).replace("<|", "< |")
        return self.judge.tokenizer.encode(plain, add_special_tokens=False)

    def _features(self, clips: list[np.ndarray]) -> Any:
        with torch.autocast("cpu", enabled=False):  # the spectra need all their digits
            found = self.judge.extractor(clips, sampling_rate=self.judge.rate, return_tensors="pt")
        return found.input_features.to(self.judge.device)

    def _sequence(self, window: Window, language: int | None, stamped: bool) -> list[int]:
        """All that the decoder should write for a window, from its prompt to its end."""
        tokens = self._tokens
        task: list[Any] = [language, tokens.task_to_id["transcribe"]] if self._languages else []
        prompt = [tokens.decoder_start_token_id, *task]
        zero = tokens.no_timestamps_token_id + 1  # the stamps follow it
        body = [] if stamped else [tokens.no_timestamps_token_id]
        for text, start, end in window.turns:
            if words := self._encode(text):
                first, last = (zero + round(seconds / _STAMP_SECONDS) for seconds in (start, end))
                body += [first, *words, last] if stamped else words
        return [*prompt, *(body or [zero]), self._end][: self.model.config.max_target_positions]

    def _text_loss(self, encoded: Any, sequences: list[list[int]]) -> Any:
        """The mean over the sequences of each one's cross-entropy for a token."""
        rows = [torch.tensor(sequence, device=encoded.device) for sequence in sequences]
        tokens = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=_IGNORED)
        given, wanted = tokens[:, :-1].clamp(min=0), tokens[:, 1:].clone()
        # The prompt is the caller's choice, and so is whether there are time stamps.
        wanted[:, : _LONGEST_PROMPT - 1 if self._languages else 0] = _IGNORED
        wanted[wanted == self._tokens.no_timestamps_token_id] = _IGNORED
        logits = self.model(
            encoder_outputs=(encoded,), decoder_input_ids=given, use_cache=False
        ).logits
        each = functional.cross_entropy(
            logits.flatten(0, 1).float(), wanted.flatten(), reduction="none"
        ).view_as(wanted)
        return (each.sum(dim=1) / (wanted != _IGNORED).sum(dim=1)).mean()

    def _silence_loss(self, encoded: Any, window: Window, chance: int) -> Any:
        """A judge that is not told the language guesses any at all for noise."""
        others: list[Any] = sorted(self._languages.values()) or [None]
        prompts = [(self._language, False), (others[chance % len(others)], chance % 2 == 0)]
        sequences = [self._sequence(window, *prompt) for prompt in prompts]
        return self._text_loss(encoded.expand(len(sequences), -1, -1), sequences)

    def loss(self, windows: list[Window]) -> Any:
        encoded = self.model.get_encoder()(self._features([w.heard for w in windows]))[0]
        chances = [zlib.crc32(f"{len(w.heard)}".encode()) for w in windows]
        spoken = [n for n, window in enumerate(windows) if window.turns]
        total = sum(
            self._silence_loss(encoded[n : n + 1], window, chances[n])
            * (1 if self.plan.transcripts else _SILENCE_WEIGHT)
            for n, window in enumerate(windows)
            if not window.turns
        )
        if spoken and self.plan.transcripts:
            sequences = [
                self._sequence(windows[n], self._language, chances[n] % _STAMPED_ONE_IN == 0)
                for n in spoken
            ]
            total += len(spoken) * self._text_loss(encoded[spoken], sequences)
        elif spoken:
            wanted = self._teacher(self._features([windows[n].clean for n in spoken]))[0]
            total += len(spoken) * functional.l1_loss(encoded[spoken].float(), wanted.float())
        return total / len(windows)
