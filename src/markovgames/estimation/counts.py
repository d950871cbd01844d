"""Totals of the calls to each cell, as a value that needs no simulator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from markovgames.estimation.transitions import Transitions, merged
from markovgames.model.rows import Rows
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


class LateHalf(NamedTuple):
    """What the later calls to each cell showed, which are about half of them.

    How far the two halves differ shows the sampling error, also of stratified calls.
    """

    calls: np.ndarray  # (layers, cells)
    means: np.ndarray  # (layers, cells, m)
    times: np.ndarray  # (entries,), as in the transitions of all the calls


@dataclass(frozen=True, eq=False)
class Counts:
    """What has been seen of each cell, in each *layer*: a step, or all steps that share samples.

    Attributes:
        reward_scales: (m,) the factors on rewards in `squares`, which keep those from overflowing.
        calls: (layers, cells) how often each cell was called.
        means: (layers, cells, m) the mean rewards.
        squares: (layers, cells, m) the sums of squared distances from the means, after scaling.
        transitions: Where the calls led. A successor may lie past the states of `space`.
        late: The same for the later half of each cell's calls.
        stream: The key of the random streams that the calls followed, if they were made by a run.
    """

    space: Space
    reward_scales: np.ndarray
    calls: np.ndarray
    means: np.ndarray
    squares: np.ndarray
    transitions: Transitions
    late: LateHalf
    stream: int | None = None

    @classmethod
    def empty(cls, space: Space, layers: int, reward_scales: np.ndarray) -> "Counts":
        """The counts before any call."""
        cells = int(space.cell_start[-1])
        calls = np.zeros((layers, cells), np.int64)
        rewards = np.zeros((layers, cells, len(space.players)))
        row_start = np.zeros(layers * cells + 1, np.int64)
        transitions = Transitions(row_start, np.zeros(0, np.int32), np.zeros(0))
        late = LateHalf(calls, rewards, transitions.times)
        return cls(space, reward_scales, calls, rewards, rewards, transitions, late)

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
        return replace(
            self,
            space=space,
            calls=np.pad(self.calls, room[:2]),
            means=np.pad(self.means, room),
            squares=np.pad(self.squares, room),
            transitions=self.transitions._replace(row_start=offsets(np.pad(lengths, room[:2]))),
            late=self.late._replace(
                calls=np.pad(self.late.calls, room[:2]), means=np.pad(self.late.means, room)
            ),
        )

    def early_calls(self, rows: np.ndarray, added: np.ndarray) -> np.ndarray:
        """How many calls the early half of each of these flat rows has, once more are added.

        The late half either grows, or joins the early half and begins anew, whichever leaves the
        halves more even. If it begins among the new calls, it does so at a power of two, where
        stratified calls are evenly spread.
        """
        before = self.calls.ravel()[rows]
        after = before + added
        kept = before - self.late.calls.ravel()[rows]
        power_of_two = 1 << np.log2(np.maximum(after * 2 // 3, 1)).astype(np.int64)
        moved = np.maximum(before, power_of_two)
        return np.where(np.abs(2 * moved - after) <= np.abs(2 * kept - after), moved, kept)

    def with_samples(self, batches: Sequence[Samples]) -> "Counts":
        """These counts and those of more calls, merged as by Chan, Golub and LeVeque.

        The calls that one batch makes to a cell must all lie in one of its halves.
        """
        calls = self.calls.flatten()
        means = self.means.reshape(len(calls), -1).copy()
        squares = self.squares.reshape(len(calls), -1).copy()
        early_calls, (late_calls, late_means, late_times) = self._halves_before(batches)
        entries = []
        for layers, cells, new_calls, totals in batches:
            rows = layers * self.cells + cells
            is_late = calls[rows] >= early_calls[rows]
            weight = (new_calls / (calls[rows] + new_calls))[:, None]
            change = totals.means - means[rows]
            between = (change * self.reward_scales) ** 2 * weight * calls[rows, None]
            squares[rows] += totals.squares + between
            means[rows] += change * weight
            calls[rows] += new_calls
            late = rows[is_late]
            late_calls[late] += new_calls[is_late]
            weight = (new_calls[is_late] / late_calls[late])[:, None]
            late_means[late] += (totals.means[is_late] - late_means[late]) * weight
            times = totals.times.astype(np.float64)
            entries.append(
                (rows[totals.request], totals.successor, times, times * is_late[totals.request])
            )
        rows, successors, times, new_late = map(np.concatenate, zip(*entries, strict=True))
        states = max(self.states_named, int(successors.max(initial=0)) + 1)
        added = rows, successors, times, new_late
        *transitions, late_times = merged(*self.transitions, late_times, *added, states)
        shape = self.means.shape
        return replace(
            self,
            calls=calls.reshape(shape[:2]),
            means=means.reshape(shape),
            squares=squares.reshape(shape),
            transitions=Transitions(*transitions),
            late=LateHalf(late_calls.reshape(shape[:2]), late_means.reshape(shape), late_times),
        )

    def _halves_before(self, batches: Sequence[Samples]) -> tuple[np.ndarray, LateHalf]:
        """By flat row: the early half's final calls, and a copy of what stays in the late half."""
        added = np.zeros(self.calls.size, np.int64)
        for batch in batches:
            added[batch.layers * self.cells + batch.cells] += batch.calls
        rows = np.flatnonzero(added)
        early_calls = np.zeros_like(added)
        early_calls[rows] = self.early_calls(rows, added[rows])
        stays = early_calls < self.calls.ravel()
        late = LateHalf(
            self.late.calls.ravel() * stays,
            self.late.means.reshape(len(stays), -1) * stays[:, None],
            self.late.times * np.repeat(stays, np.diff(self.transitions.row_start)),
        )
        return early_calls, late

    @cached_property
    def states_named(self) -> int:
        """The number of states, with any successors that lie past the space."""
        return max(len(self.space.states), int(self.transitions.successors.max(initial=0)) + 1)

    @cached_property
    def covered(self) -> np.ndarray:
        """(layers, S): the states in which every cell has been called."""
        return self.called_cells == self.space.cell_counts

    @cached_property
    def called_cells(self) -> np.ndarray:
        """(layers, S): how many of each state's cells have been called."""
        return self.by_state(np.minimum(self.calls, 1))

    @cached_property
    def visited(self) -> np.ndarray:
        """(layers, S): the states in which some cell has been called."""
        return self.called_cells > 0

    def by_state(self, by_cell: np.ndarray) -> np.ndarray:
        """Add up a (layers, cells, …) array over each state's cells."""
        return np.add.reduceat(by_cell, self.space.cell_start[:-1], axis=1)

    def calls_per_cell(self) -> np.ndarray:
        """(layers, S): the mean over each state's cells."""
        return self.by_state(self.calls) / self.space.cell_counts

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
        return layer_tables(self.space, self.means, (row_start, successors, probabilities))


def layer_tables(space: Space, rewards: np.ndarray, rows: Rows) -> list[Table]:
    """One table for each layer of the (layers, cells, m) `rewards`. They share their entries."""
    row_start, successors, probabilities = rows
    cells = rewards.shape[1]
    tables = []
    for layer, own_rewards in enumerate(rewards):
        own_rows = row_start[layer * cells : (layer + 1) * cells + 1]
        tables.append(Table(space.cell_start, own_rewards, own_rows, successors, probabilities))
    return tables
