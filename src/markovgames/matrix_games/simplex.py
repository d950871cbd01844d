"""A dense dual simplex: minimise `cost @ q` subject to `M @ q <= bound` and `q >= 0`.

No cost is negative, so the origin is dual feasible and there is no first phase. The tableau is
condensed (one column per non-basic variable). Row `i` starts at `i * padded(columns)`, its padding
is zero, and the costs follow the last constraint.

The tolerances are judgements for entries near 1. Callers check every answer, and solve again in
more digits if it is not accurate.
"""

from typing import NamedTuple

import numpy as np

from markovgames._numba import inline, kernel
from markovgames._numba.vectors import (
    VECTOR_WIDTH,
    add,
    divide,
    find,
    greater,
    least,
    lesser,
    load,
    multiply,
    padded,
    replaced,
    spread,
    store,
    total,
    where_at_most,
)

FEASIBLE = 1e-13
"""A constraint broken by less than this holds. Callers scale their entries to about 1."""

_NEARLY_FEASIBLE = 100 * FEASIBLE
"""The same for a constraint that no pivot can mend."""

_COST_SLACK = 1e-13
"""How far the ratio test may push a cost below zero to get a larger pivot."""

LEAST_PIVOT = 1e-12
"""A smaller entry may be only rounding error, so nothing is divided by it."""

_ROUNDING = 1e-15
"""A few rounding errors of a number near 1."""

_SPARE_PIVOTS = 50
_PIVOTS_PER_VARIABLE = 10
"""The simplex counts as stalled after the first, plus the second for each row and column."""


class Workspace(NamedTuple):
    """Scratch memory for one thread, so that the solvers allocate nothing."""

    matrix: np.ndarray  # For the caller's use. Pivots leave it alone.
    tableau: np.ndarray
    bound: np.ndarray
    length: np.ndarray  # One plus the sum of the squares in each row.
    basic: np.ndarray  # The variable in each row: j for q[j], and ~i for the slack of row i.
    free: np.ndarray  # The variable in each column, coded likewise.
    kept: np.ndarray  # For the caller's use: one integer per column.


@kernel
def _aligned(count: int) -> np.ndarray:
    """Floats that start on a cache line, so that no vector load straddles two."""
    spare = np.empty(count + VECTOR_WIDTH)
    return spare[-np.int64(spare.ctypes.data >> 3) % VECTOR_WIDTH :]


@kernel
def workspace(rows: int, columns: int, entries: int) -> Workspace:
    """Room for programs with at most so many rows, columns and `tableau_entries`."""
    return Workspace(
        _aligned(entries),
        _aligned(entries),
        np.empty(rows + 1),
        np.empty(rows + 1),
        np.empty(rows, np.int64),
        np.empty(columns, np.int64),
        np.empty(columns, np.int64),
    )


@inline
def tableau_entries(rows: int, columns: int) -> int:
    """The floats that a program takes, with its costs and padding."""
    return (rows + 1) * padded(columns)


@inline
def row_times(matrix: np.ndarray, start: int, other: np.ndarray, at: int, width: int) -> float:
    """The dot product of two padded rows."""
    sums = spread(0.0)
    for j in range(0, width, VECTOR_WIDTH):
        sums = add(sums, multiply(load(matrix, start + j), load(other, at + j)))
    return total(sums)


@inline
def pivot(work: Workspace, rows: int, width: int, row: int, column: int) -> None:
    """Exchange the variables of a row and a column."""
    tableau = work.tableau
    bound = work.bound
    source = row * width
    inverse = 1.0 / tableau[np.uint64(source + column)]
    step = bound[np.uint64(row)] * inverse
    squares = spread(0.0)
    for j in range(0, width, VECTOR_WIDTH):
        scaled = multiply(replaced(load(tableau, source + j), column - j, 1.0), spread(inverse))
        store(tableau, source + j, scaled)
        squares = add(squares, multiply(scaled, scaled))
    bound[np.uint64(row)] = step
    work.length[np.uint64(row)] = 1.0 + total(squares)
    for i in range(rows + 1):
        target = i * width
        factor = -tableau[np.uint64(target + column)]
        if i == row or factor == 0.0:
            continue
        squares = spread(0.0)
        for j in range(0, width, VECTOR_WIDTH):
            old = replaced(load(tableau, target + j), column - j, 0.0)
            new = add(old, multiply(spread(factor), load(tableau, source + j)))
            store(tableau, target + j, new)
            squares = add(squares, multiply(new, new))
        bound[i] += factor * step
        work.length[i] = 1.0 + total(squares)
    work.basic[row], work.free[column] = work.free[column], work.basic[row]


