"""A known model as a source of samples, by Walker's alias method.

All cells of a state get the same number of columns, so that finding a call's column is arithmetic
that LLVM vectorises. Probabilities are kept to 2**-32.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint32, uint64

from markovgames._numba import inline, kernel, kernel_fastmath
from markovgames.model import limits
from markovgames.model.game import END
from markovgames.model.space import offsets
from markovgames.model.table import Table
from markovgames.sampling.batch import COMPILED_DRAWS, STRATIFIED, Batch
from markovgames.sampling.streams import GOLDEN, mix, random_bits

_LEAST_ENDING = 1e-13
"""A row that lacks no more probability than this is taken to lack it through rounding, and never
ends the play. It is a judgement, far below the 2**-32 that a draw resolves."""


class Aliases(NamedTuple):
    """Each cell has equally likely columns, and each column two successors and a threshold."""

    cell_start: np.ndarray
    rewards: np.ndarray  # (m, cells)
    widths: np.ndarray  # (S,): the columns of each of a state's cells
    column_start: np.ndarray  # (S + 1,)
    columns: np.ndarray  # int32 (columns * 3,)


class TableSource(NamedTuple):
    """Aliases, laid out for the lanes of one batch."""

    rewards: np.ndarray
    columns: np.ndarray
    widths: np.ndarray  # uint32 (L,), as are the rest
    first_cell: np.ndarray
    first_column: np.ndarray
    cell: np.ndarray
    column: np.ndarray
    fraction: np.ndarray


def aliases_of(table: Table) -> Aliases:
    """Build the alias table. Each column is three int32 values, which is 12 bytes."""
    widths = _widths(table)
    column_start = offsets(widths * np.diff(table.cell_start))
    limits.require_memory(12.0 * column_start[-1], "Sampling from this table")
    limits.whole_number(3 * int(column_start[-1]), "The size of a table to sample from", 2**32 - 1)
    columns = np.empty(3 * column_start[-1], np.int32)
    _fill_columns(table, widths, columns)
    return Aliases(table.cell_start, table.rewards.T.copy(), widths, column_start, columns)


def drawing_error(table: Table) -> float:
    """The most by which the draws of one cell miss its distribution, in total variation."""
    columns = int(np.diff(table.row_start).max()) + 1
    return columns * 2.0**-31


def table_source(aliases: Aliases, batch: Batch) -> TableSource:
    lanes = np.zeros((6, len(batch.states)), uint32)
    for row, by_state in enumerate((aliases.widths, aliases.cell_start, aliases.column_start)):
        lanes[row] = by_state[batch.states]
    return TableSource(aliases.rewards, aliases.columns, *lanes)


@kernel_fastmath
def _ending(table: Table, cell: int) -> float:
    """The probability that play ends after this cell."""
    left = 1.0
    for entry in range(table.row_start[cell], table.row_start[cell + 1]):
        left -= table.probabilities[entry]
    return left if left > _LEAST_ENDING else 0.0


@kernel
def _widths(table: Table) -> np.ndarray:
    widths = np.ones(len(table.cell_start) - 1, np.int64)
    for s in range(len(widths)):
        for cell in range(table.cell_start[s], table.cell_start[s + 1]):
            listed = table.row_start[cell + 1] - table.row_start[cell]
            widths[s] = max(widths[s], listed + (_ending(table, cell) > 0))
    return widths


@kernel
def _fill_columns(table: Table, widths: np.ndarray, columns: np.ndarray) -> None:
    """Top up each column whose mass is under 1 from one whose mass is over."""
    masses = np.empty(widths.max())
    order = np.empty(widths.max(), np.int64)
    at = 0
    for s, width in enumerate(widths):
        for cell in range(table.cell_start[s], table.cell_start[s + 1]):
            first = table.row_start[cell]
            listed = table.row_start[cell + 1] - table.row_start[cell]
            # `order` lists the light columns below `small`, and the heavy ones from `large` on.
            small = 0
            large = width
            for k in range(width):
                if k < listed:
                    probability = table.probabilities[first + k]
                    successor = table.successors[first + k]
                else:
                    probability = _ending(table, cell) if k == listed else 0.0
                    successor = END
                masses[k] = width * probability
                columns[at + 3 * k] = columns[at + 3 * k + 1] = successor
                order[small] = order[large - 1] = k
                small = small + (masses[k] < 1)
                large = large - (masses[k] >= 1)
            while small > 0 and large < width:
                short = order[small - 1]
                donor = order[large]
                columns[at + 3 * short + 1] = columns[at + 3 * donor]
                masses[donor] -= 1 - masses[short]
                order[small - 1] = donor
                spent = masses[donor] < 1
                small = small - (not spent)
                large = large + spent
            for k in range(width):
                columns[at + 2] = min(np.int64(masses[k] * 2.0**32 + 0.5), 2**32 - 1)
                at += 3


@inline
def _number_cells(ranks: np.ndarray, counts: np.ndarray, cell: np.ndarray) -> None:
    """Write each lane's joint action as the number of a cell within its state."""
    if len(ranks) == 1:
        for lane in range(len(cell)):
            cell[lane] = ranks[0, lane]
        return
    for lane in range(len(cell)):
        cell[lane] = ranks[0, lane] * counts[1, lane] + ranks[1, lane]
    for i in range(2, len(ranks)):
        for lane in range(len(cell)):
            cell[lane] = cell[lane] * uint32(counts[i, lane]) + uint32(ranks[i, lane])


@inline
def _pick_columns(
    widths: np.ndarray,
    first: np.ndarray,
    cell: np.ndarray,
    fraction: np.ndarray,
    column: np.ndarray,
) -> None:
    """The whole part of uniform * width picks the column, and the rest meets its threshold."""
    for lane in range(len(cell)):
        spot = uint64(fraction[lane]) * widths[lane]
        own = uint32(first[lane] + uint32(cell[lane] * widths[lane]) + uint32(spot >> uint64(32)))
        column[lane] = uint32(3) * own
        fraction[lane] = spot


@kernel_fastmath
def _draw(source: TableSource, batch: Batch) -> bool:
    groups, players, lanes = batch.ranks.shape
    cell = source.cell
    column = source.column
    fraction = source.fraction
    columns = source.columns
    keys = batch.keys
    lane_index = batch.lane_index
    for group in range(groups):
        index = batch.group_index[group]
        ranks = batch.ranks[group]
        if batch.coupling == STRATIFIED:
            for lane in range(lanes):
                bits = random_bits(keys[lane], lane_index[lane] + index, 0, True)
                fraction[lane] = bits >> uint64(32)
        else:
            for lane in range(lanes):
                fraction[lane] = mix(keys[lane] + (lane_index[lane] + index) * GOLDEN) >> uint64(32)
        _number_cells(ranks, batch.counts, cell)
        _pick_columns(source.widths, source.first_column, cell, fraction, column)
        for lane in range(lanes):
            cell[lane] += source.first_cell[lane]
        only = batch.only_player[group]
        successors = batch.successors[group]
        rewards = source.rewards[max(only, 0)]
        out = batch.rewards[group, max(only, 0)]
        for lane in range(lanes):
            at = uint64(column[lane])
            takes_alias = fraction[lane] >= uint32(columns[at + uint64(2)])
            successors[lane] = columns[at + uint64(takes_alias)]
            out[lane] = rewards[cell[lane]]
        for i in range(1, players if only < 0 else 0):
            rewards = source.rewards[i]
            out = batch.rewards[group, i]
            for lane in range(lanes):
                out[lane] = rewards[cell[lane]]
    return True


COMPILED_DRAWS[TableSource] = _draw
