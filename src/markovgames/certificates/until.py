"""Learn and certify with growing budgets, until a certificate proves a small enough gap.

One *look* learns a policy afresh, and certifies it.
"""

import contextlib
import math
import time
from dataclasses import replace

import numpy as np

from markovgames.certificates.gap import bound_gap, least_budget
from markovgames.certificates.sweep import remaining_bounds
from markovgames.collection.budgets import require_budget
from markovgames.errors import BudgetError, TooLargeError
from markovgames.estimation.counts import Counts
from markovgames.execution.progress import duration
from markovgames.execution.run import Run
from markovgames.learners.custom import Custom
from markovgames.learners.method import Method, learn_more
from markovgames.model import limits
from markovgames.results.solution import Solution

# These numbers are judgements. They affect the cost and its forecasts, and not what is proved.

LEARNING_SHARE = 0.2
"""The share of each look's calls that learns. Proving a gap costs more than reaching it."""
FIRST_ROUNDS = 64
"""The first look gets this many times the least budget of a certificate."""
LAST_LOOK_RATIO = 2.5
"""A look takes all the calls that are left, if those are fewer than this many times its budget.
Otherwise it would leave too little for a better one."""
SAFETY_FACTOR = 1.3
"""The margin on the calls that a bound is forecast to need."""
LEAST_GROWTH = 2
"""The least factor between one look's budget and the next."""
USUAL_GROWTH = 4
"""The factor after a look that gave no certificate, and the least one while the goal is far off."""
TRUSTED_GROWTH = 6
"""A forecast of up to this factor is followed. Beyond it, a look aims this factor short."""
MOST_GROWTH = 32
"""The largest factor that a forecast can set."""
EARLY_ROUNDS = 5000
"""Below this many times the least budget, a bound is taken to fall faster than 1 / sqrt(calls)."""
GUESSED_PRECISION = 0.3
"""The first forecast counts the steps until this share of a discounted return is left."""
GUESSED_WIDTH = 14
"""It takes the bound to be this many standard errors."""


def learn_until(
    run: Run, method: Method, epsilon: float, cap: int | None, delta: float, earlier: Counts | None
) -> Solution:
    """Look until a gap of `epsilon` is proved or `cap` calls are spent, and return the best result.

    Look k may fail with probability delta / 2**k, so all looks hold at once with 1 - delta.
    """
    stop = limits.MAX_SAMPLES if cap is None else run.calls + cap
    likely = _first_guess(run, epsilon)
    if cap is None and likely > limits.MAX_SAMPLES:
        raise TooLargeError(
            f"Proving a gap of {epsilon:g} would take about {likely:.0e} calls. Ask for less."
        )
    run.announce(
        f"A gap of {epsilon:g} is likely to take about {likely:.1g} calls; timing a few.",
        int(min(likely, stop)),
        lasting=True,
    )
    if cap is not None:
        require_budget(cap, _least_cap(run, method), "both learning and certifying this game")
    budget = FIRST_ROUNDS * least_budget(run)
    best = None
    proved = math.inf
    looks = 0
    while True:
        is_last = LAST_LOOK_RATIO * budget > stop - run.calls
        budget = stop - run.calls if is_last else budget
        started = time.perf_counter()
        calls_before = run.calls
        try:
            solution = _look(run, method, budget, delta / 2 ** (looks + 1), earlier)
        except BudgetError as error:
            if is_last and best is not None:
                return best
            if is_last:
                raise
            budget = max(USUAL_GROWTH * budget, int((error.least or 0) / LEARNING_SHARE) + 1)
            continue
        except TooLargeError:
            # A larger look needs more memory. States that keep growing are the user's to mend.
            if best is None or run.game.discovers_states:
                raise
            return best
        if solution.certificate is None:
            best = replace(solution, epsilon=epsilon) if proved == math.inf else best
            assert best is not None
            if is_last:
                return best
            budget *= USUAL_GROWTH
            continue
        looks += 1
        upper = solution.certificate.upper
        if upper < proved:
            certificate = replace(solution.certificate, confidence=1 - delta)
            best = replace(solution, certificate=certificate, epsilon=epsilon)
            proved = upper
        assert best is not None
        if proved <= epsilon or is_last:
            return best
        # The bound falls at least as fast as 1 / sqrt(calls); faster in the first, short looks.
        needed = SAFETY_FACTOR * budget * (upper / epsilon) ** 2
        is_early = budget < EARLY_ROUNDS * least_budget(run)
        forecast = needed * (epsilon / upper) ** 0.5 if is_early else needed
        more = min(forecast, stop - run.calls)
        seconds_per_call = (time.perf_counter() - started) / max(run.calls - calls_before, 1)
        seconds = more * min(run.seconds_per_call, seconds_per_call)
        run.announce(
            f"After {run.calls:,} calls the bound is {proved:.3g}. Likely to come: "
            f"{more:.1g} more, {duration(seconds)}.",
            int(run.calls + more),
            lasting=True,
        )
        budget = int(budget * _growth(needed / budget))


def _growth(forecast: float) -> float:
    """The factor on the next look's budget, given the factor that is forecast to be enough."""
    if forecast <= TRUSTED_GROWTH:
        return max(LEAST_GROWTH, forecast)
    return min(MOST_GROWTH, max(USUAL_GROWTH, forecast / TRUSTED_GROWTH))


def _look(run: Run, method: Method, budget: int, delta: float, earlier: Counts | None) -> Solution:
    """The solution lacks a certificate if learning found more states than the rest can pay for."""
    stop = run.calls + budget
    solution = learn_more(run, method, int(LEARNING_SHARE * budget), earlier)
    with contextlib.suppress(BudgetError):
        certificate = bound_gap(run, solution.policy, stop - run.calls, delta)
        return replace(solution, certificate=certificate)
    return solution


def _least_cap(run: Run, method: Method) -> float:
    """The calls of the smallest look. A built-in method names its least before it makes a call."""
    learning = 1
    if not isinstance(method, Custom):
        try:
            method.fit(run, 0)
        except BudgetError as error:
            learning = error.least or learning
    to_learn = (learning + 1) / LEARNING_SHARE
    to_certify = (least_budget(run) + 1) / (1 - LEARNING_SHARE)
    return max(to_learn, to_certify)


def _first_guess(run: Run, epsilon: float) -> float:
    """The calls that it takes if each step adds noise of a quarter of the reward range."""
    return_range = np.ptp(remaining_bounds(run, 0), axis=1).max()
    steps = run.game.duration.truncation_horizon(GUESSED_PRECISION)
    noise = return_range / math.sqrt(steps) / 4
    rounds = min(GUESSED_WIDTH * noise / epsilon, 1e100) ** 2  # The cap prevents an overflow.
    return least_budget(run) * max(FIRST_ROUNDS, rounds)
