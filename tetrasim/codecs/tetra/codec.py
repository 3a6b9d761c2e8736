"""The TETRA kernels behind the codec interface."""

import numpy as np

from tetrasim.codecs.base import Option
from tetrasim.codecs.tetra.codebooks import Codebooks, CodebookSource, load_codebooks
from tetrasim.codecs.tetra.constants import FRAME, FRAME_BITS
from tetrasim.codecs.tetra.decoder import decode
from tetrasim.codecs.tetra.encoder import UNQUANTISED, encode
from tetrasim.codecs.tetra.frames import TetraFrames
from tetrasim.storage.files import AnyPath

_UNHEARD = np.zeros(0, np.int16)


class Tetra(TetraFrames):
    """Our TETRA codec, with `codebooks` as `load_codebooks` takes them."""

    def __init__(self, name: str = "tetra", codebooks: AnyPath | Codebooks = "builtin") -> None:
        super().__init__(name)
        self.codebooks = (
            codebooks if isinstance(codebooks, Codebooks) else load_codebooks(codebooks)
        )

    @classmethod
    def options(cls) -> dict[str, Option]:
        return {"codebooks": Option(CodebookSource, required=False)}

    def _run_encoder(self, pcm: np.ndarray, heard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        frames = len(pcm) // FRAME
        bits = np.empty((frames, FRAME_BITS), np.uint8)
        unquantised = np.empty((frames, UNQUANTISED), np.float32)
        encode(pcm, self.codebooks.lsp, self.codebooks.gain_columns, bits, unquantised, heard)
        return bits, unquantised

    def analyse(self, pcm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each whole frame's bits, and the values that its codebook rows stand for."""
        return self._run_encoder(pcm, _UNHEARD)

    def _round_trip(self, pcm: np.ndarray) -> np.ndarray:
        heard = np.empty_like(pcm)
        self._run_encoder(pcm, heard)
        return heard

    def fingerprint(self) -> str:
        return self.codebooks.digest()

    def _encode(self, pcm: np.ndarray) -> np.ndarray:
        return self.analyse(pcm)[0]

    def _decode(self, frames: np.ndarray, lost: np.ndarray) -> np.ndarray:
        pcm = np.empty(len(frames) * FRAME, np.int16)
        decode(frames, lost, self.codebooks.lsp, self.codebooks.gain_columns, pcm)
        return pcm
