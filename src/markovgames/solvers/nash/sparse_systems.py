"""Solve the linear system of a Newton step in a large game."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, gcrotmk, splu

from markovgames.solvers.nash.effort import Effort

# These numbers are judgements, which only affect the time.

_KRYLOV_STEPS = 100
_KRYLOV_SHRINK = 1e-8
_LEAST_SHRINK = 1e-3
"""Two runs of so many steps aim to shrink the residual to the first share, and fail above this."""
_WORK_PER_KRYLOV_STEP = 100_000
_MOST_FILL_WORK = 1e9
"""A sparse factorisation is tried only if a banded one would take no more work than this."""


def solve_sparse(matrix: sparse.csr_array, target: np.ndarray, effort: Effort) -> np.ndarray:
    """Solve by Krylov steps, which are quick if play mixes, or else by factorising.

    The result is not finite if the matrix is singular. The matrix is overwritten.
    """
    size = np.abs(target).max()
    if not np.isfinite([size, matrix.data.sum()]).all():
        return np.full(len(target), np.nan)
    # The rows of a stage whose mixing only later values pin down are huge.
    scales = 1 / np.maximum.reduceat(np.abs(matrix.data), matrix.indptr[:-1])
    matrix.data *= np.repeat(scales, np.diff(matrix.indptr))
    target = scales * target / (size or 1)
    work = _WORK_PER_KRYLOV_STEP + matrix.nnz + _KRYLOV_STEPS * len(target) / 3

    def product(vector: np.ndarray) -> np.ndarray:
        effort.add(work)
        return matrix @ vector

    counted = LinearOperator(matrix.shape, product, dtype=float)
    changes, _ = gcrotmk(counted, target, rtol=_KRYLOV_SHRINK, m=_KRYLOV_STEPS, k=1, maxiter=2)
    is_rough = np.linalg.norm(matrix @ changes - target) > _LEAST_SHRINK * np.linalg.norm(target)
    if is_rough and (work := _banded_work(matrix)) <= _MOST_FILL_WORK:
        effort.add(work)
        try:
            factors = splu(matrix.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=1e-3)
        except RuntimeError:
            return np.full(len(target), np.nan)
        changes = factors.solve(target)
    return size * changes


def _banded_work(matrix: sparse.csr_array) -> float:
    """The work of factorising within the narrowest band that a quick reordering finds."""
    places = np.argsort(reverse_cuthill_mckee(matrix))
    rows, columns = matrix.tocoo().coords
    return float(len(places) * np.square(places[rows] - places[columns], dtype=float).mean())
