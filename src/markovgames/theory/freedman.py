"""Freedman's inequality, in the form of Theorem 5."""

import math

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import GameError
from markovgames.model import limits
from markovgames.model.game import as_floats
from markovgames.theory.checks import positive


def freedman(
    variance: ArrayLike, largest: float, steps: int, delta: float = 0.05, kappa: float | None = None
) -> float | np.ndarray:
    """Bound the size of a martingale by Freedman's inequality, in the form (103) of Theorem 5.

    Args:
        variance: W_n, the sum of the steps' conditional variances along the path, or an array of
            such sums. It need not be known in advance.
        largest: R, a bound on the size of every step.
        steps: n, the number of steps.
        delta: The probability that the bound fails.
        kappa: A number above 0. If it is given, the result is the second form of (103), which is
            weaker but linear in `variance`.

    Returns:
        A size that the martingale exceeds with probability at most `delta`. It has the shape of
        `variance`.

    Raises:
        GameError: If `variance` is negative, if `delta` is not between 0 and 1, or if another
            argument is not above 0.

    Example:
        >>> round(mg.theory.freedman(variance=10_000, largest=1, steps=10_000))
        1098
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
