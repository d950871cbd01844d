"""How a budget of calls is shared out, and when it is too small."""

import math

from markovgames.errors import BudgetError
from markovgames.execution.run import Run
from markovgames.model.game import Game

ROLLOUT_SHARE = 0.04
"""The share of the budget that is held back, where some states may be left unlearnt."""
COARSEST = 0.1
"""The largest share of a discounted return that may lie past the steps that a rule looks at."""
FEWEST_CALLS = 2
"""One for a rollout, and one for an episode."""


def require_budget(samples: int, least: float, what: str, certain: bool = True) -> None:
    """`certain` is false where more calls may find more states, which then need more calls."""
    if samples < (least := math.ceil(least)):
        advice = f"The least that works is {least:,}." if certain else f"Try {4 * least:,} or more."
        raise BudgetError(
            f"{samples:,} calls are too few for {what}. {advice}", least if certain else None
        )


def steps_to_learn(game: Game, samples: int, calls_per_round: float) -> int:
    """A horizon past which discounting leaves less than the sampling error."""
    steps = game.duration.truncation_horizon(COARSEST)
    for _ in range(3):
        rounds = max(1, samples / (steps * calls_per_round))
        steps = game.duration.truncation_horizon(COARSEST / math.sqrt(rounds))
    return steps


def start_cells(run: Run) -> float:
    """The joint actions of all start states."""
    return run.space.cell_counts[run.game.starts].sum()


def least_to_begin(run: Run) -> float:
    """The calls that cover the start states, and look at what lies beyond them."""
    return start_cells(run) + FEWEST_CALLS


def rollout_calls(samples: int) -> int:
    """The calls that a budget holds back for rollouts."""
    return max(FEWEST_CALLS, int(ROLLOUT_SHARE * samples))


def covering_stop(run: Run, samples: int) -> int:
    """The run's calls at which an estimate must stop growing, to leave some for rollouts."""
    spare = samples - int(start_cells(run))
    return run.calls + samples - min(rollout_calls(samples), spare)
