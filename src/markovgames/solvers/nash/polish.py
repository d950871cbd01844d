"""Newton's method on a whole game. From nearly the right play, it ends in a few steps."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, gcrotmk, splu

from markovgames._numba import kernel_noalloc
from markovgames.model.rows import Rows
from markovgames.solvers.nash.agents import AgentForm, Profile, sizes
from markovgames.solvers.nash.effort import Effort
from markovgames.solvers.nash.equations import PLAY, RESIDUAL, System, linearise
from markovgames.solvers.nash.newton import (
    TRIAL,
    Dense,
    add_coupling,
    dense_for,
    newton,
    solve_stages,
)
from markovgames.solvers.nash.scores import normalise, write_scores

# These numbers are judgements, which only affect the time.

DENSE_AGENTS = 150
"""With more agents than this, I - T is kept sparse."""
_KRYLOV_STEPS = 100
_KRYLOV_SHRINK = 1e-8
_LEAST_SHRINK = 1e-3
_WORK_PER_KRYLOV_STEP = 100_000
_MOST_FILL_WORK = 3e10
"""A sparse factorisation is tried only if a banded one would take no more work than this."""


class Polished(NamedTuple):
    """The end of Newton's method: an equilibrium, or the last point and what stopped it there."""

    profile: Profile
    is_equilibrium: bool
    objections: np.ndarray  # (stages,): by how much each stage's support was seen to be wrong


def polished(
    game: AgentForm, system: System, start: Profile, steps: int, effort: Effort
) -> Polished:
    """Take at most so many steps. In a large game, stop if any stage needs other actions."""
    objections = np.zeros(len(game.states))
    if len(start.values) <= DENSE_AGENTS:
        dense = dense_for(game)
        _write_point(game, start, dense.points[TRIAL])
        is_solved = newton(game, system, dense, steps)
        return Polished(solution_in(game, system, dense), is_solved, objections)
    slots = len(start.play)
    point, step = np.empty((2, slots + len(start.values)))
    _write_point(game, start, point)
    residual = system.vectors[RESIDUAL]
    latest = start
    for _ in range(steps + 1):
        normalise(game, 0.0, point)
        error, sign = linearise(game, system, point, 0.0)
        reached = Profile(system.vectors[PLAY, :slots].copy(), point[slots:].copy())
        if error <= 1:
            return Polished(reached, True, objections)
        if not (sign and error < np.inf):
            break
        if not game.shock_scale and ((reached.play > 0) != (latest.play > 0)).any():
            joined = (reached.play > 0) & (latest.play == 0)
            left = (reached.play == 0) & (latest.play > 0)
            gains = np.where(left, np.inf, joined * np.abs(residual[:slots]))
            objections = np.maximum.reduceat(gains, game.slot_start[game.agent_start[:-1]])
            break
        latest = reached
        solve_stages(game, system, residual, step[:0], step)
        changes = _value_changes(_coupling(game, system), step[slots:], effort)
        if changes is None:
            break
        solve_stages(game, system, residual, changes, step)
        step[slots:] = changes
        point += step
    return Polished(latest, False, objections)


def solution_in(game: AgentForm, system: System, dense: Dense) -> Profile:
    """The point at which `newton` or `follow` has just ended."""
    slots, agents = sizes(game)
    values = dense.points[TRIAL, slots : slots + agents]
    return Profile(system.vectors[PLAY, :slots].copy(), values.copy())


def _write_point(game: AgentForm, profile: Profile, point: np.ndarray) -> None:
    write_scores(game, profile.play, 0.0, point)
    point[len(profile.play) :][: len(profile.values)] = profile.values


def _coupling(game: AgentForm, system: System) -> sparse.csr_array:
    """I - T, at the point where `system` was filled."""
    agents = game.agent_start[-1]
    entries = np.diff(game.row_start[game.cell_start])[game.states]
    widths = np.minimum(1 + len(game.discounts) * entries, agents)
    room = widths @ np.diff(game.agent_start)  # Memory that is not written takes no space.
    rows = np.zeros(agents + 1, np.int64), np.empty(room, np.int64), np.empty(room)
    _write_coupling(game, system, rows, np.zeros(agents))
    used = rows[0][-1]
    return sparse.csr_array((rows[2][:used], rows[1][:used], rows[0]), shape=(agents, agents))


@kernel_noalloc
def _write_coupling(game: AgentForm, system: System, rows: Rows, row: np.ndarray) -> None:
    row_start, columns, entries = rows
    for stage in range(len(game.states)):
        for agent in range(game.agent_start[stage], game.agent_start[stage + 1]):
            first = row_start[agent]
            last = first + add_coupling(game, system, stage, agent, row, columns[first:])
            for k in range(first, last):
                entries[k] = row[columns[k]]
                row[columns[k]] = 0.0
            row_start[agent + 1] = last


def _value_changes(
    matrix: sparse.csr_array, target: np.ndarray, effort: Effort
) -> np.ndarray | None:
    """Solve a linear system: by Krylov steps, which are quick if play mixes, or by factorising."""
    size = np.abs(target).max()
    if not np.isfinite([size, matrix.data.sum()]).all():
        return None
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
        effort.add(min(work, work**0.85))
        try:
            changes = splu(
                matrix.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=1e-3
            ).solve(target)
        except RuntimeError:  # It is singular.
            return None
    return size * changes


def _banded_work(matrix: sparse.csr_array) -> float:
    """The work of factorising within the narrowest band that a quick reordering finds."""
    places = np.argsort(reverse_cuthill_mckee(matrix))
    rows, columns = matrix.tocoo().coords
    return float(len(places) * np.square(places[rows] - places[columns], dtype=float).mean())
