"""Equilibria of games whose model is known."""

import math
from numbers import Real

from markovgames.certificates.estimated_results import estimated_solution
from markovgames.errors import GameError
from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.execution.threads import worker_count
from markovgames.model.game import Game, require_game
from markovgames.model.types import Concept, Selection
from markovgames.results.solution import CONCEPTS, Solution
from markovgames.solvers.known_game import exact_solution
from markovgames.solvers.protocol import Request


def solve(
    game: Game,
    concept: Concept | None = None,
    select: Selection | None = None,
    *,
    tolerance: float | None = None,
    cautious: bool | None = None,
    workers: int | None = None,
) -> Solution:
    """Compute an equilibrium of a known model, with a policy and values for every state.

    Args:
        game: A known model, or an `EstimatedGame`. For a simulator, use `learn`.
        concept: "nash", "cce" (coarse correlated) or "ce" (correlated). By default "nash" for one
            player or a zero-sum pair, and "cce" otherwise.
        select: "welfare" takes the CCE or CE with the highest sum of the players' values in each
            stage game, and "worst" the one with the lowest. By default any will do.
        tolerance: The largest gap allowed in a game with no horizon, in reward units. By default
            1e-9 of the payoffs that are played from each state. A game with a horizon is solved
            exactly.
        cautious: In an `EstimatedGame`, whether each player avoids relying on moves that have few
            samples. By default it does if the model comes from a log, or lacks some moves.
        workers: The number of threads, by default one per core. It never changes the result.

    Returns:
        The equilibrium's policy and its values. `concept` says which kind it is. The values are
        exact unless the game is estimated. The result then has an `estimated_gap`.

    Raises:
        TooLargeError: If the work would not fit in memory.
        GameError: If the game's model is not known, if "nash" is asked of a general-sum game, or if
            rounding errors keep the gap above `tolerance`.

    Example:
        >>> game = mg.games.big_match(horizon=4)
        >>> solution = mg.solve(game)
        >>> solution.value(0, "live")
        array([ 2., -2.])
        >>> solution.policy.marginal("row", 0, "live")  # The probabilities of "top" and "bottom".
        array([0.2, 0.8])
    """
    _check_options(concept, select, tolerance)
    workers = worker_count(workers)
    known = require_game(game).tabular()
    tolerance = None if tolerance is None else float(tolerance)
    request = Request(concept or known.concept, select, tolerance=tolerance, workers=workers)
    if isinstance(known, EstimatedGame):
        return estimated_solution(
            known, request, known.calls_for_caution if cautious is None else cautious
        )
    if cautious:
        raise GameError(
            "`cautious` is for a game that was estimated from samples. This one is known."
        )
    return exact_solution(known, request)


def _check_options(concept: str | None, select: str | None, tolerance: float | None) -> None:
    if concept not in (None, *CONCEPTS):
        raise GameError(f"`concept` must be 'nash', 'cce' or 'ce', not {concept!r}.")
    if select not in (None, "welfare", "worst"):
        raise GameError(f"`select` must be 'welfare', 'worst' or None, not {select!r}.")
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 < tolerance < math.inf):
        raise GameError(f"`tolerance` must be a positive number, not {tolerance!r}.")
