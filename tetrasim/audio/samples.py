"""Checks and conversions on arrays of samples."""

import math
import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tetrasim.errors import AudioError

Samples: TypeAlias = NDArray[np.float32]

MIN_RATE, MAX_RATE = 1000, 384_000
MAX_CHANNELS = 64
MAX_HOURS = 24
BLOCK_SAMPLES = 1 << 17  # over all channels; few enough to stay in the cache

FULL_SCALE = np.float32(32768)
_MAX_PEAK = 16  # far over any float recording, far under any speech on the 16-bit scale
_LIVE_ABOVE = 0.01  # of the strongest channel's power
_INVERTED_BELOW = -0.5  # correlation with the strongest channel


def check_rate(rate: Any) -> int:
    """A sample rate as an int."""
    if (
        not isinstance(rate, int | numbers.Real)
        or not MIN_RATE <= float(rate) <= MAX_RATE
        or rate % 1
    ):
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


def in_blocks(x: np.ndarray) -> list[np.ndarray]:
    """Views that cover (samples,) or (samples, channels), each of at most `BLOCK_SAMPLES`."""
    if x.size <= BLOCK_SAMPLES:
        return [x]
    size = BLOCK_SAMPLES * len(x) // x.size
    return [x[start : start + size] for start in range(0, len(x), size)]


def peak(x: np.ndarray) -> float:
    """The largest magnitude, or NaN if there is one."""
    x = x.ravel("K")  # argmax and argmin cost a short call half as much as max and min
    return max(float(x[x.argmax()]), -float(x[x.argmin()])) if x.size else 0.0


def to_float(x: np.ndarray) -> np.ndarray:
    """Samples as float32, from int16 or from floats that are checked to be on the scale of 1."""
    if x.dtype == np.int16:
        return np.multiply(x, 1 / FULL_SCALE, dtype=np.float32)
    if x.dtype.kind != "f":
        raise AudioError(f"samples must be floats in ±1 or int16, not {x.dtype}")
    largest = peak(x)
    if not math.isfinite(largest):
        raise AudioError("the audio holds NaN or infinite samples")
    if largest > _MAX_PEAK:
        raise AudioError(
            f"samples reach {largest:.0f}, but full scale is 1; "
            "if they are on the 16-bit scale, divide them by 32768"
        )
    return x.astype(np.float32, copy=False)


def limit(x: np.ndarray) -> int:
    """Limit samples to ±1 in place, and return how many were beyond."""
    beyond = 0
    for block in in_blocks(x):
        if peak(block) > 1:
            beyond += int(np.count_nonzero(abs(block) > 1))
            block.clip(-1, 1, out=block)
    return beyond


def to_pcm(x: np.ndarray, length: int | None = None) -> np.ndarray:
    """Round to int16, limiting and never wrapping, with zeros added up to `length`."""
    pcm = np.zeros(length or len(x), np.int16)
    for start in range(0, len(x), BLOCK_SAMPLES):
        scaled = x[start : start + BLOCK_SAMPLES] * FULL_SCALE
        if peak(scaled) > FULL_SCALE - 1:
            np.clip(scaled, -FULL_SCALE, FULL_SCALE - 1, out=scaled)
        pcm[start : start + len(scaled)] = np.rint(scaled, out=scaled)
    return pcm


def mixed_blocks(blocks: Callable[[], Iterable[np.ndarray]], channels: int) -> Iterator[np.ndarray]:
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


class MonoBlocks(Protocol):
    """Float32 mono audio that can be gone through block by block, more than once."""

    rate: int
    expected_samples: int  # as far as is known beforehand, or else 0

    def __iter__(self) -> Iterator[np.ndarray]: ...


def time_is_last(shape: tuple[int, ...]) -> bool:
    """Whether two dimensions are (channels, samples), as opposed to (samples, channels)."""
    return 0 < shape[0] < shape[1] > 2


class ArrayBlocks:
    """A user's array of shape (samples,), (samples, channels) or (channels, samples), checked.

    More than two channels could as well be a batch of clips, and are refused unless `any_channels`.
    """

    def __init__(self, audio: Any, rate: Any, *, any_channels: bool = False) -> None:
        x = np.asarray(audio)
        if x.ndim not in (1, 2):
            raise AudioError(f"audio must have one or two dimensions, not the shape {x.shape}")
        if x.ndim == 2 and time_is_last(x.shape):
            x = x.T
        self._x, self.rate, self.expected_samples = x, check_rate(rate), len(x)
        channels = x.shape[1] if x.ndim == 2 else 1
        check_size(len(x), channels, self.rate)
        if channels > 2 and not any_channels:
            raise AudioError(
                f"the shape {np.shape(audio)} could be {channels} clips or {channels} channels; "
                "give clips one at a time, or one recording through tetrasim.mix_down"
            )

    def _checked(self) -> Iterator[np.ndarray]:
        return map(to_float, in_blocks(self._x))

    def __iter__(self) -> Iterator[np.ndarray]:
        if self._x.ndim == 1:
            return self._checked()
        return mixed_blocks(self._checked, self._x.shape[1])


def mix_down(audio: ArrayLike) -> Samples:
    """One recording's channels as float32 mono, mixed as those of a file are.

    Args:
        audio: Floats in ±1 or int16, with time along the longer axis.

    >>> mix_down(np.full((6, 100), 0.5)).shape
    (100,)
    """
    return np.concatenate(list(ArrayBlocks(audio, MAX_RATE, any_channels=True)))
