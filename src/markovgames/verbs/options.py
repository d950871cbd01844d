"""Checks on the arguments that several verbs take."""

from numbers import Real

from markovgames.errors import GameError
from markovgames.model import limits


def budget_of(samples: object) -> int:
    """`samples` as a whole number of simulator calls."""
    return limits.whole_number(samples, "`samples`", limits.MAX_SAMPLES, least=0)


def failure_chance(confidence: object) -> float:
    """δ = 1 − `confidence`: the probability that a guarantee may fail."""
    if not (isinstance(confidence, Real) and 0 < float(confidence) < 1):
        raise GameError(f"`confidence` must lie between 0 and 1, as 0.95 does, not {confidence!r}.")
    return 1 - float(confidence)
