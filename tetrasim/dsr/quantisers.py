"""Vector quantisers for ETSI's 14 features (c1 to c12, c0, log energy), and their statistics.

The codebooks are our own. The packets have the standard's layout, but ETSI's codebooks cannot
decode them.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tetrasim.dsr.states import States, train_states
from tetrasim.errors import AudioError
from tetrasim.numerics.k_means import k_means
from tetrasim.storage.archives import open_archive, save_archive
from tetrasim.storage.files import AnyPath, cached_until_changed

FORMAT_VERSION = 1
FEATURES = 14
LONGEST_LAG = 30  # frames; beyond it, a frame says nothing about another
AR_ORDER = 3
_ALL = tuple(range(FEATURES))
# Each quantiser's parts: the features that a part covers, and its bits.
SPLITS: dict[str, tuple[tuple[tuple[int, ...], int], ...]] = {
    "split": (*(((k, k + 1), 6) for k in range(0, 12, 2)), ((12, 13), 8)),
    "replica4": ((_ALL, 4),),
    "replica8": ((_ALL, 8),),
    # Four coarse descriptions that group the features differently, so that their errors differ.
    "spread0": (((2, 9, 12, 13), 8), ((0, 4, 5, 7, 11), 9), ((1, 3, 6, 8, 10), 9)),
    "spread1": (((9, 10, 12, 13), 8), ((2, 4, 5, 6, 7), 9), ((0, 1, 3, 8, 11), 9)),
    "spread2": (((4, 5, 12, 13), 8), ((2, 3, 6, 7, 10), 9), ((0, 1, 8, 9, 11), 9)),
    "spread3": (((1, 2, 12, 13), 8), ((0, 4, 5, 7, 8), 9), ((3, 6, 9, 10, 11), 9)),
}
_BUILTIN = Path(__file__).with_name("builtin.npz")
_MOST_FRAMES, _LEAST_FRAMES = 150_000, 6000
_BATCH = 128
_POINTS_PER_ENTRY = 60
_SILENCE = -20.0  # a log energy below this is the floor of digital silence


class Quantiser(NamedTuple):
    """Codebooks, and what training showed about a quantised frame, for each feature."""

    name: str
    scales: np.ndarray  # of the features, in the distance
    codebooks: list[np.ndarray]
    correlations: np.ndarray  # with the true frame `lag` earlier, in row LONGEST_LAG + lag
    gains: np.ndarray  # the quantised value as a noisy measurement: gain * true value + noise,
    noises: np.ndarray  # both about the mean

    @property
    def bits(self) -> list[int]:
        return [bits for _, bits in SPLITS[self.name]]

    def encode(self, x: np.ndarray) -> np.ndarray:
        """The nearest entries' indices, of shape (frames, parts)."""
        indices = np.empty((len(x), len(self.codebooks)), np.int64)
        for part, (features, _) in enumerate(SPLITS[self.name]):
            scales, centre = self.scales[list(features)], self.codebooks[part].mean(axis=0)
            entries = (self.codebooks[part] - centre) / scales
            # The nearest entry e has the largest x.e - e.e / 2, which is one matrix product.
            table = np.vstack([entries.T, -0.5 * (entries**2).sum(axis=1)], dtype=np.float32)
            points = np.ones((len(x), len(table)), np.float32)
            points[:, :-1] = (x[:, features] - centre) / scales
            for first in range(0, len(x), _BATCH):
                batch = slice(first, first + _BATCH)
                indices[batch, part] = (points[batch] @ table).argmax(axis=1)
        return indices

    def decode(self, indices: np.ndarray) -> np.ndarray:
        x = np.empty((len(indices), FEATURES), np.float32)
        for (features, _), codebook, column in zip(
            SPLITS[self.name], self.codebooks, indices.T, strict=True
        ):
            x[:, features] = codebook[column]
        return x


class DsrCodebooks(NamedTuple):
    """All that the two ends must share."""

    quantisers: dict[str, Quantiser]
    mean: np.ndarray
    variance: np.ndarray
    predictors: np.ndarray  # (features, AR_ORDER): of a frame from those before, about the mean
    surprises: np.ndarray  # the variance that they leave
    trained_for: tuple[str, int] | None = None  # the front end and its rate, where known
    states: States | None = None  # files from before 0.4.0 have none

    def save(self, path: AnyPath) -> None:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        for name, quantiser in self.quantisers.items():
            arrays |= {f"{name}_{field}": getattr(quantiser, field) for field in _STATISTICS}
            arrays |= {f"{name}_{part}": book for part, book in enumerate(quantiser.codebooks)}
        if self.states:
            arrays |= {f"states_{name}": a for name, a in self.states._asdict().items()}
        save_archive(path, "DSR codebooks", FORMAT_VERSION, {"for": self.trained_for}, arrays)


_ARRAYS = ("mean", "variance", "predictors", "surprises")
_STATISTICS = ("scales", "correlations", "gains", "noises")


