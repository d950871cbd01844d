"""The incentive constraints of one state, for any number of players.

`payoffs` is flat, `(players, cells)`, with the cells in C order. A coarse deviation plays one
action whatever it is told; the other kind swaps one action for another. Deviations are numbered
player by player, then by the action told, then by the action played. A distribution over the cells
is an equilibrium when no deviation has a positive mean gain.
"""

from typing import NamedTuple

import numpy as np

from markovgames._numba import inline, kernel_fastmath, kernel_noalloc
from markovgames.matrix_games.zero_sum import LEAST_RANGE


class Stage(NamedTuple):
    """The game in one state, and the kind of equilibrium that is wanted."""

    payoffs: np.ndarray  # Flat (players, cells). It may have spare room at the end.
    actions: np.ndarray  # int64 (players,): how many each player has
    cells: int
    coarse: bool  # True for a CCE, and False for a CE


@inline
def _own_deviations(actions: int, coarse: bool) -> int:
    """How many deviations a player with so many actions has. With one action it has none."""
    return actions if coarse and actions > 1 else actions * (actions - 1)


@inline
def deviation_count(actions: np.ndarray, coarse: bool) -> int:
    """How many deviations all the players have together."""
    count = 0
    for own in actions:
        count += _own_deviations(own, coarse)
    return count


@kernel_fastmath
def _extent(values: np.ndarray) -> tuple[float, float]:
    """The least value, and the range."""
    low = high = values[0]
    for k in range(len(values)):
        low = values[k] if values[k] < low else low
        high = values[k] if values[k] > high else high
    return low, high - low


@inline
def measure(stage: Stage, ranges: np.ndarray, scales: np.ndarray, welfare: np.ndarray) -> None:
    """Write each player's range, its inverse for each deviation, and welfare scaled to [0, 1]."""
    cells = stage.cells
    row = 0
    spans = LEAST_RANGE
    for cell in range(cells):
        welfare[cell] = 0.0
    for player in range(len(stage.actions)):
        own = stage.payoffs[player * cells : (player + 1) * cells]
        low, span = _extent(own)
        ranges[player] = span
        spans += span
        for cell in range(cells):
            welfare[cell] += own[cell] - low
        for _ in range(_own_deviations(stage.actions[player], stage.coarse)):
            scales[row] = 1.0 / max(span, LEAST_RANGE)
            row += 1
    for cell in range(cells):
        welfare[cell] /= spans


@inline
def write_gains(
    stage: Stage,
    deviation: int,
    deviating: np.ndarray,
    following: np.ndarray,
    scale: float,
    out: np.ndarray,
) -> None:
    """Write what one deviation wins in each cell, times `scale`.

    `deviating` and `following` are the payoffs that count for each, laid out as the stage's are.
    """
    # Find the player whose deviation this is, and the deviation's number among that player's own.
    stride = stage.cells
    for player in range(len(stage.actions)):
        stride //= stage.actions[player]
        passed = _own_deviations(stage.actions[player], stage.coarse)
        if deviation < passed:
            break
        deviation -= passed
    after = deviating[player * stage.cells :]
    before = following[player * stage.cells :]
    count = stage.actions[player]
    told_from = 0
    told_to = count
    played = deviation
    if not stage.coarse:
        told_from = deviation // (count - 1)
        other = deviation % (count - 1)
        told_to = told_from + 1
        played = other + (other >= told_from)
    for cell in range(stage.cells):
        out[cell] = 0.0
    for block in range(stage.cells // (count * stride)):
        for told in range(told_from, told_to):
            first = (block * count + told) * stride
            shift = (played - told) * stride
            for cell in range(first, first + stride):
                gain = after[np.uint64(cell + shift)] - before[np.uint64(cell)]
                out[np.uint64(cell)] = gain * scale


@inline
def mean_gains(stage: Stage, p: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    """Write each deviation's scaled mean gain under `p`, which is quick if `p` is sparse."""
    for row in range(len(out)):
        out[row] = 0.0
    for cell in range(stage.cells):
        if p[cell] == 0.0:
            continue
        # From the last player back, so that one unsigned division gives each one's action.
        first = len(out)
        stride = 1
        rest = np.uint32(cell)
        for player in range(len(stage.actions) - 1, -1, -1):
            count = stage.actions[np.uint64(player)]
            told = np.int64(rest % np.uint32(count))
            rest = np.uint32(rest // np.uint32(count))
            first -= _own_deviations(count, stage.coarse)
            at = player * stage.cells + cell
            followed = stage.payoffs[np.uint64(at)]
            for played in range(count):
                if played != told:
                    swap = told * (count - 1) + played - (played > told)
                    own = np.uint64(first + (played if stage.coarse else swap))
                    gain = stage.payoffs[np.uint64(at + (played - told) * stride)] - followed
                    out[own] += p[cell] * (gain * scales[own])
            stride *= count


@inline
def player_gain(stage: Stage, gains: np.ndarray, player: int) -> float:
    """The most that a player can win, from `mean_gains`. Swaps of different actions add up."""
    count = stage.actions[player]
    first = deviation_count(stage.actions[:player], stage.coarse)
    choices = count if stage.coarse else max(count - 1, 1)
    won = 0.0
    for row in range(first, first + _own_deviations(count, stage.coarse), choices):
        best = 0.0
        for choice in range(row, row + choices):
            best = max(best, gains[choice])
        won += best
    return won


@kernel_noalloc
def pure_equilibrium(stage: Stage, unstable: np.ndarray) -> int:
    """The cell of the pure Nash equilibrium with the best sum of payoffs, or -1 if there is none.

    `unstable` is scratch, in which each cell counts the players who would rather leave it.
    """
    payoffs, actions, cells, _ = stage
    for cell in range(cells):
        unstable[cell] = 0.0
    stride = cells
    for player in range(len(actions)):
        own = payoffs[player * cells :]
        count = actions[player]
        stride //= count
        for block in range(0, cells, count * stride):
            for first in range(block, block + stride):
                best = own[np.uint64(first)]
                for a in range(1, count):
                    payoff = own[np.uint64(first + a * stride)]
                    best = payoff if payoff > best else best
                for a in range(count):
                    at = np.uint64(first + a * stride)
                    unstable[at] += own[at] < best
    chosen = -1
    highest = -np.inf
    for cell in range(cells):
        if unstable[cell] == 0.0:
            welfare = 0.0
            for player in range(len(actions)):
                welfare += payoffs[player * cells + cell]
            if welfare > highest:
                chosen = cell
                highest = welfare
    return chosen
