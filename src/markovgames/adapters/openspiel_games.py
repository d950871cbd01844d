"""Load an OpenSpiel game, and say what we know of its rules from reading its source."""

import importlib
import math
from collections.abc import Sequence
from typing import Any

from markovgames.errors import GameError, missing_extra

SpielGame = Any
SpielState = Any
"""`pyspiel.Game` and `pyspiel.State`. The package is optional, and has no type stubs."""

TEXT_IS_STATE = {"goofspiel", "laser_tag", "markov_soccer", "oshi_zumo", "pathfinding"}
"""Games whose future follows from the printed state, the move count and `goal_offsets`."""

NO_LIMIT = 2**31 - 1
"""The largest `horizon` parameter that OpenSpiel takes."""


class Action(int):
    """An OpenSpiel action number that prints as its name."""

    name: str

    def __str__(self) -> str:
        return self.name

    __repr__ = __str__


def import_pyspiel() -> Any:
    with missing_extra("openspiel"):
        import pyspiel
    return pyspiel


def register_games_in(spec: str) -> None:
    """The games that OpenSpiel ships in Python are registered only once they are imported."""
    if "python_" in spec:
        importlib.import_module("open_spiel.python.games")


def load(spec: str | SpielGame) -> SpielGame:
    """The game that `spec` names or is, if its players move at once and see the whole state."""
    game = _load_by_name(spec) if isinstance(spec, str) else spec
    if not isinstance(game, import_pyspiel().Game):
        raise GameError(f"Expected a pyspiel.Game or the name of one, not {type(game).__name__}.")
    kind = game.get_type()
    if kind.dynamics.name != "SIMULTANEOUS":
        raise GameError(f"OpenSpiel's {kind.short_name} is not a simultaneous-move game.")
    # The type of coop_box_pushing ignores this parameter.
    shows_all = _is_built_in(game, "coop_box_pushing") and game.get_parameters()["fully_observable"]
    if kind.information.name == "IMPERFECT_INFORMATION" and not shows_all:
        raise GameError(f"OpenSpiel's {spec} hides part of its state from the players.")
    if kind.chance_mode.name == "SAMPLED_STOCHASTIC":
        raise GameError(
            f"OpenSpiel's {kind.short_name} draws its own random numbers, which cannot be listed."
        )
    return game


def _load_by_name(spec: str) -> SpielGame:
    pyspiel = import_pyspiel()
    register_games_in(spec)
    name = spec.partition("(")[0]
    kinds = {kind.short_name: kind for kind in pyspiel.registered_games()}
    if name not in kinds:
        offered = [k for k, kind in kinds.items() if kind.dynamics.name == "SIMULTANEOUS"]
        raise GameError(
            f"OpenSpiel has no game {name!r}. Its simultaneous-move games are {', '.join(offered)}."
        )
    try:
        return pyspiel.load_game(spec)
    except Exception as error:
        raise GameError(f"OpenSpiel cannot load {spec!r}: {error}") from None


def is_written_in_python(game: SpielGame) -> bool:
    return not type(game).__module__.startswith("pyspiel")


def _is_built_in(game: SpielGame, *names: str) -> bool:
    # A user's matrix game or Python game may take any name, but it has another class.
    return type(game) is import_pyspiel().Game and game.get_type().short_name in names


def _is_one_shot(game: SpielGame) -> bool:
    kind = game.get_type()
    return kind.information.name == "ONE_SHOT" and kind.chance_mode.name == "DETERMINISTIC"


def text_is_state(game: SpielGame) -> bool:
    """Whether there is reason to merge two plays that print alike."""
    return _is_built_in(game, *TEXT_IS_STATE) or _is_one_shot(game)


def move_limit(game: SpielGame) -> float:
    """The limit that a game of `TEXT_IS_STATE` counts towards without printing the count."""
    limit = game.get_parameters().get("horizon", 0) if _is_built_in(game, *TEXT_IS_STATE) else 0
    return limit if limit > 0 else math.inf


def has_default_limit(game: SpielGame) -> bool:
    return move_limit(game) == game.get_type().parameter_specification.get("horizon")


def without_limit(game: SpielGame) -> SpielGame:
    """The same rules with no `move_limit`, so that it cannot matter how late a state was found."""
    if math.isinf(move_limit(game)):
        return game
    parameters = game.get_parameters() | {"horizon": NO_LIMIT}
    return import_pyspiel().load_game(game.get_type().short_name, parameters)


def goal_offsets(game: SpielGame) -> dict[int, int]:
    """Where each player's goal lies in the text of `pathfinding`. Other games have none.

    A player is paid only on first reaching the goal, and the text does not show who has been.
    """
    if not _is_built_in(game, "pathfinding"):
        return {}
    line_length = str(game.new_initial_state()).index("\n") + 1
    return {
        ord(cell) - ord("A"): row * line_length + column
        for row, line in enumerate(game.get_parameters()["grid"].split("\n"))
        for column, cell in enumerate(line)
        if cell.isupper()
    }


def declares_pay_at_end(game: SpielGame) -> bool:
    return bool(game.get_type().reward_model.name == "TERMINAL")


def reward_range(game: SpielGame, pays_at_end: bool) -> tuple[float, float]:
    """The least and the most that one move pays. OpenSpiel declares only a whole play's."""
    parameters = game.get_parameters()
    if _is_built_in(game, "laser_tag"):
        return -1, 1
    if _is_built_in(game, "pathfinding"):  # Its declared range assumes the default signs.
        own = 0, parameters["step_reward"], parameters["solve_reward"]
        shared = 0, parameters["group_reward"]
        return min(own) + min(shared), max(own) + max(shared)
    low = min(game.min_utility(), 0)
    high = max(game.max_utility(), 0)
    if _is_built_in(game, "goofspiel") and parameters["returns_type"] == "point_difference":
        low -= 1  # OpenSpiel rounds this end towards zero.
    return (low, high) if pays_at_end else (low - high, high - low)


def action_labels(game: SpielGame, start: SpielState, player: int) -> list[Action]:
    """A player's actions, named as at `start`, or by number if their names are not distinct."""
    numbers: Sequence[int] = range(game.num_distinct_actions())
    # A matrix game reads past the end of its names if asked about the other player's extra action.
    if _is_one_shot(game) or "repeated_game" in str(game):
        numbers = start.legal_actions(player) or [0]
    try:
        names = [start.action_to_string(player, number) for number in numbers]
    except Exception:  # A game need not name an action that is not legal now.
        names = []
    if len(set(names)) < len(numbers):
        names = [str(int(number)) for number in numbers]
    actions = [Action(number) for number in numbers]
    for action, name in zip(actions, names, strict=True):
        action.name = name
    return actions
