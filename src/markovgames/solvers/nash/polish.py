"""Newton's method on a whole game. From nearly the right play, it ends in a few steps."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from markovgames._numba import kernel_noalloc
from markovgames.model.rows import Rows
from markovgames.solvers.nash.agents import AgentForm, Profile, largest_by_stage, sizes
from markovgames.solvers.nash.effort import Effort
from markovgames.solvers.nash.equations import PLAY, RESIDUAL, SIZE, System, linearise
from markovgames.solvers.nash.newton import (
    TRIAL,
    Dense,
    add_coupling,
    dense_for,
    newton,
    solve_stages,
)
from markovgames.solvers.nash.scores import normalise, write_scores
from markovgames.solvers.nash.sparse_systems import solve_sparse

# These numbers are judgements, which only affect the time.

DENSE_AGENTS = 150
"""With more agents than this, I - T is kept sparse."""
_BACKTRACK = 0.3
_MOST_BACKTRACKS = 4
"""With shocks, a step that makes things worse is cut to this share, at most so many times."""
_STRAIN = 1e-11
"""A smaller share of an equation's terms may be the error of values that were solved for."""


class Polished(NamedTuple):
    """Where Newton's method ended. A small game's `objections` and `strains` are 0."""

    profile: Profile
    is_equilibrium: bool
    objections: np.ndarray  # (stages,): by how much each was seen to play the wrong actions
    strains: np.ndarray  # (stages,): how far each one's equations were off at the start


def polished(
    game: AgentForm, system: System, start: Profile, steps: int, effort: Effort, held: int = 0
) -> Polished:
    """Take at most so many steps. In a large game, stop if any stage needs other actions.

    `held` is as for `newton`.
    """
    objections, strains = np.zeros((2, len(game.states)))
    if len(start.values) <= DENSE_AGENTS:
        dense = dense_for(game)
        _write_point(game, start, dense.points[TRIAL])
        is_solved = newton(game, system, dense, steps, held)
        return Polished(solution_in(game, system, dense), is_solved, objections, strains)
    slots = len(start.play)
    point = np.empty(slots + len(start.values))
    _write_point(game, start, point)
    latest = start
    step = np.zeros(len(point))
    least_miss = np.inf
    setbacks = 0
    for taken in range(steps + 1):
        trial = point + step
        normalise(game, 0.0, trial)
        error, sign = linearise(game, system, trial, 0.0, taken >= held)
        reached = Profile(system.vectors[PLAY, :slots].copy(), trial[slots:].copy())
        if error <= 1 and taken >= held:
            return Polished(reached, True, objections, strains)
        if error <= 1:
            held = 0
            continue
        if error == np.inf or not sign:
            break
        misses = np.abs(system.vectors[RESIDUAL, :slots]) / system.vectors[SIZE, :slots]
        if not taken:
            strains = largest_by_stage(game, misses * (misses > _STRAIN))
        has_changed = (reached.play > 0) != (latest.play > 0)
        if has_changed.any() and not game.shock_scale:
            gains = np.where(reached.play > 0, misses, 1.0)
            objections = largest_by_stage(game, gains * has_changed)
            break
        if game.shock_scale and misses @ misses >= least_miss:  # Smooth play overshoots easily.
            setbacks += 1
            step *= _BACKTRACK
        else:
            point, latest, least_miss = trial, reached, misses @ misses
            step = _step(game, system, effort) if taken < steps else step
        if setbacks > _MOST_BACKTRACKS or not np.isfinite(step).all():
            break
    return Polished(latest, False, objections, strains)


def _step(game: AgentForm, system: System, effort: Effort) -> np.ndarray:
    """As `newton.write_step`, with a sparse I - T. It is not finite if that is singular."""
    slots = game.slot_start[-1]
    residual = system.vectors[RESIDUAL]
    step = np.empty(len(residual))
    solve_stages(game, system, residual, step[:0], step)
    changes = solve_sparse(_coupling(game, system), step[slots:], effort)
    solve_stages(game, system, residual, changes, step)
    step[slots:] = changes
    return step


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
