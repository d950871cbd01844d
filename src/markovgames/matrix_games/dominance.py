"""Leave strictly dominated actions out of a stage game, and put them back in its answer.

An equilibrium of what is left is one of the whole game: a deviation to a dominated action pays
less than a deviation to the action that dominates it.
"""

import numpy as np

from markovgames._numba import inline
from markovgames.matrix_games.deviations import Stage


@inline
def without_dominated(stage: Stage, margin: float, kept: np.ndarray) -> int:
    """Overwrite the arrays of `stage` with what iterated elimination leaves. Returns its cells.

    Args:
        margin: An action goes if it always loses more than this multiple of the player's stakes.
        kept: Gets the old number of each cell that is left.
    """
    for cell in range(stage.cells):
        kept[cell] = cell
    player = 0
    stride = stage.cells
    while player < len(stage.actions):
        stride //= stage.actions[player]
        action = _dominated_action(stage, player, stride, margin)
        if action < 0:
            player += 1
        else:
            stage = _without(stage, player, stride, action, kept)
            player = 0
            stride = stage.cells
    return stage.cells


@inline
def put_back(p: np.ndarray, kept: np.ndarray) -> None:
    """Move probabilities from the first `len(kept)` entries of `p` to their old cells."""
    for cell in range(len(kept), len(p)):
        p[cell] = 0.0
    for cell in range(len(kept) - 1, -1, -1):
        probability = p[cell]
        p[cell] = 0.0
        p[kept[cell]] = probability


@inline
def _dominated_action(stage: Stage, player: int, stride: int, margin: float) -> int:
    """One of the player's dominated actions, or -1."""
    own = stage.payoffs[player * stage.cells : (player + 1) * stage.cells]
    count = stage.actions[player]
    for one in range(count - 1, 0, -1):
        for other in range(one):
            is_worse = own[one * stride] < own[other * stride]
            worse = one if is_worse else other
            better = other if is_worse else one
            if _dominates(own, count * stride, stride, better, worse, margin):
                return worse
    return -1


@inline
def _dominates(
    own: np.ndarray, block: int, stride: int, better: int, worse: int, margin: float
) -> bool:
    """Whether `worse` always loses to `better` by more than `margin` times the stakes.

    The stakes are the most that the player can get, or can lose by the better action.
    """
    least_loss = np.inf
    stakes = 0.0
    for first in range(0, len(own), block):
        for cell in range(first, first + stride):
            payoff = own[np.uint64(cell + better * stride)]
            least_loss = min(least_loss, payoff - own[np.uint64(cell + worse * stride)])
            stakes = max(stakes, -payoff)
            if least_loss <= margin * stakes:
                return False
    for payoff in own:
        stakes = max(stakes, payoff)
    return least_loss > margin * stakes


@inline
def _without(stage: Stage, player: int, stride: int, action: int, kept: np.ndarray) -> Stage:
    """The stage without one action of one player. It reuses the arrays of `stage`."""
    count = stage.actions[player]
    _drop(stage.payoffs[: len(stage.actions) * stage.cells], count, stride, action)
    _drop(kept[: stage.cells], count, stride, action)
    stage.actions[player] -= 1
    return Stage(stage.payoffs, stage.actions, stage.cells // count * (count - 1), stage.coarse)


@inline
def _drop(entries: np.ndarray, count: int, stride: int, action: int) -> None:
    """Close up an array of shape (-1, count, stride) over one index of its middle axis."""
    filled = 0
    for run in range(len(entries) // stride):
        if run % count != action:
            for k in range(run * stride, (run + 1) * stride):
                entries[filled] = entries[k]
                filled += 1
