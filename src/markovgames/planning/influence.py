"""How much an error in each cell of an estimate would add to the gap of its equilibrium.

A player's gain comes from the states that it can steer play to, the actions there that may still
be best, and the others' likely actions. A pass from the back finds which actions may be best; a
pass from the front follows each player as it tries them.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from markovgames._numba import kernel
from markovgames.estimation.estimate import Estimate
from markovgames.evaluation.markov_chain import multiply_out, played_cells
from markovgames.evaluation.values import values_and_replies
from markovgames.model.table import Table
from markovgames.planning.noise import onward_variances, scaled_payoffs
from markovgames.planning.plan import Plan
from markovgames.planning.stakes import Stakes, stakes_of

# No recorded measurement sets these numbers. benchmarks/calls.py shows what a change does.

UNSEEN_WEIGHT = 0.2
"""Each cell's variance allows for an outcome that was never seen, weighted as so many calls."""
PLAUSIBLE_SHORTFALL = 0.15
"""An action is half plausible when its squared shortfall is this share of its variance."""
LATER_ERROR_WEIGHT = 0.5
"""The weight on the next states' squared error, beside the variance of an action's own calls."""
ENDLESS_BACKUPS = 6
"""Under one stationary rule, errors are carried back over at most this many steps."""
STANDARD_ERRORS = 1.5
"""The standard errors that a CCE must have to spare."""
WIDEST_MARGIN = 0.9
"""The largest error margin, as a share of a state's range of payoffs."""
DRIFT = 0.3
"""The weight on the others' plausible actions, beside those that they play now."""
KEPT_CELLS = 1 << 20
"""Steps are kept from the backward pass for the forward one, up to about 25 MB of cells."""


class _Step(NamedTuple):
    """One step of the plan. Values are in units of each player's stakes."""

    table: Table
    slot_start: np.ndarray
    start: np.ndarray  # the rule, as a list of cells
    cells: np.ndarray
    probabilities: np.ndarray
    calls: np.ndarray  # (cells,)
    variances: np.ndarray  # (cells,): of one call, with room for an outcome that was never seen
    unseen: float  # the weighted square of how far off an outcome that was never seen could be
    discount: float