def _states(arrays: dict[str, np.ndarray]) -> States | None:
    if "states_means" not in arrays:
        return None
    count = len(arrays["states_means"])
    return States(
        arrays["states_means"].reshape(count, FEATURES),
        arrays["states_variances"].reshape(count, FEATURES),
        arrays["states_counts"].reshape(count, count),
    )


@cached_until_changed
def _read(path: Path) -> DsrCodebooks:
    with open_archive(path, "DSR codebooks", FORMAT_VERSION) as (facts, arrays):
        quantisers = {}
        for name, parts in SPLITS.items():
            books = [
                arrays[f"{name}_{i}"].reshape(1 << bits, len(f))
                for i, (f, bits) in enumerate(parts)
            ]
            quantisers[name] = Quantiser(
                name, codebooks=books, **{f: arrays[f"{name}_{f}"] for f in _STATISTICS}
            )
        frontend, rate = facts.get("for") or (None, None)
        trained_for = (str(frontend), int(rate)) if frontend and rate else None
        overall = {name: arrays[name] for name in _ARRAYS}
        return DsrCodebooks(quantisers, trained_for=trained_for, states=_states(arrays), **overall)


def load_dsr_codebooks(path: AnyPath | None = None) -> DsrCodebooks:
    """Codebooks for a `DsrScheme`.

    Args:
        path: What ``tetrasim dsr train`` wrote. The default is the shipped ones.

    >>> load_dsr_codebooks().trained_for
    ('es201108', 8000)
    """
    return _read(Path(path)) if path else _read(_BUILTIN)._replace(trained_for=("es201108", 8000))


def _cluster(frames: np.ndarray, name: str, scales: np.ndarray, seed: int) -> Quantiser:
    """A quantiser that has its codebooks, but no statistics yet."""
    codebooks = []
    for features, bits in SPLITS[name]:
        own = scales[list(features)]
        points = (frames[:, features] / own).astype(np.float32)
        points = points[:: 1 + len(points) // (_POINTS_PER_ENTRY << bits)]
        centres = k_means(points, 1 << bits, seed, init="random", max_iter=25).cluster_centers_
        codebooks.append((centres * own).astype(np.float16).astype(np.float32))  # a smaller file
    return Quantiser(name, scales, codebooks, *[np.zeros(0)] * 3)


def train_dsr_codebooks(utterances: Sequence[np.ndarray]) -> DsrCodebooks:
    """Train by k-means on features (frames, 14), of which the first 25 minutes are used."""
    from scipy.linalg import solve_toeplitz

    heard = [x[x[:, -1] > _SILENCE] for x in utterances]
    owners = np.repeat(np.arange(len(heard)), list(map(len, heard)))[:_MOST_FRAMES]
    if len(owners) < _LEAST_FRAMES:
        raise AudioError(
            f"training needs {_LEAST_FRAMES // 100} s of speech, not {len(owners) / 100:.0f} s"
        )
    frames = np.concatenate(heard)[:_MOST_FRAMES]
    mean = frames.mean(axis=0, dtype=float)
    variance = frames.var(axis=0, dtype=float) + 1e-9
    # c1 to c12 keep their proportions; c0 and the energy would outweigh them.
    scales = np.sqrt(np.append(np.full(12, variance[:12].mean()), variance[12:]))

    def covariances(a: np.ndarray, b: np.ndarray, lags: Sequence[int]) -> np.ndarray:
        """Of a(t) and b(t + lag), within utterances."""
        a, b, rows = a - mean, b - mean, []
        for lag in lags:
            early = slice(max(0, -lag), len(a) - max(0, lag))
            late = slice(max(0, lag), len(a) + min(0, lag))
            within = (owners[early] == owners[late]).astype(float)
            rows.append(within @ (a[early] * b[late]) / max(within.sum(), 1))
        return np.array(rows)

    quantisers = {}
    for seed, name in enumerate(SPLITS):
        own_scales = np.sqrt(variance) ** 0.5 * scales**0.5 if name.startswith("spread") else scales
        draft = _cluster(frames, name, own_scales, seed)
        coded = draft.decode(draft.encode(frames))
        if name == "split":
            sent = coded  # the reliabilities are relative to what arrives without loss
        lagged = covariances(sent, coded, range(-LONGEST_LAG, LONGEST_LAG + 1))
        gains = (covariances(frames, coded, [0])[0] / variance).clip(0.01)
        noises = (coded - mean - gains * (frames - mean)).var(axis=0) + 1e-6
        correlations = (lagged / covariances(sent, sent, [0])).clip(0, 1)
        quantisers[name] = draft._replace(correlations=correlations, gains=gains, noises=noises)

    r = covariances(frames, frames, range(AR_ORDER + 1)).T
    predictors = np.array(
        [solve_toeplitz(row[:-1] + np.eye(AR_ORDER)[0] * 1e-6, row[1:]) for row in r]
    )
    return DsrCodebooks(
        quantisers,
        mean,
        variance,
        predictors,
        (r[:, 0] - (predictors * r[:, 1:]).sum(axis=1)).clip(1e-6),
        states=train_states(np.split(frames, np.flatnonzero(np.diff(owners)) + 1), variance),
    )
