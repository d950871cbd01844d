"""`evaluate`: the exact worth of a policy in a known game."""

from typing import Any

from markovgames.evaluation.report import exact_report
from markovgames.model.game import Game, require_game
from markovgames.model.structured import StructuredGame
from markovgames.policies.policy import policy_for
from markovgames.results.report import Report


def evaluate(game: Game, policy: Any, *, workers: int | None = None) -> Report:
    """Exact values, best responses and gaps.

    Args:
        game: A known model. For a simulator, use `certify`.
        policy: A `Policy`, a `Solution`, or a function as in `Policy.from_function`.
        workers: Threads to use; by default all cores.
    """
    known = game if isinstance(game, StructuredGame) else require_game(game).tabular()
    return exact_report(known, policy_for(known, policy), workers)
