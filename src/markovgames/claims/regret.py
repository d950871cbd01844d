"""Theorem 3's bound against the usual one by norms, on the gains that Q-FTRL meets."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from markovgames.claims.figures import panels
from markovgames.claims.findings import Finding, Outcome
from markovgames.claims.fits import Fit, geometric_mean, mean_crossing
from markovgames.games.hard import hard
from markovgames.theory import Schedule, WeightedFTRL

HORIZON = 20
CURVES = {
    "norm_bound": ("bound by norms", "-"),
    "variance_bound": ("Theorem 3", "-"),
    "large_steps": ("its third term", ":"),
    "regret": ("regret", "-"),
}


def _measure(rounds: int, seed: int) -> dict[str, Any]:
    """The first step of a hard game, with exact later values: a gain is 1, plus V if play stays."""
    game = hard(horizon=HORIZON, seed=seed)
    falls = game.falls[0, 1]
    stays = np.random.default_rng(seed).random((rounds, len(falls))) > falls
    learner = WeightedFTRL(len(falls), Schedule.paper(rounds, HORIZON))
    learner.update(-1 - game.value(1) * stays)
    bound = learner.variance_bound
    bounds = {"variance_bound": bound.total, "norm_bound": learner.norm_bound} | bound._asdict()
    return {"rounds": rounds, "seed": seed, "regret": learner.regret} | bounds


def regret(quick: bool, workers: int) -> Outcome:
    counts = np.geomspace(100, 1e6, 3 if quick else 17).astype(int).tolist()
    runs = pd.DataFrame(_measure(k, seed) for k in counts for seed in range(2 if quick else 5))
    table = runs.pivot(index="seed", columns="rounds")
    ratios = (table.variance_bound / table.norm_bound).to_numpy()
    findings = [
        Finding("Theorem 3's bound / bound by norms", f"K = {counts[k]:,}", geometric_mean(ratio))
        for k, ratio in ((0, ratios[:, 0]), (-1, ratios[:, -1]))
    ]
    even = Fit(*np.exp(mean_crossing(np.log(counts), np.log(ratios))).tolist())
    closest = Fit(float((runs.regret / runs.variance_bound).max()))
    findings += [
        Finding("K from which Theorem 3's is smaller", f"H = {HORIZON}", even),
        Finding("Largest regret / Theorem 3's bound", f"{len(runs)} runs", closest),
    ]
    return Outcome(findings, runs, _figure(runs))


def _figure(runs: pd.DataFrame) -> Figure:
    figure, (axes,) = panels(1, width=6)
    means = runs.groupby("rounds").mean()
    for column, (label, style) in CURVES.items():
        axes.loglog(means[column].where(means[column] > 0), style, label=label)
    axes.set(xlabel="rounds K", ylabel="weighted regret")
    axes.set_ylim(
        bottom=means.regret[means.regret > 0].min() / 2, top=2 * means.max().drop("seed").max()
    )
    axes.grid(alpha=0.25)
    axes.legend(fontsize=8)
    return figure
