"""Markov models of packet loss, after B. Milner and A. James, "Packet Loss Modelling for
Distributed Speech Recognition".

`rate` is the share of packets lost, and `burst` the mean length of a run of losses.
"""

import math
from typing import NamedTuple

import numpy as np

from tetrasim.errors import SettingError
from tetrasim.numerics.jit import kernel
from tetrasim.settings.names import choose

# The probabilities that define each model. In the paper they are Q (stay_good), q (stay_bad),
# 1 - h (loss_bad), 1 - k (loss_good), Q' (stay_short) and p (to_long).
MODELS = {
    "independent": ("loss",),
    "two-state": ("stay_good", "stay_bad"),
    "gilbert": ("stay_good", "stay_bad", "loss_bad"),
    "gilbert-elliott": ("stay_good", "stay_bad", "loss_bad", "loss_good"),
    "three-state": ("stay_good", "stay_bad", "stay_short", "to_long"),
}
_ROUNDING = 1e-9
_BATCH = 1 << 20


class LossModel(NamedTuple):
    """A hidden Markov chain, with one step for each packet."""

    name: str
    probabilities: dict[str, float]

    def matrices(self) -> tuple[np.ndarray, np.ndarray]:
        """The transitions (each row sums to 1), and the chance of a loss in each state."""
        p = self.probabilities
        if self.name == "independent":
            return np.ones((1, 1)), np.array([p["loss"]], float)
        good, bad = p["stay_good"], p["stay_bad"]
        if self.name != "three-state":
            losses = [p.get("loss_good", 0), p.get("loss_bad", 1)]
            return np.array([[good, 1 - good], [1 - bad, bad]], float), np.array(losses, float)
        short, to_long = p["stay_short"], p["to_long"]
        rows = [
            [good, 1 - good, 0],
            [to_long, bad, max(0, 1 - bad - to_long)],
            [0, 1 - short, short],
        ]
        return np.array(rows, float), np.array([0.0, 1, 0])

    def stationary(self) -> np.ndarray:
        """The share of the time spent in each state."""
        p = self.probabilities
        if self.name == "independent":
            return np.ones(1)
        # Each step is balanced by its reverse, since the states form a line.
        leave_good, leave_bad = 1 - p["stay_good"], 1 - p["stay_bad"]
        shares = [leave_bad, leave_good]
        if self.name == "three-state":
            leave_short = 1 - p["stay_short"]
            to_short = max(0, leave_bad - p["to_long"])
            shares = [p["to_long"] * leave_short, leave_good * leave_short, leave_good * to_short]
        return np.array(shares) / sum(shares) if sum(shares) else np.eye(len(shares))[0]

    @property
    def rate(self) -> float:
        return float(self.stationary() @ self.matrices()[1])

    @property
    def burst(self) -> float:
        transitions, losses = self.matrices()
        endings = (self.stationary() * losses) @ transitions @ (1 - losses)
        return self.rate / float(endings) if endings else math.inf if self.rate else 0.0

    def generate(self, count: int, rng: "np.random.Generator") -> np.ndarray:
        """Which of `count` packets are lost. The first state is drawn from the stationary shares."""
        transitions, losses = self.matrices()
        lost, edges = np.empty(count, bool), np.cumsum(transitions, axis=1)
        state = int(np.searchsorted(np.cumsum(self.stationary())[:-1], rng.random(), "right"))
        for start in range(0, count, _BATCH):
            part = lost[start : start + _BATCH]
            state = _walk(edges, losses, state, rng.random((len(part), 2)), part)
        return lost

    def run_lengths(self, of_losses: bool, longest: int) -> np.ndarray:
        """The probability that a burst, or a gap, has each length from 1 to `longest`."""
        transitions, losses = self.matrices()
        inside = losses if of_losses else 1 - losses
        states = (self.stationary() * (1 - inside)) @ transitions * inside
        states /= states.sum() or 1
        found = np.empty(longest)
        for length in range(longest):
            following = states @ transitions
            found[length], states = following @ (1 - inside), following * inside
        return found


