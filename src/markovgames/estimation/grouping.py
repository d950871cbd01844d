"""Build counts from single moves, or from other counts whose cells are renumbered or pooled."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from markovgames._numba import kernel
from markovgames.estimation.counts import Counts, LateHalf
from markovgames.estimation.estimate import BYTES_PER_CELL, BYTES_PER_CELL_AND_PLAYER
from markovgames.estimation.transitions import Transitions, merged
from markovgames.model import limits
from markovgames.model.rows import entries_of
from markovgames.model.space import Space


class Parts(NamedTuple):
    """n sets of calls, as in `Counts`. A set's row is `layer * cells + cell`."""

    rows: np.ndarray  # (n,). Several parts may have the same.
    calls: np.ndarray  # (n,)
    means: np.ndarray  # (n, m)
    squares: np.ndarray  # (n, m)
    late_calls: np.ndarray  # (n,)
    late_means: np.ndarray  # (n, m)
    owners: np.ndarray  # (entries,): the part that each entry belongs to
    successors: np.ndarray  # (entries,). END is allowed.
    times: np.ndarray  # (entries,)
    late_times: np.ndarray  # (entries,)


def parts_of_moves(rows: np.ndarray, rewards: np.ndarray, successors: np.ndarray) -> Parts:
    """One part for each of n single moves, with (n, m) rewards."""
    one = np.broadcast_to(np.int64(1), len(rows))
    zero = np.broadcast_to(np.int64(0), len(rows))
    no_squares = np.broadcast_to(0.0, rewards.shape)
    owners = np.arange(len(rows))
    return Parts(rows, one, rewards, no_squares, zero, rewards, owners, successors, one, zero)


def parts_of(counts: Counts, kept: np.ndarray | None = None) -> Parts:
    """One part for each row that has calls, and that is set in the (layers, cells) of `kept`."""
    rows = np.flatnonzero(counts.calls if kept is None else counts.calls * kept)
    players = len(counts.space.players)
    row_start, entries = entries_of(counts.transitions.row_start, rows)
    return Parts(
        rows,
        counts.calls.ravel()[rows],
        counts.means.reshape(-1, players)[rows],
        counts.squares.reshape(-1, players)[rows],
        counts.late.calls.ravel()[rows],
        counts.late.means.reshape(-1, players)[rows],
        np.repeat(np.arange(len(rows)), np.diff(row_start)),
        counts.transitions.successors[entries],
        counts.transitions.times[entries],
        counts.late.times[entries],
    )


def pooled(counts: Counts) -> Counts:
    """The counts of all layers as one layer."""
    if counts.layers == 1:
        return counts
    parts = parts_of(counts)
    parts = parts._replace(rows=parts.rows % counts.cells)
    return replace(grouped(counts.space, 1, counts.reward_scales, parts), stream=counts.stream)


def with_layers(counts: Counts, layers: int, shared: bool) -> Counts:
    """The counts pooled if the steps are `shared`, and else those of the first so many steps."""
    if shared:
        return pooled(counts)
    if counts.layers == layers:
        return counts
    parts = parts_of(counts, np.arange(counts.layers)[:, None] < layers)
    return replace(grouped(counts.space, layers, counts.reward_scales, parts), stream=counts.stream)


def joined(first: Parts, second: Parts) -> Parts:
    """The parts of both."""
    second = second._replace(owners=second.owners + len(first.rows))
    return Parts(*map(np.concatenate, zip(first, second, strict=True)))


def require_room(space: Space, layers: int) -> None:
    """Refuse counts that would not fit in memory."""
    cells = layers * space.cell_counts.sum()
    size = cells * (BYTES_PER_CELL + BYTES_PER_CELL_AND_PLAYER * len(space.players))
    limits.require_memory(size, f"An estimate of {cells:,.0f} joint actions")


def grouped(space: Space, layers: int, reward_scales: np.ndarray, parts: Parts) -> Counts:
    """The counts that these parts add up to. Their `squares` must have these scales."""
    require_room(space, layers)
    empty = Counts.empty(space, layers, reward_scales)
    size = empty.calls.size
    parts = _with_single_calls_dealt(parts)
    calls = np.bincount(parts.rows, parts.calls, size)
    late_calls = np.bincount(parts.rows, parts.late_calls, size)
    means = _weighted_means(parts.rows, parts.calls, parts.means, calls)
    late_means = _weighted_means(parts.rows, parts.late_calls, parts.late_means, late_calls)
    squares = np.empty_like(means)
    for i, scale in enumerate(reward_scales):
        between = parts.calls * ((parts.means[:, i] - means[parts.rows, i]) * scale) ** 2
        squares[:, i] = np.bincount(parts.rows, parts.squares[:, i] + between, size)
    *transitions, late_times = merged(
        *empty.transitions,
        empty.late.times,
        parts.rows[parts.owners],
        parts.successors.astype(np.int64),
        parts.times.astype(np.float64),
        parts.late_times.astype(np.float64),
        max(len(space.states), int(parts.successors.max(initial=0)) + 1),
    )
    shape = empty.means.shape
    late = LateHalf(
        late_calls.astype(np.int64).reshape(shape[:2]), late_means.reshape(shape), late_times
    )
    return replace(
        empty,
        calls=calls.astype(np.int64).reshape(shape[:2]),
        means=means.reshape(shape),
        squares=squares.reshape(shape),
        transitions=Transitions(*transitions),
        late=late,
    )


def _with_single_calls_dealt(parts: Parts) -> Parts:
    """A part with one call has no halves. Among those of one row, every other counts as late."""
    is_late = _every_other(parts.rows.astype(np.int64, copy=False), parts.calls == 1)
    return parts._replace(
        late_calls=parts.late_calls + is_late,
        late_means=np.where(is_late[:, None], parts.means, parts.late_means),
        late_times=parts.late_times + is_late[parts.owners],
    )


@kernel
def _every_other(rows: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Marks the second, the fourth and so on of the `counted` parts of each row."""
    is_next = np.zeros(rows.max() + 1 if len(rows) else 0, np.bool_)
    marks = np.zeros(len(rows), np.bool_)
    for k, row in enumerate(rows):
        if counted[k]:
            marks[k] = is_next[row]
            is_next[row] = not marks[k]
    return marks


def _weighted_means(
    rows: np.ndarray, weights: np.ndarray, values: np.ndarray, totals: np.ndarray
) -> np.ndarray:
    """(len(totals), m). Each is measured from one of its values, so that a constant stays exact."""
    means = np.zeros((len(totals), values.shape[1]))
    counted = weights > 0
    means[rows[counted]] = values[counted]
    for own, column in zip(means.T, values.T, strict=True):
        distances = weights * (column - own[rows])
        own += np.bincount(rows, distances, len(totals)) / np.maximum(totals, 1)
    return means
