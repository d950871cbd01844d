"""The gap against the calls, from the table that `compare` returns."""

from typing import TYPE_CHECKING, Any

import numpy as np

from markovgames.errors import GameError
from markovgames.plots import canvas

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ROUNDING = 1e-12
"""A gap below this counts as 0. If all gaps are below 1, it is a fraction of the largest."""

_MARKERS = "osD^PXh*"


def gap_curves(
    frame: "pd.DataFrame", *, band: float = 0.8, title: str = "", uniform: float | None = None
) -> "Figure":
    """Plot each method's median gap over the seeds against its budget, on log scales.

    Gaps of 0 or less have no place on a log scale, so they are drawn on a strip of their own.

    Args:
        frame: The table that `compare` returns. If it has no exact gaps, the estimates are drawn.
        band: The central fraction of the seeds to shade around each median, from 0 to 1.
        title: The title of the plot.
        uniform: The uniform policy's gap, which is drawn as a dashed line. By default it is taken
            from `frame.attrs`, which a table that was read from a file lacks.

    Returns:
        A figure with one curve per method.

    Raises:
        GameError: If `band` is out of range, if the table lacks the column `method`, `budget` or
            `gap`, or if no method ran.

    Example:
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"method": "mine", "budget": [1e3, 1e4], "gap": [0.3, 0.1]})
        >>> mg.plots.gap_curves(frame, uniform=1.0).savefig("gaps.png")
    """
    if not 0 <= band <= 1:
        raise GameError(f"`band` is a share of the seeds, from 0 to 1, not {band!r}.")
    column = _scores_in(frame)
    uniform = frame.attrs.get(f"uniform_{column}") if uniform is None else uniform
    quantiles = [(1 - band) / 2, 0.5, (1 + band) / 2]
    curves = {
        name: [rows.groupby("budget")[column].quantile(q) for q in quantiles]
        for name, rows in frame.groupby("method", sort=False)
    }
    drawn = [part.dropna() for curve in curves.values() for part in curve]
    gaps = np.concatenate([*drawn, [] if uniform is None else [uniform]])
    positive = gaps[gaps > ROUNDING * min(np.abs(gaps).max(), 1)]
    floor = positive.min() / 3 if len(positive) else 1.0
    ax = _axes(title, exact=column == "gap")
    lines = []
    for k, (name, curve) in enumerate(curves.items()):
        low, middle, high = (part.clip(lower=floor) for part in curve)
        [line] = ax.plot(middle.index, middle, marker=_MARKERS[k % len(_MARKERS)], ms=5)
        ax.fill_between(middle.index, low, high, color=line.get_color(), alpha=0.18, lw=0)
        label = f"{name} (did not run)" if middle.isna().all() else str(name)
        lines.append((line, label))
    if uniform is not None:
        lines.append((ax.axhline(max(uniform, floor), color="0.3", ls="--"), "uniform policy"))
    if len(positive) < len(gaps):
        _mark_floor(ax, floor)
    handles, names = zip(*lines, strict=True)
    canvas.legend(ax, handles, names, f"median, and middle\n{band:.0%} of seeds")
    return ax.figure


def _axes(title: str, exact: bool) -> Any:
    ax = canvas.figure_class()(figsize=(8, 4.8), layout="constrained").subplots()
    ax.set(xscale="log", yscale="log", xlabel="budget of simulator calls")
    ax.set_ylabel("exact gap" if exact else "gap, estimated from samples")
    ax.set_title(canvas.plain(title, 80))
    ax.grid(alpha=0.3)
    return ax


def _scores_in(frame: "pd.DataFrame") -> str:
    """The column to draw."""
    columns = set(getattr(frame, "columns", ()))
    if not {"method", "budget", "gap"} <= columns:
        raise GameError("Expected the table from `compare`, with `method`, `budget` and `gap`.")
    for column in ("gap", "gap_estimate"):
        if column in columns and frame[column].notna().any():
            return column
    raise GameError("There is nothing to draw: no method ran. The `note` column says why.")


def _mark_floor(ax: "Axes", floor: float) -> None:
    """Give the strip at `floor` one tick, so that nobody reads a number off it."""
    edge = 1.5 * floor
    top = max(ax.get_ylim()[1], 10 * floor)
    ax.axhspan(floor / 1.5, edge, color="0.9", zorder=0)
    ax.set_ylim(floor / 1.5, top)
    steps = (1,) if top > 1000 * floor else (1, 2, 5)
    powers = range(int(np.floor(np.log10(edge))), int(np.ceil(np.log10(top))) + 1)
    ticks = [tick for p in powers for k in steps if edge < (tick := k * 10.0**p) <= top]
    ax.set_yticks([floor, *ticks], ["≤ 0", *(f"{tick:g}" for tick in ticks)])
    ax.set_yticks([], minor=True)
