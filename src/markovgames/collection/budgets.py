"""How a budget of calls is shared out, and when it is too small."""

import math

from markovgames.errors import BudgetError
from markovgames.execution.run import Run
from markovgames.model.game import Game
from markovgames.sampling.batch import deviation_groups

ROLLOUT_SHARE = 0.04
"""The share of the budget that is held back if some states may be left unlearnt. A judgement."""
COARSEST = 0.1
"""The largest share of a discounted return that may lie past the steps that a rule looks at.
A judgement."""
FEWEST_CALLS = 2
"""The calls that every budget keeps: one for a rollout, and one for an episode."""
ADVICE_FACTOR = 4
"""If the least budget is only a lower bound, an error advises this many times as much. A guess."""
HORIZON_ITERATIONS = 3
"""The steps and the rounds depend on each other, but so weakly that a few iterations will do."""


def require_budget(samples: int, least: float, what: str, certain: bool = True) -> None:
    """Raise `BudgetError` if `samples` is below `least`.

    `certain` is false where more calls may find more states, which then need more calls.
    """
    least = math.ceil(least)
    if samples >= least:
        return
    fault = f"{samples:,} calls are too few for {what}."
    if certain:
        raise BudgetError(f"{fault} The least that works is {least:,}.", least)
    raise BudgetError(f"{fault} Try {ADVICE_FACTOR * least:,} or more.", None)


def steps_to_learn(game: Game, samples: int, calls_per_round: float) -> int:
    """A horizon past which discounting leaves less than the sampling error."""
    steps = game.duration.truncation_horizon(COARSEST)
    for _ in range(HORIZON_ITERATIONS):
        rounds = max(1, samples / (steps * calls_per_round))
        steps = game.duration.truncation_horizon(COARSEST / math.sqrt(rounds))
    return steps


def calls_per_round(run: Run) -> int:
    """The calls that try every action of every player once, in each known state at each step."""
    steps = run.game.duration.truncation_horizon(COARSEST)
    return steps * (int(deviation_groups(run.space.counts).sum()) + FEWEST_CALLS)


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
