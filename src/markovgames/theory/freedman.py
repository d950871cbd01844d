"""Freedman's inequality, in the form of Theorem 5."""

import math
from typing import Any

import numpy as np

from markovgames.errors import GameError
from markovgames.model import limits
from markovgames.model.game import as_floats
from markovgames.theory.checks import positive


def freedman(
    variance: Any, largest: float, steps: int, delta: float = 0.05, kappa: float | None = None
) -> Any:
    """The bound (103), which a martingale's size passes with chance at most `delta`.

    Args:
        variance: W_n, the sum of the steps' conditional variances along the path, or an array of
            such sums. It need not be known in advance.
        largest: R, a bound on the size of every step.
        steps: n.
        kappa: If given, the second form of (103), which is weaker but linear in `variance`.
    """
    variance = as_floats(variance, "`variance`")
    if not (variance >= 0).all():
        raise GameError(f"`variance` must be 0 or more, and its least is {variance.min():g}.")
    steps = limits.whole_number(steps, "`steps`", math.inf)
    log = math.log(3 * steps / positive(delta, "delta", 1))
    jumps = 5 * positive(largest, "largest") * log
    if kappa is None:
        return np.sqrt(8 * variance * log) + jumps
    return positive(kappa, "kappa") * variance + 2 / kappa * log + jumps
