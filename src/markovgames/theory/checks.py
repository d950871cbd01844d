"""Checks on the arguments that several results take."""

import math
from numbers import Real

from markovgames.errors import GameError
from markovgames.model.game import Game, require_game


def positive(value: object, name: str, below: float = math.inf) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < below):
        limit = "finite" if below == math.inf else f"below {below:g}"
        raise GameError(f"`{name}` must be above 0 and {limit}, not {value!r}.")
    return float(value)


def horizon_of(game: Game) -> int:
    """H, for a game of the kind that the theorems cover."""
    if require_game(game).duration.is_endless or game.duration.is_discounted:
        raise GameError(
            "The theorems are for a horizon with no discount. "
            "Use `game.replace(horizon=..., discount=1)`."
        )
    if game.discovers_states:
        raise GameError("The theorems need the number of states: give the simulator `states`.")
    return int(game.duration.horizon_or(0))
