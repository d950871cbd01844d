"""`learn`: an equilibrium from simulator calls alone."""

import math
import time
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import TypeAlias

from markovgames.certificates.estimates import with_estimated_gap
from markovgames.certificates.until import learn_until
from markovgames.certificates.until_estimated import first_look, learn_until_estimated
from markovgames.checking.spot_checks import with_spot_checks
from markovgames.collection.earlier import FEWEST_TEST_CALLS, adopted
from markovgames.errors import GameError, UnsuitedError
from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.execution.progress import Listener, listening
from markovgames.execution.run import Run
from markovgames.learners.custom import Learner
from markovgames.learners.method import NEEDS_MODEL, Method, ModelBased, learn_more
from markovgames.learners.registry import method_of, needs_every_call
from markovgames.model.aim import Aim
from markovgames.model.game import Game
from markovgames.model.types import Concept, Selection, Workers
from markovgames.results.solution import Solution
from markovgames.verbs.options import (
    budget_of,
    failure_chance,
    positive_number,
    require_concept,
    require_real,
)

MethodLike: TypeAlias = Method | Learner | str
"""A built-in method such as `QFTRL()`, its name such as "qftrl", or your own `Learner`."""


def learn(
    game: Game,
    samples: float | None = None,
    *,
    concept: Concept | None = None,
    select: Selection | None = None,
    epsilon: float | None = None,
    prove: bool = True,
    model: EstimatedGame | Solution | None = None,
    method: MethodLike | None = None,
    seed: int | None = None,
    workers: Workers | None = None,
    confidence: float = 0.95,
    checkpoint: str | PathLike[str] | None = None,
    progress: bool | Listener | None = None,
) -> Solution:
    """Learn an equilibrium from samples: by default Nash in a zero-sum game, and else a CCE.

    Give `samples` to spend a fixed budget, or `epsilon` to go on until the gap is that small. With
    both, the run stops at whichever comes first.

    Args:
        game: A simulator, or a known model, which is then only sampled.
        samples: The most new calls to make to the simulator. A whole float such as 1e6 is accepted.
        concept: "nash", "cce" or "ce", as for `solve`. In a general-sum game, all but "cce" need an
            estimated model, and so a call to each joint action.
        select: "welfare" or "worst", as for `solve`. It needs an estimated model too.
        epsilon: The gap to reach, in reward units.
        prove: With `epsilon`, go on until a certificate proves that gap. If false, stop once
            `estimated_gap.high` is at most `epsilon`, which takes far fewer calls.
        model: Samples of this game to start from: an earlier solution, its `model`, or the result
            of `from_log`. They do not count towards `samples`.
        method: A method such as `QFTRL()`, its name such as "qftrl", or your own `Learner`. By
            default one is picked for the game and the budget.
        seed: The same seed gives the same result, whatever `workers` is. By default it is random.
        workers: The number of cores to use, or "ray" for a Ray cluster. By default all cores.
        confidence: The probability that the gap is at most `estimated_gap.high`, and that any
            certificate holds.
        checkpoint: A folder in which to save progress. The same call with the same folder resumes.
        progress: True for a progress bar, or a function that takes a `Progress`. By default only a
            run with `epsilon` shows its progress and its likely cost.

    Returns:
        The policy, its estimated values, its `estimated_gap`, the estimated `model` and the number
        of calls made. With `epsilon`, `proved` or `likely_reached` says whether that gap was
        reached before the budget ran out.

    Raises:
        BudgetError: If `samples` is too small for the method. Its `least` is a budget that works.
        UnsuitedError: If the method cannot learn this kind of game, or cannot start from a `model`.
        NotConvergedError: If no Nash equilibrium of the estimated game was found. Its `solution`
            keeps the samples.
        SimulatorError: If the step function fails, or contradicts what its game declares.
        TooLargeError: If the method would need too much memory, or finds too many states.
        GameError: If an argument is invalid, the checkpoint belongs to another run, or `model`
            belongs to another game.

    Example:
        >>> game = mg.games.big_match(horizon=4)
        >>> solution = mg.learn(game, samples=10_000, seed=1)
        >>> solution.samples <= 10_000
        True
        >>> mg.evaluate(game, solution).gap < 0.05
        True
        >>> better = mg.learn(game, epsilon=0.001, prove=False, model=solution.model, seed=2)
        >>> better.estimated_gap.high <= 0.001
        True
    """
    started = time.perf_counter()
    learner = method_of(method)
    failure_chance(confidence)
    require_real(game, "learn from")
    model = _model_in(model, learner)
    if samples is None and epsilon is None:
        raise GameError(
            "Give `samples`, a budget of simulator calls, or `epsilon`, a gap to reach."
        )
    target = None if epsilon is None else positive_number(epsilon, "epsilon")
    require_concept(game, concept, select)
    aim = Aim(concept or game.concept, select, target)
    _require_reachable(aim, game, learner, prove)
    budget = None if samples is None else budget_of(samples)
    identity = {
        "verb": "learn",
        "method": repr(learner),
        "budget": budget,
        "epsilon": epsilon and [float(epsilon), float(confidence)],
    }
    if epsilon is not None and not prove:
        identity["prove"] = False
    if aim.needs_model(game):
        identity["concept"] = f"{aim.concept}, {select}"
    if model is not None:
        identity["model"] = model.samples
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
            aim=aim,
        ) as run,
    ):
        work = partial(_learnt, run, learner, model, target, prove, confidence)
        if epsilon is None:
            assert budget is not None
            first_calls = budget
        else:
            first_calls = first_look(run)
        replays = not needs_every_call(learner)
        solution, checks = with_spot_checks(run, work, budget, first_calls, replays)
    seconds = time.perf_counter() - started
    return replace(solution, samples=run.calls + checks, resumed=run.resumed, seconds=seconds)


