"""The size of the payoffs that a plan really plays for."""

from typing import NamedTuple

import numpy as np

from markovgames.estimation.estimate import Estimate
from markovgames.evaluation.markov_chain import played_cells
from markovgames.model.space import runs
from markovgames.planning.plan import Plan

# Each of these numbers is a judgement.

FOLLOWED_STEPS = 3
"""How far to follow the plan. What comes later shows in the values."""
UNPLAYED = 1e-6
"""A joint action less likely than this may be a threat, but is not played for its reward."""
REMOTE_RATIO = 16.0
"""A range that is this many times wider than what is played comes from payoffs that are avoided."""
RANGE_MARGIN = 2.0
"""Such a range is replaced by this multiple of the spread of what is played."""
ROUNDING = 1e-12
"""Mean rewards that differ by under this share of their size are the same reward."""


class Stakes(NamedTuple):
    """Scales that a huge penalty, which nobody pays, does not set."""

    scales: np.ndarray  # (m,): the factors that give the rewards at stake a range of 1
    has_remote_payoffs: bool

    @property
    def widest_spread(self) -> float:
        """After scaling, the widest spread of values or of noise that counts in full."""
        return 1.0 if self.has_remote_payoffs else np.inf


def stakes_of(estimate: Estimate, plan: Plan) -> Stakes:
    """The declared reward ranges, narrowed for each player whose plan uses very little of one."""
    declared = estimate.game.inverse_reward_ranges()
    played = _played_spread(estimate, plan) * declared
    is_remote = (played > 0) & (REMOTE_RATIO * played < 1)
    scales = declared / np.where(is_remote, RANGE_MARGIN * played, 1)
    return Stakes(scales, bool(is_remote.any()))


def _played_spread(estimate: Estimate, plan: Plan) -> np.ndarray:
    """(m,): how far the rewards, their noise and the next values spread in the first steps."""
    game = estimate.game
    counts = estimate.counts
    space = plan.model.space
    states = game.starts
    declared = game.inverse_reward_ranges()
    rewards = []
    played = []
    spread = np.zeros(len(game.players))
    for t in range(min(FOLLOWED_STEPS, estimate.steps)):
        layer = min(t, counts.layers - 1)
        start, cells, probabilities = played_cells(space, plan.rule(t), 0, len(space.states))
        sizes = np.diff(start)[states]
        entries = runs(start[states], sizes)
        cells = cells[entries] + np.repeat(space.cell_start[states], sizes)
        is_played = probabilities[entries] > UNPLAYED
        cells = cells[is_played & (counts.calls[layer, cells] > 0)]
        if not len(cells):
            break
        rewards.append(counts.means[layer, cells])
        played.append((layer, cells))
        spread = np.maximum(spread, _reward_noise(estimate, layer, cells).max(axis=0))
        spread = np.maximum(spread, np.ptp(rewards[-1], axis=0))
        if (
            REMOTE_RATIO * spread * declared >= 1
        ).all():  # Later steps cannot make any payoff remote.
            return spread
        table = plan.model.table(t)
        moves = runs(table.row_start[cells], np.diff(table.row_start)[cells])
        states = np.flatnonzero(np.bincount(table.successors[moves]))
        if len(states):
            onward = plan.values[min(t + 1, len(plan.values) - 1), states]
            spread = np.maximum(spread, np.ptp(onward, axis=0))
    if not rewards:
        return spread
    reward_spread = np.ptp(np.concatenate(rewards), axis=0)
    spread = np.maximum(spread, reward_spread)
    # A player who stays out, for one sure reward, has its nearest way of joining in at stake.
    for player in np.flatnonzero(reward_spread <= ROUNDING * np.abs(rewards[0][0])).tolist():
        reaches = [_nearest_deviations(estimate, layer, cells, player) for layer, cells in played]
        spread[player] = max(spread[player], _lower_median(np.concatenate(reaches)))
    if spread.all():
        return spread
    # Where play earns one sure reward, the nearest other reward is what is at stake.
    distances = np.abs(counts.means[counts.calls > 0] - rewards[0][0])
    nearest = np.where(distances > 0, distances, np.inf).min(axis=0)
    return np.where((spread == 0) & np.isfinite(nearest), nearest, spread)


def _reward_noise(estimate: Estimate, layer: int, cells: np.ndarray) -> np.ndarray:
    """(n, m): two standard deviations of the rewards in these cells."""
    counts = estimate.counts
    variances = counts.squares[layer, cells] / np.maximum(counts.calls[layer, cells, None], 1)
    return 2 * np.sqrt(variances) / estimate.game.inverse_reward_ranges()


def _nearest_deviations(
    estimate: Estimate, layer: int, cells: np.ndarray, player: int
) -> np.ndarray:
    """For each cell: how far from its reward those of the player's most similar other action reach.

    A cell is left out if no other action has a sample.
    """
    counts = estimate.counts
    space = estimate.space
    states, ranks = space.moves_of(cells)
    actions = space.counts[states, player]
    rewards = counts.means[layer, :, player]
    nearest = np.full(len(cells), np.inf)
    for _ in range(actions.max() - 1):
        ranks[:, player] = (ranks[:, player] + 1) % actions
        others = space.cells_of(states, ranks)
        reach = np.abs(rewards[others] - rewards[cells])
        reach += _reward_noise(estimate, layer, others)[:, player]
        is_sampled = (others != cells) & (counts.calls[layer, others] > 0)
        nearest = np.minimum(nearest, np.where(is_sampled, reach, np.inf))
    return nearest[np.isfinite(nearest)]


def _lower_median(numbers: np.ndarray) -> float:
    """One of the numbers, so that a penalty is never averaged in. It is 0 if there are none."""
    return float(np.quantile(numbers, 0.5, method="lower")) if len(numbers) else 0.0
