"""How many frames a radio lost, from the traces that its decoder's concealment leaves in logs.

A concealed frame repeats the one before it, and fades. A classifier learns how that looks through
this radio, on clean speech with known losses, and then counts in the logs.
"""

import numpy as np
from scipy import ndimage

from tetrasim.audio.bands import Frames
from tetrasim.audio.spectra import HOP, RATE, log_mel
from tetrasim.calibration.chain import Chain
from tetrasim.calibration.model import CODEC
from tetrasim.calibration.parts import Table, Values
from tetrasim.numerics.arrays import padded

_TAUGHT_RATE, _TAUGHT_BURST = 0.12, 1.2
_PACKET_FRAMES = 2  # specified for TETRA, whose slot holds two; assumed for the others
_LEAST_RATE, _MOST_RATE = 0.015, 0.5
_HEARD_DB = 22  # below the loudest nearby frame; a loss in a pause leaves no trace
_PITCH_LAGS = range(20, 148)
_SURE = 0.7


def _loss_link(rate: float) -> Table:
    return {"type": "loss", "rate": rate, "frames_per_packet": _PACKET_FRAMES}


def _likeness(x: np.ndarray, lags: range | list[int]) -> np.ndarray:
    """For every 30 ms, the best correlation with the audio one of these lags earlier."""

    def sums(values: np.ndarray) -> np.ndarray:
        return ndimage.uniform_filter1d(values.reshape(-1, HOP).sum(axis=1), 3)

    own, best = sums(x * x), np.full(len(x) // HOP, -1.0)
    for lag in lags:
        earlier = np.roll(x, lag)
        best = np.maximum(best, sums(x * earlier) / (np.sqrt(abs(own * sums(earlier**2))) + 1e-12))
    return best


def _traces(x: np.ndarray, frame_samples: int) -> tuple[np.ndarray, np.ndarray]:
    """A row of features for every 10 ms, and whether a loss there could be heard."""
    x = padded(x, 0, len(x) // HOP * HOP)
    frames = Frames(x, RATE)
    excitation = frames.weighted((frames.power + 1e-4 * frames.power.max(axis=1)[:, None]) ** -0.5)
    spectra = log_mel(x)[:-1, 3:-2]
    level = 10 * np.log10((10 ** (spectra / 10)).mean(axis=1))
    shapes = spectra - spectra.mean(axis=1, keepdims=True)
    below_top = level - ndimage.maximum_filter1d(level, 201)
    courses = [
        _likeness(excitation, [frame_samples]),
        _likeness(excitation, _PITCH_LAGS),
        (shapes - np.roll(shapes, 3, axis=0)).std(axis=1),
        level - np.roll(level, 3),
    ]
    rows = [np.roll(course, shift) for course in courses for shift in (-6, -3, -1, 0, 3)]
    return np.column_stack([*rows, below_top]), below_top > -_HEARD_DB


def _simulated(
    chain: Chain, values: Values, link: Table | None, seed: int
) -> tuple[np.ndarray, ...]:
    """The features of the frames that can be heard, and which of them were lost."""
    coding = chain.parts[CODEC]
    x, gaps = coding.carried(
        chain.exact(values, 1, until=CODEC), {"link": link} if link else {}, seed
    )
    for part in list(chain.parts.values())[len(chain.before(CODEC)) + 1 :]:
        x = part.run(x, values[part.label], seed) if part.label in values else x
    rows, heard = _traces(x, coding.frame_samples)
    lost = np.zeros(len(rows), bool)
    for start, stop in np.rint(gaps * RATE / HOP).astype(int):
        lost[start:stop] = True
    return rows[heard], lost[heard]


def find_link(chain: Chain, values: Values, logs: np.ndarray) -> Table | None:
    """The link that loses about as many frames as the logs show, if they show any."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    frame_samples = chain.parts[CODEC].frame_samples
    lossy = _loss_link(_TAUGHT_RATE) | {"burst": _TAUGHT_BURST}
    taught = [_simulated(chain, values, lossy, seed) for seed in (11, 12)]
    rows, lost = (np.concatenate(arrays) for arrays in zip(*taught, strict=True))
    if min(lost.sum(), (~lost).sum()) < 100:
        return None
    classifier = HistGradientBoostingClassifier(max_depth=4, early_stopping=False, random_state=0)
    classifier.fit(rows, lost)

    def flagged(rows: np.ndarray) -> float:
        return float(np.mean(classifier.predict_proba(rows)[:, 1] > _SURE))

    # It misses some losses and flags some good frames, so its count is scaled on new runs.
    without = flagged(_simulated(chain, values, None, 13)[0])
    rows, lost = _simulated(chain, values, lossy, 14)
    gain = (flagged(rows) - without) / max(lost.mean(), 1e-3)
    rows, heard = _traces(logs, frame_samples)
    rate = (flagged(rows[heard]) - without) / gain if gain > 0.05 else 0
    return _loss_link(float(min(rate, _MOST_RATE))) if rate >= _LEAST_RATE else None
