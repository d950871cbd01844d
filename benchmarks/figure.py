"""The README's plot of gap against calls."""

from pathlib import Path

import markovgames as mg

METHODS = ["default", mg.PlugIn(), "nashvi", "qftrl", "vlearning", "qftrl-paper"]

if __name__ == "__main__":
    frame = mg.compare(mg.games.random(seed=7), METHODS, [1e3, 1e4, 1e5, 1e6, 1e7], seeds=5)
    figure = mg.plots.gap_curves(
        frame, title="A random zero-sum game: 20 states, 5×5 actions, H = 10"
    )
    figure.savefig(
        Path(__file__).resolve().parents[1] / "docs/figures/gap_against_calls.png", dpi=110
    )
    print(frame.pivot_table("gap", "budget", "method", "median", sort=False).round(4))
