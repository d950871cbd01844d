"""The values of a discounted Markov chain, each accurate beside its own state's stakes.

A state's *stakes* are the size of its reward plus the mean size of the values that follow it. A
solve that is accurate only beside the largest value would let one doomed state swamp the others.
"""

from typing import Any

import numpy as np

from markovgames._numba import inline, kernel_fastmath
from markovgames.model.rows import Rows

DENSE_STATES = 50
"""Up to this many states, a dense solve beats an iterative one."""

ROUNDING = 2e-15
"""The share of a state's stakes that may be rounding error."""

PRECISION = 1e-11
"""The relative error allowed in a value that is small beside the largest."""

UNDERFLOW = 1e-300
"""Smaller numbers have too few digits to be compared."""

_REFINEMENTS = 8
_SWAMPED = 1e-10
"""The share of a correction below which a value may be nothing but that correction's error."""
_KRYLOV_STEPS = 200
_ENTRIES_PER_CALL = 10_000_000
"""Few enough that Python soon gets to look for Ctrl-C."""


def chain_values(
    start: np.ndarray,
    successors: np.ndarray,
    probabilities: np.ndarray,
    rewards: np.ndarray,
    discount: float,
    guess: np.ndarray | None = None,
    slack: float = 0.0,
) -> np.ndarray:
    """Solve V = rewards + discount * P V, with P in compressed rows.

    With `slack`, each state's equation may be off by that much more.
    """
    rows = start, successors, probabilities
    discount = float(discount)
    states = len(rewards)
    if not rewards.any():
        return np.zeros(states)
    if states <= DENSE_STATES:
        values = rewards.copy()
        _eliminate(rows, discount, np.zeros((states, states)), values)
        return values
    values = np.zeros(states) if guess is None else guess.copy()
    residual = np.empty(states)
    # Krylov steps are quick on chains that mix, which are the ones that a factorisation fills in.
    for _ in range(_REFINEMENTS):
        size, enough = _unsettled_residual(rows, discount, rewards, values, slack, residual)
        if size == 0:
            return values
        correction = size * _correction(rows, discount, residual / size, 0.5 * enough / size)
        values += correction
        # Starting these from zero leaves a true zero exact, which no correction could make it.
        values[np.abs(values) < _SWAMPED * np.abs(correction).max()] = 0
    return _factorised(rows, discount, rewards)


def allowed_residual(stakes: Any, largest: float, discount: float) -> Any:
    """How far from its equation a state's value may be, where the largest value has this size."""
    share = max(ROUNDING, PRECISION * (1 - discount))
    return np.minimum(ROUNDING * largest, share * stakes) + UNDERFLOW


_allowed_residual = inline(allowed_residual)