@inline
def _steepest_row(work: Workspace, rows: int) -> int:
    """The constraint whose half-space is farthest away, or -1 if all hold."""
    chosen = -1
    farthest = 0.0
    for i in range(rows):
        excess = min(work.bound[i] + FEASIBLE, 0.0)
        distance = excess * excess / work.length[i]
        chosen = i if distance > farthest else chosen
        farthest = max(farthest, distance)
    return chosen


@inline
def _entering_column(tableau: np.ndarray, rows: int, width: int, row: int) -> int:
    """Harris's ratio test: the largest pivot that keeps every cost nearly non-negative, or -1."""
    source = row * width
    costs = rows * width
    rates = spread(0.0)
    for j in range(0, width, VECTOR_WIDTH):
        room = add(greater(load(tableau, costs + j), spread(0.0)), spread(_COST_SLACK))
        rates = lesser(rates, divide(load(tableau, source + j), room))
    rate = least(rates) * (1.0 - _ROUNDING)  # Rounding must not rule out the column that set it.
    chosen = -1
    largest = -LEAST_PIVOT
    for j in range(0, width, VECTOR_WIDTH):
        entries = load(tableau, source + j)
        entries = where_at_most(entries, multiply(spread(rate), load(tableau, costs + j)), entries)
        entry = least(entries)
        chosen = j + find(entries, entry) if entry < largest else chosen
        largest = min(largest, entry)
    return chosen


@inline
def start_at_origin(work: Workspace, rows: int, columns: int) -> None:
    """Begin on the program that the tableau and the bounds hold."""
    width = padded(columns)
    for i in range(rows):
        _label_row(work, i, width)
    for j in range(columns):
        work.free[j] = j


@inline
def _label_row(work: Workspace, row: int, width: int) -> None:
    """Make a new row's slack its basic variable, and note the row's length."""
    work.basic[row] = ~row
    work.length[row] = 1.0 + row_times(work.tableau, row * width, work.tableau, row * width, width)


@inline
def add_constraint(
    work: Workspace, rows: int, columns: int, entries: np.ndarray, bound: float
) -> None:
    """Add `entries @ q <= bound` as one more row, in terms of the variables that are now free."""
    tableau = work.tableau
    width = padded(columns)
    target = rows * width
    for j in range(target, target + width, VECTOR_WIDTH):
        store(tableau, j + width, load(tableau, j))
    for j in range(columns):
        variable = work.free[j]
        tableau[np.uint64(target + j)] = entries[np.uint64(variable)] if variable >= 0 else 0.0
    for i in range(rows):
        factor = -entries[work.basic[i]] if work.basic[i] >= 0 else 0.0
        if factor != 0.0:
            bound += factor * work.bound[i]
            for j in range(0, width, VECTOR_WIDTH):
                change = multiply(spread(factor), load(tableau, i * width + j))
                store(tableau, target + j, add(load(tableau, target + j), change))
    work.bound[rows + 1] = work.bound[rows]
    work.bound[rows] = bound
    _label_row(work, rows, width)


@inline
def optimise(work: Workspace, rows: int, columns: int) -> bool:
    """Pivot on to an optimum. False if it stalls or meets only tiny pivots."""
    width = padded(columns)
    for _ in range(_SPARE_PIVOTS + _PIVOTS_PER_VARIABLE * (rows + columns)):
        row = _steepest_row(work, rows)
        if row < 0:
            return True
        column = _entering_column(work.tableau, rows, width, row)
        if column < 0:
            return work.bound[row] > -_NEARLY_FEASIBLE
        cost = np.uint64(rows * width + column)
        if work.tableau[cost] < 0.0:
            work.tableau[cost] = 0.0
        pivot(work, rows, width, row, column)
    return False


@inline
def _read_distribution(
    variables: np.ndarray, flip: int, amounts: np.ndarray, out: np.ndarray
) -> bool:
    """`flip` is 0 to read the program's own variables, and -1 to read the slacks."""
    for j in range(len(out)):
        out[j] = 0.0
    mass = 0.0
    for k in range(len(variables)):
        variable = variables[k] ^ flip
        if variable >= 0 and amounts[k] > _ROUNDING:
            out[variable] = amounts[k]
            mass += amounts[k]
    if not 0.0 < mass < np.inf:
        return False
    for j in range(len(out)):
        out[j] /= mass
    return True


@inline
def read_primal(work: Workspace, rows: int, out: np.ndarray) -> bool:
    """Write the variables, scaled to add up to 1. False if they cannot be."""
    return _read_distribution(work.basic[:rows], 0, work.bound[:], out)


@inline
def read_dual(work: Workspace, rows: int, columns: int, out: np.ndarray) -> bool:
    """Write the prices of the constraints, scaled to add up to 1. False if they cannot be."""
    costs = work.tableau[rows * padded(columns) :]
    return _read_distribution(work.free[:columns], -1, costs, out)
