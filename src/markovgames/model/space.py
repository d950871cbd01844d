"""The players, the states and what each player may do in each state.

Kernels know an action by its *rank* among the legal actions of its state. One legal action of one
player in one state is a *slot*; one legal joint action in one state is a *cell*.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from markovgames.errors import GameError, TooLargeError, cause_of
from markovgames.model import limits
from markovgames.model.labels import Labels
from markovgames.model.types import LegalFunction, LegalLike


class Layout(NamedTuple):
    """Player i's slots in state s are `slot_start[s * players + i]` up to the next entry."""

    players: int
    slot_start: np.ndarray  # int64 (S * m + 1,)
    slot_action: np.ndarray  # int32 (slots,): the position among all of the player's actions


def offsets(counts: np.ndarray) -> np.ndarray:
    """Where each of consecutive runs of these lengths starts, and where the last ends."""
    start = np.zeros(counts.size + 1, np.int64)
    np.cumsum(counts, out=start[1:])
    return start


def runs(first: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The ranges from `first[k]` of length `counts[k]`, one after another."""
    start = offsets(counts)
    return np.repeat(first - start[:-1], counts) + np.arange(start[-1])


@dataclass(frozen=True, eq=False)
class Space:
    """The labels of a game's players, states and actions, and which actions are legal where."""

    players: Labels
    states: Labels
    actions: tuple[Labels, ...]
    layout: Layout

    @classmethod
    def of(
        cls, states: Any, actions: Any, players: Any = None, legal: LegalLike | None = None
    ) -> "Space":
        """Check a user's description. `legal` is a function of the state, or a mask per player."""
        if isinstance(actions, Iterable) and not isinstance(actions, str):
            actions = list(actions)
        if not isinstance(actions, list) or any(isinstance(own, str) for own in actions):
            raise GameError(
                f"`actions` needs a count or a list for each player, as in (3, 3), not {actions!r}."
            )
        own = tuple(Labels.of(given, "action", limits.MAX_ACTIONS) for given in actions)
        names = Labels.of(len(own) if players is None else players, "player", limits.MAX_PLAYERS)
        if len(names) != len(own):
            raise GameError(f"There are {len(names)} players, but actions for {len(own)}.")
        labels = Labels.of(states, "state", limits.MAX_STATES)
        return cls(names, labels, own, _layout(names, labels, own, legal))

    @classmethod
    def of_start(cls, start: Any, actions: Any, players: Any, legal: LegalLike | None) -> "Space":
        """The start states alone, for a game whose other states are found by playing."""
        if start is None:
            raise GameError("Give `states`, or a `start` from which the states can be found.")
        if not (legal is None or callable(legal)):
            raise GameError("Without `states`, `legal` must be a function of the state.")
        if isinstance(start, Mapping) and _looks_like_a_state(start):
            raise GameError(
                f"`start` is {start!r}, but a dict cannot be a state: use a tuple or a named "
                "tuple. A dict here holds start states and their probabilities; to start in one "
                "state for sure, give that state itself."
            )
        states = list(start) if isinstance(start, Mapping) else [start]
        return cls.of(states, actions, players, legal)

    def extended(self, new_states: Sequence[Any], legal: LegalLike | None) -> "Space":
        """The same space with more states at its end."""
        old = self.layout
        new = _layout(self.players, Labels(new_states, "state"), self.actions, legal)
        layout = Layout(
            old.players,
            np.concatenate([old.slot_start, new.slot_start[1:] + old.slot_start[-1]]),
            np.concatenate([old.slot_action, new.slot_action]),
        )
        return replace(self, states=Labels([*self.states, *new_states], "state"), layout=layout)

    def taken(self, states: np.ndarray) -> "Space":
        """The space of these states alone, which are numbered from 0 and lose their labels."""
        counts = self.counts[states]
        slots = runs(self.first_slots[states, 0], counts.sum(axis=1))
        layout = Layout(len(self.players), offsets(counts), self.layout.slot_action[slots])
        return replace(self, states=Labels(range(len(states)), "state"), layout=layout)

    def restricted(self, legal: np.ndarray) -> "Space":
        """The same space with only the slots that are set in `legal`."""
        slot_start = offsets(legal)[self.layout.slot_start]
        counts = np.diff(slot_start)
        if not counts.all():
            state, player = divmod(int(counts.argmin()), len(self.players))
            raise GameError(
                f"Player {self.players[player]!r} has no legal action in state "
                f"{self.states[state]!r}, since a reward of -inf marks each as illegal. "
                "Give one of them a finite reward."
            )
        layout = Layout(len(self.players), slot_start, self.layout.slot_action[legal])
        return replace(self, layout=layout)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """Each player's number of actions, legal or not."""
        return tuple(len(own) for own in self.actions)

    @property
    def slots(self) -> int:
        """The number of slots, over all states and players."""
        return len(self.layout.slot_action)

    @cached_property
    def counts(self) -> np.ndarray:
        """(S, m): the numbers of legal actions."""
        return np.diff(self.layout.slot_start).reshape(-1, len(self.players))

    @cached_property
    def cell_counts(self) -> np.ndarray:
        """(S,): the numbers of legal joint actions, as floats because they can pass 2**63."""
        return self.counts.prod(axis=1, dtype=np.float64)

    @cached_property
    def most_cells(self) -> int:
        """The most legal joint actions that any one state has."""
        return int(self.cell_counts.max())

    @cached_property
    def cell_start(self) -> np.ndarray:
        """(S + 1,): the cells of state s are `cell_start[s]` up to the next entry."""
        return offsets(self.counts.prod(axis=1))

    @property
    def all_legal(self) -> bool:
        return self.slots == len(self.states) * sum(self.shape)

    @property
    def first_slots(self) -> np.ndarray:
        """(S, m): the slot of each player's first legal action."""
        return self.layout.slot_start[:-1].reshape(-1, len(self.players))

    def own_slots(self, state: int, player: int) -> slice:
        """The slots of one player in one state."""
        at = state * len(self.players) + player
        return slice(*self.layout.slot_start[at : at + 2].tolist())

    def legal(self, state: int, player: int) -> np.ndarray:
        """The positions of the player's legal actions, rising."""
        return self.layout.slot_action[self.own_slots(state, player)]

    def legal_labels(self, state: int) -> list[list[Any]]:
        """For each player, the labels of its legal actions."""
        players, slot_start, slot_action = self.layout
        ends = slot_start[state * players : (state + 1) * players + 1].tolist()
        return [
            [own.items[k] for k in slot_action[first:last].tolist()]
            for own, first, last in zip(self.actions, ends, ends[1:], strict=False)
        ]

    def slots_of(self, player: int) -> tuple[np.ndarray, np.ndarray]:
        """Every slot of one player, and the state of each."""
        counts = self.counts[:, player]
        first = self.layout.slot_start[player : -1 : len(self.players)]
        return runs(first, counts), np.repeat(np.arange(len(counts)), counts)

    def ranks(self, states: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """(n, m): each player's rank in the given cells, which count from 0 in each state."""
        ranks = np.empty((len(states), len(self.players)), np.int64)
        for player in reversed(range(len(self.players))):
            cells, ranks[:, player] = np.divmod(cells, self.counts[states, player])
        return ranks

    def positions(self, states: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """(n, m): the positions, among all actions, of the given ranks."""
        return self.layout.slot_action[self.first_slots[states] + ranks]

    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The state (cells,) and the action positions (cells, m) of every cell."""
        states = np.repeat(np.arange(len(self.states)), np.diff(self.cell_start))
        return states, self.layout.slot_action[self.cell_slots()]

    def cell_slots(self) -> np.ndarray:
        """(cells, m): each player's slot in every cell."""
        states = np.repeat(np.arange(len(self.states)), np.diff(self.cell_start))
        local = np.arange(len(states)) - self.cell_start[states]
        return self.first_slots[states] + self.ranks(states, local)

    def dense_cells(self) -> np.ndarray | slice:
        """Where the cells lie in a flattened (S, A1..Am) array."""
        if self.all_legal:
            return slice(None)
        states, actions = self.cells()
        return np.ravel_multi_index((states, *actions.T), (len(self.states), *self.shape))

    def ranks_of(self, state: int, actions: Sequence[Any]) -> list[int]:
        """The ranks of a joint action that is given by label."""
        if len(actions) != len(self.players):
            raise GameError(
                f"{actions!r} is not one action for each of {len(self.players)} players."
            )
        ranks = []
        for player, (own, action) in enumerate(zip(self.actions, actions, strict=True)):
            legal = self.legal(state, player).tolist()
            position = own.index(action)
            if position not in legal:
                raise GameError(
                    f"Player {self.players[player]!r} may not play {action!r} "
                    f"in state {self.states[state]!r}."
                )
            ranks.append(legal.index(position))
        return ranks

    def action_labels(self, positions: Iterable[int]) -> tuple[Any, ...]:
        """The labels of a joint action that is given by position."""
        return tuple(own[int(k)] for own, k in zip(self.actions, positions, strict=True))

    def place(self, t: int | None, state: int, ranks: Any = None) -> str:
        """Name a place in the game, for an error message."""
        step = "every step" if t is None else f"step {t}"
        where = f"{step}, state {self.states[int(state)]!r}"
        if ranks is None:
            return where
        positions = [self.legal(int(state), i)[rank] for i, rank in enumerate(ranks)]
        return f"{where}, actions {self.action_labels(positions)!r}"

    def moves_of(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The states (n,) and the ranks (n, m) of cells that are numbered across all states."""
        states = np.searchsorted(self.cell_start, cells, side="right") - 1
        return states, self.ranks(states, cells - self.cell_start[states])

    def cells_of(self, states: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """(n,): the inverse of `moves_of`."""
        cells = ranks[:, 0].astype(np.int64)
        for player in range(1, len(self.players)):
            cells = cells * self.counts[states, player] + ranks[:, player]
        return self.cell_start[states] + cells

    def cell_place(self, t: int | None, cell: int) -> str:
        """The `place` of a cell that is numbered across all states."""
        states, ranks = self.moves_of(np.array([cell]))
        return self.place(t, states[0], ranks[0])

    def __str__(self) -> str:
        states = len(self.states)
        players = len(self.players)
        alike = players > 3 and len(set(self.shape)) == 1
        actions = f"{self.shape[0]} actions each" if alike else "x".join(map(str, self.shape))
        return (
            f"{players} player{'s' * (players > 1)}, {states:,} state{'s' * (states > 1)}, "
            f"{actions}{'' if alike else ' actions'}"
        )


def _looks_like_a_state(start: Mapping[Any, Any]) -> bool:
    """Whether a dict reads as named fields, such as {"stock": 1, "alarm": 0}."""
    if not start or not all(isinstance(key, str) for key in start):
        return False
    values = list(start.values())
    if not all(isinstance(value, Real) and 0 <= float(value) <= 1 for value in values):
        return True
    one_sure_state = len(values) == 1 and isinstance(values[0], float | np.floating)
    return all(value in (0, 1) for value in values) and not one_sure_state


def _layout(
    players: Labels, states: Labels, actions: tuple[Labels, ...], legal: LegalLike | None
) -> Layout:
    shape = [len(own) for own in actions]
    if callable(legal):
        lists = [ranks for state in states for ranks in _ask(legal, state, players, actions)]
        counts = np.array([len(ranks) for ranks in lists], np.int64)
        slot_action = np.array([k for ranks in lists for k in ranks], np.int32)
    else:
        size = len(states) * (4 * sum(shape) + 24 * len(shape))
        limits.require_memory(size, f"A game with {len(states):,} states and {shape} actions")
        row = np.concatenate([np.arange(n, dtype=np.int32) for n in shape])
        if legal is None:
            counts = np.tile(shape, len(states))
            slot_action = np.tile(row, len(states))
        else:
            masks = _masks(legal, states, actions)
            counts = np.stack([mask.sum(axis=1) for mask in masks], axis=1).ravel()
            slot_action = np.broadcast_to(row, (len(states), len(row)))[np.hstack(masks)]
    if not counts.all():
        state, player = divmod(int(counts.argmin()), len(shape))
        raise GameError(
            f"Player {players[player]!r} has no legal action in state {states[state]!r}. "
            "Give an idle player one action."
        )
    return Layout(len(shape), offsets(counts), slot_action)


def in_label_order(table: Any, states: Labels, actions: Labels) -> Any:
    """A DataFrame's rows and columns go by label, where they hold the labels. Others stay."""
    for axis, labels in enumerate((states, actions) if hasattr(table, "columns") else ()):
        positions = [labels.match(label) for label in table.axes[axis]]
        if None not in positions:
            table = table.take(np.argsort(np.array(positions)), axis=axis)
    return table


def _masks(legal: object, states: Labels, actions: tuple[Labels, ...]) -> list[np.ndarray]:
    given = list(legal) if isinstance(legal, Iterable) else []
    if len(given) == len(actions):
        given = [in_label_order(given[i], states, own) for i, own in enumerate(actions)]
    masks = [np.asarray(mask) for mask in given]
    wanted = [(len(states), len(own)) for own in actions]
    if [mask.shape for mask in masks] != wanted or not all(np.isin(m, (0, 1)).all() for m in masks):
        raise GameError(
            f"`legal` needs one array of booleans a player, with shapes {wanted}; "
            f"it has shapes {[mask.shape for mask in masks]}."
        )
    return [mask.astype(bool) for mask in masks]


def _ask(
    legal: LegalFunction, state: Any, players: Labels, actions: tuple[Labels, ...]
) -> list[list[int]]:
    try:
        answer = legal(state)
        by_player = [answer[p] for p in players] if isinstance(answer, Mapping) else answer
        lists = [_listed(own) for own in by_player]
        if len(lists) != len(players):
            raise GameError(f"It gave {len(lists)} lists for {len(players)} players.")
        if any(map(_is_mask, lists, actions)):
            raise GameError("It must list the legal actions themselves, not a mask.")
        return list(map(_positions, lists, actions))
    except TooLargeError:
        raise
    except (Exception, SystemExit) as error:
        raise GameError(f"`legal` failed in state {state!r}: {cause_of(error)}") from error


def _positions(given: list[Any], actions: Labels) -> list[int]:
    """The positions of the actions, rising. Most are given as they are listed, which is quick."""
    try:
        return sorted({actions.positions[action] for action in given})
    except (KeyError, TypeError):
        return sorted(set(map(actions.index, given)))


def _listed(own: Any) -> list[Any]:
    """One player's legal actions. A dict says of each action whether it is legal."""
    if isinstance(own, dict):
        return [action for action, flag in own.items() if not (np.isscalar(flag) and flag == 0)]
    return list(own)


def _is_mask(given: list[Any], actions: Labels) -> bool:
    """Whether a list holds a flag for each action, which would pass for the actions 0 and 1."""
    if not given or given[0] not in (0, 1):
        return False
    if isinstance(given[0], bool | np.bool_):
        return len(given) > len(set(given)) or not isinstance(actions[0], bool | np.bool_)
    return len(given) == len(actions) > 2 and set(given) <= {0, 1}


def alike(space: Space, states: np.ndarray) -> Iterator[np.ndarray]:
    """Split states into sets in which each player has the same number of legal actions."""
    if space.all_legal:
        yield states
        return
    counts = space.counts[states]
    order = np.lexsort(counts.T)
    changes = np.flatnonzero(np.diff(counts[order], axis=0).any(axis=1)) + 1
    yield from np.split(states[order], changes)
