"""The values of a discounted Markov chain."""

import numpy as np

from markovgames._jit import fast
from markovgames.model.table import Rows

DENSE_STATES = 50
"""Up to this many states, a dense solve beats an iterative one."""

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
) -> np.ndarray:
    """Solve V = rewards + discount * P V, with P in compressed rows, to near machine precision."""
    states, scale = len(rewards), np.abs(rewards).max()
    if scale == 0:
        return np.zeros(states)
    if states <= DENSE_STATES:
        flat = np.repeat(np.arange(states) * states, np.diff(start)) + successors
        moves = np.bincount(flat, probabilities, states * states).reshape(states, states)
        return np.linalg.solve(np.eye(states) - discount * moves, rewards)
    rows, target = (start, successors, probabilities), rewards / scale
    values, residual = np.zeros(states) if guess is None else guess / scale, np.empty(states)
    # Krylov steps are quick on chains that mix, which are the ones that a factorisation fills in.
    for _ in range(6):
        _apply(rows, float(discount), values, residual)
        residual = target - residual
        size, enough = np.abs(residual).max(), 1e-15 * max(1, np.abs(values).max())
        if size <= 2 * enough:
            return values * scale
        values += size * _correction(rows, float(discount), residual / size, enough / size)
    return _factorised(rows, discount, target) * scale


def _factorised(rows: Rows, discount: float, rewards: np.ndarray) -> np.ndarray:
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    moves = sparse.csr_array(rows[::-1], shape=(len(rewards), len(rewards)))
    return spsolve((sparse.eye_array(len(rewards)) - discount * moves).tocsc(), rewards)


def _correction(rows: Rows, discount: float, residual: np.ndarray, shrink: float) -> np.ndarray:
    """An approximate solution for rewards `residual`, whose largest is 1 in size."""
    vectors = np.zeros((6, len(residual)))
    vectors[1] = vectors[2] = residual
    # An irregular shadow residual avoids the breakdowns that sparse rewards would cause.
    vectors[3] = residual + np.arange(len(residual)) * 0.6180339887498949 % 1
    steps = min(_KRYLOV_STEPS, 1 + _ENTRIES_PER_CALL // (len(rows[1]) + len(residual)))
    for _ in range(_KRYLOV_STEPS // steps):
        if _bicgstab(rows, discount, vectors, steps, max(shrink, 1e-13) ** 2):
            break
    return vectors[0]


@fast
def _apply(rows: Rows, discount: float, values: np.ndarray, out: np.ndarray) -> None:
    """out = values - discount * P values"""
    start, successors, probabilities = rows
    for s in range(len(values)):
        mean = 0.0
        for k in range(np.uint64(start[s]), np.uint64(start[s + 1])):
            mean += probabilities[k] * values[np.uint32(successors[k])]
        out[s] = values[s] - discount * mean


@fast
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    product = 0.0
    for s in range(len(left)):
        product += left[s] * right[s]
    return product


@fast
def _add(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    for s in range(len(target)):
        target[s] += factor * source[s]


@fast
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
