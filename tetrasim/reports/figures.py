"""What all figures share: spectrograms, and saving."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib import mlab
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from tetrasim.numerics.arrays import fit_length
from tetrasim.storage.files import AnyPath, write_bytes

_WINDOW_SECONDS, _HOP_SECONDS = 0.032, 0.005
_RANGE_DB = (-120, -45)  # power density; fixed, so that pictures can be compared


def plot(x_label: str, y_label: str, size: tuple[float, float] = (5, 3.2)) -> tuple[Figure, Axes]:
    """A figure with one pair of labelled axes."""
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.grid(alpha=0.3)
    return figure, axes


def spectrogram(axes: Axes, x: np.ndarray, rate: int) -> AxesImage:
    """Draw a spectrogram with seconds along and kHz up."""
    size, hop = round(_WINDOW_SECONDS * rate), round(_HOP_SECONDS * rate)
    padded = np.pad(fit_length(x, max(len(x), size)), size // 2)
    power = mlab.specgram(padded, NFFT=size, Fs=rate, noverlap=size - hop)[0]
    axes.set(ylabel="kHz", facecolor="black")
    return axes.imshow(
        10 * np.log10(np.maximum(power, 1e-20)),
        extent=(0, max(len(x), 1) / rate, 0, rate / 2000),
        origin="lower",
        aspect="auto",
        cmap="magma",
        vmin=_RANGE_DB[0],
        vmax=_RANGE_DB[1],
    )


def spectrograms(signals: Sequence[tuple[str, np.ndarray, int]]) -> Figure:
    """Titled spectrograms of (title, samples, rate), one above the other on the same scales."""
    figure = Figure(figsize=(10, 0.4 + 2.2 * len(signals)), layout="constrained")
    rows = figure.subplots(len(signals), sharex=True, sharey=True, squeeze=False)[:, 0]
    for axes, (title, x, rate) in zip(rows, signals, strict=True):
        image = spectrogram(axes, x, rate)
        axes.set_title(title, loc="left", parse_math=False)
    rows[-1].set(xlabel="seconds", ylim=(0, min(max(s[2] for s in signals) / 2000, 8)))
    figure.colorbar(image, ax=list(rows), label="dB of full scale in 1 Hz", pad=0.01)
    return figure


def encoded(figure: Figure, file_format: str) -> bytes:
    """A figure as the bytes of a ``png`` or ``jpeg`` file."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=file_format, dpi=100)
    return buffer.getvalue()


def save(figure: Figure, path: AnyPath) -> None:
    """Write a figure as a PNG file."""
    write_bytes(path, encoded(figure, "png"))
