"""Bound a policy's gap with a fixed budget."""

from typing import Any

from markovgames.certificates.proof.bounds import Bounds
from markovgames.certificates.proof.finish import finish
from markovgames.certificates.proof.spending import spend
from markovgames.certificates.proof.subject import Subject
from markovgames.collection.budgets import COARSEST
from markovgames.execution.run import Run
from markovgames.results.certificate import Certificate

LAST_SHARE = 0.1
"""The share of the budget for the lower bounds and the players' values. A judgement."""
PRECISION_CALLS = 10
"""No bound is narrower than about this many times the return's range, over the calls. So the steps
of a discounted game matter only until that share of the return is left."""
FINEST = 1e-9
"""Rounding decides below this share."""


def bound_gap(run: Run, given: Any, samples: int, delta: float) -> Certificate:
    """A certificate for the `given` policy, which fails with probability at most `delta`.

    It makes at most `samples` calls, on random streams that nothing else uses.
    """
    precision = min(max(PRECISION_CALLS / max(samples, 1), FINEST), COARSEST)
    bounds = Bounds(Subject(run, given, precision), delta)
    spend(bounds, samples - int(LAST_SHARE * samples))
    return finish(bounds, samples - bounds.calls)
