"""What a table's scores say: one row of figures for each cell, and whether a ranking holds."""

import itertools
from typing import Any

import numpy as np

from tetrasim.asr.scoring import Score, central_95
from tetrasim.dsr.scheme import DsrScheme
from tetrasim.experiments.recipe import SAME, Cell, Table
from tetrasim.experiments.running import Outcome

BASELINE = "repetition"


def _share(worst: Score, own: Score, best: Score, name: str) -> dict[str, float]:
    """How far, in percent, a score is from the worst toward the best, with its interval."""
    if worst.wer <= best.wer:
        return {}
    draws = [score.resampled() for score in (worst, own, best)]
    low, high = central_95(100 * (draws[0] - draws[1]) / np.maximum(draws[0] - draws[2], 1e-9))
    return {
        name: 100 * (worst.wer - own.wer) / (worst.wer - best.wer),
        f"{name}_low": low,
        f"{name}_high": high,
    }


def table_rows(outcome: Outcome) -> list[dict[str, Any]]:
    """`difference` is paired, from the first cell with the same test and condition."""
    table, scores, invented = outcome
    paper = dict(zip(table.cells(), table.paper, strict=False))
    firsts = dict[Any, Score]()
    rows = []
    lossless = next((name for name, losses in table.conditions.items() if losses == "none"), "")
    for cell, score in scores.items():
        row: dict[str, Any] = {"table": table.title, **cell._asdict(), "wer": score.wer}
        row["train"] = cell.train.replace(SAME, cell.test if cell.test in table.test else "each")
        row["low"], row["high"] = score.interval()
        row |= {"errors": score.errors, "words": score.words, "paper": paper.get(cell, "")}
        if cell in invented:
            row["invented"] = invented[cell]
        alike: Any = cell.test if table.compare == "train" else len(score.counts), cell.condition
        if len(table.train) > 1:  # then each recogniser is compared with itself
            alike = alike, cell.recogniser
        if (first := firsts.setdefault(alike, score)) is not score:
            row["difference"], row["difference_low"], row["difference_high"] = score.against(first)
        if table.gap:
            worst, best = (scores[cell._replace(train=train)] for train in table.gap)
            row |= _share(worst, score, best, "gap_closed")
        if cell.scheme:
            scheme, usual = DsrScheme(cell.scheme), cell._replace(scheme=BASELINE)
            row |= {"bit_rate": scheme.bit_rate, "delay_ms": scheme.delay_ms}
            if usual._replace(condition=lossless) in scores:
                row |= _share(
                    scores[usual],
                    score,
                    scores[usual._replace(condition=lossless)],
                    "added_errors_removed",
                )
        rows.append(row)
    return rows


def ranking_notes(table: Table, scores: dict[Cell, Score]) -> list[str]:
    """For each condition with loss, whether each scheme beats the one before it in the ranking."""
    notes = []
    for cell in (
        c
        for c in scores
        if table.ranking[:1] == [c.scheme] and table.conditions[c.condition] != "none"
    ):
        exceptions = []
        for worse, better in itertools.pairwise(table.ranking):
            difference, low, high = scores[cell._replace(scheme=better)].against(
                scores[cell._replace(scheme=worse)]
            )
            if high >= 0:
                verdict = "is worse than" if low > 0 else "cannot be told from"
                exceptions.append(f"{better} {verdict} {worse} ({difference:+.2f})")
        but = f" except that {'; '.join(exceptions)}" if exceptions else ""
        notes.append(f"Condition {cell.condition}: the ranking holds{but}.")
    return notes
