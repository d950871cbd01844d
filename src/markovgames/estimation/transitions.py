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
    row_start: np.ndarray,
    successors: np.ndarray,
    times: np.ndarray,
    late_times: np.ndarray,
    added_rows: np.ndarray,
    added_successors: np.ndarray,
    added_times: np.ndarray,
    added_late_times: np.ndarray,
    states: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The first four arguments, with more entries added in any order. END is left out."""
    rows = len(row_start) - 1
    # Link the added entries into one list for each row.
    head = np.full(rows, -1)
    following = np.empty(len(added_rows), np.int64)
    for k in range(len(added_rows)):
        following[k] = head[added_rows[k]]
        head[added_rows[k]] = k
    size = len(successors) + len(added_rows)
    new_start = np.zeros(rows + 1, np.int64)
    new_successors = np.empty(size, np.int32)
    new_times = np.zeros(size)
    new_late_times = np.zeros(size)
    latest_entry = np.full(states, -1)  # By successor. It may belong to an earlier row.
    used = 0
    for row in range(rows):
        for entry in range(row_start[row], row_start[row + 1]):
            successor = successors[entry]
            latest_entry[successor] = used
            new_successors[used] = successor
            new_times[used] = times[entry]
            new_late_times[used] = late_times[entry]
            used += 1
        k = head[row]
        while k >= 0:
            added = added_successors[k]
            if added >= 0:
                if latest_entry[added] < new_start[row]:
                    latest_entry[added] = used
                    new_successors[used] = added
                    used += 1
                new_times[latest_entry[added]] += added_times[k]
                new_late_times[latest_entry[added]] += added_late_times[k]
            k = following[k]
        new_start[row + 1] = used
    return (
        new_start,
        new_successors[:used].copy(),
        new_times[:used].copy(),
        new_late_times[:used].copy(),
    )


@kernel
def first_steps(
    cell_start: np.ndarray,
    row_start: np.ndarray,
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
        base = min(t, layers - 1) * cell_start[-1]
        later = min(t + 1, layers - 1)
        for entry in range(row_start[base + cell_start[s]], row_start[base + cell_start[s + 1]]):
            is_held = successors[entry] < first.shape[1]
            if is_held and t + 1 < first[later, successors[entry]]:
                first[later, successors[entry]] = t + 1
                queue.append((t + 1, np.int64(successors[entry])))
    return first
