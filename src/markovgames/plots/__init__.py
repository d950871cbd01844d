"""Plots of results.

Each function returns a Matplotlib figure, which a notebook shows and `figure.savefig(path)` writes.
None of them needs a screen.
"""

from markovgames.plots.by_state import exploitability, values
from markovgames.plots.curves import gap_curves
from markovgames.plots.play import strategy

__all__ = ["exploitability", "gap_curves", "strategy", "values"]
