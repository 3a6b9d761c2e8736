"""Measuring and changing level. Decibels are relative to full scale: a square wave of ±1 has 0 dB."""

import math
from typing import TypeVar

import numpy as np

from tetrasim.numerics.arrays import frame_view
from tetrasim.numerics.jit import kernel
from tetrasim.numerics.vectors import LANES, address, fill, load, store, total, where, zeros

Decibels = TypeVar("Decibels", float, np.ndarray)

# ITU-T P.56, method B.
_TIME_CONSTANT_SECONDS = 0.03
_HANGOVER_SECONDS = 0.2
_MARGIN_DB = 15.9
_STEPS = 32  # more than its 15, for float audio quieter or louder than 16 bits can hold
_THRESHOLDS = (2.0 ** np.arange(-27, _STEPS - 27)).astype(np.float32)
_STEP_SECONDS = 0.002  # the envelope is slow, so it is followed in steps and not sample by sample
_EXACT_COUNT = 1 << 20  # steps; float32 counts this far without rounding
_NEGLIGIBLE_DC = 0.025  # of the power, which is 0.1 dB
# Assumed: what is this faint, and has no frame that far above its usual level, is not speech.
_FAINT_DB, _LEAST_RISE_DB, _FRAME_SECONDS = -55, 10, 0.032
_RUN = 256
_RAMP = np.arange(8, dtype=np.float32)


def amplitude(db: Decibels) -> Decibels:
    """A level in dB as a factor on samples."""
    return 10 ** (db / 20)


def level_db(x: np.ndarray, count: int | None = None) -> float:
    """The rms level, or minus infinity for silence. With `count`, of `x` repeated to that length."""
    x = np.ascontiguousarray(x, np.float32)
    energy, count = _sums(x)[1], count or len(x)
    if count > len(x):
        energy = count // len(x) * energy + _sums(x[: count % len(x)])[1]
    return _mean_db(energy, count)


def _mean_db(energy: float, count: int) -> float:
    return 10 * math.log10(energy / count) if energy else -math.inf


def without_dc(x: np.ndarray) -> tuple[np.ndarray, float]:
    """Float32 samples less their mean, if that adds to their level at all, and their rms level."""
    x = np.ascontiguousarray(x, np.float32)
    amount, energy = _sums(x)
    if amount**2 <= _NEGLIGIBLE_DC * energy * len(x):
        return x, _mean_db(energy, len(x))
    x = x - np.float32(x.mean(dtype=float))
    return x, level_db(x)


@kernel
def _sums(x: np.ndarray) -> tuple[float, float]:
    """Of the samples, and of their squares."""
    amount, energy, whole = 0.0, 0.0, len(x) - len(x) % _RUN
    for start in range(0, whole, _RUN):  # short sums in float32, and their total in float64
        plain, squares = fill(0, 64), fill(0, 64)
        for n in range(start, start + _RUN, 64):
            samples = load(address(x) + n, 64)
            plain += samples
            squares += samples * samples
        amount += total(plain)
        energy += total(squares)
    for n in range(whole, len(x)):
        amount += x[n]
        energy += x[n] * x[n]
    return amount, energy


@kernel
def _active_level(x: np.ndarray, every: int, decay: float, hangover: int, overall: float) -> float:
    # For each threshold, count the steps at which the envelope is above it or was so lately.
    thresholds, counts = load(address(_THRESHOLDS), _STEPS), zeros(_STEPS)
    since, active = fill(hangover + 1, _STEPS), fill(0, _STEPS)
    smooth = envelope = 0.0
    for step in range(len(x) // every):
        rectified = fill(0, LANES)
        for n in range(step * every, (step + 1) * every, LANES):
            rectified += abs(load(address(x) + n, LANES))
        smooth = decay * smooth + ((1 - decay) / every * total(rectified) + 1e-20)  # never denormal
        envelope = decay * envelope + (1 - decay) * smooth
        since = where(thresholds <= envelope, 0, since + 1)
        active += where(since <= hangover, every, 0)
        if step % _EXACT_COUNT == 0:
            store(counts, load(counts, _STEPS) + active)
            active = fill(0, _STEPS)
    store(counts, load(counts, _STEPS) + active)

    level_before = excess_before = 0.0
    for k in range(_STEPS):
        if counts[k] == 0:
            break
        level = overall + 10 * math.log10(len(x) / counts[k])
        excess = level - 20 * math.log10(_THRESHOLDS[k]) - _MARGIN_DB
        if excess <= 0 < excess_before:
            return level + (level_before - level) * excess / (excess - excess_before)
        level_before, excess_before = level, excess
    return overall


def active_level_db(x: np.ndarray, rate: int) -> float:
    """The active speech level of ITU-T P.56: the level with pauses, and any DC, left out.

    It is the level at that threshold of activity which lies 15.9 dB below it. Audio too short
    or sparse to have one gets its rms level.
    """
    x, overall = without_dc(x)
    every = LANES * math.ceil(_STEP_SECONDS * rate / LANES)
    decay = math.exp(-every / (_TIME_CONSTANT_SECONDS * rate))
    return _active_level(x, every, decay, round(_HANGOVER_SECONDS * rate / every), overall)


def speech_level_db(x: np.ndarray, rate: int) -> float | None:
    """The active level, or None for silence and for faint, steady sound such as dither."""
    level = active_level_db(x, rate)
    if level > _FAINT_DB:
        return level
    size = min(len(x), round(_FRAME_SECONDS * rate))
    frames = frame_view(without_dc(x)[0], size, size)
    power = np.einsum("ij,ij->i", frames, frames, dtype=float)
    power = power[power > 0]  # digital silence around dither is no contrast
    rises = len(power) and power.max() > np.percentile(power, 25) * 10 ** (_LEAST_RISE_DB / 10)
    return level if rises else None


@kernel
def modulate(x: np.ndarray, gains: np.ndarray, every: int) -> None:
    """Multiply by a gain that is given `every` so many samples, a multiple of 8, and straight between."""
    ramp, whole = load(address(_RAMP), 8), len(x) - len(x) % 8
    point, since, share = 0, 0, np.float32(1 / every)
    for n in range(0, whole, 8):
        gain, following = address(gains)[point], address(gains)[point + 1]
        slope = (following - gain) * share
        store(address(x) + n, (gain + slope * (ramp + since)) * load(address(x) + n, 8))
        point, since = (point + 1, 0) if since + 8 == every else (point, since + 8)
    for n in range(whole, len(x)):
        x[n] *= gains[n // every]


@kernel
def mix_in(x: np.ndarray, sound: np.ndarray, gain: float) -> None:
    """Add `gain` times a sound, which is repeated if it is the shorter."""
    for start in range(0, len(x), len(sound)):
        target = address(x) + start
        for n in range(min(len(sound), len(x) - start)):
            target[n] += np.float32(gain) * sound[n]
