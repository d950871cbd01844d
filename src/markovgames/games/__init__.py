"""Built-in games.

Each is a function whose arguments all have defaults, and each takes `horizon` and `discount`. The
command `markovgames games` lists them, with the first line of each docstring.
"""

from collections.abc import Callable

from markovgames.games.classics import big_match, intrusion, jamming
from markovgames.games.congestion import congestion
from markovgames.games.hard import hard
from markovgames.games.random_games import random
from markovgames.games.soccer import soccer
from markovgames.model.game import Game

REGISTRY: dict[str, Callable[..., Game]] = {
    game.__name__: game
    for game in (soccer, jamming, big_match, intrusion, random, congestion, hard)
}
"""The function that builds each built-in game, by name, as in `REGISTRY["soccer"](horizon=5)`."""

__all__ = [
    "REGISTRY",
    "big_match",
    "congestion",
    "hard",
    "intrusion",
    "jamming",
    "random",
    "soccer",
]
