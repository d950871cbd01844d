"""Equilibria of games whose model is known."""

import math
import time
from numbers import Real

import numpy as np

from markovgames.errors import GameError
from markovgames.execution.threads import worker_count
from markovgames.model.game import Game, require_game
from markovgames.model.policy import Policy
from markovgames.model.results import CONCEPTS, Solution
from markovgames.model.tabular import TabularGame
from markovgames.planning.accuracy import require_gap_within
from markovgames.planning.equilibrium import equilibrium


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
    began = time.perf_counter()
    _check_options(concept, select, tolerance)
    workers = worker_count(workers)
    model = require_game(game).tabular()
    if concept == "nash" and model.concept != "nash":
        raise GameError(_no_nash(model))
    concept = concept or model.concept
    # Where Nash can be computed it is also a CCE and a CE, and all of them have the same welfare.
    solved_as = "nash" if model.concept == "nash" else concept
    found = equilibrium(
        model.space,
        model.tables,
        model.horizon,
        model.discounts,
        solved_as,
        select=select,
        tolerance=None if tolerance is None else float(tolerance),
        workers=workers,
    )
    if not found.is_proved:
        require_gap_within(tolerance, model, found.rules, solved_as == "ce", workers)
    policy = Policy(model.space, found.rules, model.known, horizon=model.horizon)
    return Solution(
        policy,
        found.values,
        model.starts,
        model.start_weights,
        concept,
        found.method,
        exact=True,
        seconds=time.perf_counter() - began,
    )


def _check_options(concept: str | None, select: str | None, tolerance: float | None) -> None:
    if concept not in (None, *CONCEPTS):
        raise GameError(f"`concept` must be 'nash', 'cce' or 'ce', not {concept!r}.")
    if select not in (None, "welfare", "worst"):
        raise GameError(f"`select` must be 'welfare', 'worst' or None, not {select!r}.")
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 < tolerance < math.inf):
        raise GameError(f"`tolerance` must be a positive number, not {tolerance!r}.")


def _no_nash(model: TabularGame) -> str:
    if len(model.players) > 2:
        cause = f"this game has {len(model.players)} players"
    elif np.ptp(model.discounts):
        cause = "these players have different discounts"
    else:
        cause = "here the sum of the players' returns depends on what they do"
    return (
        f"Nash equilibria are computed for one player or a zero-sum pair, but {cause}. "
        "Ask for concept='cce' (coarse correlated) or concept='ce' (correlated)."
    )
