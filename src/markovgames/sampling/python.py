"""Plain and vectorised Python steps as sources of samples."""

import itertools
from array import array
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from markovgames._numba import kernel
from markovgames.errors import GameError, SimulatorError
from markovgames.model import ending
from markovgames.model.game import END
from markovgames.model.labels import Labels
from markovgames.model.outcomes import too_many_states
from markovgames.model.rewards import rewards_by_player
from markovgames.model.simulator import Simulator
from markovgames.model.space import Space
from markovgames.model.spelling import holds_nan
from markovgames.sampling import streams
from markovgames.sampling.batch import STRATIFIED, Batch
from markovgames.sampling.guard import (
    Guard,
    ProblemKind,
    error_at,
    raised,
    require_no_fault,
    unknown_state,
)
from markovgames.sampling.notes import Notes

Found = dict[Any, tuple[int, ...]]
"""States that the space lacks, in the order met. Each has its number, counted on from the space's,
then the call that met it: t, coupling, state, key, index and the ranks."""

_NUMBERS = frozenset([float, int, bool, np.float64, np.float32, np.int64, np.bool_])


@kernel
def _rows(
    lane_states: np.ndarray,
    ranks: np.ndarray,
    keys: np.ndarray,
    lane_index: np.ndarray,
    group_index: np.ndarray,
    slot_start: np.ndarray,
    slot_action: np.ndarray,
    words: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """List a batch's states (n,) and actions (n, m), and load their streams.

    It takes bare arrays, since passing named tuples would take longer than the work.
    """
    groups, players, lanes = ranks.shape
    states = np.empty(groups * lanes, np.int64)
    actions = np.empty((groups * lanes, players), np.int64)
    for group in range(groups):
        for lane in range(lanes):
            row = np.uint64(group * lanes + lane)
            state = states[row] = lane_states[lane]
            at = np.uint64(streams.ROWS + 2 * (group * lanes + lane))
            words[at] = keys[lane]
            words[at + np.uint64(1)] = lane_index[lane] + group_index[group]
            for i in range(players):
                first = slot_start[np.uint64(state * players + i)]
                actions[row, i] = slot_action[np.uint64(first + ranks[group, i, lane])]
    return states, actions


@dataclass
class PythonSource:
    """What plain and vectorised steps have in common: the calls are listed, made and checked."""

    game: Simulator
    space: Space
    guard: Guard
    rng: Any
    found: Found
    notes: Notes

    def draw(self, batch: Batch) -> None:
        states, actions = self._rows(batch)
        self._call(batch, states, actions)
        require_no_fault(self.game, self.space, self.guard, batch)
        self.notes.keep(batch)

    def _rows(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        layout = self.space.layout
        words = self.rng.bit_generator.words
        words[streams.STRATIFIED] = batch.coupling == STRATIFIED
        calls = batch.states, batch.ranks, batch.keys, batch.lane_index, batch.group_index
        return _rows(*calls, layout.slot_start, layout.slot_action, words)

    def _call(self, batch: Batch, states: np.ndarray, actions: np.ndarray) -> None:
        raise NotImplementedError

    def _error(
        self, batch: Batch, row: int, what: str, kind: ProblemKind = "error"
    ) -> SimulatorError:
        return error_at(self.space, batch, *divmod(row, len(batch.states)), what, kind)


class PlainSource(PythonSource):
    """Calls the step once per move, with labels for states and actions."""

    def _call(self, batch: Batch, states: np.ndarray, actions: np.ndarray) -> None:
        groups, players, lanes = batch.ranks.shape
        step = self.game.function
        t = batch.t
        rng = self.rng
        space = self.space
        labels = list(map(space.states.items.__getitem__, batch.states.tolist())) * groups
        columns = [
            column if own.numbered else map(own.items.__getitem__, column)
            for own, column in zip(space.actions, actions.T.tolist(), strict=True)
        ]
        words = memoryview(rng.bit_generator.words)
        words[streams.WIDTH] = 1
        successors: list[Any] = []
        rewards = array("d")
        result = running = object()  # `running` marks a call that has not returned.
        cursors = itertools.count(0, 1 << streams.ROW_SHIFT)
        try:
            # The loop's own target sets the stream's cursor, which saves a statement per call.
            calls = zip(cursors, labels, zip(*columns, strict=True), strict=False)
            for words[0], state, joint in calls:
                result = running
                result = step(t, state, joint, rng)
                successor, paid = result
                form = type(paid)
                if form is not tuple and form is not list:
                    if form is np.ndarray and paid.ndim:
                        paid = paid.tolist()
                    elif form in _NUMBERS:
                        paid = (paid,)
                    else:
                        paid = rewards_by_player(paid, space.players)
                if len(paid) != players:
                    raise ValueError
                rewards.extend(paid)
                successors.append(successor)
        except (Exception, SystemExit) as error:
            what = f"returned {result!r}, not (next_state, rewards) with {players} rewards."
            if result is running:
                what = raised(error)
            elif isinstance(error, GameError):
                what += f" {error}"
            raise self._error(batch, len(successors), what) from error
        batch.successors.ravel()[:] = self._positions(batch, successors)
        batch.rewards[:] = np.frombuffer(rewards).reshape(groups, lanes, players).transpose(0, 2, 1)

    def _positions(self, batch: Batch, successors: list[Any]) -> Any:
        try:
            return array("q", map(self.space.states.positions_or_end.__getitem__, successors))
        except (KeyError, TypeError):
            return [self._position(batch, row, state) for row, state in enumerate(successors)]

    def _position(self, batch: Batch, row: int, state: Any) -> int:
        """The position of one successor. A new state is added to `found`, if the game allows."""
        known = self.space.states.positions_or_end
        try:
            position = known.get(state)
        except TypeError:
            what = f"returned the state {state!r}, which is not hashable. Use a tuple."
            raise self._error(batch, row, what, "state") from None
        if position is not None:
            return position
        if state is ending.END:
            return END
        if not self.game.discovers_states:
            raise self._error(batch, row, unknown_state(self.space, state, None), "state")
        if state not in self.found:
            if holds_nan(state):
                what = f"returned the state {state!r}, which is not a number. None ends the play."
                raise self._error(batch, row, what, "state")
            number = len(self.space.states) + len(self.found)
            if number >= self.game.max_states:
                raise too_many_states(self.game.max_states, state)
            group, lane = divmod(row, len(batch.states))
            index = batch.lane_index[lane] + batch.group_index[group]
            call = batch.t, batch.coupling, batch.states[lane], batch.keys[lane], index
            self.found[state] = (number, *map(int, call), *batch.ranks[group, :, lane].tolist())
        return self.found[state][0]


class VectorizedSource(PythonSource):
    """Calls the step with arrays of moves, as positions."""

    def _call(self, batch: Batch, states: np.ndarray, actions: np.ndarray) -> None:
        groups, players, lanes = batch.ranks.shape
        size = self.notes.rows_per_call(batch)
        words = self.rng.bit_generator.words
        words[streams.WIDTH] = size
        all_successors = batch.successors.reshape(-1)
        all_rewards = np.empty((groups * lanes, players))
        self.rng.begin_call(size)
        for first in range(0, groups * lanes, size):
            rows = slice(first, first + size)
            words[streams.CURSOR] = first << streams.ROW_SHIFT
            if self.rng.counts:
                self.rng.begin_call(size)
            try:
                result = self.game.function(batch.t, states[rows], actions[rows], self.rng)
            except (Exception, SystemExit) as error:
                raise self._error(batch, self._culprit(batch, rows), raised(error)) from error
            try:
                successors, rewards = _checked_result(result, size, players, self.space.players)
            except (TypeError, ValueError) as error:
                what = (
                    f"got {size} moves, this being the first, and must return integer states "
                    f"({size},) and rewards ({size}, {players}): {error}"
                )
                raise self._error(batch, first, what) from None
            all_successors[rows] = successors
            all_rewards[rows] = rewards if rewards.ndim == 2 else rewards[:, None]
            if self.rng.scalar_sites:
                self.notes.note_scalar_draws(self.rng.scalar_sites, batch)
        batch.rewards[:] = all_rewards.reshape(groups, lanes, players).transpose(0, 2, 1)

    def _culprit(self, batch: Batch, rows: slice) -> int:
        """A row that makes the step raise, found by halving."""
        words = self.rng.bit_generator.words
        states, actions = self._rows(batch)
        first = rows.start
        last = rows.stop
        while last - first > 1:
            middle = (first + last) // 2
            words[streams.CURSOR] = first << streams.ROW_SHIFT
            words[streams.WIDTH] = middle - first
            try:
                self.game.function(batch.t, states[first:middle], actions[first:middle], self.rng)
                first = middle
            except (Exception, SystemExit):
                last = middle
        return first


def _checked_result(
    result: Any, size: int, players: int, names: Labels
) -> tuple[np.ndarray, np.ndarray]:
    """A vectorised step's successors and rewards, as arrays of the right shapes."""
    successors, rewards = result
    successors = np.asarray(successors)
    if type(rewards) is not np.ndarray or rewards.dtype.kind != "f":
        rewards = _as_columns(rewards, names)
    if successors.dtype == object:
        successors = np.array([END if state is None else state for state in successors])
    fits = rewards.shape == (size, players) or (players == 1 and rewards.shape == (size,))
    if successors.shape != (size,) or successors.dtype.kind not in "iub" or not fits:
        raise ValueError(f"it returned {successors.dtype} {successors.shape} and {rewards.shape}.")
    return successors, rewards


def _as_columns(rewards: Any, players: Labels) -> np.ndarray:
    """A vectorised step's rewards, from an array, a column by player, or one mapping a move."""
    if hasattr(rewards, "columns") and not all(name in players for name in rewards.columns):
        rewards = rewards.to_numpy()
    if isinstance(rewards, Mapping) or hasattr(rewards, "columns"):
        keys = list(rewards)
        order = rewards_by_player({key: k for k, key in enumerate(keys)}, players)
        rewards = np.stack(np.broadcast_arrays(*(rewards[keys[int(k)]] for k in order)), axis=-1)
    rewards = np.asarray(rewards)
    if rewards.dtype.kind not in "fiub":
        rewards = np.array([rewards_by_player(row, players) for row in rewards])
    return rewards
