"""Training the codec's four codebooks on speech."""

from collections.abc import Iterable

import numpy as np
from scipy import signal

from tetrasim.audio.resampling import resample
from tetrasim.audio.samples import to_pcm
from tetrasim.codecs.tetra.codebooks import TABLES, Codebooks
from tetrasim.codecs.tetra.codec import Tetra
from tetrasim.codecs.tetra.constants import FRAME, ORDER, RATE
from tetrasim.errors import AudioError
from tetrasim.numerics.k_means import k_means

MIN_SECONDS, MAX_SECONDS = 60, 2 * 3600
_LEVELS_DB = (-34, -16)
_SPEEDS = (0.9, 1.1)
_TILTS = (-0.6, 0.6)  # b in 1 - b z^-1
_LOW_EDGES_HZ, _HIGH_EDGES_HZ = (100, 400), (3000, 3800)
_BAND_LIMITED_SHARE = 0.4
_GAIN_ROUNDS = 3
_GAIN_GRID = np.linspace(0, 14, 8)


def _vary(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Speech with another speed, tilt, band and level, so that no one microphone is learnt."""
    x = resample(x, RATE, round(RATE * rng.uniform(*_SPEEDS)))
    x = signal.lfilter([1, -rng.uniform(*_TILTS)], [1], x)
    if rng.random() < _BAND_LIMITED_SHARE:
        band = rng.uniform(*_LOW_EDGES_HZ), rng.uniform(*_HIGH_EDGES_HZ)
        x = signal.sosfilt(
            signal.butter(rng.integers(2, 5), band, "band", output="sos", fs=RATE), x
        )
    return to_pcm(x * (10 ** (rng.uniform(*_LEVELS_DB) / 20) / np.sqrt(np.mean(x * x))))


def sort_rows(rows: np.ndarray) -> np.ndarray:
    """Order rows so that a wrong low bit in an index gives a nearby row, as in ETSI's tables.

    The top bit splits the rows at the median of their first principal component, and so on down.
    """
    if len(rows) == 1:
        return rows
    centred = rows - rows.mean(axis=0)
    axis = np.linalg.svd(centred, full_matrices=False)[2][0]
    axis *= np.sign(axis[abs(axis).argmax()])  # SVD leaves the sign open
    halves = np.split(rows[np.argsort(centred @ axis, kind="stable")], 2)
    return np.concatenate([sort_rows(half) for half in halves])


def _cluster(data: np.ndarray, name: str, seed: int) -> np.ndarray:
    (rows, _), divisor = TABLES[name]
    means = k_means(data.astype(float), rows, seed)
    return sort_rows(np.rint(means.cluster_centers_ * divisor) / divisor)


def train_codebooks(speech: Iterable[np.ndarray], *, seed: int = 0) -> Codebooks:
    """Train by k-means on utterances at 8 kHz, of which the first two hours are used."""
    rng = np.random.default_rng(seed)
    varied, samples = [], 0
    for x in speech:
        if len(x) >= FRAME and x.any():
            varied.append(_vary(x[: MAX_SECONDS * RATE - samples + FRAME], rng))
            samples += len(x)
        if samples >= MAX_SECONDS * RATE:
            break
    if samples < MIN_SECONDS * RATE:
        raise AudioError(f"training needs {MIN_SECONDS} s of speech, not {samples / RATE:.0f} s")

    tables: dict[str, np.ndarray] = {name: np.zeros(shape) for name, (shape, _) in TABLES.items()}
    tables["gain_codebook"] = np.array([(p, c) for p in _GAIN_GRID for c in _GAIN_GRID])

    def unquantised() -> np.ndarray:
        codec = Tetra(codebooks=Codebooks(tables))
        return np.concatenate([codec.analyse(pcm)[1] for pcm in varied])

    parts = np.split(unquantised()[:, :ORDER], [3, 6], axis=1)
    for name, part in zip(TABLES, parts, strict=False):
        tables[name] = _cluster(part, name, seed)
    # The gain errors depend on the codebook that is being trained, so go round a few times.
    for _ in range(_GAIN_ROUNDS):
        errors = unquantised()[:, ORDER:].reshape(-1, 2)
        # A pitch gain of 0 gives far outliers.
        tables["gain_codebook"] = _cluster(np.maximum(errors, 0), "gain_codebook", seed)
    return Codebooks(tables)
