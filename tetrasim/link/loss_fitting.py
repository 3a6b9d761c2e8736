"""Fitting each loss model to a trace."""

import math
from typing import Any, NamedTuple

import numpy as np

from tetrasim.link.loss_models import LossModel, from_probabilities
from tetrasim.numerics.arrays import runs
from tetrasim.numerics.jit import kernel

_MOST_ROUNDS = 2000
_MOST_WORK = 400_000_000  # packets times rounds of Baum-Welch
_CONVERGED = 1e-10  # gain in log-likelihood a packet


class Fit(NamedTuple):
    model: LossModel
    log_likelihood: float
    bic: float  # the Bayesian information criterion: lower is better
    note: str = ""


class TraceFits(NamedTuple):
    """A trace's own figures, and every model's fit. Runs that touch an end count."""

    packets: int
    rate: float
    burst: float
    fits: list[Fit]

    @property
    def best(self) -> Fit:
        return min(self.fits, key=lambda fit: fit.bic)

    def as_dict(self) -> dict[str, Any]:
        models = {
            fit.model.name: {
                "rate": fit.model.rate,
                "burst": fit.model.burst,
                **fit._asdict(),
                "probabilities": fit.model.probabilities,
            }
            for fit in self.fits
        }
        for entry in models.values():
            del entry["model"]
        own = {"packets": self.packets, "rate": self.rate, "burst": self.burst}
        return own | {"best": self.best.model.name, "models": models}


def run_lengths(flags: np.ndarray) -> np.ndarray:
    """The length of each run of true values."""
    return np.diff(runs(flags))[:, 0]


@kernel
def _forward(
    lost: np.ndarray,
    start: np.ndarray,
    transitions: np.ndarray,
    losses: np.ndarray,
    beliefs: np.ndarray,
) -> float:
    """The log-likelihood. `beliefs` (packets, states) gets each state's chance given the past."""
    log_likelihood, product = 0.0, 1.0
    for n in range(len(lost)):
        total = 0.0
        for j in range(len(losses)):
            prior = start[j] if n == 0 else 0.0
            for i in range(len(losses) if n else 0):
                prior += beliefs[n - 1, i] * transitions[i, j]
            beliefs[n, j] = prior * (losses[j] if lost[n] else 1 - losses[j]) + 1e-100
            total += beliefs[n, j]
        for j in range(len(losses)):
            beliefs[n, j] /= total
        product *= total
        if product < 1e-150:  # one logarithm for many packets
            log_likelihood, product = log_likelihood + math.log(product), 1.0
    return log_likelihood + math.log(product)


@kernel
def _backward(
    lost: np.ndarray,
    transitions: np.ndarray,
    beliefs: np.ndarray,
    steps: np.ndarray,
    outcomes: np.ndarray,
) -> None:
    """For two states: add up the expected `steps` (from, to) and `outcomes` (state, lost)."""
    good, bad = beliefs[-1, 0], beliefs[-1, 1]  # given the whole trace
    for n in range(len(lost) - 1, -1, -1):
        outcomes[0, int(lost[n])] += good
        outcomes[1, int(lost[n])] += bad
        if n:
            was_good, was_bad = beliefs[n - 1, 0], beliefs[n - 1, 1]
            to_good = good / (was_good * transitions[0, 0] + was_bad * transitions[1, 0] + 1e-100)
            to_bad = bad / (was_good * transitions[0, 1] + was_bad * transitions[1, 1] + 1e-100)
            gg = was_good * transitions[0, 0] * to_good
            gb = was_good * transitions[0, 1] * to_bad
            bg = was_bad * transitions[1, 0] * to_good
            bb = was_bad * transitions[1, 1] * to_bad
            steps[0, 0] += gg
            steps[0, 1] += gb
            steps[1, 0] += bg
            steps[1, 1] += bb
            good, bad = gg + gb, bg + bb


def _likelihood(lost: np.ndarray, model: LossModel) -> tuple[float, np.ndarray]:
    beliefs = np.empty((len(lost), len(model.stationary())))
    return _forward(lost, model.stationary(), *model.matrices(), beliefs), beliefs


def _two_state(lost: np.ndarray) -> dict[str, float]:
    bursts = len(runs(lost))
    if lost.all() or not bursts:
        return {"stay_good": float(not bursts), "stay_bad": float(bursts)}
    return {"stay_good": max(0, 1 - bursts / (~lost).sum()), "stay_bad": 1 - bursts / lost.sum()}


