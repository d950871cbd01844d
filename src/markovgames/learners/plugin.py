"""The plug-in method (Zhang, Kakade, Başar and Yang 2020)."""

from dataclasses import dataclass

import numpy as np

from markovgames.collection.budgets import (
    COARSEST,
    covering_stop,
    least_to_begin,
    require_budget,
    rollout_calls,
    steps_to_learn,
)
from markovgames.collection.collector import Collector
from markovgames.collection.finish import finish
from markovgames.estimation.counts import Counts
from markovgames.execution.run import Run
from markovgames.learners.method import model_based_solution
from markovgames.planning.plan import PLAN_PRECISION
from markovgames.results.solution import Solution

STAGES = 0.3, 0.8, 0.8
"""If states are discovered, the share of the remaining calls that each stage spends. It is a
judgement: the first stage is small, so that most calls are left for the states that it finds."""


@dataclass(frozen=True)
class PlugIn:
    """Call every state and joint action equally often, then solve the estimate exactly.

    This is the textbook baseline. It needs at least one call for each state and joint action, at
    every step unless the steps share their samples. With fewer, `learn` raises `BudgetError`.

    Args:
        share: In a stationary game, let all steps use the same samples. They always do if the
            game is stationary and has no horizon.

    Example:
        >>> game = mg.games.random(3, (2, 2), horizon=2)
        >>> solution = mg.learn(game, 12_000, method=mg.PlugIn(), seed=0)
        >>> solution.method
        'plug-in'
        >>> mg.evaluate(game, solution).gap < 0.1
        True
    """

    share: bool = True

    @property
    def name(self) -> str:
        """The method's label in results, tables and plots."""
        return "plug-in" if self.share else "plug-in (unshared)"

    def fit(self, run: Run, samples: int) -> Solution:
        """Learn `run.game` with at most `samples` more calls.

        :meta private:
        """
        game = run.game
        stop = run.calls + samples
        shared = game.stationary and (self.share or game.duration.is_endless)
        steps = _steps_to_estimate(run, samples, shared)
        if game.discovers_states:
            what = "one call to each joint action at the start"
            require_budget(samples, least_to_begin(run), what)
        else:
            cells = run.space.cell_counts.sum() * (1 if shared else steps)
            require_budget(samples, cells, "one call to each joint action")
        collector = Collector(run, steps, shared, stratified=False)
        if game.discovers_states:
            _find_and_sample(collector, covering_stop(run, samples))
        else:
            calls = collector.counts.calls
            collector.sample(np.full(calls.shape, samples // calls.size))
        return self._solved(collector, stop)

    def resume(self, run: Run, samples: int, earlier: Counts) -> Solution:
        """As `fit`, with samples in hand.

        :meta private:
        """
        game = run.game
        stop = run.calls + samples
        shared = game.stationary and (self.share or game.duration.is_endless or earlier.layers == 1)
        steps = _steps_to_estimate(run, samples + int(earlier.calls.sum()), shared)
        collector = Collector(run, steps, shared, stratified=False, earlier=earlier)
        _find_and_sample(collector, stop - rollout_calls(samples) * game.discovers_states)
        return self._solved(collector, stop)

    def _solved(self, collector: Collector, stop: int) -> Solution:
        return model_based_solution(collector.run, finish(collector, stop), self.name)


def _steps_to_estimate(run: Run, samples: int, shared: bool) -> int:
    duration = run.game.duration
    if shared:
        return duration.truncation_horizon(PLAN_PRECISION)
    if not duration.is_endless:
        return duration.horizon_or(0)
    cells = run.space.cell_counts.sum()
    affordable = min(steps_to_learn(run.game, samples, cells), int(samples // cells))
    return max(affordable, duration.truncation_horizon(COARSEST))


def _find_and_sample(collector: Collector, stop: int) -> None:
    """Raise all cells to the same number of calls, in stages, so that late states can catch up."""
    collector.cover_frontier(stop)
    for share in STAGES:
        calls = collector.counts.calls
        left = max(stop - collector.run.calls, 0)
        is_covered = calls > 0
        level = int(calls.sum() + share * left) // int(is_covered.sum())
        wanted = np.maximum(level - calls, 0) * is_covered
        affordable = wanted * (left / max(wanted.sum(), 1))
        collector.sample(np.minimum(wanted, affordable).astype(np.int64))
        collector.cover_frontier(stop)
