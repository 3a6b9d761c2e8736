"""What a model hears in one step: transmissions back to back, clean and through the channel."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tetrasim.audio.filters import apply_fir, design
from tetrasim.audio.levels import amplitude, level_db
from tetrasim.audio.noises import GENERATORS, hiss, wander
from tetrasim.audio.resampling import resample
from tetrasim.channel import Channel
from tetrasim.corpus.listing import Utterance
from tetrasim.corpus.shelf import load_one
from tetrasim.numerics.arrays import fit_length
from tetrasim.numerics.seeds import Seeds

_SPEEDS = 0.85, 1.15  # they shift the pitch and the formants too, which makes new talkers
_RATE_STEP = 100  # Hz; rates with a large common divisor are resampled quickly
_GAIN_DB = 6  # at most, either way, before the channel
_CLEAN_SHARE = 0.1  # of the transmissions, so that the model keeps its ear for clean speech
_EMPTY_SHARE = 0.05  # of the transmissions in a window with speech
_SHORT_SHARE = 0.25  # of the windows, which end early as a lone utterance does
_TRIES = 8  # to find one more utterance that fits
EMPTY_ONE_IN = 10  # windows have no speech at all

_EMPTY_SECONDS, _EMPTY_DB = (0.5, 8), (-65, -15)
_COLOUR_HZ, _COLOUR_DB = (0, 150, 400, 900, 1800, 3200, 6000), 7
_SWELL_SECONDS, _MOST_SWELL = (0.005, 2), 1.2


class Turn(NamedTuple):
    """Words, and when they are said in a window, in seconds."""

    text: str
    start: float
    end: float


class Window(NamedTuple):
    """The same stretch twice, sample for sample. Without `turns`, nobody speaks."""

    clean: np.ndarray
    heard: np.ndarray
    turns: list[Turn]


def surroundings(count: int, rate: int, rng: np.random.Generator) -> np.ndarray:
    """What an open microphone might hear: generated noises, coloured and swelling at random."""
    times, y = np.arange(count) / rate, np.zeros(count, np.float32)
    for _ in range(rng.integers(1, 4)):
        generate = hiss if rng.random() < 0.4 else rng.choice(np.array([*GENERATORS.values()]))
        gains_db = np.cumsum(rng.normal(-1, _COLOUR_DB, len(_COLOUR_HZ))).round().tolist()
        colour = design(tuple(zip(_COLOUR_HZ, gains_db, strict=True)), rate)
        part = apply_fir(generate(count, rate, rng), colour)
        pace = np.exp(rng.uniform(*np.log(_SWELL_SECONDS)))
        part *= np.exp(rng.uniform(0, _MOST_SWELL) * wander(times, pace, rng))
        y += part * amplitude(rng.uniform(-15, 0) - level_db(part))
    return (y * amplitude(rng.uniform(*_EMPTY_DB) - level_db(y))).clip(-1, 1).astype(np.float32)


@dataclass
class Windows:
    """Window number n depends only on n and the seed, so a resumed run goes on as it would have."""

    utterances: list[Utterance]
    channel: Channel
    rate: int
    seconds: float
    seed: int

    def _through(self, x: np.ndarray, key: str, rng: np.random.Generator) -> np.ndarray:
        if rng.random() < _CLEAN_SHARE:
            return x
        sent = x * np.float32(amplitude(rng.uniform(-_GAIN_DB, _GAIN_DB)))
        sent /= max(1, np.abs(sent).max())
        heard = self.channel.at_rate(self.rate)(sent, self.rate, seed=self.seed, key=key)
        return fit_length(heard, len(x))

    def _empty(self, room: int, key: str, rng: np.random.Generator) -> Window:
        count = min(room, round(rng.uniform(*_EMPTY_SECONDS) * self.rate))
        heard = self._through(surroundings(count, self.rate, rng), key, rng)
        return Window(np.zeros(count, np.float32), heard, [])

    def _spoken(self, room: int, key: str, rng: np.random.Generator, first: bool) -> Window | None:
        for _ in range(_TRIES):
            utterance = self.utterances[rng.integers(len(self.utterances))]
            as_if = round(rng.uniform(*_SPEEDS) * self.rate / _RATE_STEP) * _RATE_STEP
            fits = (utterance.duration or 0) * self.rate**2 / as_if < room - 1
            if fits or first:  # at its own speed, every utterance fits an empty window
                x = resample(load_one(utterance)[1], as_if if fits else self.rate, self.rate)
                turn = Turn(utterance.text, 0, len(x) / self.rate)
                return Window(x, self._through(x, key, rng), [turn])
        return None

    def __getitem__(self, number: int) -> Window:
        rng = Seeds(self.seed, f"window {number}").generator("adapt")
        room = round(self.seconds * self.rate)
        if number % EMPTY_ONE_IN == EMPTY_ONE_IN - 1:
            return self._empty(room, f"{number}", rng)
        enough = room * (rng.random() if rng.random() < _SHORT_SHARE else 1)
        parts: list[Window] = []
        filled = 0
        while not parts or filled < enough - _EMPTY_SECONDS[0] * self.rate:
            key = f"{number} {len(parts)}"
            if parts and rng.random() < _EMPTY_SHARE:
                part: Window | None = self._empty((room - filled + 1) // 2, key, rng)
            else:
                part = self._spoken(room - filled, key, rng, first=not parts)
            if part is None:
                break
            parts.append(part)
            filled += len(part.clean)
        return joined(parts, self.rate)


def joined(parts: list[Window], rate: int) -> Window:
    """One after the other."""
    starts = np.cumsum([0, *(len(part.clean) for part in parts[:-1])]) / rate
    turns = [
        Turn(text, start + begin, start + end)
        for part, start in zip(parts, starts.tolist(), strict=True)
        for text, begin, end in part.turns
    ]
    clean, heard = (
        np.concatenate(side) for side in zip(*(part[:2] for part in parts), strict=True)
    )
    return Window(clean, heard, turns)
