"""The results of a recipe, as a CSV file, a page and lines of text."""

import csv
import io
import re
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tetrasim.experiments.findings import ranking_notes, table_rows
from tetrasim.experiments.recipe import OURS, UNTRAINED, Recipe, Table
from tetrasim.experiments.running import Outcome, Results
from tetrasim.reports.figures import plot
from tetrasim.reports.page import Section, write_page
from tetrasim.storage.files import write_bytes

Row = dict[str, Any]
_FIGURES = {
    "difference": "against the first",
    "gap_closed": "gap closed, %",
    "added_errors_removed": "added errors removed, %",
}
_PLAIN = {
    "paper": "paper",
    "bit_rate": "bit_rate",
    "delay_ms": "delay_ms",
    "invented": "words a minute without speech",
}
_COLUMNS = ["table", "train", "test", "frontend", "compensation", "condition", "scheme"]
_COLUMNS += ["wer", "low", "high", "errors", "words", "paper"]
_COLUMNS += [name + end for name in _FIGURES for end in ("", "_low", "_high")]
_COLUMNS += ["bit_rate", "delay_ms", "recogniser", "model", "invented"]


def _varying(rows: list[Row]) -> list[str]:
    fields = ("test", "recogniser", "train", "frontend", "compensation", "scheme", "condition")
    return [name for name in fields if len({row[name] for row in rows}) > 1] or ["test"]


def _rounded(value: float | str) -> str:
    return value if isinstance(value, str) else str(round(value, 2))


def _listed(rows: list[Row]) -> tuple[list[str], list[list[str]]]:
    names = _varying(rows)
    plain = [name for name in _PLAIN if any(row.get(name, "") != "" for row in rows)]
    figures = [name for name in _FIGURES if any(name in row for row in rows)]

    def cells(row: Row) -> list[str]:
        ranges = (
            f"{row[n]:.1f} ({row[n + '_low']:.1f} to {row[n + '_high']:.1f})" if n in row else ""
            for n in figures
        )
        wer = f"{row['wer']:.1f} ({row['low']:.1f} to {row['high']:.1f})"
        return [
            *(row[name] for name in names),
            wer,
            *(_rounded(row.get(name, "")) for name in plain),
            *ranges,
        ]

    return [
        *names,
        "WER, %",
        *map(_PLAIN.__getitem__, plain),
        *map(_FIGURES.__getitem__, figures),
    ], list(map(cells, rows))


def _bars(rows: list[Row]) -> Figure:
    figure, axes = plot("WER in %, with its 95 % interval", "", size=(10.4, 1 + 0.27 * len(rows)))
    wer, low, high = (np.array([row[name] for row in rows]) for name in ("wer", "low", "high"))
    axes.barh(
        range(len(rows)),
        wer,
        xerr=np.maximum([wer - low, high - wer], 0),
        color="#8fb4d9",
        label="ours",
    )
    if known := [
        (row["paper"], i) for i, row in enumerate(rows) if not isinstance(row["paper"], str)
    ]:
        axes.plot(
            *zip(*known, strict=True),
            "D",
            color="#c0392b",
            label="the paper, on its own speech and radio",
        )
        figure.legend(loc="outside upper right", ncols=2, frameon=False)
    labels = [", ".join(row[name] for name in _varying(rows)) for row in rows]
    axes.set_yticks(range(len(rows)), labels, parse_math=False)
    axes.set(ylim=(len(rows) - 0.4, -0.6), ylabel=", ".join(_varying(rows)))
    return figure


