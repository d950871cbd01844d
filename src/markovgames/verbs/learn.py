"""`learn`: an equilibrium from simulator calls alone."""

import math
import time
from dataclasses import replace
from functools import partial
from numbers import Real
from os import PathLike
from typing import Any, TypeAlias

from markovgames.certificates.gap import least_budget
from markovgames.certificates.until import FIRST_ROUNDS, learn_until
from markovgames.checking.spot_checks import with_spot_checks
from markovgames.errors import GameError
from markovgames.execution.progress import Listener, listening
from markovgames.execution.run import Run
from markovgames.learners.custom import Learner
from markovgames.learners.method import Method
from markovgames.learners.registry import method_of, needs_every_call
from markovgames.model.game import Game, require_game
from markovgames.results.solution import Solution
from markovgames.verbs.options import budget_of, failure_chance

MethodLike: TypeAlias = Method | Learner | str
"""A built-in method such as `QFTRL()`, its name such as "qftrl", or your own `Learner`."""


def learn(
    game: Game,
    samples: float | None = None,
    *,
    epsilon: float | None = None,
    method: Any = None,
    seed: int | None = None,
    workers: int | str | None = None,
    confidence: float = 0.95,
    checkpoint: str | PathLike[str] | None = None,
    progress: bool | Listener | None = None,
) -> Solution:
    """Learn a Nash equilibrium of a two-player zero-sum game, or a CCE of any other.

    Args:
        samples: A hard cap on simulator calls.
        epsilon: Go on until a certificate proves that the gap is at most this, at `confidence`.
        method: Such as `QFTRL()` or `PlugIn()`. By default one is picked for the game and budget.
        seed: The same seed gives the same result, whatever `workers` is.
        workers: How many cores to use (by default all), or "ray" for a Ray cluster.
        checkpoint: A folder in which to save progress, and from which to carry on.
        progress: True for a bar, or a function that takes a `Progress`. By default only a run
            with `epsilon` shows its progress and its likely cost.
    """
    started, learner, delta = time.perf_counter(), method_of(method), failure_chance(confidence)
    require_game(game)
    if samples is None and epsilon is None:
        raise GameError(
            "Give `samples`, a budget of simulator calls, or `epsilon`, a gap to prove."
        )
    if epsilon is not None and not (isinstance(epsilon, Real) and 0 < epsilon < math.inf):
        raise GameError(f"`epsilon` must be a positive number, not {epsilon!r}.")
    budget = None if samples is None else budget_of(samples)
    identity = {
        "verb": "learn",
        "method": repr(learner),
        "budget": budget,
        "epsilon": epsilon and [float(epsilon), float(confidence)],
    }
    with (
        listening(epsilon is not None if progress is None else progress) as listener,
        Run(
            game,
            seed=seed,
            workers=workers,
            checkpoint=checkpoint,
            identity=identity,
            progress=listener,
        ) as run,
    ):
        if epsilon is not None:
            work = partial(learn_until, run, learner, float(epsilon), delta=delta)
            first_calls = FIRST_ROUNDS * least_budget(run)
        else:
            assert budget is not None
            run.announce("Learning", budget)
            work = partial(learner.fit, run)
            first_calls = budget
        replays = not needs_every_call(learner)
        solution, checks = with_spot_checks(run, work, budget, first_calls, replays)
    seconds = time.perf_counter() - started
    return replace(solution, samples=run.calls + checks, resumed=run.resumed, seconds=seconds)
