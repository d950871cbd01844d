"""Checks on the arguments that several verbs take."""

import math
from numbers import Real

from markovgames.errors import GameError
from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.model import limits
from markovgames.model.game import Game, require_game
from markovgames.results.solution import CONCEPTS


def require_real(game: Game, verb: str) -> Game:
    """Refuse an estimate as a simulator: its calls would pass for news of the real game."""
    if isinstance(game, EstimatedGame):
        raise GameError(
            f"Cannot {verb} an estimated game, since its samples are all that is known. Use "
            "`solve` or `evaluate`. If you have the simulator, `learn` can start from this `model`."
        )
    return require_game(game)


def require_concept(game: Game, concept: object, select: object) -> None:
    """Check the kind of equilibrium that is asked for."""
    if concept not in (None, *CONCEPTS):
        raise GameError(f"`concept` must be 'nash', 'cce' or 'ce', not {concept!r}.")
    if select not in (None, "welfare", "worst"):
        raise GameError(f"`select` must be 'welfare', 'worst' or None, not {select!r}.")
    if concept == "nash" and select is not None and not game.has_minimax_value:
        raise GameError(
            "`select` picks among CCEs or CEs. To compare Nash equilibria, use `equilibria`."
        )


def positive_number(value: object, name: str) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise GameError(f"`{name}` must be a positive number, not {value!r}.")
    return float(value)


def budget_of(samples: object) -> int:
    """`samples` as a whole number of simulator calls."""
    return limits.whole_number(samples, "`samples`", limits.MAX_SAMPLES, least=0)


def failure_chance(confidence: object) -> float:
    """δ = 1 − `confidence`: the probability that a guarantee may fail."""
    if not (isinstance(confidence, Real) and 0 < float(confidence) < 1):
        raise GameError(f"`confidence` must lie between 0 and 1, as 0.95 does, not {confidence!r}.")
    return 1 - float(confidence)
