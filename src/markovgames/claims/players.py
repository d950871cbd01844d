"""The calls needed against the number of players: a sum of actions against their product."""

import numpy as np

from markovgames.claims.figures import draw_calls, panels
from markovgames.claims.findings import Finding, Outcome
from markovgames.claims.fits import geometric_mean, mean_crossing
from markovgames.claims.scaling import METHODS
from markovgames.claims.search import calls_by_size
from markovgames.games.congestion import Congestion, congestion

GAP = 0.05
"""The gap that each method must reach. Chosen by judgement."""

PAIRS = (("Q-FTRL", "plug-in"), ("default", "plug-in"), ("Q-FTRL", "default"))


def _game(players: int, seed: int) -> Congestion:
    return congestion(players, actions=3, states=4, horizon=4, seed=seed)


def players(quick: bool, workers: int) -> Outcome:
    counts = (2, 4, 7) if quick else range(2, 11)
    runs = calls_by_size(_game, counts, METHODS, GAP, 2 if quick else 8, workers)
    calls = {
        label: own.pivot(index="seed", columns="size", values="calls").to_numpy()
        for label, own in runs.groupby("method", sort=False)
    }
    findings = [
        Finding(f"Calls with {counts[k]} players", label, geometric_mean(own[:, k]))
        for k in (0, -1)
        for label, own in calls.items()
    ]
    for one, other in PAIRS:
        fit = mean_crossing(counts, np.log(calls[one] / calls[other]))
        findings.append(Finding("Players from which it is cheaper", f"{one}, than {other}", fit))
    figure, (axes,) = panels(1, width=6)
    draw_calls(axes, runs, "players", GAP, scale="linear")
    axes.legend(fontsize=8)
    return Outcome(findings, runs.rename(columns={"size": "players"}), figure)
