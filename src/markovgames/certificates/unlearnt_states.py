"""What a deviator gains in states that have no samples, where a learnt policy plays uniformly.

Such a state is taken to be like the states that lead to it. To value those, every move that leaves
the sampled states is turned back to where it began, and uniform play is evaluated in what remains.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.estimation.unseen import Filled
from markovgames.evaluation.values import values_and_replies
from markovgames.policies.rules import Mixture, Rule


class Extrapolated(NamedTuple):
    rows: Filled
    uniform_gap: float
    exposure: float  # the share of the policy's discounted steps that are in states with no sample


def with_unlearnt_gains(
    game: EstimatedGame, rows: Filled, rules: Sequence[Rule], workers: int | None
) -> Extrapolated:
    """`rows`, in which a state with no samples pays uniform play and a deviator at fixed rates."""
    counts = game.counts
    space = game.space
    cell_states, ranks = space.moves_of(np.arange(counts.cells))
    owners = np.repeat(np.arange(counts.calls.size), np.diff(rows.row_start))
    layers, cells = np.divmod(owners, counts.cells)
    states = cell_states[cells]
    next_layers = np.minimum(layers + 1, counts.layers - 1)
    is_possible = rows.probabilities > 0
    is_inside = counts.visited[layers, states]
    is_exit = is_possible & is_inside & ~counts.visited[next_layers, rows.successors]

    closed = rows._replace(successors=np.where(is_exit, states, rows.successors).astype(np.int32))
    both, _ = values_and_replies(game.model_of(closed), [Mixture.uniform(space)], workers=workers)
    values, best_values = np.split(both[0, game.starts], 2, axis=1)

    # With shared samples one rate must serve all steps, so it is read a third of the way through.
    steps = layers[is_exit] if counts.layers > 1 else np.full(is_exit.sum(), len(both) // 3)
    steps = np.minimum(steps, len(both) - 1)
    by_exit = both[steps, states[is_exit]] / np.tile(game.duration.length_left(steps), 2)
    targets = next_layers[is_exit] * len(space.states) + rows.successors[is_exit]
    usual = both[0, counts.visited[0]].mean(axis=0) / np.tile(game.duration.length_left(), 2)
    rates = np.tile(usual, (counts.visited.size, 1))
    _fill_with_means(rates, targets, rows.probabilities[is_exit], by_exit)
    rates = counts.by_cell(rates.reshape(*counts.visited.shape, -1))
    uniform_rates, best_rates = np.split(rates, 2, axis=2)

    # One action of each player earns the deviator's rate, and all average out to the uniform rate.
    choices = space.counts[cell_states]
    is_best = ranks == cell_states[:, None] % choices
    edges = (choices * is_best - 1) / np.maximum(choices - 1, 1)
    # A small region hides gains that take many steps to set up, so they are raised by the exposure.
    exposure = _exposure(game, rows, rules, workers)
    rewards = uniform_rates + (1 + exposure) * (best_rates - uniform_rates) * edges
    rows = rows._replace(
        rewards=np.where(counts.by_cell(counts.visited)[..., None], rows.rewards, rewards),
        probabilities=np.where(is_inside, rows.probabilities, is_possible),
    )
    return Extrapolated(rows, (1 + exposure) * float((best_values - values).max()), exposure)


def _fill_with_means(
    out: np.ndarray, targets: np.ndarray, weights: np.ndarray, values: np.ndarray
) -> None:
    """Give each row of `out` that is among the targets its weighted mean of the (n, k) values."""
    masses = np.bincount(targets, weights, len(out))[:, None]
    totals = np.column_stack([np.bincount(targets, weights * own, len(out)) for own in values.T])
    np.divide(totals, masses, out=out, where=masses > 0)


def _exposure(
    game: EstimatedGame, rows: Filled, rules: Sequence[Rule], workers: int | None
) -> float:
    is_outside = ~game.counts.by_cell(game.counts.visited)[..., None]
    clock = rows._replace(rewards=is_outside * np.ones_like(rows.rewards))
    both, _ = values_and_replies(game.model_of(clock), rules, workers=workers)
    return float(both[0, game.starts, 0].max() / game.duration.length_left()[0])