@kernel_fastmath
def state_stakes(
    rows: Rows, discount: float, rewards: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """Write each state's stakes."""
    start, successors, probabilities = rows
    for s in range(len(values)):
        onward = 0.0
        for k in range(np.uint64(start[s]), np.uint64(start[s + 1])):
            onward += probabilities[k] * abs(values[np.uint32(successors[k])])
        out[s] = abs(rewards[s]) + discount * onward


@kernel_fastmath
def _unsettled_residual(
    rows: Rows,
    discount: float,
    rewards: np.ndarray,
    values: np.ndarray,
    slack: float,
    out: np.ndarray,
) -> tuple[float, float]:
    """Write the residual, with zero where it is small enough.

    Returns its largest size, and the least size that would have been small enough in such a state.
    """
    start, successors, probabilities = rows
    largest = 0.0
    for s in range(len(values)):
        largest = max(largest, abs(values[s]), abs(rewards[s]))
    size = 0.0
    enough = slack + ROUNDING * largest
    for s in range(len(values)):
        mean = onward = 0.0
        for k in range(np.uint64(start[s]), np.uint64(start[s + 1])):
            term = probabilities[k] * values[np.uint32(successors[k])]
            mean += term
            onward += abs(term)
        residual = rewards[s] + discount * mean - values[s]
        allowed = slack + _allowed_residual(abs(rewards[s]) + onward, largest, discount)
        out[s] = residual if abs(residual) > allowed else 0.0
        size = max(size, abs(out[s]))
        enough = min(enough, allowed) if out[s] else enough
    return size, enough


@kernel_fastmath
def _eliminate(rows: Rows, discount: float, matrix: np.ndarray, values: np.ndarray) -> None:
    """Gaussian elimination, which turns the rewards in `values` into values.

    The diagonal dominates, so no rows need swapping. Without swaps, a state's equation is combined
    only with those of states that it can reach.
    """
    start, successors, probabilities = rows
    states = len(values)
    for s in range(states):
        matrix[s, s] = 1.0
        for k in range(start[s], start[s + 1]):
            matrix[s, successors[k]] -= discount * probabilities[k]
    for s in range(states):
        for row in range(s + 1, states):
            factor = matrix[row, s] / matrix[s, s]
            if factor:
                _add(matrix[row, s + 1 :], -factor, matrix[s, s + 1 :])
                values[row] -= factor * values[s]
    for s in range(states - 1, -1, -1):
        values[s] = (values[s] - _dot(matrix[s, s + 1 :], values[s + 1 :])) / matrix[s, s]


def _factorised(rows: Rows, discount: float, rewards: np.ndarray) -> np.ndarray:
    """Sparse elimination, with pivots on the diagonal as in `_eliminate`."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    moves = sparse.csr_array(rows[::-1], shape=(len(rewards), len(rewards)))
    matrix = sparse.eye_array(len(rewards)) - discount * moves
    return splu(matrix.tocsc(), diag_pivot_thresh=0).solve(rewards)


def _correction(rows: Rows, discount: float, residual: np.ndarray, shrink: float) -> np.ndarray:
    """An approximate solution for rewards `residual`, whose largest is 1 in size."""
    vectors = np.zeros((6, len(residual)))
    vectors[1] = vectors[2] = residual
    # An irregular shadow residual avoids the breakdowns that sparse rewards would cause.
    turns = np.arange(len(residual)) * 0.6180339887498949
    vectors[3] = residual + (turns - np.floor(turns))
    steps = min(_KRYLOV_STEPS, 1 + _ENTRIES_PER_CALL // (len(rows[1]) + len(residual)))
    for _ in range(_KRYLOV_STEPS // steps):
        if _bicgstab(rows, discount, vectors, steps, max(shrink, 1e-13) ** 2):
            break
    return vectors[0]


@kernel_fastmath
def _apply(rows: Rows, discount: float, values: np.ndarray, out: np.ndarray) -> None:
    """out = values - discount * P values"""
    start, successors, probabilities = rows
    for s in range(len(values)):
        mean = 0.0
        for k in range(np.uint64(start[s]), np.uint64(start[s + 1])):
            mean += probabilities[k] * values[np.uint32(successors[k])]
        out[s] = values[s] - discount * mean


@kernel_fastmath
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    product = 0.0
    for s in range(len(left)):
        product += left[s] * right[s]
    return product


@kernel_fastmath
def _add(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    for s in range(len(target)):
        target[s] += factor * source[s]


@kernel_fastmath
def _bicgstab(rows: Rows, discount: float, vectors: np.ndarray, steps: int, goal: float) -> bool:
    """Take some steps of van der Vorst's method. True once it has converged or broken down."""
    solution, residual, direction, shadow = vectors[0], vectors[1], vectors[2], vectors[3]
    moved, smoothed = vectors[4], vectors[5]
    for _ in range(steps):
        _apply(rows, discount, direction, moved)
        overlap, slope = _dot(shadow, residual), _dot(shadow, moved)
        if abs(slope) <= 1e-12 * abs(overlap) or overlap == 0.0:
            return True
        _add(solution, overlap / slope, direction)
        _add(residual, -overlap / slope, moved)
        if not goal < _dot(residual, residual) < 1e30:
            return True
        _apply(rows, discount, residual, smoothed)
        omega = _dot(smoothed, residual) / _dot(smoothed, smoothed)
        if abs(omega) < 1e-12:
            return True
        _add(solution, omega, residual)
        _add(residual, -omega, smoothed)
        beta = _dot(shadow, residual) / (slope * omega)
        for s in range(len(direction)):
            direction[s] = residual[s] + beta * (direction[s] - omega * moved[s])
    return False