@kernel
def _others(step: _Step, s: int, stride: int, count: int, out: np.ndarray) -> None:
    """Fill `out` with the probability of each joint action of all players but one.

    That player has `count` actions, whose cells lie `stride` apart.
    """
    out[:] = 0.0
    for entry in range(step.start[s], step.start[s + 1]):
        cell = step.cells[entry]
        out[cell // (stride * count) * stride + cell % stride] += step.probabilities[entry]


@kernel
def _look_back(
    step: _Step,
    payoffs: np.ndarray,
    scales: np.ndarray,
    later_errors: np.ndarray,
    plausible: np.ndarray,
    most_cells: int,
) -> np.ndarray:
    """Fill `plausible` (slots,), from 0 to 1, and return the error (S,) of each state's value."""
    table = step.table
    players = len(scales)
    errors = np.zeros(len(later_errors))
    others = np.empty(most_cells)
    # For each action: the variance of its payoff, and the mean error of the states it leads to.
    variances = np.zeros(most_cells)
    inherited = np.zeros(most_cells)
    for s in range(len(errors)):
        base = table.cell_start[s]
        size = table.cell_start[s + 1] - table.cell_start[s]
        if step.calls[base] == 0:
            errors[s] = np.sqrt(step.unseen)
            continue
        stride = size
        for i in range(players):
            slot = step.slot_start[s * players + i]
            count = step.slot_start[s * players + i + 1] - slot
            stride //= count
            _others(step, s, stride, count, others[: size // count])
            variances[:count] = 0.0
            inherited[:count] = 0.0
            for line in range(size // count):
                for a in range(count if others[line] > 0 else 0):
                    cell = base + (line // stride * count + a) * stride + line % stride
                    variances[a] += others[line] ** 2 * step.variances[cell] / step.calls[cell]
                    for entry in range(table.row_start[cell], table.row_start[cell + 1]):
                        probability = others[line] * table.probabilities[entry]
                        inherited[a] += probability * later_errors[table.successors[entry]]
            best = payoffs[slot : slot + count].argmax()
            for a in range(count):
                variances[a] += LATER_ERROR_WEIGHT * (step.discount * inherited[a]) ** 2
            errors[s] += np.sqrt(variances[best]) / players
            for a in range(count):
                shortfall = (payoffs[slot + best] - payoffs[slot + a]) * scales[i]
                tolerated = PLAUSIBLE_SHORTFALL * (variances[a] + variances[best]) + 1e-300
                plausible[slot + a] = 1 / (1 + shortfall**2 / tolerated)
    return errors


@kernel
def _look_ahead(
    step: _Step,
    plausible: np.ndarray,
    visits: np.ndarray,
    weights: np.ndarray,
    most_cells: int,
) -> np.ndarray:
    """Add this step's part to `weights` (cells,), and return the next step's visits (S, m)."""
    table = step.table
    players = visits.shape[1]
    later = np.zeros_like(visits)
    scratch = np.empty((3, most_cells))
    for s in range(len(visits)):
        base = table.cell_start[s]
        size = table.cell_start[s + 1] - table.cell_start[s]
        if step.calls[base] == 0 or visits[s].sum() == 0:
            continue
        own = step.slot_start[s * players : (s + 1) * players + 1]
        stride = size
        weight = scratch[2, :size]
        weight[:] = 0.0
        for i in range(players):
            count = own[i + 1] - own[i]
            stride //= count
            others = scratch[0, : size // count]
            possible = scratch[1, : size // count]
            _others(step, s, stride, count, others)
            # The others' play may yet drift to any of their plausible actions.
            possible[0] = 1.0
            filled = 1
            for j in range(players - 1, -1, -1):
                if j != i:
                    multiply_out(possible, filled, plausible[own[j] : own[j + 1]])
                    filled *= own[j + 1] - own[j]
            scale = DRIFT / possible.sum()
            tries = 1 / plausible[own[i] : own[i + 1]].sum()
            for line in range(size // count):
                mass = visits[s, i] * ((1 - DRIFT) * others[line] + scale * possible[line])
                first = line // stride * count * stride + line % stride
                for a in range(count):
                    local = first + a * stride
                    share = mass * plausible[own[i] + a]
                    weight[local] += share
                    cell = base + local
                    for entry in range(table.row_start[cell], table.row_start[cell + 1]):
                        later[table.successors[entry], i] += (
                            step.discount * share * tries * table.probabilities[entry]
                        )
        for local in range(size):
            weights[base + local] += weight[local] * np.sqrt(step.variances[base + local])
    return later


def _reward_variances(
    estimate: Estimate, stakes: Stakes, players: slice = slice(None)
) -> np.ndarray:
    """(layers, cells): the variance of one call's reward, averaged over the players."""
    counts = estimate.counts
    factors = np.minimum(stakes.scales / estimate.game.inverse_reward_ranges(), 1e150)[players] ** 2
    return counts.squares[..., players] @ (factors / len(factors)) / np.maximum(counts.calls, 1)


def error_margins(estimate: Estimate, plan: Plan | None) -> np.ndarray:
    """(layers, cells): a multiple of each cell's standard error, with noise pooled by state.

    Among very many cells some look good by luck alone, and a CCE would be built on those.
    """
    game = estimate.game
    counts = estimate.counts
    if game.has_minimax_value or plan is None:
        return np.zeros((counts.layers, 0))
    stakes = stakes_of(estimate, plan)
    onward = np.zeros((counts.states_named, len(game.players)))
    onward[: plan.values.shape[1]] = plan.values[min(1, len(plan.values) - 1)] * stakes.scales
    tables = counts.tables()
    first = estimate.space.cell_start[:-1]
    freedom = np.add.reduceat(np.maximum(counts.calls - 1, 0), first, axis=1)

    def pooled_noise(players: slice) -> np.ndarray:
        """(layers, S): the variance of one call's payoff, averaged over these players."""
        noise = _reward_variances(estimate, stakes, players)
        for table, own in zip(tables, noise, strict=True):
            own += onward_variances(table, np.ascontiguousarray(onward[:, players]))
        noise = counts.calls * np.minimum(noise, stakes.widest_spread**2)
        return np.add.reduceat(noise, first, axis=1) / np.maximum(freedom, 1)

    pooled = pooled_noise(slice(None))
    if stakes.has_remote_payoffs:
        # A margin is a share of its state's range of payoffs, which a penalty widens. A range may
        # also be widest because that player's stakes are lowest. Its noise is then large too.
        ranges = np.array([_payoff_ranges(table, stakes.scales, onward) for table in tables])
        widest = ranges.argmax(axis=2)
        for player in np.unique(widest):
            own = pooled_noise(slice(player, player + 1))
            pooled = np.maximum(pooled, own * (widest == player))
        pooled = (np.sqrt(pooled) / np.maximum(ranges.max(axis=2), 1)) ** 2
    standard_errors = np.sqrt(counts.by_cell(pooled) / np.maximum(counts.calls, 1))
    return np.minimum(STANDARD_ERRORS * standard_errors, WIDEST_MARGIN)


def _payoff_ranges(table: Table, scales: np.ndarray, onward: np.ndarray) -> np.ndarray:
    """(S, m): the range of each player's payoffs among each state's cells."""
    payoffs = scaled_payoffs(table, scales, onward)
    first = table.cell_start[:-1]
    return np.maximum.reduceat(payoffs, first) - np.minimum.reduceat(payoffs, first)


def influence(estimate: Estimate, plan: Plan, steps: int, workers: int) -> np.ndarray:
    """(layers, cells): each cell's weight on the gap, times the noise of one call to it."""
    game = estimate.game
    space = estimate.space
    stakes = stakes_of(estimate, plan)
    scales = stakes.scales
    states = len(space.states)
    players = len(game.players)
    endless = plan.model.duration.is_endless
    payoffs = np.zeros((len(plan.rules), space.slots))
    values_and_replies(plan.model, plan.rules, payoffs=payoffs, workers=workers)
    variances = _reward_variances(estimate, stakes)

    covered_calls = estimate.counts.calls * estimate.counts.by_cell(estimate.counts.covered)

    @lru_cache(maxsize=max(1, KEPT_CELLS // estimate.counts.calls.shape[1]))
    def step(t: int) -> _Step:
        layer = min(t, estimate.counts.layers - 1)
        rule = plan.rules[t]
        later = 0 if endless else t + 1
        if later < len(plan.values):
            onward = plan.values[later] * game.discounts * scales
        else:
            onward = np.zeros((states, players))
        spread = min(np.ptp(onward, axis=0).max(), stakes.widest_spread)
        unseen = UNSEEN_WEIGHT * (1 + spread) ** 2
        noise = variances[layer] + onward_variances(plan.model.table(t), onward)
        noise = np.minimum(noise, stakes.widest_spread**2)
        noise += unseen / np.maximum(estimate.counts.calls[layer], 1)
        cells = played_cells(space, rule, 0, states)
        return _Step(
            plan.model.table(t),
            space.layout.slot_start,
            *cells,
            covered_calls[layer],
            noise,
            unseen,
            game.discounts.max(),
        )

    plausible = np.zeros_like(payoffs)
    errors = np.zeros(states)
    for t in reversed(range(min(steps, ENDLESS_BACKUPS) if endless else steps)):
        k = 0 if endless else t
        errors = _look_back(step(k), payoffs[k], scales, errors, plausible[k], space.most_cells)
    weights = np.zeros(estimate.counts.calls.shape)
    visits = np.zeros((states, players))
    visits[game.starts] = 1  # The gap is the worst over the starts, however unlikely.
    for t in range(steps):
        k = 0 if endless else t
        own = weights[min(t, estimate.counts.layers - 1)]
        visits = _look_ahead(step(k), plausible[k], visits, own, space.most_cells)
    return weights
