"""The gap against the calls, and the paper's constants against ours."""

from typing import Any

import numpy as np
import pandas as pd

from markovgames.claims.figures import draw_slope
from markovgames.claims.findings import Finding, Outcome
from markovgames.claims.fits import Fit, exponent, geometric_mean
from markovgames.claims.search import calls_needed
from markovgames.comparison.compare import compare
from markovgames.games.random_games import random
from markovgames.learners.qftrl import QFTRL
from markovgames.model.game import Game
from markovgames.plots.curves import gap_curves
from markovgames.verbs.learn import learn

OURS = "Q-FTRL"
PAPERS = "paper's constants"
METHODS = {OURS: QFTRL(), "plug-in": "plugin", "default": "default", PAPERS: QFTRL.paper()}
CONSTANTS = {
    PAPERS: QFTRL.paper(),
    "no bonus": QFTRL.paper(c_b=0),
    "no bonus, c_alpha = 0.15": QFTRL.paper(c_alpha=0.15, c_b=0),
    "the same, with eta × 10": QFTRL.paper(c_alpha=0.15, c_b=0, c_eta=10),
}


def _game(horizon: int) -> Game:
    """Its rules change by step, so that no method gains by sharing samples across steps."""
    return random(20, (5, 5), horizon, stationary=False)


def _compare(game: Game, methods: Any, quick: bool, workers: int) -> pd.DataFrame:
    budgets = np.geomspace(1e5, 1e6, 2) if quick else np.geomspace(1e6, 1e8, 5)
    return compare(game, methods, budgets.round(-4), 2 if quick else 4, workers=workers)


def rate(quick: bool, workers: int, horizon: int = 10) -> Outcome:
    runs = _compare(_game(horizon), METHODS, quick, workers)
    quantity = f"Slope of gap in calls, H = {horizon}"
    findings = [
        Finding(quantity, label, exponent(own.samples, own.gap), -0.5)
        for label, own in runs.groupby("method", sort=False)
    ]
    figure = gap_curves(runs, title=f"A random zero-sum game, H = {horizon}")
    draw_slope(figure.axes[0], runs.budget, 2 * runs.gap[runs.method == OURS].max(), -0.5)
    return Outcome(findings, runs, figure)


def rate_short(quick: bool, workers: int) -> Outcome:
    """With H = 2 the paper's own constants get nearer to the regime of its theorem."""
    return rate(quick, workers, horizon=2)


def constants(quick: bool, workers: int) -> Outcome:
    """Relax the paper's constants one at a time, to see what each costs."""
    game = _game(10)
    runs = _compare(game, {OURS: QFTRL()} | CONSTANTS, quick, workers)
    budget = int(runs.budget.max())
    last = runs[runs.budget == budget]
    quantity = f"Gap at {budget:,} calls"
    findings = [Finding(quantity, "uniform policy", Fit(runs.attrs["uniform_gap"]))]
    for label in (*CONSTANTS, OURS):
        findings.append(Finding(quantity, label, geometric_mean(last.gap[last.method == label])))
    papers = last[last.method == PAPERS]
    ours = [calls_needed(game, QFTRL(), row.gap, row.seed) for row in papers.itertuples()]
    solution = learn(game, budget, method=QFTRL.paper(), seed=0, workers=workers)
    clipped = Fit((solution.clipped or 0) / solution.step_values.size)
    findings += [
        Finding(f"Calls to match the {PAPERS} there", OURS, geometric_mean(ours)),
        Finding("Share of values at the clip there", PAPERS, clipped),
    ]
    return Outcome(findings, runs, gap_curves(runs, title="Q-FTRL under five sets of constants"))
