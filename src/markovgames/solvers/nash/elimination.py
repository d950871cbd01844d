"""Gaussian elimination with row swaps, for square matrices that are stored row after row.

A library call would cost more than the smallest of these systems, and would not skip their zeros.
"""

import numpy as np
from numpy import uint64

from markovgames._numba import inline, subroutine


@subroutine
def factorise(matrix: np.ndarray, size: int, swaps: np.ndarray) -> int:
    """Overwrite the matrix with its factors L and U, and return the sign of its determinant."""
    sign = 1
    for column in range(size):
        best = column
        for row in range(column + 1, size):
            if abs(matrix[row * size + column]) > abs(matrix[best * size + column]):
                best = row
        swaps[column] = best
        pivot = matrix[best * size + column]
        if not abs(pivot) > 0:
            return 0
        if (pivot < 0) != (best != column):
            sign = -sign
        for k in range(size if best != column else 0):
            _swap(matrix, best * size + k, column * size + k)
        for row in range(column + 1, size):
            at = row * size + column
            if matrix[at]:
                factor = matrix[at] / pivot
                matrix[at] = factor
                target = matrix[at + 1 :]
                source = matrix[column * size + column + 1 :]
                for k in range(uint64(size - column - 1)):
                    target[k] -= factor * source[k]
    return sign


@subroutine
def solve(factors: np.ndarray, size: int, swaps: np.ndarray, vector: np.ndarray) -> None:
    """Overwrite b with the solution of A x = b."""
    for row in range(size):
        _swap(vector, row, swaps[row])
    for row in range(size):
        own = factors[row * size :]
        total = vector[row]
        for k in range(uint64(row)):
            total -= own[k] * vector[k]
        vector[row] = total
    for row in range(size - 1, -1, -1):
        own = factors[row * size :]
        total = vector[row]
        for k in range(uint64(row + 1), uint64(size)):
            total -= own[k] * vector[k]
        vector[row] = total / own[row]


@subroutine
def inverse_row(
    factors: np.ndarray, size: int, swaps: np.ndarray, wanted: int, out: np.ndarray
) -> None:
    """Write one row of the inverse of A."""
    for k in range(size):
        out[k] = k == wanted
    for row in range(wanted, size):
        out[row] /= factors[row * size + row]
        for k in range(row + 1, size):
            out[k] -= out[row] * factors[row * size + k]
    for row in range(size - 1, -1, -1):
        for k in range(row if out[row] else 0):
            out[k] -= out[row] * factors[row * size + k]
    for row in range(size - 1, -1, -1):
        _swap(out, row, swaps[row])


@inline
def _swap(array: np.ndarray, one: int, other: int) -> None:
    kept = array[one]
    array[one] = array[other]
    array[other] = kept
