"""Totals of the calls to each cell, as a value that needs no simulator."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from markovgames.estimation.transitions import Transitions, merged
from markovgames.model.space import Space, offsets
from markovgames.model.table import Table


class Totals(NamedTuple):
    """For each request, its rewards' mean and centred sum of squares, then where play went."""

    means: np.ndarray  # (n, m)
    squares: np.ndarray  # (n, m), in units of the reward range
    request: np.ndarray  # (entries,)
    successor: np.ndarray  # (entries,), END included
    times: np.ndarray  # (entries,)


class Samples(NamedTuple):
    """The calls to n distinct pairs of layer and cell. Their `totals` come in the same order."""

    layers: np.ndarray  # (n,)
    cells: np.ndarray  # (n,)
    calls: np.ndarray  # (n,)
    totals: Totals


@dataclass(frozen=True, eq=False)
class Counts:
    """What has been seen of each cell, in each *layer*: a step, or all steps that share samples.

    Attributes:
        reward_scales: (m,) the factors on rewards in `squares`, which keep those from overflowing.
        calls: (layers, cells) how often each cell was called.
        means: (layers, cells, m) the mean rewards.
        squares: (layers, cells, m) the sums of squared distances from the means, after scaling.
        transitions: Where the calls led. A successor may lie past the states of `space`.
    """

    space: Space
    reward_scales: np.ndarray
    calls: np.ndarray
    means: np.ndarray
    squares: np.ndarray
    transitions: Transitions

    @classmethod
    def empty(cls, space: Space, layers: int, reward_scales: np.ndarray) -> "Counts":
        """The counts before any call."""
        cells = int(space.cell_start[-1])
        calls = np.zeros((layers, cells), np.int64)
        rewards = np.zeros((layers, cells, len(space.players)))
        row_start = np.zeros(layers * cells + 1, np.int64)
        transitions = Transitions(row_start, np.zeros(0, np.int32), np.zeros(0))
        return cls(space, reward_scales, calls, rewards, rewards, transitions)

    @property
    def layers(self) -> int:
        return len(self.calls)

    @property
    def cells(self) -> int:
        """The number of cells in one layer."""
        return self.calls.shape[1]

    def on(self, space: Space) -> "Counts":
        """The same counts on a space that has more states at its end."""
        if space is self.space:
            return self
        room = (0, 0), (0, int(space.cell_start[-1]) - self.cells), (0, 0)
        lengths = np.diff(self.transitions.row_start).reshape(self.calls.shape)
        return Counts(
            space,
            self.reward_scales,
            np.pad(self.calls, room[:2]),
            np.pad(self.means, room),
            np.pad(self.squares, room),
            self.transitions._replace(row_start=offsets(np.pad(lengths, room[:2]))),
        )

    def with_samples(self, batches: Sequence[Samples]) -> "Counts":
        """These counts and those of more calls, merged as by Chan, Golub and LeVeque."""
        calls = self.calls.flatten()
        means = self.means.reshape(len(calls), -1).copy()
        squares = self.squares.reshape(len(calls), -1).copy()
        entries = []
        for layers, cells, new_calls, totals in batches:
            rows = layers * self.cells + cells
            weight = (new_calls / (calls[rows] + new_calls))[:, None]
            change = totals.means - means[rows]
            between = (change * self.reward_scales) ** 2 * weight * calls[rows, None]
            squares[rows] += totals.squares + between
            means[rows] += change * weight
            calls[rows] += new_calls
            entries.append((rows[totals.request], totals.successor, totals.times))
        rows, successors, times = map(np.concatenate, zip(*entries, strict=True))
        states = max(self.states_named, int(successors.max(initial=0)) + 1)
        return Counts(
            self.space,
            self.reward_scales,
            calls.reshape(self.calls.shape),
            means.reshape(self.means.shape),
            squares.reshape(self.means.shape),
            Transitions(*merged(*self.transitions, rows, successors, times, states)),
        )

    @cached_property
    def states_named(self) -> int:
        """The number of states, with any successors that lie past the space."""
        return max(len(self.space.states), int(self.transitions.successors.max(initial=0)) + 1)

    @cached_property
    def covered(self) -> np.ndarray:
        """(layers, S): the states in which every cell has been called."""
        return np.minimum.reduceat(self.calls, self.space.cell_start[:-1], axis=1) > 0

    def calls_per_cell(self) -> np.ndarray:
        """(layers, S): the mean over each state's cells."""
        totals = np.add.reduceat(self.calls, self.space.cell_start[:-1], axis=1)
        return totals / self.space.cell_counts

    def by_cell(self, by_state: np.ndarray) -> np.ndarray:
        """Spread a (layers, S) array over the cells."""
        return np.repeat(by_state, np.diff(self.space.cell_start), axis=1)

    def is_deterministic(self) -> bool:
        """Whether cells were called again, and none has ever answered differently."""
        row_start, _, times = self.transitions
        has_one_successor = (times == np.repeat(self.calls, np.diff(row_start))).all()
        return bool(has_one_successor and not self.squares.any() and self.calls.max() > 1)

    def tables(self, left_out: np.ndarray | None = None) -> list[Table]:
        """One for each layer. The entries of `transitions` that are `left_out` end the play."""
        row_start, successors, times = self.transitions
        probabilities = times / np.repeat(self.calls, np.diff(row_start))
        if left_out is not None and left_out.any():
            row_start = offsets(~left_out)[row_start]
            successors = successors[~left_out]
            probabilities = probabilities[~left_out]
        tables = []
        for layer, rewards in enumerate(self.means):
            own_rows = row_start[layer * self.cells : (layer + 1) * self.cells + 1]
            tables.append(
                Table(self.space.cell_start, rewards, own_rows, successors, probabilities)
            )
        return tables
