"""The values of a discounted Markov chain, each accurate beside its own state's stakes.

A state's *stakes* are the size of its reward plus the mean size of the values that follow it. A
solve that is accurate only beside the largest value would let one doomed state swamp the others.
"""

from typing import Any

import numpy as np

from markovgames._numba import inline, kernel_fastmath
from markovgames.matrix_games.digits import UNDERFLOW
from markovgames.model.rows import Rows, matrix_of

DENSE_STATES = 50
"""Up to this many states, a dense solve is used, and not an iterative one. It is a judgement: the
dense solve takes cubic time, but has almost no fixed cost."""

ROUNDING = 2e-15
"""The share of a state's stakes that may be rounding error: about nine times float64's epsilon."""

PRECISION = 1e-11
"""The relative error allowed in a value that is small beside the largest. It is a hundred times
finer than the solvers' default precision."""


# The numbers from here to `_DIVERGED` are judgements. None decides how accurate the values are:
# the residual is checked after each correction, and a factorisation takes over if it stays large.

_REFINEMENTS = 8
"""How many corrections to try before the matrix is factorised."""

_SWAMPED = 1e-10
"""The share of a correction below which a value may be nothing but that correction's error."""

_KRYLOV_STEPS = 200
"""The most steps of BiCGSTAB in one correction."""

_ENTRIES_PER_CALL = 10_000_000
"""The work of one compiled call: little enough that Python soon gets to look for Ctrl-C."""

_BEST_SHRINK = 1e-13
"""No correction is asked to shrink the residual to less than this share, which floats allow."""

_BREAKDOWN = 1e-12
"""BiCGSTAB stops when a number that it must divide by is relatively as small as this."""

_DIVERGED = 1e30
"""BiCGSTAB stops when the squared residual, whose entries began at 1 or less, grows past this."""

_GOLDEN = 0.6180339887498949
"""The inverse of the golden ratio, whose multiples have evenly spread fractional parts."""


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

    Args:
        start: (S + 1,) where each state's row begins.
        successors: The state of each entry of P.
        probabilities: The probability of each entry of P.
        rewards: (S,).
        discount: A number below 1.
        guess: (S,) values to start from.
        slack: How much further each state's equation may be off, beyond rounding.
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

    moves = matrix_of(rows, len(rewards))
    matrix = sparse.eye_array(len(rewards)) - discount * moves
    return splu(matrix.tocsc(), diag_pivot_thresh=0).solve(rewards)


def _correction(rows: Rows, discount: float, residual: np.ndarray, shrink: float) -> np.ndarray:
    """An approximate solution for rewards `residual`, whose largest is 1 in size."""
    vectors = np.zeros((6, len(residual)))
    vectors[1] = vectors[2] = residual
    # An irregular shadow residual avoids the breakdowns that sparse rewards would cause.
    turns = np.arange(len(residual)) * _GOLDEN
    vectors[3] = residual + (turns - np.floor(turns))
    steps = min(_KRYLOV_STEPS, 1 + _ENTRIES_PER_CALL // (len(rows[1]) + len(residual)))
    for _ in range(_KRYLOV_STEPS // steps):
        if _bicgstab(rows, discount, vectors, steps, max(shrink, _BEST_SHRINK) ** 2):
            break
    return vectors[0]


@kernel_fastmath
def _apply(rows: Rows, discount: float, values: np.ndarray, out: np.ndarray) -> None:
    """Write `values - discount * P values` to `out`."""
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
    """Take some steps of BiCGSTAB (van der Vorst 1992). True once it converges or breaks down."""
    solution = vectors[0]
    residual = vectors[1]
    direction = vectors[2]
    shadow = vectors[3]
    moved = vectors[4]
    smoothed = vectors[5]
    for _ in range(steps):
        _apply(rows, discount, direction, moved)
        overlap = _dot(shadow, residual)
        slope = _dot(shadow, moved)
        if abs(slope) <= _BREAKDOWN * abs(overlap) or overlap == 0.0:
            return True
        _add(solution, overlap / slope, direction)
        _add(residual, -overlap / slope, moved)
        if not goal < _dot(residual, residual) < _DIVERGED:
            return True
        _apply(rows, discount, residual, smoothed)
        omega = _dot(smoothed, residual) / _dot(smoothed, smoothed)
        if abs(omega) < _BREAKDOWN:
            return True
        _add(solution, omega, residual)
        _add(residual, -omega, smoothed)
        beta = _dot(shadow, residual) / (slope * omega)
        for s in range(len(direction)):
            direction[s] = residual[s] + beta * (direction[s] - omega * moved[s])
    return False
