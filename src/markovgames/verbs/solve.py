"""Equilibria of games whose model is known."""

import math
import time
from numbers import Real

import numpy as np

from markovgames.errors import GameError, TooLargeError
from markovgames.execution.threads import worker_count
from markovgames.model import limits
from markovgames.model.game import Game, require_game
from markovgames.model.policy import Policy
from markovgames.model.results import CONCEPTS, Solution
from markovgames.model.rules import Rule
from markovgames.model.tabular import TabularGame
from markovgames.planning.induction import backward_induction
from markovgames.planning.stationary import stationary_nash

DEFAULT_TOLERANCE = 1e-9
"""As a share of the range of returns: the rewards' range over 1 - discount."""

_USE_LEARN = "Use `learn`, which works from samples."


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
            default 1e-9 of the range of returns. A finite horizon is solved exactly.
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
    if model.horizon is not None:
        rules, values = _induct(model, model.horizon, solved_as, select, workers)
        method = "backward induction"
    elif solved_as == "nash":
        rules, values, method = _solve_stationary(model, tolerance, workers)
    else:
        steps, gap = _long_enough(model, tolerance)
        rules, values = _induct(model, steps, solved_as, select, workers)
        method = f"backward induction over {steps:,} steps, to a gap of at most {gap:.2g}"
    policy = Policy(model.space, rules, model.known, horizon=model.horizon)
    seconds = time.perf_counter() - began
    starts = model.starts, model.start_weights
    return Solution(policy, values, *starts, concept, method, exact=True, seconds=seconds)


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


def _tolerances(model: TabularGame, tolerance: float | None) -> np.ndarray:
    """(m,): the gap allowed to each player."""
    if tolerance is not None:
        return np.full(len(model.players), float(tolerance))
    low, high = model.reward_range.T
    spans = np.where(high > low, high - low, np.abs(high))
    return DEFAULT_TOLERANCE * spans / (1 - model.discounts)


def _solve_stationary(
    model: TabularGame, tolerance: float | None, workers: int
) -> tuple[list[Rule], np.ndarray, str]:
    _require_room(model, 2, "nash", workers)
    allowed = _tolerances(model, tolerance)[0]
    rule, values, gap = stationary_nash(
        model.space.layout, model.tables[0], model.discounts[0], allowed, workers=workers
    )
    if tolerance is not None and gap > tolerance:
        raise GameError(
            f"Rounding keeps the bound on this game's gap at {gap:.2g}, so a `tolerance` of "
            f"{tolerance:g} cannot be met. Ask for a larger one."
        )
    return [rule], values[None], f"Newton's method, to a gap of at most {max(gap, allowed):.2g}"


def _long_enough(model: TabularGame, tolerance: float | None) -> tuple[int, float]:
    """The steps after which what is left of the game fits the tolerance, and that tolerance."""
    allowed = _tolerances(model, tolerance)
    stakes = np.ptp(model.reward_bounds(), axis=1) / (1 - model.discounts)
    # Half of the tolerance is for the tail, and half for rounding in the stages.
    share = (allowed[stakes > 0] / stakes[stakes > 0]).min(initial=1.0) / 2
    steps = model.steps_for(max(share, 1e-300))
    if steps > limits.MAX_HORIZON:
        raise TooLargeError(
            f"A discount of {model.discounts.max()} needs {steps:,} steps at this tolerance, and "
            f"the limit is {limits.MAX_HORIZON:,}. Give a larger `tolerance`, or a `horizon`."
        )
    return steps, allowed.max()


def _induct(
    model: TabularGame, steps: int, concept: str, select: str | None, workers: int
) -> tuple[list[Rule], np.ndarray]:
    _require_room(model, steps, concept, workers)
    layout = model.space.layout
    return backward_induction(
        layout, model.tables, steps, model.discounts, concept, select, workers
    )


def _require_room(model: TabularGame, steps: int, concept: str, workers: int) -> None:
    """Refuse a solution or a stage that memory cannot hold, before any work is done."""
    space, states = model.space, len(model.states)
    per_step = 8.0 * (space.slots + states * (len(model.players) + 1)) + 500
    what = f"A solution with {steps:,} steps and {states:,} states"
    limits.require_memory(steps * per_step, what, _USE_LEARN)
    if concept != "nash":
        counts = space.counts[space.cell_counts.argmax()].astype(float)
        constraints = (counts if concept == "cce" else counts * (counts - 1)).sum()
        size = 16 * (constraints + 2) * counts.prod() * min(workers, states)
        shape = "×".join(f"{count:.0f}" for count in counts)
        limits.require_memory(size, f"Finding a {concept.upper()} of a {shape} stage", _USE_LEARN)
