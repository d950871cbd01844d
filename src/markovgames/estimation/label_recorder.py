"""Count moves that come one at a time and by label, as those of a user's own learner do."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from markovgames.estimation.counts import Counts
from markovgames.estimation.estimate import Estimate
from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.estimation.grouping import grouped, joined, parts_of, parts_of_moves
from markovgames.estimation.recorder import FEWEST_WAITING, MOST_ROWS
from markovgames.model.game import END, Game
from markovgames.model.rewards import rewards_by_player


class _Move(NamedTuple):
    layer: int
    state: Hashable
    actions: tuple[Hashable, ...]
    successor: Hashable
    rewards: np.ndarray


class LabelRecorder:
    """It numbers any states that are found by playing. It gives up if the cells are too many, or a
    move is not one of the game's: what a learner makes of an odd answer is its own affair.

    Args:
        steps: Later steps than these are counted with the last.
    """

    def __init__(self, game: Game, steps: int) -> None:
        self._game = game
        self._steps = steps
        self._layers = 1 if game.stationary else steps
        self._space = game.space
        self._counts: Counts | None = None
        self._waiting: list[_Move] = []
        self._is_recording = self._has_room()

    def add(self, t: int, state: Hashable, actions: Sequence[Hashable], answer: Any) -> None:
        """Note one move, and what the step function returned for it."""
        if not self._is_recording:
            return
        players = self._space.players
        try:
            successor, paid = answer
            paid = rewards_by_player(paid, players) if hasattr(paid, "keys") else paid
            rewards = np.array(paid, float).reshape(len(players))
            layer = min(t, self._layers - 1)
        except (TypeError, ValueError):
            self._is_recording = False
            return
        self._waiting.append(_Move(layer, state, tuple(actions), successor, rewards))
        counted_rows = 0 if self._counts is None else self._counts.calls.size
        if len(self._waiting) >= max(FEWEST_WAITING, counted_rows):
            self._count_waiting()

    def model(self) -> EstimatedGame | None:
        """The game as the moves show it, or None if there are none or the recorder gave up."""
        if self._is_recording and self._waiting:
            self._count_waiting()
        if not self._is_recording or self._counts is None:
            return None
        game = self._game
        return EstimatedGame.of(Estimate(game, self._counts, self._steps, game.stationary))

    def _has_room(self) -> bool:
        return self._layers * self._space.cell_counts.sum() <= MOST_ROWS

    def _count_waiting(self) -> None:
        moves = self._waiting
        self._waiting = []
        try:
            if self._game.discovers_states:
                self._adopt_states(moves)
            self._is_recording = self._has_room()
            if self._is_recording:
                self._counts = self._with_moves(moves)
        except (TypeError, ValueError):
            self._is_recording = False

    def _adopt_states(self, moves: list[_Move]) -> None:
        known = self._space.states
        met = dict.fromkeys(state for move in moves for state in (move.state, move.successor))
        new = [state for state in met if state is not None and known.match(state) is None]
        if new:
            self._space = self._space.extended(new, getattr(self._game, "legal", None))

    def _with_moves(self, moves: list[_Move]) -> Counts:
        space = self._space
        index = space.states.index
        states = np.array([index(move.state) for move in moves])
        ranks = [space.ranks_of(s, move.actions) for s, move in zip(states, moves, strict=True)]
        layers = np.array([move.layer for move in moves])
        rows = layers * space.cell_start[-1] + space.cells_of(states, np.array(ranks))
        rewards = np.array([move.rewards for move in moves])
        successors = [END if move.successor is None else index(move.successor) for move in moves]
        parts = parts_of_moves(rows, rewards, np.array(successors))
        if self._counts is not None:
            parts = joined(parts_of(self._counts.on(space)), parts)
        return grouped(space, self._layers, self._game.inverse_reward_ranges(), parts)
