"""The rewards of one move, as a user's function returns them."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Set
from typing import Any

from markovgames.errors import GameError
from markovgames.model.labels import Labels


def rewards_by_player(rewards: Any, players: Labels) -> list[float]:
    """One move's rewards, in the order of the players.

    Args:
        rewards: A sequence in that order; a lone number, if there is one player; or a mapping, a
            pandas Series or a named tuple whose keys are the players.

    Raises:
        GameError: If `rewards` is anything else, or does not give each player one number.
    """
    try:
        numbers = array("d", _in_order(rewards, players)).tolist()
    except (TypeError, OverflowError):
        numbers = []
    if len(numbers) != len(players):
        raise GameError(
            f"{rewards!r} is not one reward for each of {len(players)} players. "
            "Give numbers in a tuple, or in a dict by player."
        )
    return numbers


def _in_order(rewards: Any, players: Labels) -> list[Any]:
    if isinstance(rewards, str | bytes | bytearray | Set):
        raise TypeError("Text holds no numbers, and a set has no order.")
    if isinstance(rewards, Mapping):
        return _of_mapping(rewards, players)
    if hasattr(rewards, "_fields") and any(name in players for name in rewards._fields):
        return _of_mapping(rewards._asdict(), players)
    is_series = hasattr(rewards, "items")
    if is_series and _is_by_player(list(rewards.keys()), players):
        return _of_mapping(rewards, players)
    is_number = not isinstance(rewards, Iterable) or getattr(rewards, "ndim", None) == 0
    return [rewards] if is_number else list(rewards)


def _is_by_player(index: list[Any], players: Labels) -> bool:
    """Whether a Series' index names players. Players who have no names take names in order."""
    are_names = all(isinstance(key, str) and players.find(key) is None for key in index)
    if players.numbered and are_names:
        return False
    return index != list(range(len(players)))


def _of_mapping(rewards: Any, players: Labels) -> list[Any]:
    given: dict[int, Any] = {}
    for key, reward in rewards.items():
        player = players.find(key)
        if player is None or player in given:
            raise GameError(
                f"The rewards {rewards!r} have the key {key!r}. "
                f"Give one key for each of the players, who are {players}."
            )
        given[player] = reward
    return [given[i] if i in given else _default(rewards, players[i]) for i in range(len(players))]


def _default(rewards: Any, player: Any) -> Any:
    """The reward of a player who has no key, where the mapping itself defines one."""
    if isinstance(rewards, Counter):
        return 0
    if isinstance(rewards, defaultdict) and rewards.default_factory is not None:
        return rewards.default_factory()
    raise GameError(f"The rewards {rewards!r} leave out player {player!r}. Give each a reward.")
