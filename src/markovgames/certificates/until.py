"""Learn and certify with growing budgets, until a certificate proves a small enough gap."""

import contextlib
import math
import time
from dataclasses import replace

import numpy as np

from markovgames.certificates.gap import bound_gap, least_budget
from markovgames.certificates.sweep import remaining_bounds
from markovgames.collection.budgets import require_budget
from markovgames.errors import BudgetError, TooLargeError
from markovgames.execution.progress import duration
from markovgames.execution.run import Run
from markovgames.learners.custom import Custom
from markovgames.learners.method import Method
from markovgames.model import limits
from markovgames.results.solution import Solution

LEARNING = 0.2
"""The share of each look's calls that learns. Proving a gap costs more than reaching it."""
FIRST_ROUNDS = 64
MOST_GROWTH = 32


def learn_until(
    run: Run, method: Method, epsilon: float, cap: int | None, delta: float
) -> Solution:
    """Look k may fail with chance delta / 2**k, so all looks hold at once with 1 - delta."""
    stop = limits.MAX_SAMPLES if cap is None else cap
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
    budget, best, proved, looks = FIRST_ROUNDS * least_budget(run), None, math.inf, 0
    while True:
        # A look that would leave too little for a better one takes all that is left.
        is_last = 2.5 * budget > stop - run.calls
        budget = stop - run.calls if is_last else budget
        started, calls_before = time.perf_counter(), run.calls
        try:
            solution = _look(run, method, budget, delta / 2 ** (looks + 1))
        except BudgetError as error:
            if is_last and best is not None:
                return best
            if is_last:
                raise
            budget = max(4 * budget, int((error.least or 0) / LEARNING) + 1)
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
            budget *= 4
            continue
        looks, upper = looks + 1, solution.certificate.upper
        if upper < proved:
            certificate = replace(solution.certificate, confidence=1 - delta)
            best, proved = replace(solution, certificate=certificate, epsilon=epsilon), upper
        assert best is not None
        if proved <= epsilon or is_last:
            return best
        # The bound falls at least as fast as 1 / sqrt(calls); faster in the first, short looks.
        needed = 1.3 * budget * (upper / epsilon) ** 2
        early = budget < 5000 * least_budget(run)
        more = min(needed * (epsilon / upper) ** (0.5 * early), stop - run.calls)
        seconds = more * min(
            run.seconds_per_call, (time.perf_counter() - started) / max(run.calls - calls_before, 1)
        )
        run.announce(
            f"After {run.calls:,} calls the bound is {proved:.3g}. Likely to come: "
            f"{more:.1g} more, {duration(seconds)}.",
            int(run.calls + more),
            lasting=True,
        )
        growth = needed / budget
        budget = int(
            budget * (max(2, growth) if growth <= 6 else min(MOST_GROWTH, max(4, growth / 6)))
        )


def _look(run: Run, method: Method, budget: int, delta: float) -> Solution:
    """The solution lacks a certificate if learning found more states than the rest can pay for."""
    stop = run.calls + budget
    solution = method.fit(run, int(LEARNING * budget))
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
    return max((learning + 1) / LEARNING, (least_budget(run) + 1) / (1 - LEARNING))


def _first_guess(run: Run, epsilon: float) -> float:
    """The calls that it takes if each step adds noise of a quarter of the reward range."""
    game = run.game
    noise = (
        np.ptp(remaining_bounds(run, 0), axis=1).max()
        / math.sqrt(game.duration.truncation_horizon(0.3))
        / 4
    )
    return least_budget(run) * max(FIRST_ROUNDS, min(14 * noise / epsilon, 1e100) ** 2)
