"""`equilibria`: several Nash equilibria of a known game."""

from dataclasses import replace

import numpy as np

from markovgames.errors import NotConvergedError
from markovgames.execution.progress import Listener, Progress, listening
from markovgames.execution.threads import worker_count
from markovgames.model import limits
from markovgames.model.game import Game, require_game
from markovgames.model.shocks import Shocks
from markovgames.model.types import SwapFunction
from markovgames.results.equilibria import Equilibria
from markovgames.results.solution import Solution
from markovgames.solvers.nash.guesses import random_guess
from markovgames.solvers.protocol import Request
from markovgames.verbs.solve import nash_options, solver_for

MOST_TRIES = 1_000_000

TRY_EFFORT = 0.02
"""The share of `effort` that each try after the first gets. A judgement."""

SAME_PLAY = 1e-5
SAME_VALUES = 1e-7
"""Probabilities, and values as a share of the largest, that differ by less count as the same."""


def equilibria(
    game: Game,
    tries: int = 100,
    *,
    seed: int | None = 0,
    symmetric: bool | SwapFunction | None = None,
    shocks: Shocks | None = None,
    effort: float = 1.0,
    progress: bool | Listener | None = None,
    workers: int | None = None,
) -> list[Solution]:
    """Find several Nash equilibria, by searching from random play. The list may be incomplete.

    Each search begins with Newton's method, so it can also end at an unstable equilibrium, which
    best responses would move away from.

    Args:
        game: A known model, or an `EstimatedGame`.
        tries: The number of searches. The first is that of `solve(game, "nash")`.
        seed: The same seed gives the same list.
        symmetric: As for `solve`. Only symmetric equilibria are then listed.
        shocks: Private shocks to the rewards: `Logit` or `Probit`.
        effort: As for `solve`. Each search after the first gets a fiftieth of it.
        progress: As for `solve`.
        workers: The number of threads, by default one per core. It never changes the result.

    Returns:
        Distinct equilibria, each checked as `solve` checks it, in falling order of the sum of the
        players' values. Those that play the same actions for the same values count as one.

    Raises:
        NotConvergedError: If no search found an equilibrium.
        GameError: If the game's model is not known, or an argument is invalid.

    Example:
        >>> chicken = np.array([[6, 2], [7, 0]])
        >>> rewards = np.stack([chicken, chicken.T], axis=-1)[np.newaxis]
        >>> game = mg.TabularGame(rewards, np.ones((1, 2, 2, 1)), horizon=1)
        >>> len(mg.equilibria(game))
        3
    """
    known = require_game(game).tabular()
    tries = limits.whole_number(tries, "`tries`", MOST_TRIES)
    solved = solver_for(known, None)
    options = nash_options(known, symmetric, shocks, effort, seed, None)
    request = Request("nash", workers=worker_count(workers), nash=options)
    rng = np.random.default_rng(options.seed)
    found = Equilibria()
    failure = None
    with listening(True if progress is None else progress) as listener:
        for done in range(tries):
            if listener is not None:
                listener(Progress(done, tries, f"{len(found)} found", is_work=True))
            try:
                solution = solved(request)
                if not any(_are_same(solution, other) for other in found):
                    found.append(solution)
            except NotConvergedError as error:
                failure = failure or error
            steps = range(known.duration.horizon_or(1))
            options = replace(
                options,
                guess=[random_guess(known.space, rng, shocks is not None) for _ in steps],
                seed=int(rng.integers(2**63)),
                effort=TRY_EFFORT * effort,
            )
            request = replace(request, nash=options)
    if failure is not None and not found:
        raise failure
    found.sort(key=lambda own: -float((own.values @ own.start_weights).sum()))
    return found


def _are_same(one: Solution, other: Solution) -> bool:
    """Where payoffs tie, a whole range of probabilities may make one equilibrium."""
    largest = np.abs(one.step_values).max(axis=(0, 1))
    if (np.abs(one.step_values - other.step_values) > SAME_VALUES * largest).any():
        return False
    space = one.policy.space
    play, others = (
        np.array([rule.marginals(space) for rule in own.policy.rules]) for own in (one, other)
    )
    if one.shocks is None and np.array_equal(play > 0, others > 0):
        return True
    return bool(np.abs(play - others).max() <= SAME_PLAY)
