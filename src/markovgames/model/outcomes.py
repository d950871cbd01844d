"""Tables from a function that lists the outcomes of a move."""

import itertools
import math
from array import array
from typing import Any, NamedTuple

import numpy as np

from markovgames.errors import GameError, TooLargeError, cause_of
from markovgames.model import ending, limits
from markovgames.model.chance import Sources
from markovgames.model.game import END, Game
from markovgames.model.illegal import without_illegal
from markovgames.model.listing import Listing
from markovgames.model.rewards import rewards_by_player
from markovgames.model.rows import Rows, taken
from markovgames.model.space import Space, offsets
from markovgames.model.spelling import holds_nan
from markovgames.model.stationarity import check_repeatable, check_stationary
from markovgames.model.table import ShortRows, Table, checked_rewards, checked_rows, short_row_error
from markovgames.model.types import LegalLike, OutcomesFunction

JointAction = tuple[Any, ...]
UNLISTED = -2
"""The successor that stands for any state which the model does not have."""


class Listed(NamedTuple):
    """A model as it was listed. A state that a step does not list pays nothing, and ends play."""

    space: Space
    tables: list[Table]
    short_rows: ShortRows
    known: np.ndarray | None  # (H, S): the pairs that the tables hold, or None for all


def too_many_states(limit: int, latest: Any) -> TooLargeError:
    return TooLargeError(
        f"The states keep growing: over {limit:,} were found, the latest being {latest!r}. "
        "The state probably holds a float, a counter, a history or an object that is compared by "
        "identity. Keep only what the future depends on, or raise `max_states`."
    )


class _Lister:
    """Calls the user's function, and numbers the states that it finds."""

    def __init__(self, outcomes: OutcomesFunction, space: Space, room: int) -> None:
        self.outcomes = outcomes
        self.space = space
        self.room = room
        self.positions = dict(space.states.positions_or_end)
        self.found: list[Any] = []
        self.players = len(space.players)

    def add(self, listing: Listing, t: int, state: int, last: bool) -> None:
        """List one state's cells. At the `last` step, where play goes next does not matter."""
        space = self.space
        label = space.states[state]
        legal = space.legal_labels(state)
        size = 8 * (len(listing.rewards) + space.cell_counts[state] * len(legal))
        limits.require_memory(5 * size, "This game's table", "Use a Simulator and `learn`.")
        listing.states.append(state)
        self._add_moves(listing, t, label, list(itertools.product(*legal)), END if last else None)

    def move(self, t: int, state: int, actions: JointAction) -> Listing:
        """One move alone, once all states are found."""
        listing = Listing()
        self._add_moves(listing, t, self.space.states[state], [actions], UNLISTED)
        return listing

    def _add_moves(
        self, listing: Listing, t: int, state: Any, moves: list[JointAction], new: int | None
    ) -> None:
        """`new` is the position to give to a state that has none, or None to find that state."""
        players = self.players
        probabilities = listing.probabilities
        first_reward = len(listing.rewards)
        pay = listing.rewards.fromlist
        successors: list[Any] = []
        actions = None
        try:
            for actions in moves:
                count = 0
                for probability, successor, rewards in self.outcomes(t, state, actions):
                    if not probability:
                        continue
                    # This runs for every outcome, so the usual types skip the general reader.
                    kind = type(rewards)
                    if kind is list and len(rewards) == players:
                        pay(rewards)
                    elif kind is tuple and len(rewards) == players:
                        pay([*rewards])
                    elif kind is np.ndarray and rewards.shape == (players,):
                        pay(rewards.tolist())
                    elif players == 1 and isinstance(rewards, (float, int)):
                        pay([rewards])
                    else:
                        pay(rewards_by_player(rewards, self.space.players))
                    successors.append(successor)
                    probabilities.append(probability)
                    count += 1
                listing.lengths.append(count)
            lengths = listing.lengths[-len(moves) :]
            paid = listing.rewards[first_reward:]
            if not math.isfinite(sum(paid)):
                successors = _without_unplayable(successors, lengths, paid)
            if self._add_known(listing, successors, new):
                return
            # One joint action for each successor, so that an error names the right one.
            sources = itertools.chain.from_iterable(map(itertools.repeat, moves, lengths))
            for actions, successor in zip(sources, successors, strict=True):  # noqa: B007
                position = self.positions.get(successor, new)
                if position is None:
                    position = self._position_of_new(successor)
                listing.successors.append(position)
        except TooLargeError:
            raise
        except (Exception, SystemExit) as error:
            raise GameError(
                f"Listing (probability, next_state, rewards) failed at step {t}, "
                f"state {state!r}, actions {actions!r}: {cause_of(error)}"
            ) from error

    def _add_known(self, listing: Listing, successors: list[Any], new: int | None) -> bool:
        """Number all the successors at once, unless one of them is new or cannot be a state."""
        if new is not None:
            successors = [None if state is ending.END else state for state in successors]
        try:
            positions: list[Any] = [self.positions.get(state, new) for state in successors]
            listing.successors.fromlist(positions)
        except TypeError:  # A position is None, or a state is not hashable.
            return False
        return True

    def _position_of_new(self, state: Any) -> int:
        if state is ending.END:
            return END
        if holds_nan(state):
            raise GameError(f"The next state {state!r} is not a number; None ends the play.")
        if not self.room:
            raise GameError(f"The next state {state!r} is not among `states`; None ends the play.")
        if len(self.positions) > self.room:
            raise too_many_states(self.room, state)
        self.found.append(state)
        return self.positions.setdefault(state, len(self.positions) - 1)


