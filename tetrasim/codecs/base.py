"""The interface of every codec."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from tetrasim.audio.concealment import conceal
from tetrasim.errors import AudioError
from tetrasim.numerics.arrays import runs


class Codec(ABC):
    """An encoder and its decoder. Each call starts from the initial state and keeps none."""

    # Raise this with any change that alters the output, so that no corpus mixes old and new.
    algorithm: ClassVar[int] = 1
    options: ClassVar[tuple[str, ...]] = ()  # the keywords that the constructor takes
    rate = 8000
    frame_samples = 160
    frame_bytes: int  # the length of a row of frames
    frame_bits = 0  # those that `flip` can reach, if the codec has it
    delay = 0  # samples from the encoder's input to the decoder's output

    def __init__(self, name: str) -> None:
        self.name = name

    def encode(self, pcm: np.ndarray) -> np.ndarray:
        """Encode int16 mono samples to one row a frame. Zeros fill up a last, partial frame."""
        if pcm.dtype != np.int16 or pcm.ndim != 1:
            raise AudioError(f"a codec takes int16 mono, not {pcm.dtype} of shape {pcm.shape}")
        if not len(pcm):
            return np.zeros((0, self.frame_bytes), np.uint8)
        if missing := -len(pcm) % self.frame_samples:
            pcm = np.pad(pcm, (0, missing))
        return self._encode(np.require(pcm, requirements=["C", "W"]))

    def decode(self, frames: np.ndarray, lost: np.ndarray | None = None) -> np.ndarray:
        """Decode to int16 samples, `delay` late. Frames flagged in `lost` are concealed."""
        frames = np.require(frames, np.uint8, ["C", "W"])
        lost = np.zeros(len(frames), bool) if lost is None else np.require(lost, bool, ["C", "W"])
        if frames.shape[1:] != (self.frame_bytes,) or lost.shape != frames.shape[:1]:
            raise AudioError(
                f"{self.name} takes rows of {self.frame_bytes} bytes and one flag for each, "
                f"not the shapes {frames.shape} and {lost.shape}"
            )
        return self._decode(frames, lost) if len(frames) else np.zeros(0, np.int16)

    def flip(self, frames: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """The frames with the bits inverted that are true in `errors` (frames, `frame_bits`)."""
        raise NotImplementedError

    def fingerprint(self) -> str:
        """Changes whenever something besides the settings would change the output."""
        return ""

    @abstractmethod
    def _encode(self, pcm: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _decode(self, frames: np.ndarray, lost: np.ndarray) -> np.ndarray: ...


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
