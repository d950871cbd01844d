"""Checks on the arguments that several verbs take."""

from numbers import Real

from markovgames.errors import GameError
from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.model import limits
from markovgames.model.game import Game, require_game


def require_real(game: Game, verb: str) -> Game:
    """Refuse an estimate as a simulator: its calls would pass for news of the real game."""
    if isinstance(game, EstimatedGame):
        raise GameError(
            f"Cannot {verb} an estimated game, since its samples are all that is known. Use "
            "`solve` or `evaluate`. If you have the simulator, `learn` can start from this `model`."
        )
    return require_game(game)


def budget_of(samples: object) -> int:
    """`samples` as a whole number of simulator calls."""
    return limits.whole_number(samples, "`samples`", limits.MAX_SAMPLES, least=0)


def failure_chance(confidence: object) -> float:
    """δ = 1 − `confidence`: the probability that a guarantee may fail."""
    if not (isinstance(confidence, Real) and 0 < float(confidence) < 1):
        raise GameError(f"`confidence` must lie between 0 and 1, as 0.95 does, not {confidence!r}.")
    return 1 - float(confidence)
