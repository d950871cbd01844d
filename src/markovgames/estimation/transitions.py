"""Counts of where each cell led, in compressed rows."""

from typing import NamedTuple

import numpy as np

from markovgames._numba import kernel


class Transitions(NamedTuple):
    """One row for each layer and cell. Calls that ended the play have no entry."""

    row_start: np.ndarray  # int64 (rows + 1,)
    successors: np.ndarray  # int32 (entries,)
    times: np.ndarray  # float64 (entries,)


@kernel
def merged(
    start: np.ndarray,
    successors: np.ndarray,
    counts: np.ndarray,
    row: np.ndarray,
    to: np.ndarray,
    more: np.ndarray,
    states: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compressed rows of counts, with the entries (row, to, more) added. END is left out."""
    rows = len(start) - 1
    head, chain = np.full(rows, -1), np.empty(len(row), np.int64)
    for k in range(len(row)):
        chain[k], head[row[k]] = head[row[k]], k
    new_start, size = np.zeros(rows + 1, np.int64), len(successors) + len(row)
    new_successors, new_counts = np.empty(size, np.int32), np.zeros(size)
    place, used = np.full(states, -1), 0
    for r in range(rows):
        for entry in range(start[r], start[r + 1]):
            place[successors[entry]], new_successors[used], new_counts[used] = (
                used,
                successors[entry],
                counts[entry],
            )
            used += 1
        k = head[r]
        while k >= 0:
            if to[k] >= 0:
                if place[to[k]] < new_start[r]:
                    place[to[k]], new_successors[used] = used, to[k]
                    used += 1
                new_counts[place[to[k]]] += more[k]
            k = chain[k]
        new_start[r + 1] = used
    return new_start, new_successors[:used].copy(), new_counts[:used].copy()


@kernel
def first_steps(
    cell_start: np.ndarray,
    start: np.ndarray,
    successors: np.ndarray,
    starts: np.ndarray,
    layers: int,
    steps: int,
) -> np.ndarray:
    """(layers, S): the first step at which the moves seen so far lead to each state, or `steps`."""
    first = np.full((layers, len(cell_start) - 1), steps)
    queue = [(0, s) for s in starts]
    for s in starts:
        first[0, s] = 0
    for t, s in queue:
        base, later = min(t, layers - 1) * cell_start[-1], min(t + 1, layers - 1)
        for entry in range(start[base + cell_start[s]], start[base + cell_start[s + 1]]):
            is_held = successors[entry] < first.shape[1]
            if is_held and t + 1 < first[later, successors[entry]]:
                first[later, successors[entry]] = t + 1
                queue.append((t + 1, np.int64(successors[entry])))
    return first
