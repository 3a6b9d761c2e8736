"""Standing in for lost frames, and saying how far the stand-ins can be trusted."""

from typing import NamedTuple

import numpy as np

from tetrasim.dsr.quantisers import AR_ORDER, FEATURES, LONGEST_LAG, DsrCodebooks, Quantiser
from tetrasim.dsr.states import States
from tetrasim.frontend.cepstra import DELTA_TAPS, with_dynamics, without_c0
from tetrasim.numerics.jit import kernel

_WINDOW_MEAN = np.full(len(DELTA_TAPS), 1 / len(DELTA_TAPS))
# A static feature, its delta and its acceleration, as sums over nine frames.
_DYNAMICS = np.array([np.eye(9)[4], np.pad(DELTA_TAPS, 2), np.convolve(DELTA_TAPS, DELTA_TAPS)])
_BAND = _DYNAMICS.shape[1]
# The states have heard the same measurements, so they count for only a share: of the process's
# centre, and of a measurement. Both were chosen on training speakers that were left out in turn.
_STATES_CENTRE, _STATES_WEIGHT = 0.5, 0.1


class Arrival(NamedTuple):
    """Frames that arrived in one field of the packets, and their decoded features."""

    quantiser: Quantiser
    frames: np.ndarray
    values: np.ndarray


class Received(NamedTuple):
    """Repaired features (frames, 14). The other two are for a recogniser's 39 values.

    Those are c1 to c12 and the log energy, their deltas and their accelerations.
    """

    features: np.ndarray
    reliabilities: np.ndarray
    """From 0 to 1: exponents for weighted Viterbi decoding."""
    uncertainties: np.ndarray | None = None
    """The variances of an estimate. Its reliability is the share of the variance that it explains."""


