"""Send an OpenSpiel game to another process.

OpenSpiel pickles a game as its name, which turns a user's own game into a built-in one or an error.
"""

import io
import itertools
import pickle
from functools import partial
from typing import Any

import cloudpickle

from markovgames.adapters.openspiel_driver import Driver
from markovgames.adapters.openspiel_games import (
    SpielGame,
    import_pyspiel,
    is_written_in_python,
    register_games_in,
)
from markovgames.adapters.openspiel_states import Naming
from markovgames.errors import GameError

CHECKED_MOVES = 50
"""The moves that a copy must play as the original does."""

MOST_STAGE_CELLS = 100_000
"""The payoffs of a repeated game can only be read by playing each joint action."""

GAME_INFO = (
    "num_distinct_actions",
    "max_chance_outcomes",
    "num_players",
    "min_utility",
    "max_utility",
    "utility_sum",
    "max_game_length",
)
"""The arguments of `pyspiel.GameInfo`, which are also methods of a game."""


class PortableDriver(Driver):
    """A driver whose pickle holds the game's content, and none of the states that were found."""

    def __init__(self, game: SpielGame, naming: Naming) -> None:
        super().__init__(game, naming)
        # A checkpoint is tied to these attributes, and it cannot see inside a C++ object.
        self.parameters = game.get_parameters()
        self.payoffs = _own_payoffs(game)

    def __reduce__(self) -> tuple[Any, ...]:
        buffer = io.BytesIO()
        _GamePickler(buffer).dump(self.game)
        arguments = buffer.getvalue(), self.namer.naming
        copy = _unpickled(*arguments)
        moves = list(Driver(self.game, self.namer.naming).trial(CHECKED_MOVES, None))
        # In reverse, since some games draw a reward when it is first asked for.
        if not all(map(copy.plays_like, reversed(moves))):
            raise GameError(f"A copy of OpenSpiel's {self.game} does not play as the original does")
        return _unpickled, arguments


def _unpickled(pickled_game: bytes, naming: Naming) -> PortableDriver:
    return PortableDriver(pickle.loads(pickled_game), naming)


class _GamePickler(cloudpickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        pyspiel = import_pyspiel()
        if isinstance(thing, pyspiel.Game):
            return _recipe(thing)
        # A game that is written in a script travels with its classes, and these are parts of them.
        if thing is type(pyspiel.Game):
            return type, (pyspiel.Game,)
        if isinstance(thing, pyspiel.GameInfo):
            return pyspiel.GameInfo, tuple(getattr(thing, name) for name in GAME_INFO)
        return super().reducer_override(thing)


def _recipe(game: SpielGame) -> tuple[Any, ...]:
    """A function that builds this game, and its arguments, as `__reduce__` gives them."""
    pyspiel = import_pyspiel()
    kind = game.get_type()
    parameters = game.get_parameters()
    if is_written_in_python(game):
        info = pyspiel.GameInfo(*(getattr(game, name)() for name in GAME_INFO))
        arguments = type(game), kind, info, parameters
        return _python_game, arguments, vars(game), None, None, _set_attributes
    if isinstance(game, pyspiel.MatrixGame):
        names, payoffs = _first_move(game)
        return pyspiel.MatrixGame, (kind, parameters, *names, *payoffs)
    if isinstance(game, pyspiel.TensorGame):
        return pyspiel.TensorGame, (kind, parameters, *_first_move(game))
    if _repeats_own_game(game):
        return partial(_repeated_game, parameters), _first_move(game)
    return _registered_game, (kind.short_name, parameters)


def _repeats_own_game(game: SpielGame) -> bool:
    is_repeated = game.get_type().short_name == "repeated_game"
    return is_repeated and "stage_game" not in game.get_parameters()


def _own_payoffs(game: SpielGame) -> Any:
    """The payoffs that a user gave to a game, as far as they can be read quickly."""
    pyspiel = import_pyspiel()
    if isinstance(game, pyspiel.MatrixGame | pyspiel.TensorGame):
        return [game.player_utilities(i) for i in range(game.num_players())]
    is_small = game.num_distinct_actions() ** game.num_players() <= MOST_STAGE_CELLS
    return _first_move(game)[1] if _repeats_own_game(game) and is_small else None


def _first_move(game: SpielGame) -> tuple[list[list[str]], list[list[float]]]:
    """Each player's action names, and each player's payoffs in row-major order."""
    start = game.new_initial_state()
    legal = [start.legal_actions(i) for i in range(game.num_players())]
    names = [[start.action_to_string(i, action) for action in own] for i, own in enumerate(legal)]
    returns = []
    for actions in itertools.product(*legal):
        state = start.clone()
        state.apply_actions(actions)
        returns.append(state.returns())
    return names, [list(own) for own in zip(*returns, strict=True)]


def _python_game(cls: Any, kind: Any, info: Any, parameters: dict[str, Any]) -> SpielGame:
    # The class's own constructor may need arguments that the game has not kept.
    game = cls.__new__(cls)
    import_pyspiel().Game.__init__(game, kind, info, parameters)
    return game


def _set_attributes(game: SpielGame, attributes: dict[str, Any]) -> None:
    game.__dict__.update(attributes)


def _repeated_game(
    parameters: dict[str, Any], names: list[list[str]], payoffs: list[list[float]]
) -> SpielGame:
    pyspiel = import_pyspiel()
    stage = pyspiel.create_tensor_game("stage", "Stage", names, payoffs)
    return pyspiel.create_repeated_game(stage, parameters)


def _registered_game(name: str, parameters: dict[str, Any]) -> SpielGame:
    register_games_in(str(parameters))
    return import_pyspiel().load_game(name, parameters)
