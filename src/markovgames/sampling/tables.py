"""A known model as a source of samples, by Walker's alias method."""

from typing import NamedTuple

import numpy as np
from numpy import uint64

from markovgames._jit import fast, kernel
from markovgames.model.game import END
from markovgames.model.table import Table
from markovgames.sampling.batch import COMPILED_DRAWS, STRATIFIED, Batch
from markovgames.sampling.streams import random_bits, unit_interval


class TableSource(NamedTuple):
    """Each cell has equally likely columns, and each column two successors."""

    cell_start: np.ndarray
    rewards: np.ndarray  # (cells * m,)
    column_start: np.ndarray  # (cells + 1,)
    thresholds: np.ndarray  # (columns,): the column's place in its cell plus its first's share
    successors: np.ndarray  # int32 (columns * 2,)


def table_source(table: Table) -> TableSource:
    return TableSource(table.cell_start, table.rewards.ravel(), *_alias_columns(table))


@kernel
def _alias_columns(table: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    cells = len(table.rewards)
    start, ending = np.zeros(cells + 1, np.int64), np.ones(cells)
    widest = 1
    for cell in range(cells):
        first, last = table.row_start[cell], table.row_start[cell + 1]
        for entry in range(first, last):
            ending[cell] -= table.probabilities[entry]
        width = last - first + (ending[cell] > 1e-14)
        start[cell + 1], widest = start[cell] + width, max(widest, width)
    thresholds, successors = np.empty(start[-1]), np.empty(2 * start[-1], np.int32)
    order = np.empty(widest, np.int64)
    for cell in range(cells):
        first, width = start[cell], start[cell + 1] - start[cell]
        for k in range(width):
            entry = table.row_start[cell] + k
            listed = entry < table.row_start[cell + 1]
            thresholds[first + k] = width * (table.probabilities[entry] if listed else ending[cell])
            successors[2 * (first + k)] = table.successors[entry] if listed else END
        _pair_up(thresholds[first : first + width], successors[2 * first :], order)
    return start, thresholds, successors


@fast
def _pair_up(shares: np.ndarray, successors: np.ndarray, order: np.ndarray) -> None:
    """Top up each column whose share is under 1 from one whose share is over."""
    width = len(shares)
    small, large = 0, width  # `order` holds the small below `small` and the large from `large`.
    for k in range(width):
        successors[2 * k + 1] = successors[2 * k]
        if shares[k] < 1:
            order[small] = k
            small += 1
        else:
            large -= 1
            order[large] = k
    while small > 0 and large < width:
        short, donor = order[small - 1], order[large]
        successors[2 * short + 1] = successors[2 * donor]
        shares[donor] -= 1 - shares[short]
        if shares[donor] < 1:
            order[small - 1] = donor
            large += 1
        else:
            small -= 1
    for k in range(width):
        shares[k] += k


@fast
def _draw(source: TableSource, batch: Batch) -> bool:
    groups, players, lanes = batch.ranks.shape
    stratified = batch.coupling == STRATIFIED
    for group in range(groups):
        # The outputs double as scratch, so that the arithmetic is vectorised apart from the loads.
        cells, uniforms = batch.successors[group], batch.rewards[group, 0]
        index = batch.group_index[group]
        for lane in range(lanes):
            bits = random_bits(batch.keys[lane], batch.lane_index[lane] + index, 0, stratified)
            uniforms[lane] = unit_interval(bits)
            cells[lane] = batch.ranks[group, 0, lane]
        for i in range(1, players):
            for lane in range(lanes):
                cells[lane] = cells[lane] * batch.counts[i, lane] + batch.ranks[group, i, lane]
        rewards = batch.rewards[group]
        for lane in range(lanes):
            cell = uint64(source.cell_start[uint64(batch.states[lane])] + cells[lane])
            first = source.column_start[cell]
            spot = uniforms[lane] * (source.column_start[cell + uint64(1)] - first)
            column = uint64(first + np.int64(spot))
            cells[lane] = source.successors[
                column + column + uint64(spot >= source.thresholds[column])
            ]
            at = cell * uint64(players)
            if players == 2:
                rewards[0, lane], rewards[1, lane] = (
                    source.rewards[at],
                    source.rewards[at + uint64(1)],
                )
            else:
                for i in range(players):
                    rewards[i, lane] = source.rewards[at + uint64(i)]
    return True


COMPILED_DRAWS[TableSource] = _draw
