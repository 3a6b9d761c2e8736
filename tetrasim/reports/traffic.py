"""The page of `tetrasim inspect` for a log of traffic."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tetrasim.audio.reading import open_audio
from tetrasim.audio.resampling import resample
from tetrasim.audio.spectra import RATE
from tetrasim.corpus.account import MANIFEST
from tetrasim.corpus.state import refuse_unfinished
from tetrasim.errors import CorpusError
from tetrasim.reports.figures import spectrogram
from tetrasim.reports.page import Section
from tetrasim.storage.text import read_json_rows
from tetrasim.wording import count

Row = dict[str, Any]
_SHOWN_SECONDS, _STRIP_SECONDS = 300, 60
_COLOURS = "#8fb4d9", "#f2b880", "#9ccf9c", "#d9a0c8", "#e6d97a", "#8fd3d0", "#c9b29b"
_NO_SPEECH = "#c8ccd1"


def _strip(
    x: np.ndarray, start: int, turns: list[tuple[int, Row]], colours: dict[str, str]
) -> Figure:
    """A minute's spectrogram, under a bar for each transmission. Its speech is the solid part."""
    figure = Figure(figsize=(10.4, 2.2), layout="constrained")
    bars, axes = figure.subplots(2, sharex=True, height_ratios=(1, 6))
    part = x[start * RATE : (start + _STRIP_SECONDS) * RATE]
    spectrogram(axes, part, RATE).set_extent((start, start + len(part) / RATE, 0, RATE / 2000))
    axes.set(xlim=(start, start + _STRIP_SECONDS), xlabel="seconds", facecolor="white")
    bars.set(ylim=(0, 1))
    bars.axis("off")
    for number, row in turns:
        press, release = row["keyed"]
        if press < start + _STRIP_SECONDS and release > start:
            colour = colours[str(row["speaker"])] if row["sources"] else _NO_SPEECH
            bars.axvspan(press, release, color=colour, alpha=0.4, linewidth=0)
            bars.axvspan(row["offset"], row["offset"] + row["duration"], color=colour, linewidth=0)
            middle = (max(press, start) + min(release, start + _STRIP_SECONDS)) / 2
            bars.text(middle, 0.45, str(number), ha="center", va="center", fontsize=9)
    return figure


def _turn(number: int, row: Row, x: np.ndarray) -> Section:
    press, release = row["keyed"]
    text = row["text"] if row["sources"] else "Keyed without speech."
    notes = [f"a late key cut “{row['cut_words']}”"] * bool(row["cut_words"])
    if lost := sum(v for name, v in row["events"].items() if name.endswith(".lost_frames")):
        notes.append(f"{count(lost, 'frame')} lost")
    title = f"{number}. Talker {row['speaker']}, {press:.1f} to {release:.1f} s"
    text += f" ({'; '.join(notes)})" if notes else ""
    return Section(
        title, text, audio=(x[round(press * RATE) : round(release * RATE)], RATE), half=True
    )


def log_page(path: Path) -> tuple[str, list[Section]]:
    """The title and the sections for a log, or for the first in a folder of traffic."""
    refuse_unfinished(folder := path if path.is_dir() else path.parent)
    name, rows = None if path.is_dir() else path.name, []
    for _, row in read_json_rows(folder / MANIFEST):
        if row["audio_filepath"] == (name := name or row["audio_filepath"]):
            rows.append(row)
    if not rows or not name:
        raise CorpusError(f"{path}: is no log that {folder / MANIFEST} has turns of")
    with open_audio(folder / name) as stream:
        start = np.concatenate(list(stream.between(0, _SHOWN_SECONDS * stream.rate)))
        x, seconds = (
            resample(start, stream.rate, RATE).clip(-1, 1),
            stream.expected_samples / stream.rate,
        )

    talkers = list(dict.fromkeys(str(row["speaker"]) for row in rows))
    colours = {talker: _COLOURS[n % len(_COLOURS)] for n, talker in enumerate(talkers)}
    turns = [(n, row) for n, row in enumerate(rows, 1) if row["keyed"][0] < _SHOWN_SECONDS]
    about = f"{seconds:.0f} s with {count(len(rows), 'turn')} of {count(len(talkers), 'talker')}. "
    about += "Each talker has a colour, which is pale while the key is down before and after the "
    about += "speech. Grey transmissions have no speech."
    about += f" The first {_SHOWN_SECONDS} s are shown." * (seconds > _SHOWN_SECONDS)
    sections = [Section("The log", about)]
    for first in range(0, -(-len(x) // RATE), _STRIP_SECONDS):
        heading = f"From {first // 60}:00"
        sections.append(Section(heading, figures=[_strip(x, first, turns, colours)]))
        own = (turn for turn in turns if first <= turn[1]["keyed"][0] < first + _STRIP_SECONDS)
        sections += [_turn(number, row, x) for number, row in own]
    return f"Traffic in {name}", sections
