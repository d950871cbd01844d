"""Play one move of an OpenSpiel game from any state that has been found."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from markovgames.adapters.openspiel_games import (
    SpielGame,
    SpielState,
    action_labels,
    declares_pay_at_end,
)
from markovgames.adapters.openspiel_states import Namer, Naming, Position, replay
from markovgames.errors import GameError, TooLargeError
from markovgames.model import limits

MOST_STARTS = 100_000
"""Even a simulator lists its starts, and holds an OpenSpiel state for each."""

ROUNDING = 1e-15
"""The relative error that adding a few rewards to a running total can leave."""

LONGEST_TRIAL_PLAY = 50
"""Where a trial starts afresh in a game with no horizon, so that it holds several plays."""

Outcome = tuple[float, Position | None, Sequence[float]]


class Node(NamedTuple):
    """A state in which players move."""

    position: Position
    state: SpielState
    legal: list[list[int]]
    earned: Sequence[float] | None
    """The returns so far, or None if the next move pays all of its returns."""
    mover: int
    """Negative if all move at once. Some games also have turns for one player."""

    @classmethod
    def of(cls, position: Position, state: SpielState) -> "Node":
        # A player who has no action passes 0.
        legal = [state.legal_actions(i) or [0] for i in range(state.num_players())]
        # What chance pays before the first move is paid with that move.
        earned = state.returns() if position.moves else ()
        return cls(position, state, legal, earned if any(earned) else None, state.current_player())

    def after(self, actions: Sequence[int]) -> SpielState:
        state = self.state.clone()
        if self.mover < 0:
            state.apply_actions(actions)
        else:
            state.apply_action(actions[self.mover])
        return state

    def rewards_until(self, state: SpielState) -> Sequence[float]:
        """The change in the returns, which unlike `rewards()` is right in every game."""
        returns = state.returns()
        if self.earned is None:
            return returns
        rewards = []
        for now, then, stated in zip(returns, self.earned, state.rewards(), strict=True):
            # Where both agree, the stated reward is free of the totals' rounding.
            agrees = abs(now - then - stated) <= ROUNDING * (abs(now) + abs(then))
            rewards.append(stated if agrees else now - then)
        return rewards

    def random_actions(self, rng: np.random.Generator) -> tuple[int, ...]:
        return tuple(own[rng.integers(len(own))] for own in self.legal)


class Move(NamedTuple):
    """A move as OpenSpiel itself plays it."""

    node: Node
    actions: tuple[int, ...]
    outcomes: list[Outcome]


def past_chance(state: SpielState, chance: float = 1.0) -> Iterator[tuple[float, SpielState]]:
    if not state.is_chance_node():
        yield chance, state
        return
    for outcome, probability in state.chance_outcomes():
        if probability:
            yield from past_chance(state.child(outcome), chance * probability)


class Driver:
    """One OpenSpiel game, in the terms of `Simulator` and `TabularGame.from_outcomes`.

    The first state that is found under a name stands for all that share the name.
    """

    def __init__(self, game: SpielGame, naming: Naming) -> None:
        self.game = game
        self.namer = Namer(game, naming)
        # Where a move that does not end play is known to pay nothing, there is no need to ask.
        is_known = naming is not Naming.HISTORY and declares_pay_at_end(game)
        self.pay_on_the_way = [0.0] * game.num_players() if is_known else None

    @cached_property
    def nodes(self) -> dict[str, Node]:
        return {}

    @cached_property
    def starts(self) -> dict[Position, float]:
        states = itertools.islice(past_chance(self.game.new_initial_state()), MOST_STARTS + 1)
        starts: dict[Position, float] = {}
        for count, (probability, state) in enumerate(states):
            if count == MOST_STARTS:
                raise TooLargeError(f"OpenSpiel's {self.game} has over {MOST_STARTS:,} starts.")
            if state.is_terminal():
                raise GameError(f"OpenSpiel's {self.game} can end before the first move.")
            name = self._name(state, None)
            position = self.nodes[name].position if name in self.nodes else self._add(name, state)
            starts[position] = starts.get(position, 0.0) + probability
        if not starts:
            raise GameError(f"OpenSpiel's {self.game} has no way to start. Check its parameters.")
        return starts

    def outline(self) -> dict[str, Any]:
        """The arguments that a simulator and a table share."""
        name = f"The number of actions in OpenSpiel's {self.game}"
        limits.whole_number(self.game.num_distinct_actions(), name, limits.MAX_ACTIONS)
        state = self.node(next(reversed(self.starts))).state
        actions = [action_labels(self.game, state, i) for i in range(self.game.num_players())]
        return {"start": self.starts, "actions": actions, "legal": self.legal, "stationary": True}

    def node(self, position: Position) -> Node:
        node = self.nodes.get(position)
        if node is None:
            if not isinstance(position, Position):
                raise GameError(f"Play has not been seen to reach the state {position!r}.")
            *_, state = replay(self.game, position.history)
            node = self.nodes[position] = Node.of(position, state)
        return node

    def legal(self, position: Position) -> list[list[int]]:
        return self.node(position).legal

    def outcomes(self, t: int, position: Position, actions: tuple[int, ...]) -> list[Outcome]:
        node = self.nodes.get(position) or self.node(position)
        state = node.after(actions)
        if not state.is_chance_node():
            return [self._outcome(node, state, 1.0)]
        return self._chance_outcomes(node, state, 1.0)

    def _chance_outcomes(self, node: Node, state: SpielState, chance: float) -> list[Outcome]:
        """`past_chance` without its generators, which would slow a listing down by a tenth."""
        outcomes = []
        for draw, probability in state.chance_outcomes():
            if not probability:
                continue
            after = state.child(draw)
            if after.is_chance_node():
                outcomes += self._chance_outcomes(node, after, chance * probability)
            else:
                outcomes.append(self._outcome(node, after, chance * probability))
        return outcomes

    def step(
        self, t: int, position: Position, actions: tuple[int, ...], rng: np.random.Generator
    ) -> tuple[Position | None, Sequence[float]]:
        node = self.node(position)
        state = node.after(actions)
        while state.is_chance_node():
            left = rng.random()
            for outcome, probability in state.chance_outcomes():  # noqa: B007
                if (left := left - probability) < 0:
                    break
            state.apply_action(outcome)
        _, successor, rewards = self._outcome(node, state, 1.0)
        return successor, tuple(rewards)

    def _outcome(self, node: Node, state: SpielState, probability: float) -> Outcome:
        if state.is_terminal():
            return probability, None, node.rewards_until(state)
        name = str(state) if self.namer.adds_nothing else self._name(state, node.position)
        known = self.nodes.get(name)
        position = self._add(name, state, node.position) if known is None else known.position
        return probability, position, self.pay_on_the_way or node.rewards_until(state)

    def _name(self, state: SpielState, before: Position | None) -> str:
        if before is None:
            return self.namer.name(state, 0, frozenset())
        return self.namer.name(state, before.moves + 1, before.paid)

    def _add(self, name: str, state: SpielState, before: Position | None = None) -> Position:
        position = self.namer.position(name, state, before)
        self.nodes[position] = Node.of(position, state)
        return position

    def trial(self, moves: int, horizon: int | None) -> Iterator[Move]:
        """Random plays down OpenSpiel's own tree, in which no state stands for another."""
        rng = np.random.default_rng(0)
        starts = list(self.starts)
        node = None
        for _ in range(moves):
            if node is None or node.position.moves == (horizon or LONGEST_TRIAL_PLAY):
                node = self.node(starts[rng.integers(len(starts))])
            actions = node.random_actions(rng)
            branches = list(past_chance(node.after(actions)))
            outcomes = [
                (probability, self._own_position(state, node.position), node.rewards_until(state))
                for probability, state in branches
            ]
            yield Move(node, actions, outcomes)
            taken = rng.integers(len(branches))
            position = outcomes[taken][1]
            node = None if position is None else Node.of(position, branches[taken][1])

    def _own_position(self, state: SpielState, before: Position) -> Position | None:
        if state.is_terminal():
            return None
        return self.namer.position(self._name(state, before), state, before)

    def plays_like(self, move: Move) -> bool:
        """Whether the state that stands for the move's own offers and pays the same."""
        position = move.node.position
        if self.legal(position) != move.node.legal:
            return False
        return _as_lists(self.outcomes(0, position, move.actions)) == _as_lists(move.outcomes)


def _as_lists(outcomes: list[Outcome]) -> list[list[Any]]:
    return [[probability, position, *rewards] for probability, position, rewards in outcomes]
