"""From a known game to the `Solution` that users get."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from markovgames.errors import GameError, NotConvergedError
from markovgames.evaluation.rounding import (
    EPSILON,
    LEAST_PRECISION,
    payoffs_played,
    require_resolvable,
)
from markovgames.evaluation.values import values_and_replies
from markovgames.matrix_games.digits import UNDERFLOW
from markovgames.model.model import Model
from markovgames.model.tabular import TabularGame
from markovgames.policies.policy import Policy
from markovgames.policies.rules import Rule
from markovgames.results.solution import NO_CONCEPT, Solution
from markovgames.solvers.accuracy import Accuracy
from markovgames.solvers.default import default_solver
from markovgames.solvers.protocol import Equilibrium, Request


def exact_solution(game: TabularGame, request: Request) -> Solution:
    """Solve the game with the default solver, and check any answer that it could not prove."""
    started = time.perf_counter()
    model = game.as_model()
    found = default_solver(model, request).solve(model, request)
    if not found.is_proved and game.duration.is_endless:
        _require_small_gap(model, game.starts, found.rules, request)
    solution = Solution(
        Policy(game.space, found.rules, game.known, horizon=game.horizon),
        found.values,
        game.starts,
        game.start_weights,
        request.concept,
        found.method,
        exact=True,
        seconds=time.perf_counter() - started,
        gap=None if found.gains is None else float(found.gains[0, game.starts].max()),
        shocks=request.nash.shocks,
    )
    return converged(solution, found)


def converged(solution: Solution, found: Equilibrium) -> Solution:
    """The solution, unless what the solver `found` is only the best play of a failed search."""
    if found.has_converged:
        return solution
    raise NotConvergedError(
        "The search for a Nash equilibrium did not converge. Under the best policy that it found, "
        f"a player can still gain {found.largest_gain:.3g} from some state. Try a larger "
        "`effort` (--effort), another `seed`, a larger `tolerance` or some `shocks`, or ask for a "
        "CCE.",
        replace(solution, concept=NO_CONCEPT),
    )


def _require_small_gap(
    model: Model, starts: np.ndarray, rules: Sequence[Rule], request: Request
) -> None:
    """Check, by exact best responses, an endless policy that its solver could not prove."""
    space = model.space
    table = model.tables[-1]
    discounts = model.duration.discounts
    tolerance = request.tolerance
    if tolerance is None:
        require_resolvable(space, table, rules, discounts)
    informed = request.concept == "ce" and rules[0].correlated
    both, _ = values_and_replies(model, rules, informed=informed, workers=request.workers)
    values, best_values = np.split(both[0, starts], 2, axis=1)
    played = payoffs_played(space, table, rules[-1], discounts)[starts]
    gaps = np.maximum(best_values - values, 0) + EPSILON * played
    allowed = Accuracy(LEAST_PRECISION, tolerance).allowed_gap(played)
    if (gaps > allowed + UNDERFLOW).any():
        wanted = "the default accuracy" if tolerance is None else f"a `tolerance` of {tolerance:g}"
        raise GameError(
            f"Rounding keeps this game's gap at {gaps.max():.2g}, so {wanted} cannot be met. "
            "Give a larger `tolerance`, or a discount further from 1."
        )
