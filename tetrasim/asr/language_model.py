"""Back-off n-gram models: modified Kneser-Ney training, and ARPA files."""

import collections
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from tetrasim.errors import FormatError, naming
from tetrasim.storage.text import open_text

Ngram = tuple[str, ...]
NgramModel = dict[Ngram, tuple[float, float]]  # log10 of the probability and of the back-off weight
START, END, UNKNOWN = "<s>", "</s>", "<unk>"
MAX_NGRAMS = 20_000_000
NEVER = -99.0
_USUAL_DISCOUNTS = (0.5, 1.0, 1.5)


def _discounts(counts: Iterable[int]) -> Sequence[float]:
    """For n-grams seen once, twice and more often (Chen and Goodman), where the text can tell."""
    n = collections.Counter(counts)
    if not all(n[k] for k in (1, 2, 3)):
        return _USUAL_DISCOUNTS
    y = n[1] / (n[1] + 2 * n[2])
    found = [k - (k + 1) * y * n[k + 1] / n[k] for k in (1, 2, 3)]
    return found if all(0 < d <= k for k, d in enumerate(found, 1)) else _USUAL_DISCOUNTS


def train_ngrams(sentences: Iterable[Sequence[str]], order: int = 3) -> NgramModel:
    """An interpolated modified Kneser-Ney model."""
    counts: list[collections.Counter[Ngram]] = [collections.Counter() for _ in range(order)]
    for sentence in sentences:
        words = (START, *sentence, END)
        for end in range(2, len(words) + 1):
            ngram = words[max(0, end - order) : end]
            counts[len(ngram) - 1][ngram] += 1
    for n in range(order - 1, 0, -1):  # a lower order counts the contexts that an n-gram continues
        counts[n - 1].update(ngram[1:] for ngram in counts[n])
    counts[0][(UNKNOWN,)] += 0

    probability: dict[Ngram, float] = {(): 1 / len(counts[0])}
    left_over: dict[Ngram, float] = {}
    for level in counts:
        discounts = (0, *_discounts(level.values()))
        totals = collections.defaultdict[Ngram, float](float)
        taken = collections.defaultdict[Ngram, float](float)
        for ngram, count in level.items():
            totals[ngram[:-1]] += count
            taken[ngram[:-1]] += discounts[min(count, 3)]
        left_over |= {context: taken[context] / total for context, total in totals.items()}
        for ngram, count in level.items():
            own = (count - discounts[min(count, 3)]) / totals[ngram[:-1]]
            probability[ngram] = own + left_over[ngram[:-1]] * probability[ngram[1:]]
    logs = {ngram: math.log10(p) for ngram, p in probability.items() if ngram} | {(START,): NEVER}
    return {ngram: (log, math.log10(left_over.get(ngram, 1))) for ngram, log in logs.items()}


def words_in(model: NgramModel) -> list[str]:
    """Its vocabulary, without the marks."""
    return [g[0] for g in model if len(g) == 1 and g[0] not in (START, END, UNKNOWN)]


def to_arpa(model: NgramModel) -> str:
    """The text of an ARPA file, as KenLM wants it."""
    orders = range(1, max(map(len, model)) + 1)
    levels = [sorted(ngram for ngram in model if len(ngram) == n) for n in orders]
    lines = ["\\data\\", *(f"ngram {n}={len(levels[n - 1])}" for n in orders)]
    for n in orders:
        lines += ["", f"\\{n}-grams:"]
        for ngram in levels[n - 1]:
            back_off = f"\t{model[ngram][1]:.6f}" if n < len(orders) else ""
            lines.append(f"{model[ngram][0]:.6f}\t{' '.join(ngram)}{back_off}")
    return "\n".join([*lines, "", "\\end\\", ""])


def parse_arpa(lines: Iterable[tuple[int, str]]) -> NgramModel:
    """A model from numbered lines. Any text may come before ``\\data\\``."""
    model: NgramModel = {}
    order = -1
    for number, line in lines:
        if line.lower() == "\\data\\":
            order = 0
        elif order >= 0 and (heading := re.fullmatch(r"\\(\d{1,2})-grams:", line.lower())):
            order = int(heading[1])
        elif order > 0 and line.lower() == "\\end\\":
            if not any(len(ngram) == 1 for ngram in model):
                break
            return model
        elif order == 0 and int(re.sub(r"\D", "", line.rpartition("=")[2])[:18] or 0) > MAX_NGRAMS:
            raise FormatError(
                f"more than the limit of {MAX_NGRAMS:,} n-grams of an order; prune it"
            )
        elif order > 0 and line:
            log, *rest = line.split()
            try:
                values = max(float(log), NEVER), max(float(" ".join(rest[order:]) or 0), NEVER)
            except ValueError:
                values = math.nan, math.nan
            if len(rest) < order or not all(value < 100 for value in values):
                raise FormatError(f"line {number}: not a {order}-gram with its log probability")
            words = (w.lower() if w.lower() in (START, END, UNKNOWN) else w for w in rest[:order])
            model[tuple(words)] = values
    raise FormatError("not a whole ARPA file, from \\data\\ through \\1-grams: to \\end\\")


def read_arpa(path: Path) -> NgramModel:
    """Read an ARPA file, which may be gzipped."""
    with open_text(path) as file, naming(path):
        return parse_arpa(enumerate(map(str.strip, file), 1))