def _gilbert(lost: np.ndarray) -> dict[str, float] | None:
    """Gilbert's method of moments, or None where it gives no probabilities."""
    ends = lost[:-2] & lost[2:]
    with np.errstate(all="ignore"):
        a = np.float64(lost.mean())
        b = (lost[:-1] & lost[1:]).sum() / np.float64(lost[:-1].sum())
        c = (ends & lost[1:-1]).sum() / np.float64(ends.sum())
        stay_bad = (a * c - b * b) / (2 * a * c - b * (a + c))
        loss_bad = b / stay_bad
        stay_good = 1 - a * (1 - stay_bad) / (loss_bad - a)
    found = {"stay_good": stay_good, "stay_bad": stay_bad, "loss_bad": loss_bad}
    return found if all(0 <= value <= 1 for value in found.values()) and stay_bad < 1 else None


def _gilbert_elliott(lost: np.ndarray, gilbert: dict[str, float]) -> LossModel:
    """Baum-Welch, started near the Gilbert fit."""
    if lost.all() or not lost.any():
        return from_probabilities("gilbert-elliott", **gilbert, loss_good=0)
    start = {field: min(max(value, 0.01), 1 - 1e-9) for field, value in gilbert.items()}
    start |= {"loss_bad": min(gilbert["loss_bad"], 0.99), "loss_good": lost.mean() / 10}
    model = from_probabilities("gilbert-elliott", **start)
    before = -math.inf
    for _ in range(min(_MOST_ROUNDS, max(20, _MOST_WORK // len(lost)))):
        log_likelihood, beliefs = _likelihood(lost, model)
        if log_likelihood - before < _CONVERGED * len(lost):
            break
        before = log_likelihood
        steps = np.full((2, 2), 1e-30)
        outcomes = np.full((2, 2), 1e-30)
        _backward(lost, model.matrices()[0], beliefs, steps, outcomes)
        stays = steps.diagonal() / steps.sum(axis=1)
        losses = outcomes[:, 1] / outcomes.sum(axis=1)
        good, bad = np.argsort(losses)
        model = from_probabilities(
            model.name,
            stay_good=stays[good],
            stay_bad=stays[bad],
            loss_bad=losses[bad],
            loss_good=losses[good],
        )
    return model


def _three_state(lost: np.ndarray, two_state: dict[str, float]) -> LossModel:
    """The gaps between bursts as a mixture of two geometric laws, by expectation-maximisation."""
    bursts, leave = runs(lost), 1 - two_state["stay_bad"]
    if len(bursts) < 2:
        return from_probabilities("three-state", **two_state, stay_short=0, to_long=leave)
    gaps, counts = np.unique(bursts[1:, 0] - bursts[:-1, 1], return_counts=True)
    mean = gaps @ counts / counts.sum()
    shares = np.array([0.5, 0.5])
    means = np.array([2 * mean, (1 + mean) / 2])
    for _ in range(_MOST_ROUNDS):
        each = np.log(shares / means + 1e-300) + np.outer(gaps - 1, np.log(1 - 1 / means + 1e-300))
        belongs = np.exp(each - np.logaddexp(*each.T)[:, None]) * counts[:, None] + 1e-300
        before, shares = means, belongs.sum(axis=0) / counts.sum()
        means = np.maximum(1, gaps @ belongs / belongs.sum(axis=0))
        if np.allclose(means, before, rtol=1e-8):
            break
    stay_good, stay_short = 1 - 1 / means
    return from_probabilities(
        "three-state",
        stay_good=stay_good,
        stay_bad=1 - leave,
        stay_short=stay_short,
        to_long=shares[0] * leave,
    )


def fit_trace(lost: np.ndarray) -> TraceFits:
    """Fit all five models to a trace of at least one packet."""
    lost = np.require(lost, bool, ["C", "W"])
    two_state, moments = _two_state(lost), _gilbert(lost)
    gilbert = moments or two_state | {"loss_bad": 1}
    models = [
        from_probabilities("independent", loss=lost.mean()),
        from_probabilities("two-state", **two_state),
        from_probabilities("gilbert", **gilbert),
        _gilbert_elliott(lost, gilbert),
        _three_state(lost, two_state),
    ]
    fits = []
    for model in models:
        log_likelihood = _likelihood(lost, model)[0]
        bic = len(model.probabilities) * math.log(len(lost)) - 2 * log_likelihood
        fell_back = model.name == "gilbert" and not moments
        note = (
            "Gilbert's formulas give no probabilities here; this is the two-state fit" * fell_back
        )
        fits.append(Fit(model, log_likelihood, bic, note))
    return TraceFits(
        len(lost), float(lost.mean()), float(lost.sum() / max(1, len(runs(lost)))), fits
    )
