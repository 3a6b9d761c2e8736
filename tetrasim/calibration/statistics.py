"""What a set of utterances sounds like as a whole, for comparing two sets of different speech."""

from typing import NamedTuple

import numpy as np

from tetrasim.audio.spectra import decibels
from tetrasim.calibration.source import FIT_HOP

_QUANTILES = np.array([0, 5, 15, 30, 45, 60, 75, 88, 96, 100]) / 100
_FLOOR_WEIGHT, _TOGETHER_WEIGHT, _DYNAMICS_WEIGHT = 1.5, 2, 3  # against the spectra
_GROUPS = 8  # of bands


def _bin_means(rows: np.ndarray) -> np.ndarray:
    """The mean of each stretch between two quantiles, along the last axis."""
    edges = (_QUANTILES * rows.shape[-1]).astype(int)
    return np.add.reduceat(rows, edges[:-1], axis=-1) / np.diff(edges)


class _Speech(NamedTuple):
    """Frames with each piece's own level taken out, and their order from quiet to loud."""

    spectra: np.ndarray
    loudness: np.ndarray
    order: np.ndarray

    def distributions(self) -> np.ndarray:
        """Of each band's level."""
        return _bin_means(np.sort(np.ascontiguousarray(self.spectra.T)))

    def shapes(self) -> np.ndarray:
        """The spectrum of quiet to loud frames."""
        return _bin_means(self.spectra[self.order].T)

    def changes(self) -> np.ndarray:
        """The distribution of steps in level, which a compressor narrows."""
        steps = (self.loudness[lag:] - self.loudness[:-lag] for lag in (1, 4, 12))
        return np.concatenate([_bin_means(np.sort(step)) for step in steps])

    def moves(self) -> np.ndarray:
        """How the level goes on from quiet to loud frames, which shows a compressor's times."""
        steps = (np.roll(self.loudness, -lag) - self.loudness for lag in (-10, -4, -1, 1, 4, 10))
        return np.concatenate([_bin_means(step[self.order]) for step in steps])

    def together(self) -> np.ndarray:
        """How far the bands of loud frames move apart, which distortion lessens."""
        loud = self.spectra[self.order[len(self.order) // 2 :]]
        groups = loud.reshape(len(loud), _GROUPS, -1).mean(axis=2)
        return (groups[:, :, None] - groups[:, None]).std(axis=0)[np.triu_indices(_GROUPS, 1)]


class Statistics:
    """Measures the spectrogram of these pieces, one after the other."""

    def __init__(self, pieces: list[np.ndarray]) -> None:
        self._lengths = np.array([len(piece) // FIT_HOP for piece in pieces])
        self._starts = np.cumsum(self._lengths) - self._lengths
        self._owners = np.repeat(np.arange(len(pieces)), self._lengths)
        self._quiet_counts = self._lengths // 8 + 1  # of each piece's frames, the quietest
        counted = zip(self._starts, self._quiet_counts, strict=True)
        self._quiet = np.concatenate([start + np.arange(count) for start, count in counted])
        self.widest_spread = np.inf

    def _split(self, spectra: np.ndarray) -> tuple[np.ndarray, _Speech]:
        spectra = spectra[: self._lengths.sum()]
        power = np.exp(spectra * np.float32(np.log(10) / 10)).mean(axis=1)
        levels = decibels(np.add.reduceat(power, self._starts) / self._lengths.astype(np.float32))
        own = np.repeat(levels - levels.mean(), self._lengths)
        loudness = decibels(power) - own
        return levels, _Speech(spectra - own[:, None], loudness, np.argsort(loudness))

    def _onsets(self, speech: _Speech) -> np.ndarray:
        """How a piece begins, which shows where a compressor starts."""
        return speech.loudness[self._starts[:, None] + np.arange(0, 30, 4)].mean(axis=0)

    def _floors(self, spectra: np.ndarray, order: np.ndarray) -> np.ndarray:
        """A radio's noise is the same in every piece; the talkers' own backgrounds are not."""
        quietest = order[np.argsort(self._owners[order], kind="stable")][self._quiet]
        sums = np.add.reduceat(
            spectra[quietest], np.cumsum(self._quiet_counts) - self._quiet_counts
        )
        return np.percentile(sums / self._quiet_counts[:, None], (5, 25, 50, 75, 95), axis=0)

    def _spread(self, levels: np.ndarray) -> np.ndarray:
        """One-sided: a wider spread of levels than the corpus has is left to a drawn gain."""
        return np.full(8, min(levels.std(), self.widest_spread))

    def __call__(self, spectra: np.ndarray) -> np.ndarray:
        levels, speech = self._split(spectra)
        parts = [
            speech.distributions(),
            speech.shapes(),
            _FLOOR_WEIGHT * self._floors(spectra, speech.order),
            _TOGETHER_WEIGHT * speech.together(),
            _DYNAMICS_WEIGHT * speech.changes(),
            _DYNAMICS_WEIGHT * self._onsets(speech),
            _DYNAMICS_WEIGHT * speech.moves(),
            self._spread(levels),
        ]
        return np.concatenate([part.ravel() for part in parts], dtype=np.float32)

    def by_piece(self, spectra: np.ndarray) -> np.ndarray:
        """Each piece's speech level, noise level and spectral tilt, in dB."""
        levels, rows = self._split(spectra)[0], []
        for level, piece in zip(levels, np.split(spectra, self._starts[1:]), strict=True):
            ranked = piece[np.argsort(piece.mean(axis=1))]
            quiet = ranked[: len(piece) // 10 + 1]
            loud = ranked[-len(piece) // 3 :].mean(axis=0)
            rows.append((level, quiet.mean(), loud[20:29].mean() - loud[3:10].mean()))
        return np.array(rows)
