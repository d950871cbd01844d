"""The drawing that the experiments share."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure


def panels(count: int, width: float = 4.6) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width * count, 3.9), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False)[0]


def draw_calls(axes: Axes, runs: pd.DataFrame, size: str, gap: float, scale: str = "log") -> None:
    """Draw each method's geometric mean over the seeds, in a band from the least to the most."""
    for label, own in runs.groupby("method", sort=False):
        logs = np.log(own.pivot(index="size", columns="seed", values="calls"))
        (line,) = axes.plot(np.exp(logs.mean(axis=1)), "o-", markersize=4, label=label)
        ends = np.exp(logs.min(axis=1)), np.exp(logs.max(axis=1))
        axes.fill_between(logs.index, *ends, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.set(xscale=scale, yscale="log", xlabel=size, ylabel=f"calls to reach a gap of {gap:g}")
    sizes = runs["size"].unique()
    axes.set_xticks(sizes, map(str, sizes))
    axes.set_xticks([], minor=True)
    axes.grid(alpha=0.25)


def draw_slope(axes: Axes, x: Any, first: float, slope: float) -> None:
    """A power law that starts at the height `first`, to compare slopes by eye."""
    ends = np.array([min(x), max(x)], float)
    axes.plot(ends, first * (ends / ends[0]) ** slope, "k:")
    middle = np.sqrt(ends.prod())
    height = 1.3 * first * (middle / ends[0]) ** slope
    axes.text(middle, height, f"slope {slope:g}", ha="right" if slope > 0 else "left", size=9)