def _require_reachable(aim: Aim, game: Game, learner: Method, prove: bool) -> None:
    if not aim.needs_model(game):
        return
    if not isinstance(learner, ModelBased):
        raise UnsuitedError(
            f"{NEEDS_MODEL}, and {learner.name} learns without solving one. Use the default method."
        )
    if aim.concept == "ce" and aim.epsilon is not None and prove:
        raise UnsuitedError(
            "A certificate bounds the CCE gap, so it cannot prove that a policy is a CE. "
            "Pass `prove=False` (`--no-proof`) to stop on the estimate of the CE gap."
        )


def _model_in(given: object, learner: Method) -> EstimatedGame | None:
    if given is None:
        return None
    if isinstance(given, Solution) and given.model is None:
        raise GameError(f"That solution has no model to start from. It is by {given.method}.")
    model = given.model if isinstance(given, Solution) else given
    if not isinstance(model, EstimatedGame):
        raise GameError(
            "`model` must hold samples, as an earlier solution's `model` and the result of "
            f"`from_log` do. It is a {type(given).__name__}."
        )
    if not isinstance(learner, ModelBased):
        raise UnsuitedError(f"{learner.name} cannot start from a `model`. Use the default method.")
    return model


def _learnt(
    run: Run,
    learner: Method,
    model: EstimatedGame | None,
    epsilon: float | None,
    prove: bool,
    confidence: float,
    budget: int | None,
) -> Solution:
    """Take over the model's samples, and go on in the way that was asked for."""
    before = run.calls
    earlier = None
    if model is not None:
        # A run with a target may need few calls, so its cap says little about its size.
        likely = max(model.samples, 2 * FEWEST_TEST_CALLS) if epsilon else math.inf
        earlier = adopted(run, model, int(min(likely, math.inf if budget is None else budget)))
    left = None if budget is None else budget - (run.calls - before)
    if epsilon is None:
        assert left is not None
        run.announce("Learning", run.calls + left)
        solution = learn_more(run, learner, left, earlier)
    elif prove:
        solution = learn_until(run, learner, epsilon, left, 1 - confidence, earlier)
    else:
        return learn_until_estimated(run, learner, epsilon, left, confidence, earlier)
    return with_estimated_gap(run, solution, confidence)
