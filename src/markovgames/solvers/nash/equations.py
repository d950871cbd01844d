"""The equations of an equilibrium, and their derivatives within each stage.

A *point* holds each slot's score, and then each agent's value V. With Q(a) the mean payoff of
action a against the others' play p, the equations of an agent are

    Q(a) + bonus(a) + pull * stiffness * (anchor(a) / p(a) - 1) = V  for each action,
    the sum of p = 1.

The pull, which `path` explains, is 0 at an equilibrium. `scores.normalise` keeps the sums at 1.
"""

import math
from typing import NamedTuple

import numpy as np

from markovgames._numba import inline, kernel_noalloc, subroutine
from markovgames.model import limits
from markovgames.model.space import offsets
from markovgames.solvers.nash import agents as form
from markovgames.solvers.nash.agents import AgentForm, onward_value, player_of, sizes
from markovgames.solvers.nash.elimination import factorise
from markovgames.solvers.nash.scores import EXACT, LOGIT, bonus_of, kind_of, probability_of

NOISE = 32 * 2.0**-52
"""Payoffs that differ by less than this share of their size count as tied. It allows 32 rounding
errors, as a judgement."""

_INERTIA = 1e-8
"""A stage's derivatives are singular if one agent mixes alone, or if payoffs tie. So each action's
payoff is taken to fall with its own probability, by this share of the stakes. That changes the
steps, and not the solution. It is about the square root of the rounding error."""

_BARELY_PLAYED = 1e-30
"""The probability with which an action joins the exact equations."""

PLAY, SLOPE, ANCHOR, SIZE, RESIDUAL, DRIFT, STIFFNESS, SCRATCH = range(8)
"""The rows of `System.vectors`: the probabilities and the slopes of their logarithms; the anchor;
the size of the terms in each Q; how far each equation is off, and the slope of that in the log of
the pull; and each agent's stiffness."""

WORK_PER_ACTION = 20
"""Work is counted in entries of the table that are read, which take about a nanosecond each. This
is the fixed cost of an action, a line or a cell."""


class System(NamedTuple):
    """The equations at one point."""

    vectors: np.ndarray  # (8, slots + agents)
    factors: np.ndarray  # Each stage's derivatives, as `factorise` leaves them.
    factor_start: np.ndarray  # (stages + 1,)
    swaps: np.ndarray  # (slots + agents,)
    line_cells: np.ndarray  # See `list_lines`.
    line_probabilities: np.ndarray
    work: np.ndarray  # (1,): a running count


def system_for(game: AgentForm, most_cells: int, work: np.ndarray) -> System:
    unknowns = np.diff(game.slot_start[game.agent_start]) + np.diff(game.agent_start)
    limits.require_memory(8.0 * (unknowns**2.0).sum(), "The equations of a Nash equilibrium")
    factor_start = offsets(unknowns**2)
    return System(
        np.zeros((SCRATCH + 1, unknowns.sum())),
        np.empty(factor_start[-1]),
        factor_start,
        np.empty(unknowns.sum(), np.int64),
        np.empty(most_cells, np.int64),
        np.empty(most_cells),
        work,
    )


@inline
def stage_block(game: AgentForm, system: System, stage: int) -> tuple:
    """A stage's matrix, its size and its swaps. Its rows are the stage's slots, then its agents."""
    first_agent = game.agent_start[stage]
    last_agent = game.agent_start[stage + 1]
    first = game.slot_start[first_agent] + first_agent
    size = game.slot_start[last_agent] + last_agent - first
    return system.factors[system.factor_start[stage] :], size, system.swaps[first:]


@subroutine
def list_lines(game: AgentForm, system: System, state: int, player: int) -> tuple[int, int]:
    """List the joint actions that the others play, each as the cell of the player's first action.

    Returns their number, and how far apart the cells of the player's own actions lie.
    """
    cells = system.line_cells
    probabilities = system.line_probabilities
    cells[0] = game.cell_start[state]
    probabilities[0] = 1.0
    lines = stride = own_stride = 1
    for other in range(len(game.discounts) - 1, -1, -1):
        first = game.slot_start[game.agents[state, other]]
        count = game.slot_start[game.agents[state, other] + 1] - first
        if other == player:
            own_stride = stride
        else:
            played = 0
            for rank in range(count):
                played += system.vectors[PLAY, first + rank] > 0
            # Copies are made from the last back, since the first overwrites the original.
            copy = played
            for rank in range(count - 1, -1, -1):
                probability = system.vectors[PLAY, first + rank]
                if probability > 0:
                    copy -= 1
                    for line in range(lines):
                        cells[copy * lines + line] = cells[line] + rank * stride
                        probabilities[copy * lines + line] = probabilities[line] * probability
            lines *= played
        stride *= count
    return lines, own_stride


