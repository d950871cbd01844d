"""Spot checks that a function's outcomes depend neither on the step nor on chance.

The numbers that set how much is checked were chosen by judgement.
"""

import itertools
from array import array
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from markovgames.errors import GameError
from markovgames.model.game import END, Game
from markovgames.model.listing import Listing
from markovgames.model.rows import Rows, entries_of
from markovgames.model.space import Space

CALLS_PER_CHECK = 100
"""One move in this many is listed again, so the checks add about 1% to the calls."""
FEWEST_CHECKS = 5
"""What even a tiny model gets: the last two steps, the second, and two between."""
CHECKS_AFTER_DRAWS = 50
"""For a function that is seen to draw random numbers, which a sound one has little use for."""
MOST_STEPS = 64
"""The most distinct steps to check, since each costs a pass over the states."""
REORDERED = 1e-12
"""The share by which sums may differ when their terms come in another order."""
LATE = 1e-3
"""Without a horizon, steps are checked until this share of the return is still to come."""
GOLDEN = (5**0.5 - 1) / 2
"""Its multiples, modulo 1, spread evenly however many are taken."""

ListMove = Callable[[int, int, tuple[Any, ...]], Listing]


def check_stationary(
    list_move: ListMove, outline: Game, space: Space, listing: Listing, listed_at: np.ndarray
) -> None:
    """List a few moves again, at other steps at which play can be in their states.

    Args:
        list_move: Lists the move of a step, a state's position and the actions' labels.
        outline: The game's starts and duration.
        space: Every state that was listed.
        listing: Their cells.
        listed_at: (S,), the step at which each state was listed.
    """
    rows = listing.rows()
    players = len(space.players)
    checks = max(FEWEST_CHECKS, len(listing.lengths) // CALLS_PER_CHECK)
    for t, state, cell, positions in _picks(outline, space, rows, listed_at, checks):
        actions = space.action_labels(positions)
        again = list_move(t, state, actions)
        listed = _Move.of(listing, rows[0], cell, players)
        relisted = _Move(again.successors, again.probabilities, again.rewards)
        if listed == relisted:
            continue
        what = _difference(listed, relisted, players, is_last=outline.duration.is_last(t))
        if what:
            raise GameError(
                f"`stationary=True` promises outcomes that do not depend on t, but the {what} of "
                f"state {space.states[state]!r}, actions {actions!r} differ between steps "
                f"{listed_at[state]} and {t}. Drop `stationary`, and give a horizon; "
                "or, if the function draws random numbers, list every outcome with its probability."
            )


def check_repeatable(
    list_move: ListMove, space: Space, listings: list[Listing], drew: bool
) -> None:
    """List a few moves again at their own steps: more of them, if the function drew numbers."""
    ends = np.cumsum([len(listing.lengths) for listing in listings])
    checks = max(ends[-1] // CALLS_PER_CHECK, CHECKS_AFTER_DRAWS if drew else 0)
    picks = np.random.default_rng(0).integers(ends[-1], size=checks)
    steps = np.searchsorted(ends, picks, side="right")
    players = len(space.players)
    for t in np.unique(steps).tolist():
        row_start = listings[t].rows()[0]
        listed = picks[steps == t] - (ends[t] - len(listings[t].lengths))
        cells = listings[t].cells(space)[listed]
        states, ranks = space.moves_of(cells)
        positions = space.positions(states, ranks)
        for k, state, joint in zip(listed.tolist(), states.tolist(), positions, strict=True):
            actions = space.action_labels(joint)
            again = list_move(t, state, actions)
            first = _Move.of(listings[t], row_start, k, players)
            second = _Move(again.successors, again.probabilities, again.rewards)
            if first != second and _difference(first, second, players, t + 1 == len(listings)):
                raise GameError(
                    f"The outcomes at step {t}, state {space.states[state]!r}, actions {actions!r} "
                    "differ from one call to the next. List every outcome with its probability or, "
                    "to draw them, use a Simulator and `learn`."
                )


def _picks(
    outline: Game, space: Space, rows: Rows, listed_at: np.ndarray, checks: int
) -> Iterator[tuple[int, int, int, list[int]]]:
    """The step, state, cell and action positions of each check."""
    reach = _Reach(outline, space, rows)
    candidates: dict[int, np.ndarray] = {}
    for t in _spread_steps(reach.steps):
        states = reach.at(t)
        states = states[listed_at[states] != t]
        if len(candidates) < checks and len(states):
            candidates[t] = states
    rng = np.random.default_rng(0)
    for turn, (t, states) in enumerate(candidates.items()):
        # Checks take the cells in an even spread, so that a few of them cover a small model.
        spread = np.arange(turn, checks, len(candidates)) * GOLDEN % 1
        states = rng.choice(states, len(spread))
        local = (spread * space.cell_counts[states]).astype(np.int64)
        positions = space.positions(states, space.ranks(states, local))
        cells = space.cell_start[states] + local
        yield from zip(itertools.repeat(t), states.tolist(), cells.tolist(), positions.tolist())


def _spread_steps(count: int) -> list[int]:
    """Steps from 1 up to `count`, such that the first few of them already cover the range."""
    between = [1 + int((k * GOLDEN % 1) * (count - 1)) for k in range(1, 2 * MOST_STEPS)]
    steps = dict.fromkeys([count - 1, count - 2, 1, *between])
    return [t for t in steps if 0 < t < count][:MOST_STEPS]


class _Reach:
    """States in which play can be at each step: all of them, unless that takes too long to find."""

    def __init__(self, outline: Game, space: Space, rows: Rows) -> None:
        row_start, successors, _ = rows
        state_start = row_start[space.cell_start]
        # Following an entry here takes about a hundredth of the time that listing it took.
        entries_left = 10 * len(successors) + 1_000_000
        most_layers = 1000 + len(row_start) // CALLS_PER_CHECK
        self.steps = outline.duration.steps_to_play(LATE)
        self.layers: list[np.ndarray] = []
        self.cycle_start = 0
        seen: dict[bytes, int] = {}
        layer = outline.starts
        while len(layer) and len(self.layers) < min(self.steps, most_layers):
            self.cycle_start = seen.setdefault(layer.tobytes(), len(self.layers))
            if self.cycle_start < len(self.layers):
                return
            self.layers.append(layer)
            entries = entries_of(state_start, layer if entries_left > 0 else layer[-1:])[1]
            entries_left -= len(entries)
            layer = _distinct(successors[entries], len(space.states))
        self.steps = len(self.layers)

    def at(self, t: int) -> np.ndarray:
        period = len(self.layers) - self.cycle_start
        if t >= len(self.layers):
            t = self.cycle_start + (t - self.cycle_start) % period
        return self.layers[t]


def _distinct(successors: np.ndarray, states: int) -> np.ndarray:
    successors = successors[successors != END]
    if len(successors) < states:
        return np.unique(successors)
    return np.flatnonzero(np.bincount(successors))  # No sorting, for the many entries of a layer.


class _Move(NamedTuple):
    """The outcomes of one move, as a `Listing` holds them."""

    successors: array
    probabilities: array
    rewards: array

    @classmethod
    def of(cls, listing: Listing, row_start: np.ndarray, cell: int, players: int) -> "_Move":
        first, last = row_start[cell : cell + 2].tolist()
        return cls(
            listing.successors[first:last],
            listing.probabilities[first:last],
            listing.rewards[first * players : last * players],
        )

    def mean_rewards(self, players: int, of: np.ufunc = np.positive) -> np.ndarray:
        total = sum(self.probabilities) or 1
        return np.asarray(self.probabilities) @ of(np.reshape(self.rewards, (-1, players))) / total


def _difference(first: _Move, second: _Move, players: int, is_last: bool) -> str | None:
    """What differs between two listings of a move, however their outcomes are ordered or split."""
    legal = [np.isfinite(move.rewards).all() for move in (first, second)]
    if not all(legal):
        return "rewards" if any(legal) else None
    change = np.abs(first.mean_rewards(players) - second.mean_rewards(players))
    size = first.mean_rewards(players, np.abs) + second.mean_rewards(players, np.abs)
    if not (change <= REORDERED * size).all():
        return "rewards"
    if is_last:  # Where play would go next does not matter.
        return None
    successors = np.asarray(first.successors + second.successors)
    signed = np.concatenate([first.probabilities, np.negative(second.probabilities)])
    goes_on = successors != END
    _, groups = np.unique(successors[goes_on], return_inverse=True)
    moved = np.abs(np.bincount(groups, signed[goes_on]))
    return None if (moved <= REORDERED).all() else "next states"
