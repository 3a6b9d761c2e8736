"""Measuring level. Decibels are relative to full scale: a square wave of ±1 has 0 dB."""

import math

import numpy as np

from tetrasim.core.jit import kernel
from tetrasim.core.vectors import address, fill, load, store, where

# ITU-T P.56, method B.
_TIME_CONSTANT_SECONDS = 0.03
_HANGOVER_SECONDS = 0.2
_MARGIN_DB = 15.9
_STEPS = 32  # more than its 15, for float audio quieter or louder than 16 bits can hold
_THRESHOLDS = (2.0 ** np.arange(-27, _STEPS - 27)).astype(np.float32)
_EXACT_COUNT = 1 << 20  # float32 counts this far without rounding


def amplitude(db: float) -> float:
    """A level in dB as a factor on samples."""
    return 10 ** (db / 20)


def level_db(x: np.ndarray) -> float:
    """The rms level, or minus infinity for silence."""
    energy = _energy(np.ascontiguousarray(x, np.float32))
    return 10 * math.log10(energy / len(x)) if energy else -math.inf


@kernel
def _energy(x: np.ndarray) -> float:
    sum_0 = sum_1 = sum_2 = sum_3 = 0.0  # four, so that no addition waits for the one before
    for n in range(0, len(x) - 3, 4):
        sum_0 += np.float64(x[n]) ** 2
        sum_1 += np.float64(x[n + 1]) ** 2
        sum_2 += np.float64(x[n + 2]) ** 2
        sum_3 += np.float64(x[n + 3]) ** 2
    for n in range(len(x) - len(x) % 4, len(x)):
        sum_0 += np.float64(x[n]) ** 2
    return sum_0 + sum_1 + sum_2 + sum_3


@kernel
def _count_active(x: np.ndarray, decay: float, hangover: int, counts: np.ndarray) -> None:
    """For each threshold, the samples at which the envelope is above it or was so lately."""
    thresholds = load(address(_THRESHOLDS), _STEPS)
    until = fill(-1, _STEPS)  # the last sample that each threshold's hangover covers
    smooth = envelope = 0.0
    for part in range(len(counts)):
        active = fill(0, _STEPS)
        samples = address(x) + part * _EXACT_COUNT
        for n in range(min(_EXACT_COUNT, len(x) - part * _EXACT_COUNT)):
            smooth = decay * smooth + ((1 - decay) * abs(samples[n]) + 1e-20)  # never denormal
            envelope = decay * envelope + (1 - decay) * smooth
            now = fill(n, _STEPS)
            until = where(thresholds <= envelope, now + hangover, until)
            active += where(now <= until, 1, 0)
        until -= _EXACT_COUNT
        store(address(counts) + part * _STEPS, active)


def active_level_db(x: np.ndarray, rate: int) -> float:
    """The active speech level of ITU-T P.56: the level with pauses left out.

    It is the level at that threshold of activity which lies 15.9 dB below it. Audio too short
    or sparse to have one gets its rms level.
    """
    overall = level_db(x)
    counts = np.empty((-(-len(x) // _EXACT_COUNT), _STEPS), np.float32)
    decay = math.exp(-1 / (_TIME_CONSTANT_SECONDS * rate))
    _count_active(
        np.ascontiguousarray(x, np.float32), decay, round(_HANGOVER_SECONDS * rate), counts
    )
    before = None
    for threshold, active in zip(_THRESHOLDS.tolist(), counts.sum(0, float).tolist(), strict=True):
        if not active or overall == -math.inf:
            break
        level = overall + 10 * math.log10(len(x) / active)
        excess = level - 20 * math.log10(threshold) - _MARGIN_DB
        if excess <= 0 and before:
            return level + (before[0] - level) * excess / (excess - before[1])
        before = (level, excess) if excess > 0 else None
    return overall
