"""Newton's method on the equations of a small game, or of one stage.

Stages are coupled only through the values. So each stage's own unknowns are eliminated first, which
leaves (I - T) dV = b, where T is the derivative of the stages' values in the values that follow.
"""

from typing import NamedTuple

import numpy as np

from markovgames._numba import kernel_noalloc, subroutine
from markovgames.matrix_games.digits import UNDERFLOW
from markovgames.solvers.nash import elimination
from markovgames.solvers.nash.agents import AgentForm, onward_value, player_of, sizes
from markovgames.solvers.nash.equations import (
    PLAY,
    RESIDUAL,
    SCRATCH,
    WORK_PER_ACTION,
    System,
    linearise,
    list_lines,
    stage_block,
)
from markovgames.solvers.nash.scores import normalise

MOST_SETBACKS = 2
"""Newton's method is given up when more steps than this have not improved on the best point."""

POINT, TANGENT, TRIAL, STEP, VELOCITY = range(5)
"""The rows of `Dense.points`. Only a path uses the first two and the last."""


class Dense(NamedTuple):
    """Room for I - T as a full matrix, and for some points, each with one entry to spare."""

    matrix: np.ndarray
    swaps: np.ndarray
    points: np.ndarray


def dense_for(game: AgentForm) -> Dense:
    agents = game.agent_start[-1]
    points = np.zeros((VELOCITY + 1, game.slot_start[-1] + agents + 1))
    return Dense(np.empty(agents * (agents + 1)), np.empty(agents, np.int64), points)


@kernel_noalloc
def solve_stages(
    game: AgentForm, system: System, residual: np.ndarray, changes: np.ndarray, step: np.ndarray
) -> None:
    """Write the step that cancels `residual` in each stage, if later values move by `changes`.

    Empty `changes` stand for none.
    """
    slots = sizes(game)[0]
    own = system.vectors[SCRATCH]
    for stage in range(len(game.states)):
        state = game.states[stage]
        factors, size, swaps = stage_block(game, system, stage)
        first_agent = game.agent_start[stage]
        last_agent = game.agent_start[stage + 1]
        base = game.slot_start[first_agent]
        stage_slots = game.slot_start[last_agent] - base
        for k in range(size):
            own[k] = -residual[base + k] if k < stage_slots else 0.0
        for agent in range(first_agent, last_agent if len(changes) else 0):
            player = player_of(game, state, agent)
            lines, stride = list_lines(game, system, state, player)
            first = game.slot_start[agent]
            for slot in range(first, game.slot_start[agent + 1]):
                is_left_out = game.shock_scale == 0 and system.vectors[PLAY, slot] == 0
                for line in range(0 if is_left_out else lines):
                    cell = system.line_cells[line] + (slot - first) * stride
                    change = onward_value(game, cell, player, changes)
                    own[slot - base] -= system.line_probabilities[line] * change
                    system.work[0] += game.row_start[cell + 1] - game.row_start[cell]
        elimination.solve(factors, size, swaps, own)
        for k in range(stage_slots):
            step[base + k] = own[k]
        for agent in range(first_agent, last_agent):
            step[slots + agent] = own[stage_slots + agent - first_agent]
        system.work[0] += size * (size + WORK_PER_ACTION)


@subroutine
def add_coupling(
    game: AgentForm, system: System, stage: int, agent: int, row: np.ndarray, columns: np.ndarray
) -> int:
    """Write an agent's row of I - T into `row`, which is 0. List its `columns`, and count them."""
    state = game.states[stage]
    factors, size, swaps = stage_block(game, system, stage)
    base = game.slot_start[game.agent_start[stage]]
    weights = system.vectors[SCRATCH]
    elimination.inverse_row(
        factors, size, swaps, size - game.agent_start[stage + 1] + agent, weights
    )
    row[agent] = 1.0
    columns[0] = agent
    found = 1
    for other in range(game.agent_start[stage], game.agent_start[stage + 1]):
        player = player_of(game, state, other)
        layer = np.uint64(min(player, len(game.probabilities) - 1))
        lines, stride = list_lines(game, system, state, player)
        first = game.slot_start[other]
        for slot in range(first, game.slot_start[other + 1]):
            for line in range(lines if weights[slot - base] else 0):
                cell = system.line_cells[line] + (slot - first) * stride
                weight = weights[slot - base] * system.line_probabilities[line]
                weight *= game.discounts[player]
                for k in range(
                    np.uint64(game.row_start[cell]), np.uint64(game.row_start[cell + 1])
                ):
                    column = np.uint64(
                        game.agents[np.uint32(game.successors[k]), np.uint64(player)]
                    )
                    if row[column] == 0:
                        columns[found] = column
                        found += 1
                    # An entry that is listed never returns to 0, so it is listed only once.
                    total = row[column] + weight * game.probabilities[layer, k]
                    row[column] = total if total else UNDERFLOW
                system.work[0] += 2 * (game.row_start[cell + 1] - game.row_start[cell])
    system.work[0] += size * (size + WORK_PER_ACTION)
    return found


@subroutine
def factorise_coupling(game: AgentForm, system: System, dense: Dense) -> int:
    """Factorise I - T, and return the sign of its determinant."""
    if not len(game.successors):
        return 1
    agents = sizes(game)[1]
    for at in range(agents * agents):
        dense.matrix[at] = 0.0
    for stage in range(len(game.states)):
        for agent in range(game.agent_start[stage], game.agent_start[stage + 1]):
            add_coupling(game, system, stage, agent, dense.matrix[agent * agents :], dense.swaps)
    system.work[0] += agents**2 * (2 + agents // 12)
    return elimination.factorise(dense.matrix, agents, dense.swaps)


@subroutine
def write_step(
    game: AgentForm, system: System, dense: Dense, residual: np.ndarray, step: np.ndarray
) -> None:
    """Write the step that cancels `residual` in the whole game."""
    slots, agents = sizes(game)
    solve_stages(game, system, residual, step[:0], step)
    if len(game.successors):
        changes = dense.matrix[agents * agents :]
        for agent in range(agents):
            changes[agent] = step[slots + agent]
        elimination.solve(dense.matrix, agents, dense.swaps, changes)
        solve_stages(game, system, residual, changes, step)
        for agent in range(agents):
            step[slots + agent] = changes[agent]


@kernel_noalloc
def newton(game: AgentForm, system: System, dense: Dense, steps: int, held: int) -> bool:
    """Move the `TRIAL` point to an equilibrium, if so many steps reach one.

    No action joins the play in the first `held` steps, unless the others are in balance by then.
    """
    slots, agents = sizes(game)
    point = dense.points[TRIAL]
    step = dense.points[STEP]
    least = np.inf
    setbacks = 0
    for taken in range(steps + 1):
        normalise(game, 0.0, point)
        error, sign = linearise(game, system, point, 0.0, taken >= held)
        if error <= 1 and taken >= held:
            return True
        if error <= 1:
            held = 0
            least = np.inf
            continue
        setbacks += not error < least
        least = min(least, error)
        if taken == steps or setbacks > MOST_SETBACKS or not (sign and error < np.inf):
            break
        if not factorise_coupling(game, system, dense):
            break
        write_step(game, system, dense, system.vectors[RESIDUAL], step)
        for k in range(slots + agents):
            point[k] += step[k]
    return False
