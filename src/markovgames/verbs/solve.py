"""Equilibria of games whose model is known."""

import math
from numbers import Real

from markovgames.errors import GameError
from markovgames.execution.threads import worker_count
from markovgames.model.game import Game, require_game
from markovgames.results.solution import CONCEPTS, Solution
from markovgames.solvers.known_game import exact_solution
from markovgames.solvers.protocol import Request


def solve(
    game: Game,
    concept: str | None = None,
    select: str | None = None,
    *,
    tolerance: float | None = None,
    workers: int | None = None,
) -> Solution:
    """An equilibrium of a known model, with play and values for every state.

    Args:
        concept: "nash", "cce" or "ce". By default Nash for one player or a zero-sum pair, and CCE
            otherwise. `Solution.concept` says which it is.
        select: "welfare" or "worst" takes the CCE or CE with the highest or the lowest sum of
            values at each stage. By default any will do.
        tolerance: The largest gap allowed in a game with no horizon, in the game's units. By
            default 1e-9 of the payoffs that are played from each state. A finite horizon is
            solved exactly.
        workers: The number of threads, by default one a core. It never changes the result.
    """
    _check_options(concept, select, tolerance)
    workers = worker_count(workers)
    known = require_game(game).tabular()
    tolerance = None if tolerance is None else float(tolerance)
    request = Request(concept or known.concept, select, tolerance=tolerance, workers=workers)
    return exact_solution(known, request)


def _check_options(concept: str | None, select: str | None, tolerance: float | None) -> None:
    if concept not in (None, *CONCEPTS):
        raise GameError(f"`concept` must be 'nash', 'cce' or 'ce', not {concept!r}.")
    if select not in (None, "welfare", "worst"):
        raise GameError(f"`select` must be 'welfare', 'worst' or None, not {select!r}.")
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 < tolerance < math.inf):
        raise GameError(f"`tolerance` must be a positive number, not {tolerance!r}.")
