"""The interface of every codec."""

import functools
import inspect
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, get_type_hints

import numpy as np

from tetrasim.audio.concealment import conceal
from tetrasim.errors import AudioError, CodecError
from tetrasim.numerics.arrays import runs, writable


class Option(NamedTuple):
    """A field that a codec adds to its stage."""

    kind: Any
    required: bool


@functools.cache
def _options_of(constructor: Any) -> dict[str, Option]:
    kinds = get_type_hints(constructor, include_extras=True)
    _self, _name, *others = inspect.signature(constructor).parameters.values()
    named = (p for p in others if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return {p.name: Option(kinds.get(p.name, Any), p.default is p.empty) for p in named}


class Codec(ABC):
    """An encoder and its decoder. Each call starts from the initial state and keeps none.

    A subclass sets the attributes, and defines `_encode` and `_decode`. Its constructor takes the
    name and then its options, which by their annotations become fields of the `codec` stage.

    Attributes:
        algorithm: Raise it with any change to the output, so that no corpus mixes old and new.
        rate: The sample rate, in Hz.
        frame_samples: The samples in a frame.
        frame_bytes: The length of a row of frames.
        frame_bits: How many bits of a frame a `bit-errors` link can hit, or 0 for none.
        delay: The samples from the encoder's input to the decoder's output.

    >>> from tetrasim import open_codec
    >>> codec = open_codec("g711-alaw")
    >>> codec.decode(codec.encode(np.full(160, 1000, np.int16)))[:2].tolist()
    [1008, 1008]
    """

    algorithm: ClassVar[int] = 1
    rate: int = 8000
    frame_samples: int = 160
    frame_bytes: int
    frame_bits: int = 0
    delay: int = 0

    def __init__(self, name: str) -> None:
        self.name = name

    @classmethod
    def options(cls) -> dict[str, Option]:
        """What the constructor takes after the name."""
        return _options_of(cls.__init__)

    def _whole_frames(self, pcm: np.ndarray) -> np.ndarray:
        if pcm.dtype != np.int16 or pcm.ndim != 1:
            raise AudioError(f"a codec takes int16 mono, not {pcm.dtype} of shape {pcm.shape}")
        if missing := -len(pcm) % self.frame_samples:
            pcm = np.pad(pcm, (0, missing))
        return writable(pcm, np.int16)

    def encode(self, pcm: np.ndarray) -> np.ndarray:
        """Encode int16 mono samples to one row a frame. Zeros fill up a last, partial frame."""
        pcm = self._whole_frames(pcm)
        if not len(pcm):
            return np.zeros((0, self.frame_bytes), np.uint8)
        frames = self._encode(pcm)
        shape = len(pcm) // self.frame_samples, self.frame_bytes
        return self._checked("encoder", frames, np.uint8, shape)

    def decode(self, frames: np.ndarray, lost: np.ndarray | None = None) -> np.ndarray:
        """Decode to int16 samples, `delay` late. Frames flagged in `lost` are concealed."""
        frames = writable(frames, np.uint8)
        lost = np.zeros(len(frames), bool) if lost is None else writable(lost, bool)
        if frames.shape[1:] != (self.frame_bytes,) or lost.shape != frames.shape[:1]:
            raise AudioError(
                f"{self.name} takes rows of {self.frame_bytes} bytes and one flag for each, "
                f"not the shapes {frames.shape} and {lost.shape}"
            )
        if not len(frames):
            return np.zeros(0, np.int16)
        pcm = self._decode(frames, lost)
        return self._checked("decoder", pcm, np.int16, (len(frames) * self.frame_samples,))

    def round_trip(self, pcm: np.ndarray) -> np.ndarray:
        """What `decode` makes of what `encode` gives. Our TETRA codec has a faster way to that."""
        pcm = self._whole_frames(pcm)
        return self._checked("decoder", self._round_trip(pcm), np.int16, pcm.shape)

    def _round_trip(self, pcm: np.ndarray) -> np.ndarray:
        return self.decode(self.encode(pcm))

    def _checked(self, half: str, y: Any, kind: type, shape: tuple[int, ...]) -> np.ndarray:
        if isinstance(y, np.ndarray) and y.dtype == kind and y.shape == shape:
            return y
        found = f"{y.dtype} of shape {y.shape}" if isinstance(y, np.ndarray) else type(y).__name__
        raise CodecError(
            f"the {half} of {self.name} returned {found}, not {kind.__name__} of shape {shape}"
        )

    def flip(self, frames: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """The frames with the bits inverted that are true in `errors` (frames, `frame_bits`).

        Unless a codec says otherwise, its bits fill each row from the top of the first byte.
        """
        damaged, packed = frames.copy(), np.packbits(errors, axis=1)
        damaged[:, : packed.shape[1]] ^= packed
        return damaged

    def fingerprint(self) -> str:
        """Changes whenever something besides the settings would change the output."""
        return ""

    @abstractmethod
    def _encode(self, pcm: np.ndarray) -> np.ndarray:
        """From int16 samples of whole frames to uint8 of shape (frames, `frame_bytes`)."""

    @abstractmethod
    def _decode(self, frames: np.ndarray, lost: np.ndarray) -> np.ndarray:
        """From those rows, and a flag for each that was lost, to int16 samples of whole frames."""


class UnconcealedCodec(Codec):
    """A codec whose decoder cannot be told of a loss.

    The decoder is given the last frame that arrived, and `conceal` replaces what it makes of that.
    """

    def _decode(self, frames: np.ndarray, lost: np.ndarray) -> np.ndarray:
        if not lost.any():
            return self._decode_all(frames)
        silence = self._encode(np.zeros(self.frame_samples, np.int16))  # until one has arrived
        latest = np.maximum.accumulate(np.where(lost, -1, np.arange(len(frames))))
        pcm = self._decode_all(np.concatenate([frames, silence])[latest])
        conceal(pcm, runs(lost) * self.frame_samples, self.rate)
        return pcm

    @abstractmethod
    def _decode_all(self, frames: np.ndarray) -> np.ndarray: ...
