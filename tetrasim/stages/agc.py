"""The `agc` stage: automatic gain control that follows speech, and holds in pauses."""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta

from tetrasim.audio.bands import FRAME_MS, LEAST_POWER, frame_hop, power_db
from tetrasim.audio.levels import modulate
from tetrasim.numerics.arrays import padded, round_up
from tetrasim.numerics.jit import kernel
from tetrasim.numerics.running import running_mean, running_minimum, share_of
from tetrasim.stages.base import Context, Gain, Level, Milliseconds, Share, Stage

Speed = Annotated[float, Meta(ge=0, le=10_000)]

_FLOOR_FRAMES = 1500 // FRAME_MS  # the background is the least level in this long
_FLOOR_SHARE = share_of(FRAME_MS, 40)
_GATE_WIDTH_DB = 8  # from surely a pause to surely speech
_MOST_CREST_DB = 20


def frame_power(x: np.ndarray, rate: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean power around every hop, and how many dB the peak there lies above it."""
    hop = frame_hop(rate)
    squares = np.square(padded(x, hop, round_up(len(x), hop) + 2 * hop)).reshape(-1, hop)
    means, peaks = squares.mean(axis=1), squares.max(axis=1)
    power = 0.5 * (means[:-1] + means[1:]) + LEAST_POWER
    crest_db = power_db(np.maximum(peaks[:-1], peaks[1:]) / power)
    return power, crest_db.clip(0, _MOST_CREST_DB)


@kernel
def _follow_speech(
    power: np.ndarray, speech: np.ndarray, attack: float, release: float, levels: np.ndarray
) -> None:
    """A mean of the power, in which each frame counts as far as it is speech. Zero before any."""
    weighted = weight = 0.0
    for t in range(len(power)):
        share = speech[t] * (attack if power[t] * weight > weighted else release)
        weighted += share * (power[t] - weighted)
        weight += share * (1 - weight)
        levels[t] = weighted / (weight + 1e-30)


@kernel
def _slew(gains: np.ndarray, speech: np.ndarray, gain: float, rise: float, fall: float) -> None:
    """Replace the wanted gains by one that moves toward them, and rises only during speech."""
    for t in range(len(gains)):
        gain += min(max(gains[t] - gain, -fall), rise * speech[t])
        gains[t] = gain


class Agc(Stage, frozen=True, kw_only=True):
    """Bring speech toward `target_db` with up to `max_gain_db`, and hold the gain in pauses.

    The manual's page on channels explains the other fields.
    """

    target_db: Level = -24
    max_gain_db: Gain = 18
    strength: Share = 1
    # The level of the speech.
    speech_above_db: Annotated[float, Meta(ge=-40, le=60)] = 6
    attack_ms: Milliseconds = 1500
    release_ms: Milliseconds = 1500
    peak: Share = 0
    # How the gain moves.
    rise_db_per_s: Speed = 12
    fall_db_per_s: Speed = 40
    start_gain_db: Gain = 0
    wait_ms: Milliseconds = 0
    hold_ms: Milliseconds = 0
    lookahead_ms: Milliseconds = 0
    smoothing_ms: Milliseconds = 0

    def apply(self, x: np.ndarray, context: Context) -> np.ndarray:
        gains_db = self.gains_db(*frame_power(x, context.rate))
        modulate(x, np.exp(gains_db * np.float32(math.log(10) / 20)), frame_hop(context.rate))
        return x

    def gains_db(self, power: np.ndarray, crest_db: np.ndarray) -> np.ndarray:
        """The gain for each frame, from what `frame_power` gives."""
        level_db = power_db(power)
        floor_db = running_minimum(running_mean(level_db, _FLOOR_SHARE), _FLOOR_FRAMES)
        speech = ((level_db - floor_db - self.speech_above_db) / _GATE_WIDTH_DB + 0.5).clip(0, 1)
        detected = power * np.exp(crest_db * np.float32(self.peak * math.log(10) / 10))
        attack, release = (share_of(FRAME_MS, ms) for ms in (self.attack_ms, self.release_ms))
        _follow_speech(detected, speech, attack, release, levels := np.empty_like(detected))

        gains = np.minimum(self.strength * (self.target_db - power_db(levels)), self.max_gain_db)
        start_db = float(min(self.start_gain_db, self.max_gain_db))
        gains[levels == 0] = start_db
        held, ahead = (round(ms / FRAME_MS) for ms in (self.hold_ms, self.lookahead_ms))
        gains = running_minimum(gains, held, ahead, outside=start_db)
        gains[: round(self.wait_ms / FRAME_MS)] = start_db
        rise, fall = (speed * FRAME_MS / 1000 for speed in (self.rise_db_per_s, self.fall_db_per_s))
        _slew(gains, speech, start_db, rise, fall)
        return self._smoothed(gains)

    def _smoothed(self, gains: np.ndarray) -> np.ndarray:
        """By a bell that reaches `smoothing_ms` to either side."""
        if not (reach := int(self.smoothing_ms / FRAME_MS)):
            return gains
        bell = np.exp(-0.5 * (3 * FRAME_MS / self.smoothing_ms * np.arange(-reach, reach + 1)) ** 2)
        extended = np.concatenate([gains[:1].repeat(reach), gains, gains[-1:].repeat(reach)])
        return np.convolve(extended, bell / bell.sum(), "valid").astype(np.float32)
