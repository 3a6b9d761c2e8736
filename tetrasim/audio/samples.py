"""Checks and conversions on arrays of samples."""

import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from tetrasim.core.errors import AudioError

MIN_RATE, MAX_RATE = 1000, 384_000
MAX_CHANNELS = 64
MAX_HOURS = 24
BLOCK_SAMPLES = 1 << 20  # over all channels

FULL_SCALE = np.float32(32768)
_MAX_PEAK = 16  # far over any float recording, far under any speech on the 16-bit scale
_LIVE_ABOVE = 0.01  # of the strongest channel's power
_INVERTED_BELOW = -0.5  # correlation with the strongest channel


def check_rate(rate: Any) -> int:
    """A sample rate as an int."""
    if not isinstance(rate, numbers.Real) or not MIN_RATE <= float(rate) <= MAX_RATE or rate % 1:
        raise AudioError(
            f"the sample rate must be a whole number from {MIN_RATE} to {MAX_RATE} Hz, not {rate!r}"
        )
    return int(float(rate))


def check_size(samples: int, channels: int, rate: int) -> None:
    """Refuse audio past the stated limits."""
    if not 1 <= channels <= MAX_CHANNELS:
        raise AudioError(f"{channels} channels; the limit is 1 to {MAX_CHANNELS}")
    if samples > MAX_HOURS * 3600 * rate:
        raise AudioError(f"longer than the limit of {MAX_HOURS} hours; split it")


def peak(x: np.ndarray) -> float:
    """The largest magnitude, or NaN if there is one."""
    return max(float(x.max()), -float(x.min())) if x.size else 0.0


def to_float(x: np.ndarray) -> np.ndarray:
    """Samples as float32, from int16 or from floats that are checked to be on the scale of 1."""
    if x.dtype == np.int16:
        return np.multiply(x, 1 / FULL_SCALE, dtype=np.float32)
    if x.dtype.kind != "f":
        raise AudioError(f"samples must be floats in ±1 or int16, not {x.dtype}")
    largest = peak(x)
    if not np.isfinite(largest):
        raise AudioError("the audio holds NaN or infinite samples")
    if largest > _MAX_PEAK:
        raise AudioError(
            f"samples reach {largest:.0f}, but full scale is 1; "
            "if they are on the 16-bit scale, divide them by 32768"
        )
    return x.astype(np.float32, copy=False)


def limit(x: np.ndarray) -> tuple[np.ndarray, int]:
    """The samples limited to ±1, and how many were beyond."""
    if peak(x) <= 1:
        return x, 0
    limited = np.clip(x, -1, 1)
    return limited, int(np.count_nonzero(limited != x))


def to_pcm(x: np.ndarray, length: int | None = None) -> np.ndarray:
    """Round to int16, limiting and never wrapping, with zeros added up to `length`."""
    pcm = np.zeros(length or len(x), np.int16)
    for start in range(0, len(x), BLOCK_SAMPLES):
        scaled = x[start : start + BLOCK_SAMPLES] * FULL_SCALE
        if peak(scaled) > FULL_SCALE - 1:
            np.clip(scaled, -FULL_SCALE, FULL_SCALE - 1, out=scaled)
        pcm[start : start + len(scaled)] = np.rint(scaled, out=scaled)
    return pcm


def mix_down(blocks: Callable[[], Iterable[np.ndarray]], channels: int) -> Iterator[np.ndarray]:
    """Mono blocks from blocks of shape (samples, channels), which are gone through twice.

    The result is the channels' mean, except that nearly silent channels do not count in the
    divisor and a channel wired in antiphase is turned over, so that speech keeps its level.
    """
    if channels == 1:
        yield from (block[:, 0] for block in blocks())
        return
    products = np.zeros((channels, channels))
    for block in blocks():
        products += block.T @ block
    power = products.diagonal()
    strongest = power.argmax()
    live = power >= _LIVE_ABOVE * power[strongest]
    inverted = live & (products[strongest] < _INVERTED_BELOW * np.sqrt(power * power[strongest]))
    inverted ^= inverted[live.argmax()]  # the first live channel keeps its polarity
    for block in blocks():
        mono = np.zeros(len(block), np.float32)
        for column, turn in zip(block.T, inverted, strict=True):
            (np.subtract if turn else np.add)(mono, column, out=mono)
        mono /= np.float32(live.sum())
        yield mono


def mono_blocks(audio: Any, rate: int) -> Iterator[np.ndarray]:
    """Check an array of shape (samples,), (samples, channels) or (channels, samples)."""
    x = np.asarray(audio)
    if x.ndim not in (1, 2):
        raise AudioError(f"audio must have one or two dimensions, not the shape {x.shape}")
    if x.ndim == 1:
        x = x[:, None]
    elif 0 < len(x) < x.shape[1] > 2:
        x = x.T
    check_size(len(x), x.shape[1], rate)
    size = BLOCK_SAMPLES // x.shape[1]
    return mix_down(lambda: (to_float(x[i : i + size]) for i in range(0, len(x), size)), x.shape[1])
