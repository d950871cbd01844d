"""Learn with growing budgets, until the estimate of the gap is small enough."""

import math
from dataclasses import replace

from markovgames.certificates.estimates import with_estimated_gap
from markovgames.collection.budgets import COARSEST, calls_per_round
from markovgames.errors import BudgetError, TooLargeError
from markovgames.estimation.counts import Counts
from markovgames.estimation.recorder import Recorder
from markovgames.execution.run import Run
from markovgames.learners.auto.method import Auto, recorder_for
from markovgames.learners.method import Method, ModelBased, learn_more
from markovgames.model import limits
from markovgames.results.solution import Solution

# benchmarks/stopping.py shows what a change to these numbers does. Each is a judgement.

FEWEST_CALLS = 256
"""The smallest first look. Fewer calls can all miss an outcome that is not even rare."""
FIRST_CALLS_PER_CELL = 2
FIRST_ROUNDS = 8
"""The first look has so many calls per joint action, or so many of Q-FTRL's rounds if fewer."""
GROWTH = 1.25, 3.0
"""The least and the most by which a look multiplies the samples, if it keeps the earlier ones."""
FRESH_GROWTH = 2.0, 4.0
"""The same if it must start again. Looks are then wasted, so there are fewer."""
FRESH_MARGIN = 1.2
"""A look that starts again aims this far past its forecast, so that it is likely to be the last."""
QUIET_CALLS = 100_000
"""After so many calls, each look that falls short says where the gap stands."""
BLIND_CALLS = 1_000_000
"""While states are unlearnt, a run that has seen nothing at stake goes on up to this many calls."""


def first_look(run: Run) -> int:
    """The calls of the first look."""
    game = run.game
    layers = 1 if game.stationary else game.duration.truncation_horizon(COARSEST)
    for_a_model = FIRST_CALLS_PER_CELL * layers * run.space.cell_counts.sum()
    return int(max(FEWEST_CALLS, min(for_a_model, FIRST_ROUNDS * calls_per_round(run))))


def learn_until_estimated(
    run: Run,
    method: Method,
    epsilon: float,
    cap: int | None,
    confidence: float,
    earlier: Counts | None,
    proof_ratio: float = 0,
) -> Solution:
    """Go on until `estimated_gap.high` is at most `epsilon`, or `cap` more calls are spent.

    The totals that it announces allow for a proof of `proof_ratio` times its own calls.
    """
    first = run.calls
    stop = limits.MAX_SAMPLES if cap is None else first + cap
    budget = first_look(run) if earlier is None else FEWEST_CALLS
    recorder = recorder_for(run)
    solution = None

    def total_after(look: int) -> int:
        return int(min(first + (1 + proof_ratio) * (run.calls + look - first), stop))

    while True:
        before = run.calls
        left = stop - before
        # A method that starts again must leave itself enough for a better look, or take it all.
        is_last = budget * (1 if earlier is not None else 1 + FRESH_GROWTH[0]) >= left
        run.announce("Learning", total_after(budget))
        try:
            found = _look(run, method, left if is_last else budget, earlier, recorder)
        except BudgetError as error:
            if is_last:
                raise
            budget = 2 * max(budget, error.least or 0)
            continue
        except TooLargeError:
            if solution is None or run.game.discovers_states:
                raise
            return solution
        solution = replace(with_estimated_gap(run, found, confidence), epsilon=epsilon, prove=False)
        if is_last or (solution.likely_reached and not _is_blind(run, solution, epsilon)):
            return solution
        model = solution.model if isinstance(method, ModelBased) else None
        earlier = None if model is None else model.counts
        assert solution.estimated_gap is not None
        if cap is not None and math.isinf(solution.estimated_gap.high):
            budget = cap  # With no estimate to stop on, the next look takes all that is left.
            continue
        wanted = _next_budget(run, solution, epsilon, budget, earlier)
        # `PlugIn` makes no call unless it can afford one for every joint action.
        budget = wanted if run.calls > before else max(wanted, 2 * budget)
        if run.calls > QUIET_CALLS:
            note = f"After {run.calls:,} calls the gap is {solution.estimated_gap}. Learning more."
            run.announce(note, total_after(budget), lasting=True)


def _look(
    run: Run, method: Method, samples: int, earlier: Counts | None, recorder: Recorder | None
) -> Solution:
    """Learn once more. Until the default has a model, the `recorder` keeps its samples."""
    if earlier is None and isinstance(method, Auto):
        return method.fit(run, samples, recorder)
    return learn_more(run, method, samples, earlier)


def _is_blind(run: Run, solution: Solution, epsilon: float) -> bool:
    """Whether all that is at stake may lie in states that are not yet learnt."""
    assert solution.estimated_gap is not None
    sees_stakes = solution.estimated_gap.uniform > epsilon
    return solution.unlearnt > 0 and not sees_stakes and run.calls < BLIND_CALLS


def _next_budget(
    run: Run, solution: Solution, epsilon: float, budget: int, earlier: Counts | None
) -> int:
    """The next look's calls. The gap is taken to fall as 1 / calls, which errs towards too few."""
    assert solution.estimated_gap is not None
    high = solution.estimated_gap.high
    if math.isinf(high):
        raise BudgetError(f"The gap of {solution.method} cannot be estimated: give `samples`.")
    excess = high / epsilon if high > epsilon else math.inf
    if math.isfinite(excess) and budget * excess > limits.MAX_SAMPLES:
        raise TooLargeError(
            f"A gap of {epsilon:g} would take too many calls. Ask for a larger one."
        )
    if earlier is None:
        least, most = FRESH_GROWTH
        return int(budget * min(max(FRESH_MARGIN * excess, least), most))
    least, most = GROWTH
    return max(FEWEST_CALLS, int(earlier.calls.sum() * (min(max(excess, least), most) - 1)))
