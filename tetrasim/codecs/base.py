"""The interface of every codec."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from tetrasim.core.errors import AudioError


class Codec(ABC):
    """An encoder and its decoder. Each call starts from the initial state and keeps none."""

    options: ClassVar[tuple[str, ...]] = ()  # the keywords that the constructor takes
    rate = 8000
    frame_samples = 160
    delay = 0  # samples from the encoder's input to the decoder's output

    def __init__(self, name: str) -> None:
        self.name = name

    def encode(self, pcm: np.ndarray) -> np.ndarray:
        """Encode int16 mono samples to one row a frame. Zeros fill up a last, partial frame."""
        if pcm.dtype != np.int16 or pcm.ndim != 1:
            raise AudioError(f"a codec takes int16 mono, not {pcm.dtype} of shape {pcm.shape}")
        if missing := -len(pcm) % self.frame_samples:
            pcm = np.pad(pcm, (0, missing))
        return self._encode(np.require(pcm, requirements=["C", "W"]))

    def decode(self, frames: np.ndarray, lost: np.ndarray | None = None) -> np.ndarray:
        """Decode to int16 samples, `delay` late. Frames flagged in `lost` are concealed."""
        lost = np.zeros(len(frames), bool) if lost is None else np.require(lost, bool, ["C", "W"])
        if lost.shape != (len(frames),):
            raise AudioError(f"{len(frames)} frames, but flags of shape {lost.shape}")
        return self._decode(frames, lost)

    def fingerprint(self) -> str:
        """Changes whenever something besides the settings would change the output."""
        return ""

    @abstractmethod
    def _encode(self, pcm: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _decode(self, frames: np.ndarray, lost: np.ndarray) -> np.ndarray: ...
