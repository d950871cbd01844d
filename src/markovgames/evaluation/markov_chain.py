"""The Markov chain that a rule makes of a table."""

import numpy as np

from markovgames._numba import inline, kernel
from markovgames.model.rows import Rows
from markovgames.model.space import Space
from markovgames.model.table import Table
from markovgames.policies.rules import Joint, Rule


def chain_of(space: Space, table: Table, rule: Rule) -> tuple[Rows, np.ndarray]:
    """The transitions between states, in compressed rows, and the (m, S) mean rewards."""
    return markov_chain(table, *played_cells(space, rule, 0, len(space.states)))


@kernel
def markov_chain(
    table: Table, start: np.ndarray, cells: np.ndarray, cell_probabilities: np.ndarray
) -> tuple[Rows, np.ndarray]:
    """The Markov chain, in compressed rows, and the (m, S) rewards of playing the listed cells."""
    states = len(start) - 1
    players = table.rewards.shape[1]
    size = 0
    for s in range(states):
        width = 0
        for k in range(start[s], start[s + 1]):
            cell = table.cell_start[s] + cells[k]
            width += table.row_start[cell + 1] - table.row_start[cell]
        size += min(width, states)
    row_start = np.zeros(states + 1, np.int64)
    rewards = np.zeros((players, states))
    successors = np.empty(size, np.int32)
    probabilities = np.zeros(size)
    place = np.full(states, -1)  # Where each successor was last listed, so that a row has it once.
    used = 0
    for s in range(states):
        for k in range(start[s], start[s + 1]):
            cell = table.cell_start[s] + cells[k]
            for i in range(players):
                rewards[i, s] += cell_probabilities[k] * table.rewards[cell, i]
            for entry in range(table.row_start[cell], table.row_start[cell + 1]):
                to = table.successors[entry]
                if place[to] < row_start[s]:
                    place[to] = used
                    successors[used] = to
                    used += 1
                probabilities[place[to]] += cell_probabilities[k] * table.probabilities[entry]
        row_start[s + 1] = used
    return (row_start, successors[:used], probabilities[:used]), rewards


def played_cells(space: Space, rule: Rule, first: int, last: int) -> Rows:
    """The cells that a rule plays in states `first` up to `last`, laid out as in a `Joint`."""
    if isinstance(rule, Joint):
        return rule.start[first : last + 1], rule.cells, rule.probabilities
    return list_cells(
        space.layout.slot_start, space.cell_start, rule.weights, rule.probabilities, first, last
    )


@kernel
def list_cells(
    slot_start: np.ndarray,
    cell_start: np.ndarray,
    weights: np.ndarray,
    probabilities: np.ndarray,
    first: int,
    last: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A mixture's states `first` to `last` as lists of cells, like a `Joint`."""
    players = (len(slot_start) - 1) // (len(cell_start) - 1)
    size = cell_start[last] - cell_start[first]
    start = np.zeros(last - first + 1, np.int64)
    cells = np.empty(size, np.int64)
    cell_probabilities = np.empty(size)
    scratch = np.empty((2, size))
    for s in range(first, last):
        count = cell_start[s + 1] - cell_start[s]
        total = scratch[0, :count]
        product = scratch[1, :count]
        total[:] = 0.0
        for component in range(len(weights)):
            product[0] = weights[component, s]
            filled = 1
            for i in range(players - 1, -1, -1):
                at = s * players + i
                own = probabilities[component, slot_start[at] : slot_start[at + 1]]
                multiply_out(product, filled, own)
                filled *= len(own)
            for cell in range(count):
                total[cell] += product[cell]
        used = start[s - first]
        for cell in range(count):
            cells[used] = cell
            cell_probabilities[used] = total[cell]
            used += total[cell] > 0
        start[s - first + 1] = used
    return start, cells[: start[-1]], cell_probabilities[: start[-1]]


@inline
def multiply_out(product: np.ndarray, filled: int, probabilities: np.ndarray) -> None:
    """Multiply the first `filled` entries by one more player's strategy, as the slowest axis."""
    for a in range(len(probabilities) - 1, 0, -1):
        block = product[a * filled : (a + 1) * filled]
        probability = probabilities[a]
        for cell in range(filled):
            block[cell] = probability * product[cell]
    probability = probabilities[0]
    for cell in range(filled):
        product[cell] *= probability
