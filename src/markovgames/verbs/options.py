"""Checks on the arguments that several verbs take."""

from numbers import Real
from typing import Any

from markovgames.errors import GameError
from markovgames.model import limits


def budget_of(samples: Any) -> int:
    return limits.whole_number(samples, "`samples`", limits.MAX_SAMPLES, least=0)


def failure_chance(confidence: Any) -> float:
    if not (isinstance(confidence, Real) and 0 < float(confidence) < 1):
        raise GameError(f"`confidence` must lie between 0 and 1, as 0.95 does, not {confidence!r}.")
    return 1 - float(confidence)
