"""The plot of `tetrasim loss fit`."""

import numpy as np
from matplotlib.figure import Figure

from tetrasim.link.loss_fitting import TraceFits, run_lengths

_LONGEST_DRAWN = 100_000


def run_length_figure(lost: np.ndarray, fitted: TraceFits) -> Figure:
    """How many bursts and gaps reach each length, in the trace and in each model."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, of_losses in zip(figure.subplots(1, 2), (True, False), strict=True):
        lengths = np.sort(run_lengths(lost == of_losses))
        longest = min(max(10, 2 * lengths.max(initial=0)), _LONGEST_DRAWN)
        for fit in fitted.fits:
            shorter = np.cumsum(np.append(0, fit.model.run_lengths(of_losses, longest)))
            best = fit is fitted.best
            label = fit.model.name + " (best)" * best
            axes.plot(np.arange(1, longest + 2), 1 - shorter, lw=2.5 if best else 1.2, label=label)
        seen, first = np.unique(lengths, return_index=True)
        axes.plot(seen, 1 - first / max(1, len(lengths)), "ko", markersize=4, label="trace")
        kind = "burst" if of_losses else "gap"
        axes.set(xlabel=f"{kind} length, packets", ylabel=f"share of {kind}s at least that long")
        axes.set(
            xlim=(0.9, longest), ylim=(0.3 / max(10, len(lengths)), 1.3), xscale="log", yscale="log"
        )
        axes.grid(alpha=0.3)
    axes.legend()
    return figure
