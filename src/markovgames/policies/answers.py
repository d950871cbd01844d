"""Read what a policy function returns for one state."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from markovgames.errors import GameError
from markovgames.model.game import as_floats
from markovgames.model.labels import Labels
from markovgames.model.space import Space
from markovgames.policies.profiles import NEGLIGIBLE, ROUNDING, normalised

Answer = list[np.ndarray] | np.ndarray
"""The probabilities of each player's legal actions, or of the state's joint actions."""


def read_answer(space: Space, s: int, given: Any) -> Answer:
    """The probabilities in what a policy function returned for the state at position `s`."""
    given = _plain(given)
    if isinstance(given, Mapping) and not _is_by_player(given, space.players):
        return _joint_answer(space, s, given)
    return [_own_answer(space, s, i, own) for i, own in enumerate(_per_player(space, given))]


def _plain(given: Any) -> Any:
    """A pandas Series goes by its index, and an array with no axes is a number."""
    if isinstance(given, np.ndarray):
        return given if given.ndim else given.item()
    return given.to_dict() if hasattr(given, "iloc") else given


def _is_by_player(answer: Mapping[Any, Any], players: Labels) -> bool:
    """Or else by joint action. A lone player's number is read as an action."""
    if len(players) == 1:
        return not players.numbered and all(key in players for key in answer)
    return not all(isinstance(key, tuple) and key not in players for key in answer)


def _per_player(space: Space, answer: Any) -> Sequence[Any]:
    players = space.players
    if hasattr(answer, "_fields") and set(answer._fields) == set(players):
        answer = answer._asdict()
    if isinstance(answer, Mapping):
        return _in_players_order(players, answer)
    is_one_entry = (
        isinstance(answer, str | bytes | set | frozenset)
        or not hasattr(answer, "__len__")
        or (len(players) == 1 and (len(answer) != 1 or _is_tuple_action(space, answer)))
    )
    if is_one_entry:
        answer = [answer]
    if len(answer) < len(players):
        raise GameError(f"It gave nothing for player {players[len(answer)]!r}.")
    if len(answer) > len(players):
        raise GameError(f"It gave {len(answer)} entries for {len(players)} players.")
    return answer


def _is_tuple_action(space: Space, answer: Any) -> bool:
    return isinstance(answer, tuple) and answer in space.actions[0]


def _in_players_order(players: Labels, answer: Mapping[Any, Any]) -> list[Any]:
    if strays := [key for key in answer if key not in players]:
        raise GameError(
            f"Its key {strays[0]!r} is not a player. The players are {players}. A dict has one "
            "key per player, or tuples of actions as its keys."
        )
    by_position = {players.match(key): own for key, own in answer.items()}
    if missing := [player for i, player in enumerate(players) if i not in by_position]:
        raise GameError(f"It gave nothing for player {missing[0]!r}.")
    return [by_position[i] for i in range(len(players))]


def _own_answer(space: Space, s: int, player: int, answer: Any) -> np.ndarray:
    actions = space.actions[player]
    name = f"Player {space.players[player]!r}"
    answer = _plain(answer)
    probabilities = np.zeros(len(actions))
    if isinstance(answer, Mapping):
        positions = [_position(actions, action) for action in answer]
        np.add.at(probabilities, positions, list(answer.values()))
    elif isinstance(answer, list | np.ndarray | tuple) and not _is_action(actions, answer, name):
        probabilities = as_floats(answer, f"{name}'s probabilities")
        if probabilities.shape != (len(actions),):
            raise GameError(f"{name} has {len(actions)} actions, but got {answer!r}.")
    else:
        probabilities[_position(actions, answer)] = 1
    probabilities = normalised(probabilities, lambda: f"{name}'s probabilities")
    legal = space.legal(s, player)
    played = np.flatnonzero(probabilities > NEGLIGIBLE)
    illegal = set(played.tolist()) - set(legal.tolist())
    if illegal:
        raise GameError(f"{name} may not play {actions[min(illegal)]!r} there.")
    return probabilities[legal]


def _is_action(actions: Labels, answer: Any, name: str) -> bool:
    """Whether a sequence is an action, such as the move (0, 1), and not probabilities."""
    if isinstance(answer, tuple):
        return answer in actions
    if not actions.has_tuples or tuple(answer) not in actions:
        return False
    values = np.asarray(answer)
    is_numeric = values.dtype.kind in "biuf" and values.shape == (len(actions),)
    if not is_numeric or values.min() < 0 or abs(values.sum() - 1) > ROUNDING:
        return True
    if values[actions.index(tuple(answer))] != 1:
        raise GameError(
            f"{name}'s entry {answer!r} is both an action and a list of probabilities. "
            "Give an action as a tuple, and probabilities as a dict by action."
        )
    return True


def _position(actions: Labels, action: Any) -> int:
    position = actions.index(tuple(action) if isinstance(action, list | np.ndarray) else action)
    # A game from a table has the action "1", where its author may well think of the number.
    if isinstance(action, int | np.integer) and action not in actions:
        as_text = actions.match(str(action))
        if as_text not in (None, position):
            raise GameError(
                f"{action} may be the action '{action}', or the position of the action "
                f"{actions[position]!r}. Give the action as text."
            )
    return position


def _joint_answer(space: Space, s: int, answer: Mapping[Any, float]) -> np.ndarray:
    probabilities = np.zeros(space.counts[s])
    for key, probability in answer.items():
        if probability:
            given = zip(space.actions, _per_player(space, key), strict=True)
            actions = [own[_position(own, action)] for own, action in given]
            probabilities[tuple(space.ranks_of(s, actions))] += probability
    return normalised(probabilities.ravel(), lambda: "The probabilities")
