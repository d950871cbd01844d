"""Name OpenSpiel's states, so that two plays share a name only if they share a future."""

import enum
import itertools
from collections.abc import Iterator, Sequence

from markovgames.adapters.openspiel_games import SpielGame, SpielState, goal_offsets

CHANCE_PLAYER = -1


class Naming(enum.Enum):
    """What is added to a state's printed text. Saved policies hold these names."""

    TEXT = "nothing"
    COUNTED = "the number of moves"
    HISTORY = "every action and chance outcome"


class Position(str):
    """A state's name, with what another process needs to play on from it."""

    history: tuple[int, ...]
    moves: int
    paid: frozenset[int]
    """The players who have reached their goals in `pathfinding`."""


def replay(game: SpielGame, history: Sequence[int]) -> Iterator[SpielState]:
    """One state, which is played forward through `history` and yielded at every node."""
    state = game.new_initial_state()
    actions = iter(history)
    yield state
    for action in actions:
        if state.is_simultaneous_node():
            state.apply_actions([action, *itertools.islice(actions, state.num_players() - 1)])
        else:
            state.apply_action(action)
        yield state


def moves_made(state: SpielState) -> int:
    draws = sum(entry.player == CHANCE_PLAYER for entry in state.full_history())
    return state.move_number() - draws


class Namer:
    def __init__(self, game: SpielGame, naming: Naming) -> None:
        self.naming = naming
        self.goals = goal_offsets(game)
        self.adds_nothing = naming is Naming.TEXT and not self.goals

    def name(self, state: SpielState, moves: int, paid: frozenset[int]) -> str:
        """The name of a state that was reached in `moves`, with these players `paid` on the way."""
        text = str(state)
        if self.naming is Naming.HISTORY:
            return f"{text.rstrip()}\nhistory {state.history()}\n"
        if paid and (off_goal := paid - self._on_goal(text)):
            text += f"paid {sorted(off_goal)}\n"
        return f"{text.rstrip()}\nmove {moves}\n" if self.naming is Naming.COUNTED else text

    def position(self, name: str, state: SpielState, before: Position | None) -> Position:
        """`name`, for a state that is one move on from `before`, or is a start."""
        position = Position(name)
        position.history = tuple(state.history())
        position.moves = 0 if before is None else before.moves + 1
        position.paid = frozenset() if before is None else before.paid
        if self.goals:
            position.paid |= self._on_goal(name)
        return position

    def name_from_history(self, state: SpielState) -> str:
        """The name of a state whose play we did not follow."""
        earlier = replay(state.get_game(), state.history()) if self.goals else ()
        paid = frozenset(player for past in earlier for player in self._on_goal(str(past)))
        return self.name(state, moves_made(state), paid)

    def _on_goal(self, text: str) -> set[int]:
        return {player for player, offset in self.goals.items() if text[offset] == str(player)}
