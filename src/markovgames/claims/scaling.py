"""The calls needed against S, the sum of the actions and H, on the hard games."""

from functools import partial

import pandas as pd

from markovgames.claims.figures import draw_calls, draw_slope, panels
from markovgames.claims.findings import Finding, Outcome
from markovgames.claims.fits import exponent
from markovgames.claims.search import calls_by_size
from markovgames.games.hard import Hard, hard

METHODS = {"Q-FTRL": "qftrl", "plug-in": "plugin", "default": "default"}

EDGE = 1.0
GAP = 0.05
"""Always playing action 0 loses about 0.13 `EDGE` at any H, so `GAP` takes the hidden actions."""

USUAL = {"S": 5, "ΣA": 8, "H": 8}
THEORY = {"S": 1, "ΣA": 1, "H": 4}
SIZES = {"S": (4, 8, 16, 32, 64), "ΣA": (8, 16, 32, 64), "H": (6, 8, 12, 16, 24)}
QUICK_SIZES = {"S": (3, 12), "ΣA": (6, 12), "H": (3, 6)}


def game_with(varied: str, size: int, seed: int) -> Hard:
    sizes = USUAL | {varied: size}
    each = sizes["ΣA"] // 2
    return hard(2, each, sizes["S"], sizes["H"], edge=EDGE, other_actions=each, seed=seed)


def scaling(quick: bool, workers: int) -> Outcome:
    figure, all_axes = panels(3, width=3.7)
    findings = []
    frames = []
    seeds = 2 if quick else 6
    sizes_by_name = QUICK_SIZES if quick else SIZES
    for axes, (name, sizes) in zip(all_axes, sizes_by_name.items(), strict=True):
        runs = calls_by_size(partial(game_with, name), sizes, METHODS, GAP, seeds, workers)
        for label, own in runs.groupby("method", sort=False):
            fit = exponent(own["size"], own.calls)
            findings.append(Finding(f"Exponent of calls in {name}", label, fit, THEORY[name]))
        draw_calls(axes, runs, name, GAP)
        draw_slope(axes, sizes, 2 * runs.calls[runs["size"] == sizes[0]].max(), THEORY[name])
        frames.append(runs.assign(varied=name))
    all_axes[0].legend(fontsize=8)
    return Outcome(findings, pd.concat(frames), figure)