def _best_available(
    count: int, arrivals: list[Arrival], mean: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's finest vector, and the number of its arrival, or -1. Fine ones come first."""
    values = np.tile(mean.astype(np.float32), (count, 1))
    sources = np.full(count, -1)
    for number, arrival in reversed(list(enumerate(arrivals))):
        values[arrival.frames] = arrival.values
        sources[arrival.frames] = number
    return values, sources


def _trusted(features: np.ndarray) -> Received:
    return Received(features, np.ones((len(features), 3 * (FEATURES - 1)), np.float32))


def drop(count: int, arrivals: list[Arrival], codebooks: DsrCodebooks) -> Received:
    """Leave lost frames out."""
    values, sources = _best_available(count, arrivals, codebooks.mean)
    return _trusted(values[sources >= 0])


def interpolate(count: int, arrivals: list[Arrival], codebooks: DsrCodebooks) -> Received:
    """Join the frames on either side of a gap by a straight line."""
    values, sources = _best_available(count, arrivals, codebooks.mean)
    if not len(known := np.flatnonzero(sources >= 0)):
        return weigh(count, arrivals, codebooks)
    columns = [np.interp(np.arange(count), known, column) for column in values[known].T]
    return _trusted(np.column_stack(columns).astype(np.float32))


def weigh(count: int, arrivals: list[Arrival], codebooks: DsrCodebooks) -> Received:
    """Copy the nearest frame, and trust it by the root of its correlation with the lost one."""
    values, sources = _best_available(count, arrivals, codebooks.mean)
    if not len(known := np.flatnonzero(sources >= 0)):
        return Received(values, 0 * _trusted(values).reliabilities)
    now = np.arange(count)
    following = np.searchsorted(known, now)
    before = known[np.maximum(following - 1, 0)]
    after = known[np.minimum(following, len(known) - 1)]
    coarse = np.array([arrival.quantiser.name != "split" for arrival in arrivals])[sources]
    # At equal distance a full vector goes before a replica, and then the earlier frame.
    nearest = np.where(
        2 * abs(after - now) + coarse[after] < 2 * abs(now - before) + coarse[before], after, before
    )
    lags = nearest - now
    tables = np.array([arrival.quantiser.correlations for arrival in arrivals])
    correlations = tables[sources[nearest], LONGEST_LAG + lags.clip(-LONGEST_LAG, LONGEST_LAG)]
    static = np.sqrt(without_c0(correlations)) * (abs(lags) <= LONGEST_LAG)[:, None]
    return Received(values[nearest], with_dynamics(static, _WINDOW_MEAN).clip(0, 1))


def repeat(count: int, arrivals: list[Arrival], codebooks: DsrCodebooks) -> Received:
    """Copy the nearest frame, as the standard does."""
    weighed = weigh(count, arrivals, codebooks)
    return _trusted(weighed.features) if weighed.reliabilities.any() else weighed


@kernel
def _smooth(precision: np.ndarray, pull: np.ndarray, covariance: np.ndarray) -> None:
    """Solve banded systems, one for each feature in the last axis, and get their inverses' bands.

    `precision[t, k]` is entry (t, t + k), and becomes the factors L D L'. `pull` becomes the
    solution. `covariance[t, k]` gets entry (t, t + k) of the inverse, by Takahashi's recurrence.
    All three end in rows of padding.
    """
    count = len(pull) - _BAND
    for t in range(count):
        for k in range(1, AR_ORDER + 1):
            for f in range(FEATURES):
                factor = precision[t, k, f] / precision[t, 0, f]
                for j in range(k, AR_ORDER + 1):
                    precision[t + k, j - k, f] -= factor * precision[t, j, f]
                pull[t + k, f] -= factor * pull[t, f]
    for t in range(count - 1, -1, -1):
        for f in range(FEATURES):
            scale = 1 / precision[t, 0, f]
            for k in range(1, AR_ORDER + 1):
                pull[t, f] -= precision[t, k, f] * pull[t + k, f]
            pull[t, f] *= scale
            for j in range(_BAND - 1, -1, -1):
                total = 0.0 if j else 1.0
                for k in range(1, AR_ORDER + 1):
                    total -= precision[t, k, f] * covariance[t + min(j, k), abs(j - k), f]
                covariance[t, j, f] = total * scale


def _lean_on(states: States, precision: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """Add what the states expect to the measurements, which are then about the centres returned."""
    measured = np.divide(pull, precision, out=np.zeros_like(pull), where=precision > 0)
    expected, variances = states.expect(measured, precision)
    centres, weights = _STATES_CENTRE * expected, _STATES_WEIGHT / variances
    pull += weights * (expected - centres) - precision * centres
    precision += weights
    return centres


def estimate(count: int, arrivals: list[Arrival], codebooks: DsrCodebooks) -> Received:
    """The least mean square estimate from all that arrived, and its variance.

    Each feature is taken for an autoregressive process, and each quantised value for a noisy
    measurement of it. The process is drawn toward what a hidden Markov model expects in each frame.
    """
    if not any(len(arrival.frames) for arrival in arrivals):
        return weigh(count, arrivals, codebooks)
    edge = _BAND // 2  # unobserved frames on each side, so that every delta has its neighbours
    length = count + 2 * edge
    precision = np.zeros((length + _BAND, AR_ORDER + 1, FEATURES))
    pull = np.zeros((length + _BAND, FEATURES))
    for quantiser, frames, values in arrivals:
        precision[edge + frames, 0] += quantiser.gains**2 / quantiser.noises
        pull[edge + frames] += quantiser.gains / quantiser.noises * (values - codebooks.mean)
    own_mean = pull.sum(axis=0) / precision[:, 0].sum(axis=0)
    pull -= precision[:, 0] * own_mean
    centres = np.zeros((length, FEATURES))
    if codebooks.states:
        centres = _lean_on(codebooks.states, precision[:length, 0], pull[:length])

    whitening = np.vstack([np.ones(FEATURES), -codebooks.predictors.T])[::-1]
    whitening /= np.sqrt(codebooks.surprises)
    precision[:AR_ORDER, 0] += 1 / (AR_ORDER * codebooks.variance)
    for i in range(AR_ORDER + 1):
        precision[i : length - AR_ORDER + i, : AR_ORDER + 1 - i] += whitening[i] * whitening[i:]
    _smooth(precision, pull, covariance := np.zeros((length + _BAND, _BAND, FEATURES)))

    variances = np.zeros((count, len(_DYNAMICS), FEATURES))
    for i in range(_BAND):
        pairs = _DYNAMICS[:, i, None] * _DYNAMICS[:, i:] * np.where(np.arange(_BAND - i), 2, 1)
        variances += pairs @ covariance[i : i + count, : _BAND - i]
    uncertainties = without_c0(variances).reshape(count, -1).clip(0).astype(np.float32)
    typical = without_c0(_prior_variances(codebooks)).ravel()
    features = ((pull[:length] + centres)[edge:-edge] + own_mean + codebooks.mean).astype(
        np.float32
    )
    return Received(
        features, (1 - uncertainties / typical).clip(0, 1).astype(np.float32), uncertainties
    )


def _prior_variances(codebooks: DsrCodebooks) -> np.ndarray:
    """Of the static features, deltas and accelerations when nothing is known: (3, features)."""
    lags = abs(np.subtract.outer(np.arange(_BAND), np.arange(_BAND)))
    correlations = codebooks.quantisers["split"].correlations[LONGEST_LAG + lags]
    return (
        np.einsum("di,dj,ijf->df", _DYNAMICS, _DYNAMICS, correlations) * codebooks.variance + 1e-9
    )


REPAIRS = {
    "none": drop,
    "repetition": repeat,
    "interpolation": interpolate,
    "weighted": weigh,
    "mmse": estimate,
}