def _without_unplayable(successors: list[Any], lengths: array, rewards: array) -> list[Any]:
    """A move with a reward that is not finite is illegal or refused, so it leads nowhere."""
    faulty = ~np.isfinite(np.reshape(rewards, (len(successors), -1))).all(axis=1)
    moves = np.repeat(np.arange(len(lengths)), lengths)
    unplayable = np.isin(moves, moves[faulty]).tolist()
    return [None if ends else state for state, ends in zip(successors, unplayable, strict=True)]


def list_outcomes(
    outcomes: OutcomesFunction,
    outline: Game,
    legal: LegalLike | None,
    stationary: bool,
    room: int,
    may_end: bool,
) -> Listed:
    """List a model breadth first, finding at most `room` states (none if 0)."""
    if outline.duration.is_endless and not stationary:
        raise GameError(
            "Without a horizon the rules may not depend on t. Pass stationary=True if they do not, "
            "and a horizon if they do."
        )
    lister = _Lister(outcomes, outline.space, room)
    sources = None if stationary else Sources(outcomes)
    untouched = sources and sources.positions()
    listings = [Listing()]
    layers: list[Any] = []
    layer: Any = range(len(outline.states))
    for t in itertools.count():
        last = bool(room) and outline.duration.is_last(t)
        for state in layer:
            lister.add(listings[-1], t, state, last)
        layers.append(layer)
        before = len(lister.space.states)
        if lister.found:
            lister.space = lister.space.extended(lister.found, legal)
            lister.found = []
        if stationary:
            layer = range(before, len(lister.space.states))
        elif room:
            layer = sorted(set(listings[-1].successors) - {END})
        if outline.duration.is_last(t) or (stationary and not layer):
            break
        if not stationary:
            listings.append(Listing())
    space, tables, short_rows = _tables(lister.space, listings, stationary, may_end)
    if sources is not None:
        drew = sources.positions() != untouched
        check_repeatable(lister.move, lister.space, listings, drew)
    else:
        listed_at = np.repeat(np.arange(len(layers)), list(map(len, layers)))
        check_stationary(lister.move, outline, lister.space, listings[0], listed_at)
    if not last:
        return Listed(space, tables, short_rows, None)
    known = np.zeros((len(layers), len(space.states)), bool)
    for t, layer in enumerate(layers):
        known[t, layer] = True
    if stationary:  # A state is listed only once, and its table then serves every later step.
        known = np.logical_or.accumulate(known)
    return Listed(space, tables, short_rows, known)


def _tables(
    space: Space, listings: list[Listing], stationary: bool, may_end: bool
) -> tuple[Space, list[Table], ShortRows]:
    """The space without the actions that -inf marks, its tables, and their short rows."""
    size = len(listings) * space.cell_counts.sum() * 8 * (len(space.players) + 1)
    limits.require_memory(
        size, f"{len(listings)} tables for {space}", "Use a Simulator and `learn`."
    )
    steps = [_Step.of(listing, space, may_end) for listing in listings]
    if any((step.rewards == -np.inf).any() for step in steps):
        paid = [np.where(step.listed[:, None], step.rewards, np.nan) for step in steps]
        space, cells = without_illegal(space, paid)
        steps = [step.narrowed(cells) for step in steps]
    tables = []
    short_rows = {}
    for t, step in enumerate(steps):
        named_step = None if stationary else t
        rows, short = checked_rows(space, named_step, step.rows, may_end)
        rewards = checked_rewards(space, named_step, step.rewards)
        _require_rewards(space, named_step, step)
        tables.append(Table(space.cell_start, rewards, *rows))
        short_rows[t] = short[step.listed[short]]
    return space, tables, short_rows


class _Step(NamedTuple):
    """A listing, spread over the cells of all states."""

    listed: np.ndarray  # bool (cells,)
    unsure: np.ndarray  # bool (cells,): the reward depends on an outcome that is missing
    rewards: np.ndarray  # (cells, m)
    rows: Rows

    @classmethod
    def of(cls, listing: Listing, space: Space, may_end: bool) -> "_Step":
        count = int(space.cell_start[-1])
        cells = listing.cells(space)
        listed = np.zeros(count, bool)
        listed[cells] = True
        rewards = np.zeros((count, len(space.players)))
        rewards[cells], doubtful = listing.mean_rewards(len(space.players), may_end)
        unsure = np.zeros(count, bool)
        unsure[cells[doubtful]] = True
        lengths = np.zeros(count, np.int64)
        lengths[cells] = listing.lengths
        return cls(listed, unsure, rewards, (offsets(lengths), *listing.rows()[1:]))

    def narrowed(self, cells: np.ndarray) -> "_Step":
        rows = taken(self.rows, cells)
        return _Step(self.listed[cells], self.unsure[cells], self.rewards[cells], rows)


def _require_rewards(space: Space, t: int | None, step: _Step) -> None:
    """Outcomes carry the rewards, so a missing one can matter even at the last step."""
    if not step.unsure.any():
        return
    row_start, _, probabilities = step.rows
    # A state that lists nothing for any action offers no choice, and plainly pays nothing.
    has_outcomes = np.diff(row_start[space.cell_start]) > 0
    unsure = step.unsure & np.repeat(has_outcomes, np.diff(space.cell_start))
    if unsure.any():
        cell = int(unsure.argmax())
        total = probabilities[row_start[cell] : row_start[cell + 1]].sum()
        raise short_row_error(space.cell_place(t, cell), total)
