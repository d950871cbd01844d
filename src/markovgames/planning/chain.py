"""The values of a discounted Markov chain."""

import numpy as np

DENSE_STATES = 150
"""Up to this many states, a dense solve beats an iterative one."""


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
    from scipy import sparse
    from scipy.sparse.linalg import bicgstab, spsolve

    moves = sparse.csr_array((probabilities, successors, start), shape=(states, states))
    system, target = sparse.eye_array(states, format="csr") - discount * moves, rewards / scale
    values = np.zeros(states) if guess is None else guess / scale
    # Krylov steps are quick on chains that mix, which are the ones that a factorisation fills in.
    for _ in range(4):
        residual = target - system @ values
        size = np.abs(residual).max()
        if size <= 4e-15 * max(1, np.abs(values).max()):
            return values * scale
        with np.errstate(all="ignore"):
            values = values + size * bicgstab(system, residual / size, rtol=1e-9, maxiter=150)[0]
    return spsolve(system.tocsc(), target) * scale
