"""`learn`: an equilibrium from simulator calls alone."""

import math
import time
from dataclasses import replace
from functools import partial
from numbers import Real
from os import PathLike
from typing import TypeAlias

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
from markovgames.model.types import Workers
from markovgames.results.solution import Solution
from markovgames.verbs.options import budget_of, failure_chance

MethodLike: TypeAlias = Method | Learner | str
"""A built-in method such as `QFTRL()`, its name such as "qftrl", or your own `Learner`."""


def learn(
    game: Game,
    samples: float | None = None,
    *,
    epsilon: float | None = None,
    method: MethodLike | None = None,
    seed: int | None = None,
    workers: Workers | None = None,
    confidence: float = 0.95,
    checkpoint: str | PathLike[str] | None = None,
    progress: bool | Listener | None = None,
) -> Solution:
    """Learn a Nash equilibrium of a two-player zero-sum game, or a CCE of any other, from samples.

    Give `samples` to spend a fixed budget, or `epsilon` to go on until a gap is proved. With both,
    the run stops at whichever comes first.

    Args:
        game: A simulator, or a known model, which is then only sampled.
        samples: The most calls to make to the simulator. A whole float such as 1e6 is accepted.
        epsilon: Go on until a certificate proves that the gap is at most this, in reward units.
        method: A method such as `QFTRL()`, its name such as "qftrl", or your own `Learner`. By
            default one is picked for the game and the budget.
        seed: The same seed gives the same result, whatever `workers` is. By default it is random.
        workers: The number of cores to use, or "ray" for a Ray cluster. By default all cores.
        confidence: With `epsilon`, the probability that the certificate holds.
        checkpoint: A folder in which to save progress. The same call with the same folder resumes.
        progress: True for a progress bar, or a function that takes a `Progress`. By default only a
            run with `epsilon` shows its progress and its likely cost.

    Returns:
        The policy, its estimated values and the number of calls made. With `epsilon`, `proved`
        says whether that gap was proved before the budget ran out.

    Raises:
        BudgetError: If `samples` is too small for the method. Its `least` is a budget that works.
        UnsuitedError: If the method cannot learn this kind of game.
        SimulatorError: If the step function fails, or contradicts what its game declares.
        TooLargeError: If the method would need too much memory, or finds too many states.
        GameError: If an argument is invalid, or the checkpoint belongs to another run.

    Example:
        >>> game = mg.games.big_match(horizon=4)
        >>> solution = mg.learn(game, samples=10_000, seed=1)
        >>> solution.samples <= 10_000
        True
        >>> mg.evaluate(game, solution).gap < 0.05
        True
    """
    started = time.perf_counter()
    learner = method_of(method)
    delta = failure_chance(confidence)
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
    if progress is None:
        progress = epsilon is not None
    with (
        listening(progress) as listener,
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
