"""Tables from a function that lists the outcomes of a move."""

import itertools
from array import array
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from markovgames.errors import GameError, TooLargeError, cause_of
from markovgames.model import limits
from markovgames.model.game import END, Game
from markovgames.model.space import Legal, Space, offsets, runs
from markovgames.model.table import Table, checked_rewards, checked_rows, row_sums

Outcomes = Callable[[int, Any, tuple[Any, ...]], Iterable[tuple[float, Any, Any]]]


def too_many_states(limit: int, latest: Any) -> TooLargeError:
    return TooLargeError(
        f"The states keep growing: over {limit:,} were found, the latest being {latest!r}. "
        "The state probably holds a float, a counter, a history or an object that is compared by "
        "identity. Keep only what the future depends on, or raise `max_states`."
    )


class _Listing:
    """The cells of one step, in the order in which their states were listed."""

    def __init__(self) -> None:
        self.states: list[int] = []
        self.rewards, self.probabilities = array("d"), array("d")
        self.lengths, self.successors = array("q"), array("q")

    def table(self, space: Space, t: int | None) -> Table:
        """The table over all states. One that was not listed pays nothing, and ends the play."""
        states = np.array(self.states, np.int64)
        cells = runs(space.cell_start[states], np.diff(space.cell_start)[states])
        rewards = np.zeros((space.cell_start[-1], len(space.players)))
        paid = np.reshape(self.rewards, (-1, len(space.players))) * np.c_[self.probabilities]
        rewards[cells] = row_sums(offsets(np.asarray(self.lengths)), paid)
        lengths = np.zeros(len(rewards), np.int64)
        lengths[cells] = self.lengths
        rows = offsets(lengths), np.asarray(self.successors), np.asarray(self.probabilities)
        rows = checked_rows(space, t, rows)
        return Table(space.cell_start, checked_rewards(space, t, rewards), *rows)


class _Lister:
    def __init__(self, outcomes: Outcomes, space: Space, room: int) -> None:
        self.outcomes, self.space, self.room = outcomes, space, room
        self.positions = dict(space.states.positions_or_end)
        self.found: list[Any] = []
        self.players = len(space.players)

    def add(self, listing: _Listing, t: int, state: int, last: bool) -> None:
        """List one state's cells. At the `last` step, where play goes next does not matter."""
        space, label = self.space, self.space.states[state]
        legal = [
            [own[k] for k in space.legal(state, i).tolist()] for i, own in enumerate(space.actions)
        ]
        size = 8 * (len(listing.rewards) + space.cell_counts[state] * len(legal))
        limits.require_memory(5 * size, "This game's table", "Use a Simulator and `learn`.")
        listing.states.append(state)
        for actions in itertools.product(*legal):
            try:
                self._add_cell(listing, self.outcomes(t, label, actions), last)
            except TooLargeError:
                raise
            except Exception as error:
                raise GameError(
                    f"Listing (probability, next_state, rewards) failed at step {t}, "
                    f"state {label!r}, actions {actions!r}: {cause_of(error)}"
                ) from error

    def _add_cell(self, listing: _Listing, outcomes: Iterable[Any], last: bool) -> None:
        players, before = self.players, len(listing.successors)
        for probability, successor, rewards in outcomes:
            if not probability:
                continue
            if players == 1 and not hasattr(rewards, "__len__"):
                rewards = (rewards,)
            if len(rewards) != players or type(rewards) is dict:
                raise GameError(f"{rewards!r} is not one reward for each of {players} players.")
            position = self.positions.get(successor)
            if position is None:
                position = END if last else self._position_of_new(successor)
            listing.successors.append(position)
            listing.probabilities.append(probability)
            listing.rewards.fromlist(rewards if type(rewards) is list else list(rewards))
        listing.lengths.append(len(listing.successors) - before)

    def _position_of_new(self, state: Any) -> int:
        if not self.room:
            raise GameError(f"The next state {state!r} is not among `states`.")
        if len(self.positions) > self.room:
            raise too_many_states(self.room, state)
        self.found.append(state)
        return self.positions.setdefault(state, len(self.positions) - 1)


def list_outcomes(
    outcomes: Outcomes, outline: Game, legal: Legal, stationary: bool, room: int
) -> tuple[Space, list[Table], np.ndarray | None]:
    """List a model breadth first, finding at most `room` states (none if 0).

    Returns the space, the tables, and the (H, S) pairs that they hold, or None for all.
    """
    if outline.horizon is None and not stationary:
        raise GameError("Without a horizon the rules may not depend on t: pass stationary=True.")
    lister = _Lister(outcomes, outline.space, room)
    listings = [_Listing()]
    layers: list[Any] = []
    layer: Any = range(len(outline.states))
    for t in itertools.count():
        last = bool(room) and t + 1 == outline.horizon
        for state in layer:
            lister.add(listings[-1], t, state, last)
        layers.append(layer)
        before = len(lister.space.states)
        if lister.found:
            lister.space, lister.found = lister.space.extended(lister.found, legal), []
        if stationary:
            layer = range(before, len(lister.space.states))
        elif room:
            layer = sorted(set(listings[-1].successors) - {END})
        if t + 1 == outline.horizon or (stationary and not layer):
            break
        if not stationary:
            listings.append(_Listing())
    space = lister.space
    size = len(listings) * space.cell_counts.sum() * 8 * (len(space.players) + 1)
    limits.require_memory(
        size, f"{len(listings)} tables for {space}", "Use a Simulator and `learn`."
    )
    tables = [step.table(space, None if stationary else t) for t, step in enumerate(listings)]
    if not last:
        return space, tables, None
    known = np.zeros((len(layers), len(space.states)), bool)
    for t, layer in enumerate(layers):
        known[t, layer] = True
    return space, tables, np.logical_or.accumulate(known) if stationary else known
