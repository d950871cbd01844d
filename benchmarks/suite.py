"""Games for counting calls, each as a black box of any kind. No tuning used HELD_OUT."""

import math
from functools import partial

import numba
import numpy as np

import markovgames as mg
from markovgames.games import congestion, random

NONE, COIN, NORMAL = range(3)
"""Noise on the rewards: none, a coin that pays the range's ends, or a clipped normal."""


def rare_and_costly(states, actions, horizon, seed):
    """Half of the joint actions pay a little more, and risk a costly state that never lets go."""
    rng = np.random.default_rng(seed)
    shape = (states, actions, actions)
    risk = (rng.random(shape) < 0.5) * rng.uniform(0, 0.004, shape)
    rewards = 0.05 * rng.random(shape) + 0.02 * (risk > 0)
    successors = np.concatenate(
        [rng.integers(1, states, (*shape, 2)), np.zeros((*shape, 1), int)], axis=-1
    )
    chances = np.stack([(1 - risk) * 0.4, (1 - risk) * 0.6, risk], axis=-1)
    rewards[0], successors[0] = -10, 0
    return mg.TabularGame(
        np.stack([rewards, -rewards], -1), (successors, chances), horizon=horizon, start=1
    )


def crowd(players, actions, states, horizon, seed):
    return congestion(players, actions, states, horizon, seed=seed).tabular()


TUNING = {
    "2×2": (partial(random, 10, (2, 2), 5, seed=1), NONE),
    "5×5, varying": (partial(random, 10, (5, 5), 5, stationary=False, seed=2), NONE),
    "30×30, noisy": (partial(random, 3, (30, 30), 3, seed=3), NORMAL),
    "rare and costly 3×3": (partial(rare_and_costly, 6, 3, 6, 4), NONE),
    "3 players, coin": (partial(random, 5, (3, 3, 3), 4, seed=5), COIN),
    "6 players": (partial(crowd, 6, 3, 4, 4, 6), NONE),
    "soccer": (partial(mg.games.soccer, 6), NONE),
}
HELD_OUT = {
    "2×2, coin": (partial(random, 30, (2, 2), 8, seed=11), COIN),
    "5×5": (partial(random, 20, (5, 5), 10, seed=12), NONE),
    "4×4, discounted": (partial(random, 15, (4, 4), discount=0.9, seed=13), NONE),
    "12×12, varying": (partial(random, 6, (12, 12), 4, stationary=False, seed=14), NONE),
    "60×60, coin": (partial(random, 2, (60, 60), 2, seed=15), COIN),
    "200×200, noisy": (partial(random, 1, (200, 200), 1, seed=16), NORMAL),
    "rare and costly 4×4": (partial(rare_and_costly, 10, 4, 8, 17), NONE),
    "deterministic 8×8": (partial(random, 20, (8, 8), 6, successors=1, seed=18), NONE),
    "3 players, varying": (partial(random, 6, (4, 4, 4), 4, stationary=False, seed=19), NONE),
    "4 players, noisy": (partial(random, 4, (3, 3, 3, 3), 5, seed=20), NORMAL),
    "7 players, noisy": (partial(crowd, 7, 3, 5, 5, 21), NORMAL),
    "10 players": (partial(crowd, 10, 3, 4, 4, 22), NONE),
    "markov_soccer": (partial(mg.from_openspiel, "markov_soccer", 8), NONE),
    "oshi_zumo": (partial(mg.from_openspiel, "oshi_zumo(coins=10,size=2,min_bid=1)"), NONE),
    "goofspiel": (partial(mg.from_openspiel, "goofspiel(num_cards=4)"), NONE),
}


def _arrays(table):
    """Dense (layers, S, joint actions, …) rewards, successors and cumulative chances."""
    space, width = table.space, max(int(np.diff(step.row_start).max()) for step in table.tables)
    size, legal = (
        (len(table.tables), len(space.states) * math.prod(space.shape)),
        space.dense_cells(),
    )
    rewards = np.zeros((*size, len(space.players)))
    successors, cumulative = np.full((*size, width + 1), -1, np.int32), np.full((*size, width), 2.0)
    for t, step in enumerate(table.tables):
        lengths = np.diff(step.row_start)
        rows = np.repeat(np.arange(size[1])[legal], lengths)
        columns = np.arange(len(rows)) - np.repeat(step.row_start[:-1], lengths)
        chances = np.zeros((size[1], width))
        rewards[t, legal], successors[t, rows, columns], chances[rows, columns] = (
            step.rewards,
            step.successors,
            step.probabilities,
        )
        cumulative[t] = chances.cumsum(axis=1) + 1e-14
    return rewards, successors, cumulative


def black_box(table, noise, kind):
    """The table behind a step function. The noise has mean 0, so the table can still score."""
    rewards, successors, cumulative = _arrays(table)
    space, last, opposed = table.space, len(table.tables) - 1, table.zero_sum
    cells, players = math.prod(space.shape), len(space.shape)
    strides = np.cumprod((*space.shape[1:], 1)[::-1])[::-1].copy()
    low, high = table.reward_range.T.copy()
    draws, span = 1 if opposed else players, high - low
    signs = np.array([1.0, -1.0]) if opposed else np.ones(players)

    def step(t, state, actions, rng):
        layer, cell = min(t, last), state * cells
        for i in range(players):
            cell += actions[i] * strides[i]
        to = successors[layer, cell, np.searchsorted(cumulative[layer, cell], rng.random())]
        paid = rewards[layer, cell].copy()
        for i in range(draws if noise else 0):
            if noise == COIN:
                paid[i] = high[i] if low[i] + span[i] * rng.random() < paid[i] else low[i]
            else:
                paid[i] += span[i] * min(max(rng.normal(), -4.0), 4.0) / 4
        if noise and opposed:
            paid[1] = -paid[0]
        return (None if to < 0 else to), paid

    def vectorized(t, states, actions, rng):
        layer, cell, n = min(t, last), states * cells + actions @ strides, len(states)
        to = successors[layer, cell, (cumulative[layer, cell] < rng.random(n)[:, None]).sum(axis=1)]
        paid = rewards[layer, cell]
        if noise == COIN:
            paid = (
                np.where(low + span * rng.random((n, draws)) < paid, high, low)[:, :draws] * signs
            )
        elif noise == NORMAL:
            paid = paid + signs * span * rng.normal(size=(n, draws)).clip(-4, 4) / 4
        return to, paid

    masks = [np.zeros((len(space.states), n), bool) for n in space.shape]
    for i, mask in enumerate(masks):
        slots, states = space.slots_of(i)
        mask[states, space.layout.slot_action[slots]] = True
    options = {
        "states": len(space.states),
        "actions": space.shape,
        "legal": masks,
        "horizon": table.horizon,
        "discount": table.discounts,
        "start": dict(zip(table.starts.tolist(), table.start_weights, strict=True)),
        "reward_range": table.reward_range + (noise == NORMAL) * span[:, None] * [-1, 1],
        "zero_sum": opposed,
        "stationary": table.stationary,
    }
    if kind == "vectorized":
        return mg.Simulator.vectorized(vectorized, **options)
    return mg.Simulator(numba.njit(step) if kind == "compiled" else step, **options)
