"""The audio that goes into the chain while it is fitted: pieces, one after the other."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from tetrasim.audio.bands import Frames, centres_hz, frame_hop
from tetrasim.audio.presence import speech_share
from tetrasim.audio.spectra import RATE
from tetrasim.numerics.arrays import round_up
from tetrasim.stages.agc import frame_power

FIT_HOP = frame_hop(RATE)
_LEVEL_KNOTS = 10
_LEVEL_SPAN_DB = 50, 90
_BAND_WIDTHS = (np.gradient(centres_hz(RATE)) / (RATE / 2)).astype(np.float32)


class Piece:
    """One transmission, and what the parts need of it to work on its spectrogram."""

    def __init__(self, samples: np.ndarray, start: int) -> None:
        self.samples = samples
        self.span = slice(start, start + len(samples))
        self.frames = slice(start // FIT_HOP, round_up(self.span.stop, FIT_HOP) // FIT_HOP + 1)

    @functools.cached_property
    def power(self) -> np.ndarray:
        return Frames(self.samples, RATE).power

    @functools.cached_property
    def speech_shares(self) -> np.ndarray:
        return speech_share(Frames(self.samples, RATE))

    @functools.cached_property
    def crest_db(self) -> np.ndarray:
        return frame_power(self.samples, RATE)[1]

    @staticmethod
    def overall(power: np.ndarray) -> np.ndarray:
        """The power of whole frames, from that of their bands."""
        return power @ _BAND_WIDTHS


class SourceAudio:
    """Each piece starts on a frame, after at least `gap` samples of silence."""

    def __init__(self, pieces: Sequence[np.ndarray], gap: int = 0) -> None:
        lengths = [round_up(len(piece) + gap, FIT_HOP) for piece in pieces]
        starts = np.cumsum([0, *lengths]).tolist()
        self.pieces = [Piece(x, start) for x, start in zip(pieces, starts, strict=False)]
        self._length = starts[-1]
        self.samples = self.joined(pieces)
        self.frame_count = self._length // FIT_HOP + 1

        blocks = self.samples.reshape(-1, FIT_HOP // 2)
        peaks_db = 20 * np.log10(abs(blocks[blocks.any(axis=1)]).max(axis=1))
        self.bottom_db, self.top_db = np.percentile(peaks_db, [3, 99.5]).clip(-120, 10).tolist()
        lowest = max(self.top_db - np.clip(self.top_db - self.bottom_db, *_LEVEL_SPAN_DB), -149)
        self.level_knots_db = np.linspace(lowest, self.top_db, _LEVEL_KNOTS).round(1).tolist()

    def joined(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """Something of each piece's length, laid out as the source is."""
        whole = np.zeros(self._length, arrays[0].dtype)
        for piece, array in zip(self.pieces, arrays, strict=True):
            whole[piece.span] = array
        return whole

    def by_piece(self, x: np.ndarray, process: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return self.joined([process(x[piece.span]) for piece in self.pieces])
