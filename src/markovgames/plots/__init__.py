"""Plots of results. Each returns a Matplotlib figure, and none needs a screen."""

from markovgames.plots.by_state import exploitability, values
from markovgames.plots.curves import gap_curves
from markovgames.plots.play import strategy

__all__ = ["exploitability", "gap_curves", "strategy", "values"]
