"""The default: pick a method from the game's sizes and the budget."""

from dataclasses import dataclass, replace

from markovgames.errors import BudgetError
from markovgames.execution.run import Run
from markovgames.learners.adaptive import Adaptive
from markovgames.learners.estimate import bytes_needed
from markovgames.learners.explore import explore
from markovgames.learners.qftrl import QFTRL
from markovgames.model import limits
from markovgames.model.results import Solution
from markovgames.sampling.batch import deviation_groups

MOST_BYTES = 4e9
"""The largest estimate that is picked. It is fixed, so that results do not depend on the machine."""


@dataclass(frozen=True)
class Auto:
    """`Adaptive` where the budget covers the joint actions, and coupled `QFTRL` where it cannot."""

    @property
    def name(self) -> str:
        return "default"

    def fit(self, run: Run, samples: int) -> Solution:
        game, stop = run.game, run.calls + samples
        steps = game.steps_for(0.01)
        cells = run.space.cell_counts.sum() * (1 if game.stationary else steps)
        listed = None if game.open_ended else cells
        few_starts = len(game.starts) <= len(run.space.states) // 2
        may_reach_few = few_starts and cells > samples >= run.space.cell_counts[game.starts].sum()
        if game.open_ended or may_reach_few:
            layers = explore(run, steps, samples // 32, "choose")
            reached = (
                [list({s for layer in layers for s in layer.tolist()})]
                if game.stationary
                else layers
            )
            # Twice what was seen, for the states that so short a look missed.
            cells = min(
                cells if listed else float("inf"),
                2 * sum(run.space.cell_counts[layer].sum() for layer in reached),
            )
        size = bytes_needed(run.space, max(cells, listed or 0), samples)
        try:
            if cells <= stop - run.calls and size <= min(
                MOST_BYTES, limits.memory_limit() if size > 1e8 else MOST_BYTES
            ):
                try:
                    return _because(
                        Adaptive().fit(run, stop - run.calls), "the budget covers the joint actions"
                    )
                except BudgetError:
                    pass
            return _because(
                QFTRL(coupled=True).fit(run, stop - run.calls),
                "the joint actions are too many to cover",
            )
        except BudgetError as error:
            if listed is None:
                raise
            rounds = int(deviation_groups(run.space.counts).sum()) * game.steps_for(0.1)
            least = int(min(listed, rounds))
            raise BudgetError(
                f"{samples:,} calls are too few for this game. The least that works is {least:,}.",
                least,
            ) from error


def _because(solution: Solution, reason: str) -> Solution:
    return replace(solution, method=f"{solution.method}, picked because {reason}")