def _curves(x_label: str, curves: dict[str, list[tuple[Any, Row]]], title: str = "") -> Figure:
    figure, axes = plot(x_label, "WER in %, with its 95 % interval", size=(10.4, 4.2))
    for label, points in curves.items():
        xs, own = zip(*points, strict=True)
        (line,) = axes.plot(xs, [row["wer"] for row in own], ".-", label=label.replace("$", r"\$"))
        low, high = ([row[end] for row in own] for end in ("low", "high"))
        axes.fill_between(xs, low, high, color=line.get_color(), alpha=0.12, lw=0)
        if known := [(x, row["paper"]) for x, row in points if not isinstance(row["paper"], str)]:
            axes.plot(
                *zip(*known, strict=True), "D", color=line.get_color(), markerfacecolor="none"
            )
    axes.set_title(title, loc="left", fontsize=10, parse_math=False)
    axes.set_ylim(0)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def _figures(table: Table, rows: list[Row]) -> list[Figure]:
    if set(_varying(rows)) != {"scheme", "condition"}:
        return [_bars(rows)]
    grid = {
        name: re.fullmatch(r"grid-([\d.]+)-(\d+)", losses)
        for name, losses in table.conditions.items()
    }
    if not all(grid.values()):
        by_scheme = {
            s: [(r["condition"].replace("$", r"\$"), r) for r in rows if r["scheme"] == s]
            for s in table.schemes
        }
        return [
            _curves("condition", by_scheme, "Diamonds are the paper's figures." * bool(table.paper))
        ]
    figures = []
    for scheme in table.schemes:
        by_burst: dict[str, list[tuple[Any, Row]]] = {}
        for row in rows:
            if row["scheme"] == scheme and (found := grid[row["condition"]]):
                by_burst.setdefault(f"bursts of {found[2]}", []).append((float(found[1]), row))
        figures.append(_curves("loss rate", by_burst, f"Scheme: {scheme}"))
    return figures


def _for_spreadsheets(value: Any) -> Any:
    if isinstance(value, str):  # or it would be taken for a formula
        return "'" + value if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
    return round(value, 3)


def _model(recipe: Recipe, recogniser: str) -> str:
    return "tetrasim's GMM-HMM" if recogniser == OURS else recipe.recognisers[recogniser].model


def _recognisers(recipe: Recipe) -> str:
    used = dict.fromkeys(name for table in recipe.table for name in table.recognisers)
    models = {name: _model(recipe, name) for name in used}
    named = [model if model == name else f"{name} is {model}" for name, model in models.items()]
    if len(used) == 1:
        return f"Recogniser: {models.popitem()[1]}"
    return f"Recognisers: {'; '.join(named)}"


def _rows(recipe: Recipe, outcome: Outcome) -> list[Row]:
    rows = table_rows(outcome)
    for row in rows:
        row["model"] = _model(recipe, row["recogniser"])
        if row["recogniser"] != OURS:  # it has no front end of ours
            row |= {"frontend": "", "compensation": ""}
        if not recipe.is_trained(row["recogniser"]):
            row["train"] = UNTRAINED
    return rows


def _notes(outcome: Outcome) -> list[str]:
    table = outcome.table
    notes = ["No utterance counts more errors than it has words."] * table.capped
    if table.seeds > 1:
        notes.append(
            f"Each model was trained {table.seeds} times, and the intervals cover that too."
        )
    return [*notes, *ranking_notes(table, outcome.scores)]


def write_results(results: Results, folder: Path) -> None:
    """Write results.csv and report.html."""
    recipe, writer = results.recipe, csv.DictWriter(text := io.StringIO(), _COLUMNS)
    writer.writeheader()
    intervals = (
        "Intervals are 95 %, by bootstrap over speakers or, with under five, over utterances."
    )
    sections = [Section("About", f"{recipe.note} {_recognisers(recipe)}. {intervals}")]
    for outcome in results.tables:
        table, rows = outcome.table, _rows(recipe, outcome)
        for row in rows:
            writer.writerow({name: _for_spreadsheets(value) for name, value in row.items()})
        note = " ".join([table.note, *_notes(outcome)])
        sections.append(Section(table.title, note, *_listed(rows), figures=_figures(table, rows)))
    write_bytes(folder / "results.csv", text.getvalue().encode())
    write_page(folder / "report.html", recipe.title, sections)


def summary_lines(results: Results) -> list[str]:
    """The tables, for a terminal."""
    lines = [_recognisers(results.recipe), ""]
    for outcome in results.tables:
        header, rows = _listed(_rows(results.recipe, outcome))
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        lines += [
            outcome.table.title,
            *("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in [header, *rows]),
        ]
        lines += [*_notes(outcome), ""]
    return lines
