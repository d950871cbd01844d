"""The plug-in method (Zhang, Kakade, Başar and Yang 2020)."""

from dataclasses import dataclass

import numpy as np

from markovgames.execution.run import Run
from markovgames.learners.estimate import Estimate
from markovgames.learners.method import require_budget, steps_to_learn
from markovgames.learners.plans import PRECISION, Planner, covering_stop, require_starts
from markovgames.model.results import Solution


@dataclass(frozen=True)
class PlugIn:
    """Call every state and joint action equally often, then solve the estimate exactly.

    Args:
        share: In a stationary game, let all steps use the same samples.
    """

    share: bool = True

    @property
    def name(self) -> str:
        return "plug-in" if self.share else "plug-in (unshared)"

    def fit(self, run: Run, samples: int) -> Solution:
        game, stop, cells = run.game, run.calls + samples, run.space.cell_counts.sum()
        shared = game.stationary and (self.share or game.horizon is None)
        steps = game.steps_for(PRECISION) if shared else game.horizon
        if steps is None:
            steps = min(steps_to_learn(game, samples, cells), int(samples // cells))
            steps = max(steps, game.steps_for(0.1))
        if game.open_ended:
            require_starts(run, samples)
        else:
            require_budget(
                samples, cells * (1 if shared else steps), "one call to each joint action"
            )
        estimate = Estimate(run, steps, shared, stratified=False)
        if game.open_ended:
            _find_and_sample(estimate, covering_stop(run, samples))
        else:
            estimate.sample(np.full(estimate.calls.shape, samples // estimate.calls.size))
        return Planner(estimate).solution(None, stop, self.name)


def _find_and_sample(estimate: Estimate, stop: int) -> None:
    """Level all cells up in stages, so that states that are met late can catch up."""
    run = estimate.run
    estimate.cover_frontier(stop)
    for share in (0.3, 0.8, 0.8):
        covered = estimate.calls > 0
        level = int(estimate.calls.sum() + share * (stop - run.calls)) // int(covered.sum())
        wanted = np.maximum(level - estimate.calls, 0) * covered
        estimate.sample(
            np.minimum(wanted, wanted * ((stop - run.calls) / max(wanted.sum(), 1))).astype(
                np.int64
            )
        )
        estimate.cover_frontier(stop)