@kernel
def _walk(
    edges: np.ndarray, losses: np.ndarray, state: int, draws: np.ndarray, lost: np.ndarray
) -> int:
    for n in range(len(lost)):
        lost[n] = draws[n, 0] < losses[state]
        following = 0
        for edge in range(len(losses) - 1):
            following += draws[n, 1] >= edges[state, edge]
        state = following
    return state


def from_probabilities(name: str, **probabilities: float) -> LossModel:
    """A model from all of its probabilities, named as in `MODELS`."""
    name = choose(name, MODELS, "model")
    if set(probabilities) != set(MODELS[name]):
        raise SettingError(f"the {name} model has the probabilities {', '.join(MODELS[name])}")
    for field, value in probabilities.items():
        if not -_ROUNDING <= value <= 1 + _ROUNDING:
            raise SettingError(f"{field}: a probability is from 0 to 1, not {value}")
    if probabilities.get("stay_bad", 0) + probabilities.get("to_long", 0) > 1 + _ROUNDING:
        raise SettingError("stay_bad and to_long may add up to 1 at most")
    return LossModel(name, {f: min(max(float(probabilities[f]), 0.0), 1.0) for f in MODELS[name]})


def from_rate(
    name: str, rate: float, burst: float | None = None, *, short_gap: float = 1.0
) -> LossModel:
    """A model with this loss rate and mean burst length. What they leave open has a default.

    `short_gap` is the three-state model's mean gap within a congested period.
    """
    name = choose(name, MODELS, "model")
    if not 0 <= rate <= 1:
        raise SettingError(f"rate: a share from 0 to 1 (0.05 for 5 %), not {rate}")
    if name == "independent":
        if (
            burst is not None
            and 0 < rate < 1
            and not math.isclose(burst, 1 / (1 - rate), rel_tol=0.03)
        ):
            raise SettingError(
                f"burst: independent losses at a rate of {rate:g} have bursts of "
                f"{1 / (1 - rate):.4g} and no other; leave it out, or choose another model"
            )
        return from_probabilities(name, loss=rate)
    if rate == 0:
        return from_probabilities(name, **dict.fromkeys(MODELS[name], 0.0) | {"stay_good": 1.0})
    if burst is None or not 1 <= burst < math.inf:
        raise SettingError(f"burst: the {name} model needs a mean burst length of 1 or more")
    gap = burst * (1 - rate) / rate
    if gap < short_gap - _ROUNDING:
        least = f"{short_gap * rate / (1 - rate):.4g}" if rate < 1 else "infinite"
        raise SettingError(
            f"a rate of {rate:g} with bursts of {burst:g} is impossible: those bursts allow a rate "
            f"from 0 to {burst / (burst + short_gap):.4g}, and that rate needs bursts of {least} or more"
        )
    if name == "three-state":  # half of the gaps are long
        stays = {"stay_good": 2 * gap - short_gap, "stay_bad": burst, "stay_short": short_gap}
        return from_probabilities(
            name, **{f: 1 - 1 / n for f, n in stays.items()}, to_long=0.5 / burst
        )

    # Move the hidden models toward the two-state chain, which always fits, until they do too.
    for share in (1, 0.5, 0.25, 0.1, 0.01, 0):
        loss_bad = 1 - share * 0.2 / burst * (name != "two-state")
        loss_good = share * rate / (10 * burst) * (name == "gilbert-elliott")
        if rate < loss_bad:
            found = _two_hidden_states(rate, burst, loss_bad, loss_good)
            if all(-_ROUNDING <= value <= 1 for value in found.values()):
                break
    return from_probabilities(name, **{field: found[field] for field in MODELS[name]})


def _two_hidden_states(
    rate: float, burst: float, loss_bad: float, loss_good: float
) -> dict[str, float]:
    # Two losses in a row have the chance rate (1 - 1/burst), which is also
    # rate² + memory * bad * (1 - bad) * (loss_bad - loss_good)², with memory = stay_good + stay_bad - 1.
    bad = (rate - loss_good) / (loss_bad - loss_good)
    memory = rate * (1 - 1 / burst - rate) / (bad * (1 - bad) * (loss_bad - loss_good) ** 2)
    stays = {"stay_good": 1 - bad * (1 - memory), "stay_bad": 1 - (1 - bad) * (1 - memory)}
    return stays | {"loss_bad": loss_bad, "loss_good": loss_good}