@subroutine
def _add_payoffs(
    game: AgentForm, system: System, stage: int, agent: int, values: np.ndarray
) -> None:
    """Write the agent's Q - V as its residuals, and add their derivatives in the others' scores."""
    state = game.states[stage]
    player = player_of(game, state, agent)
    matrix, size, _ = stage_block(game, system, stage)
    base = game.slot_start[game.agent_start[stage]]
    first = game.slot_start[agent]
    count = game.slot_start[agent + 1] - first
    vectors = system.vectors
    for slot in range(first, first + count):
        vectors[RESIDUAL, slot] = 0.0
        vectors[SIZE, slot] = abs(values[agent]) + game.scales[player, form.LEAST_STAKES]
    lines, stride = list_lines(game, system, state, player)
    for line in range(lines):
        probability = system.line_probabilities[line]
        for rank in range(count):
            cell = system.line_cells[line] + rank * stride
            reward = game.rewards[cell, player]
            onward = onward_value(game, cell, player, values)
            # Taking V off changes no step, and keeps the derivatives small beside the values.
            vectors[SCRATCH, rank] = probability * (reward + onward - values[agent])
            vectors[RESIDUAL, first + rank] += vectors[SCRATCH, rank]
            vectors[SIZE, first + rank] += probability * (abs(reward) + abs(onward))
            system.work[0] += game.row_start[cell + 1] - game.row_start[cell] + WORK_PER_ACTION
        rest = np.uint32(system.line_cells[line] - game.cell_start[state])
        for other in range(len(game.discounts) - 1, -1, -1):
            others_first = game.slot_start[game.agents[state, other]]
            actions = np.uint32(game.slot_start[game.agents[state, other] + 1] - others_first)
            slot = others_first + np.int64(rest % actions)
            rest = np.uint32(rest // actions)
            for rank in range(count if other != player else 0):
                at = (first + rank - base) * size + slot - base
                matrix[at] += vectors[SCRATCH, rank] * vectors[SLOPE, slot]


@subroutine
def _admit_better_action(game: AgentForm, system: System, agent: int, point: np.ndarray) -> bool:
    """Let the best action that is left out join the equations, if it beats all that are played."""
    vectors = system.vectors
    best = -1
    bar = -np.inf
    for slot in range(game.slot_start[agent], game.slot_start[agent + 1]):
        noise = NOISE * vectors[SIZE, slot]
        payoff = vectors[RESIDUAL, slot] + (noise if point[slot] else -noise)
        if payoff > bar:
            best = slot
            bar = payoff
    if best < 0 or point[best]:
        return False
    point[best] = _BARELY_PLAYED
    return True


@subroutine
def _add_own_terms(
    game: AgentForm, system: System, stage: int, agent: int, point: np.ndarray, pull: float
) -> float:
    """Complete the agent's rows. Returns its largest residual, as a multiple of rounding error."""
    matrix, size, _ = stage_block(game, system, stage)
    base = game.slot_start[game.agent_start[stage]]
    value = size - game.agent_start[stage + 1] + agent
    vectors = system.vectors
    kind = kind_of(game, agent, pull)
    most_stakes = game.scales[player_of(game, game.states[stage], agent), form.MOST_STAKES]
    stakes = 0.0
    for slot in range(game.slot_start[agent], game.slot_start[agent + 1]):
        stakes += vectors[PLAY, slot] * vectors[SIZE, slot]
    error = 0.0
    for slot in range(game.slot_start[agent], game.slot_start[agent + 1]):
        row = slot - base
        if kind == EXACT and not point[slot]:
            for column in range(size):
                matrix[row * size + column] = column == row
            vectors[RESIDUAL, slot] = 0.0
            continue
        bonus, slope = bonus_of(kind, point[slot])
        bonus *= game.shock_scale
        slope = -_INERTIA * min(stakes, most_stakes) if kind == EXACT else slope * game.shock_scale
        if pull:
            force = pull * vectors[STIFFNESS, agent]
            ratio = vectors[ANCHOR, slot] / vectors[PLAY, slot]
            vectors[DRIFT, slot] = force * (ratio - 1)
            bonus += vectors[DRIFT, slot]
            slope -= force * ratio * vectors[SLOPE, slot]
        matrix[row * size + row] += slope
        matrix[row * size + value] = -1.0
        # Two probit scores add up to 0, which stays well posed when one action is almost sure.
        matrix[value * size + row] = vectors[PLAY, slot] if kind == LOGIT else 1.0
        residual = vectors[RESIDUAL, slot] + bonus
        noise = NOISE * (vectors[SIZE, slot] + abs(bonus) + game.shock_scale)
        vectors[RESIDUAL, slot] = residual
        error = math.inf if math.isnan(residual) else max(error, abs(residual) / noise)
    return error


@kernel_noalloc
def linearise(
    game: AgentForm, system: System, point: np.ndarray, pull: float, may_grow: bool
) -> tuple[float, int]:
    """Fill `system` at a point. If exact play `may_grow`, better actions join it.

    Returns the largest residual, as a multiple of rounding error, and the sign of the product of
    the stages' determinants.
    """
    slots, agents = sizes(game)
    values = point[slots:]
    vectors = system.vectors
    for agent in range(agents):
        vectors[RESIDUAL, slots + agent] = vectors[DRIFT, slots + agent] = 0.0
    error = 0.0
    sign = 1
    for stage in range(len(game.states)):
        matrix, size, swaps = stage_block(game, system, stage)
        first = game.agent_start[stage]
        last = game.agent_start[stage + 1]
        has_grown = True
        while has_grown:
            for at in range(size * size):
                matrix[at] = 0.0
            for agent in range(first, last):
                kind = kind_of(game, agent, pull)
                for slot in range(game.slot_start[agent], game.slot_start[agent + 1]):
                    vectors[PLAY, slot], vectors[SLOPE, slot] = probability_of(kind, point[slot])
            has_grown = False
            for agent in range(first, last):
                _add_payoffs(game, system, stage, agent, values)
                if may_grow and kind_of(game, agent, pull) == EXACT:
                    has_grown |= _admit_better_action(game, system, agent, point)
        for agent in range(first, last):
            error = max(error, _add_own_terms(game, system, stage, agent, point, pull))
        sign *= factorise(matrix, size, swaps)
        system.work[0] += size * (2 * WORK_PER_ACTION + size * (3 + (size // 8 if pull else 0)))
    return error, sign
