"""Pure equilibria of a stage: test the one that is played, or find the best."""

import numpy as np

from markovgames._numba import subroutine
from markovgames.solvers.nash import agents as form
from markovgames.solvers.nash.agents import AgentForm, Profile, onward_value, sizes
from markovgames.solvers.nash.equations import NOISE, WORK_PER_ACTION


@subroutine
def keeps_pure_play(
    game: AgentForm, stage: int, profile: Profile, onward: np.ndarray, work: np.ndarray
) -> bool:
    """Whether play is pure and still an equilibrium. That needs only one line for each player."""
    state = game.states[stage]
    cell = actions = form.variable(0)
    for player in range(len(game.discounts)):
        first = game.slot_start[game.agents[state, player]]
        count = game.slot_start[game.agents[state, player] + 1] - first
        rank = 0
        while rank < count and profile.play[first + rank] == 0:
            rank += 1
        if rank == count or profile.play[first + rank] != 1 or game.shock_scale:
            return False
        cell = cell * count + rank
        actions += count
    row = game.cell_start[state] + cell
    work[0] += actions * (game.row_start[row + 1] - game.row_start[row] + WORK_PER_ACTION // 2)
    return _is_stable(game, state, cell, onward, profile.values)


@subroutine
def _is_stable(
    game: AgentForm, state: int, cell: int, onward: np.ndarray, values: np.ndarray
) -> bool:
    """Whether nobody gains by leaving one of the state's cells. If so, `values` get its payoffs."""
    played = game.cell_start[state] + cell
    stride = 1
    for player in range(len(game.discounts) - 1, -1, -1):
        agent = game.agents[state, player]
        count = game.slot_start[agent + 1] - game.slot_start[agent]
        reward = game.rewards[played, player]
        later = onward_value(game, played, player, onward)
        size = abs(reward) + abs(later) + game.scales[player, form.LEAST_STAKES]
        first = played - cell // stride % count * stride
        for rank in range(count):
            other = first + rank * stride
            if other != played:
                payoff = game.rewards[other, player] + onward_value(game, other, player, onward)
                if payoff > reward + later + NOISE * size:
                    return False
        values[agent] = reward + later
        stride *= count
    return True


@subroutine
def best_pure_cell(game: AgentForm, play: np.ndarray, values: np.ndarray) -> int:
    """A one-shot game's pure equilibrium that is nearest `play`, and then pays best; or -1.

    `values` is scratch.
    """
    best = -1
    best_overlap = best_welfare = -1.0
    for cell in range(game.cell_start[1]):
        if not _is_stable(game, form.variable(0), cell, values, values):
            continue
        overlap = welfare = 0.0
        for player in range(len(game.discounts)):
            overlap += play[game.slot_start[game.agents[0, player]] + _rank_in(game, cell, player)]
            welfare += game.rewards[cell, player] / game.scales[player, form.UNIT]
        is_better = overlap > best_overlap or (overlap == best_overlap and welfare > best_welfare)
        # The last test reads the whole stage, so it is spared for the many cells that may tie.
        if is_better and _is_admissible(game, cell):
            best = cell
            best_overlap = overlap
            best_welfare = welfare
    return best


@subroutine
def _is_admissible(game: AgentForm, cell: int) -> bool:
    """Whether players who are one agent take one action, and no action is weakly dominated."""
    for player in range(len(game.discounts)):
        twin = form.player_of(game, form.variable(0), game.agents[0, player])
        if _rank_in(game, cell, twin) != _rank_in(game, cell, player):
            return False
    stride = form.variable(1)
    for player in range(len(game.discounts) - 1, -1, -1):
        agent = game.agents[0, player]
        count = game.slot_start[agent + 1] - game.slot_start[agent]
        if _is_dominated(game, cell, player, stride, count):
            return False
        stride *= count
    return True


@subroutine
def _is_dominated(game: AgentForm, cell: int, player: int, stride: int, count: int) -> bool:
    """Whether another action ties in this cell, is never worse, and is sometimes better.

    A penalty that all pay if any takes a banned action makes such a cell stable.
    """
    rank = cell // stride % count
    for other in range(count):
        shift = (other - rank) * stride
        is_better = False
        line = cell
        # The first pass looks at the cell itself, which rules out nearly every action.
        for k in range(-1, game.cell_start[1] // count if shift else -1):
            if k >= 0:
                line = (k // stride * count + rank) * stride + k % stride
            own = game.rewards[line, player]
            gain = game.rewards[line + shift, player] - own
            is_better |= gain > NOISE * abs(own)
            if gain < -NOISE * abs(own):
                is_better = False
                break
        if is_better:
            return True
    return False


@subroutine
def _rank_in(game: AgentForm, cell: int, player: int) -> int:
    rank = 0
    for other in range(len(game.discounts) - 1, player - 1, -1):
        agent = game.agents[0, other]
        cell, rank = divmod(cell, game.slot_start[agent + 1] - game.slot_start[agent])
    return rank


@subroutine
def write_pure_play(game: AgentForm, cell: int, play: np.ndarray, values: np.ndarray) -> None:
    for slot in range(sizes(game)[0]):
        play[slot] = 0.0
    for player in range(len(game.discounts)):
        agent = game.agents[0, player]
        play[game.slot_start[agent] + _rank_in(game, cell, player)] = 1.0
        values[agent] = game.rewards[cell, player]
