"""Whether a fitted channel can be trusted, judged on audio that was left out of the fit."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from tetrasim.audio.spectra import HOP, RATE, log_mel
from tetrasim.calibration.activity import frame_levels

Grade = Literal["good", "rough", "failed"]

# By how far the sent speech stands above its background, in dB.
QUIET, SOME_NOISE, LOUD_NOISE = "in quiet", "in some noise", "in loud noise"
_LEAST_SWING_DB = {QUIET: 28, SOME_NOISE: 18, LOUD_NOISE: 4}
_UTTERANCE = 4 * RATE // HOP  # frames that share a condition, and whose mean spectrum is removed
_COVERED_SECONDS = 7
_LEAST_JUDGED = 30  # frames
GOOD_SHARE = 0.75  # of the gap, in every condition
FAILED_SHARE, _USELESS_SHARE = 0.5, 0.2  # on average, and in any one
_NEGLIGIBLE_DB = 0.8  # a smaller gap is taken as this large, since nobody would hear it close
_MOST_UNLIKE_DB = 2.5  # further from the statistics of logs than other logs are
_MOST_FLAWED = 0.25  # of a good fit's audio
_SEND_THE_PROBE = "Send `tetrasim probe` through the radio, and add it as a further --pair."


class Condition(NamedTuple):
    """Distances from the radio's output in dB, on the held-out speech of one kind."""

    name: str
    seconds: float
    plain: float  # with the codec alone
    fitted: float
    repeat: float  # between two runs of the channel, which is about the least that can be reached

    @property
    def closed(self) -> float:
        """The share of the way from `plain` to `repeat` that the channel goes."""
        return min(
            1, 1 - (self.fitted - self.repeat) / max(self.plain - self.repeat, _NEGLIGIBLE_DB)
        )

    def describe(self) -> str:
        return (
            f"closes {self.closed:.0%} of the gap, on {self.seconds:.0f} s ({self.plain:.2f} dB "
            f"before, {self.fitted:.2f} after, {self.repeat:.2f} between two runs)"
        )


class Verdict(NamedTuple):
    """``good``, ``rough`` or ``failed``, with the reason and what to record next."""

    grade: Grade
    reason: str
    advice: str = ""
    conditions: Sequence[Condition] = ()

    def findings(self) -> dict[str, str]:
        found = {"Verdict": f"{self.grade}. {self.reason}"}
        found |= {"Next": self.advice} if self.advice else {}
        if self.conditions:
            described = {condition.name: condition.describe() for condition in self.conditions}
            found |= {
                f"Speech {name}": described.get(name, "not recorded") for name in _LEAST_SWING_DB
            }
        return found


def measure_conditions(
    signals: dict[str, np.ndarray], spans: Iterable[slice], usable: np.ndarray, held_out: np.ndarray
) -> list[Condition]:
    """`signals` has ``sent``, ``real``, ``plain``, ``fitted`` and ``again``; the rest is in samples."""
    real, plain, fitted, again = (log_mel(signals[k]) for k in ("real", "plain", "fitted", "again"))
    differences = np.stack([real - plain, real - fitted, again - fitted], axis=1)
    levels, usable, held_out = frame_levels(signals["sent"]), usable[::HOP], held_out[::HOP]
    squares: dict[str, list[np.ndarray]] = {name: [] for name in _LEAST_SWING_DB}
    lengths = dict.fromkeys(_LEAST_SWING_DB, 0)
    for span in spans:
        frames = np.arange(-(-span.start // HOP), span.stop // HOP)
        for utterance in np.array_split(frames, max(1, round(len(frames) / _UTTERANCE))):
            if not len(kept := utterance[usable[utterance]]):
                continue
            swing_db = np.ptp(np.percentile(levels[kept], [5, 95]))
            name = next((k for k, least in _LEAST_SWING_DB.items() if swing_db >= least), None)
            if name:
                centred = differences[kept] - differences[kept].mean(axis=0)
                squares[name] += list(np.square(centred[held_out[kept]]).mean(axis=2))
                lengths[name] += len(kept)
    return [
        Condition(name, lengths[name] * HOP / RATE, *np.sqrt(np.mean(rows, axis=0)).tolist())
        for name, rows in squares.items()
        if len(rows) >= _LEAST_JUDGED
    ]


def judge_pairs(conditions: list[Condition], flawed: float) -> Verdict:
    """`flawed` is the share of the sent audio that had to be left out."""
    covered = [condition for condition in conditions if condition.seconds >= _COVERED_SECONDS]
    if not conditions:
        return Verdict(
            "failed", "The pairs hold too little speech to test a fit on.", _SEND_THE_PROBE
        )
    worst = min(covered or conditions, key=lambda condition: condition.closed)
    reason = f"The channel closes {max(worst.closed, 0):.0%} of the gap to the radio {worst.name}"
    names = {condition.name for condition in covered}
    grade: Grade = "rough"
    if (
        np.mean([c.closed for c in covered or conditions]) < FAILED_SHARE
        or worst.closed < _USELESS_SHARE
    ):
        grade, reason = "failed", f"{reason}, which is too little to train on."
        advice = (
            "Check --codec, and listen to the page. Record again by cable, with good coverage "
            "and with the recorder's own level control off."
        )
    elif LOUD_NOISE not in names:
        reason += ", but the recordings cannot show what the radio does to speech in loud noise."
        advice = _SEND_THE_PROBE
    elif QUIET not in names:
        reason += ", but the recordings have too little speech in quiet."
        advice = "Add a minute of your corpus as a further --pair."
    elif flawed > _MOST_FLAWED:
        reason += f", but {flawed:.0%} of the audio was flawed."
        advice = "Record again with good coverage, and hold the key down to the end."
    elif worst.closed < GOOD_SHARE:
        reason += f"; a good fit closes {GOOD_SHARE:.0%}."
        advice = (
            f"Add pairs of your own speech {worst.name}, each a short transmission of its own. "
            "If the radio is on a weak link, record it again on a good one."
        )
    else:
        grade, reason, advice = "good", f"{reason}, and no less in the other conditions.", ""
    return Verdict(grade, reason, advice, conditions)


def judge_logs(distances_db: tuple[float, float] | None) -> Verdict:
    """From how far the channel's statistics, and the fitted logs', lie from those of the other logs.

    No such fit is good, since nothing can show that it is.
    """
    advice = "If you can get hold of a radio, send `tetrasim probe` through it and fit with --pair."
    if distances_db is None:
        return Verdict("rough", "The logs are too few to test the fit on some of them.", advice)
    ours, others = distances_db
    reason = (
        f"The channel is {ours:.1f} dB from the statistics of the logs that were left out, "
        f"where the other logs are {others:.1f} dB."
    )
    if ours > others + _MOST_UNLIKE_DB:
        advice = f"Check --codec, and give logs of one kind of radio and many talkers. {advice}"
        return Verdict("failed", reason, advice)
    reason += (
        " Logs alone cannot show a noise suppressor, or fully tell the radio from the talkers."
    )
    return Verdict("rough", reason, advice)
