"""The dual simplex in the numbers of `matrix_games.digits`, for programs with entries of any size.

`simplex.py` is quick because its tolerances assume entries near 1. This one has no absolute
tolerance. It remembers the largest term that went into each entry, and takes an entry for zero
once it is only noise beside that term.
"""

import numpy as np
from numba.extending import register_jitable

from markovgames.matrix_games.digits import Number, over, plus, times

_SPARE_PIVOTS = 50
_PIVOTS_PER_VARIABLE = 20
"""The simplex gives up after the first, plus the second for each row and column. It is a judgement:
twice the rate of `simplex.py`, since giving up here costs much more."""


@register_jitable
def minimise(tableau: np.ndarray, noise: Number, out: np.ndarray, prices: np.ndarray) -> bool:
    """Minimise `cost @ q` subject to `M @ q <= bound` and `q >= 0`, where no cost is negative.

    Args:
        tableau: `[[M, bound], [cost, 0]]`. It is overwritten.
        noise: The share of its terms below which a sum counts as zero.
        out: Gets `q`, scaled to add up to 1.
        prices: Gets the price of each constraint.

    Returns:
        Whether it came to an end. A pivot on noise may have spoilt the answer, so check it.
    """
    rows = tableau.shape[0] - 1
    columns = tableau.shape[1] - 1
    terms = np.abs(tableau.real)
    variable_in_row = ~np.arange(rows)  # ~i is the slack of row i.
    variable_in_column = np.arange(columns)
    for _ in range(_SPARE_PIVOTS + _PIVOTS_PER_VARIABLE * (rows + columns)):
        row = _leaving_row(tableau)
        if row < 0:
            prices[:] = 0.0
            for j, variable in enumerate(variable_in_column):
                if variable < 0:
                    prices[~variable] = max(float(tableau[rows, j].real), 0.0)
            return _read_solution(tableau, variable_in_row, out)
        column = _entering_column(tableau, row)
        if column < 0:
            return False
        _pivot(tableau, terms, row, column, noise)
        entering = variable_in_column[column]
        variable_in_column[column] = variable_in_row[row]
        variable_in_row[row] = entering
    return False


@register_jitable
def _leaving_row(tableau: np.ndarray) -> int:
    """The broken constraint that takes the longest step to mend, or -1 if all hold."""
    chosen = -1
    longest = tableau[0, 0].real * 0
    for i in range(len(tableau) - 1):
        if tableau[i, -1].real < 0:
            steepest = tableau[i, -1].real * 0
            for j in range(tableau.shape[1] - 1):
                steepest = min(steepest, tableau[i, j].real)
            if steepest == 0:
                return i
            step = tableau[i, -1].real / steepest
            if chosen < 0 or step > longest:
                chosen = i
                longest = step
    return chosen


@register_jitable
def _entering_column(tableau: np.ndarray, row: int) -> int:
    """The ratio test: the pivot that keeps every cost non-negative, the largest of ties, or -1."""
    chosen = -1
    least_ratio = tableau[0, 0]
    for j in range(tableau.shape[1] - 1):
        entry = tableau[row, j]
        if entry.real < 0:
            ratio = over(tableau[-1, j], -entry)
            excess = plus(ratio, -least_ratio).real
            is_best = chosen < 0 or excess < 0
            if is_best or (excess == 0 and entry.real < tableau[row, chosen].real):
                chosen = j
                least_ratio = ratio
    return chosen


@register_jitable
def _pivot(tableau: np.ndarray, terms: np.ndarray, row: int, column: int, noise: Number) -> None:
    """Exchange the variables of a row and a column."""
    one = over(noise, noise)
    zero = plus(one, -one)
    inverse = over(one, tableau[row, column])
    scale = abs(inverse.real)
    tableau[row, column] = one
    terms[row, column] = one.real
    for j in range(tableau.shape[1]):
        tableau[row, j] = times(tableau[row, j], inverse)
        terms[row, j] *= scale
    for i in range(len(tableau)):
        factor = -tableau[i, column]
        if i == row or factor.real == 0:
            continue
        tableau[i, column] = zero
        terms[i, column] *= scale
        for j in range(tableau.shape[1]):
            change = times(factor, tableau[row, j])
            entry = plus(tableau[i, j], change)
            terms[i, j] = max(terms[i, j], abs(change.real))
            is_noise = abs(entry.real) <= noise.real * terms[i, j]
            tableau[i, j] = zero if is_noise else entry
            terms[i, j] = zero.real if is_noise else terms[i, j]


@register_jitable
def _read_solution(tableau: np.ndarray, variable_in_row: np.ndarray, out: np.ndarray) -> bool:
    """Write the variables, scaled to add up to 1. False if they cannot be."""
    total = tableau[0, 0].real * 0
    for i, variable in enumerate(variable_in_row):
        if variable >= 0:
            total += tableau[i, -1].real
    if not total > 0:
        return False
    out[:] = 0.0
    for i, variable in enumerate(variable_in_row):
        if variable >= 0:
            out[variable] = float(tableau[i, -1].real / total)
    return True
