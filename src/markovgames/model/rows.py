"""Compressed rows: row k holds the entries from `row_start[k]` up to `row_start[k + 1]`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from markovgames.model.space import offsets, runs

if TYPE_CHECKING:
    from scipy import sparse

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]
"""`row_start`, `successors` and `probabilities`."""


def row_sums(row_start: np.ndarray, entries: np.ndarray) -> np.ndarray:
    """The sum of each row, also of an empty one."""
    return reduce_rows(np.add, row_start, entries)


def reduce_rows(operation: np.ufunc, row_start: np.ndarray, entries: np.ndarray) -> np.ndarray:
    """`operation` over each row's entries, and 0 for an empty row."""
    filled = row_start[1:] > row_start[:-1]
    if filled.all():
        return operation.reduceat(entries, row_start[:-1])
    results = np.zeros((len(filled), *entries.shape[1:]))
    results[filled] = operation.reduceat(entries, row_start[:-1][filled])
    return results


def entries_of(row_start: np.ndarray, which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `row_start` of the given rows alone, and the positions of their entries."""
    lengths = row_start[which + 1] - row_start[which]
    return offsets(lengths), runs(row_start[which], lengths)


def taken(rows: Rows, which: np.ndarray) -> Rows:
    """The given rows, in the given order."""
    row_start, successors, probabilities = rows
    row_start, entries = entries_of(row_start, which)
    return row_start, successors[entries], probabilities[entries]


def stacked(parts: Sequence[Rows]) -> Rows:
    """The rows of each of these results of `taken`, one after another."""
    starts, successors, probabilities = zip(*parts, strict=True)
    row_start = offsets(np.concatenate(list(map(np.diff, starts))))
    return row_start, np.concatenate(successors), np.concatenate(probabilities)


def matrix_of(rows: Rows, states: int) -> "sparse.csr_array":
    """The rows as a matrix with one column per state."""
    from scipy import sparse

    return sparse.csr_array(rows[::-1], shape=(len(rows[0]) - 1, states))


def compressed(dense: np.ndarray) -> Rows:
    """The entries of a matrix that are not 0."""
    row, column = np.nonzero(dense)
    return offsets(np.bincount(row, minlength=len(dense))), column, dense[row, column]
