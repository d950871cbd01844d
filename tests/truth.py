"""Independent answers in plain NumPy, and small games to ask about. Nothing here is compiled."""

import itertools
from typing import NamedTuple

import numpy as np

import markovgames as mg


class Dense(NamedTuple):
    """rewards (H, S, A1..Am, m), transitions (H, S, A1..Am, S), and one legal mask a player."""

    rewards: np.ndarray
    transitions: np.ndarray
    legal: list

    def game(self, **options):
        options.setdefault("may_end", bool((self.transitions.sum(axis=-1) < 1 - 1e-9).any()))
        return mg.TabularGame(self.rewards, self.transitions, legal=self.legal, **options)


def dense_game(seed, states, actions, steps, zero_sum=False, ends=True, masks=True):
    rng = np.random.default_rng(seed)
    shape = (steps, states, *actions)
    rewards = rng.uniform(-1, 1, (*shape, len(actions)))
    if zero_sum:
        rewards[..., 1] = -rewards[..., 0]
    transitions = rng.dirichlet(np.full(states + ends, 0.5), shape)[..., :states]
    legal = [rng.random((states, n)) < (0.7 if masks else 1) for n in actions]
    for mask in legal:
        mask[np.arange(states), rng.integers(mask.shape[1], size=states)] = True
    return Dense(rewards, transitions, legal)


def legal_cells(legal):
    cells = np.ones(len(legal[0]), bool)
    for mask in legal:
        cells = cells[..., None] & mask.reshape(len(mask), *[1] * (cells.ndim - 1), -1)
    return cells


def random_joint(seed, dense):
    weights = np.random.default_rng(seed).random(dense.rewards.shape[:-1]) ** 4
    weights *= legal_cells(dense.legal)
    return weights / weights.sum(axis=tuple(range(2, weights.ndim)), keepdims=True)


def random_marginals(seed, dense):
    rng = np.random.default_rng(seed)
    weights = [rng.random((len(dense.rewards), *mask.shape)) * mask for mask in dense.legal]
    return [own / own.sum(axis=-1, keepdims=True) for own in weights]


def joint_of(policy, steps):
    states = policy.space.states
    return np.array([[policy.joint(t, s) for s in states] for t in range(steps)])


def value_of(dense, joint, player, discount):
    """(S,): one player's value, by pushing the distribution of states forward."""
    steps, states = joint.shape[:2]
    where, total = np.eye(states), np.zeros(states)
    for t in range(steps):
        play = joint[t].reshape(states, -1)
        total += (
            discount**t * where @ (play * dense.rewards[t, ..., player].reshape(states, -1)).sum(1)
        )
        where = where @ np.einsum(
            "sc,scn->sn", play, dense.transitions[t].reshape(states, -1, states)
        )
    return total


def best_by_enumeration(dense, joint, player, discount, informed=False):
    """(S,): the best value over every deterministic Markov deviation of one player."""
    steps, states = joint.shape[:2]
    mask, own = dense.legal[player], np.moveaxis(joint, 2 + player, 2)
    signals = range(mask.shape[1]) if informed else [slice(None)]
    places = list(itertools.product(range(steps), range(states), signals))
    best = np.full(states, -np.inf)
    for plan in itertools.product(*(np.flatnonzero(mask[s]) for _, s, _ in places)):
        changed = np.zeros_like(own)
        for (t, s, signal), action in zip(places, plan, strict=True):
            changed[t, s, action] += own[t, s, signal] if informed else own[t, s].sum(axis=0)
        best = np.maximum(
            best, value_of(dense, np.moveaxis(changed, 2, 2 + player), player, discount)
        )
    return best


def as_simulator(table, kind, calls=None, **options):
    """A stationary table with every action legal, as a black box of the given kind."""
    stored, shape = table.tables[0], table.space.shape
    states, width = len(table.states), int(np.diff(stored.row_start).max())
    cumulative, targets = (
        np.full((len(stored.rewards), width), 2.0),
        np.full((len(stored.rewards), width + 1), -1),
    )
    for cell, (first, last) in enumerate(itertools.pairwise(stored.row_start)):
        cumulative[cell, : last - first] = stored.probabilities[first:last].cumsum() + 1e-15
        targets[cell, : last - first] = stored.successors[first:last]
    rewards, strides = stored.rewards, np.cumprod((*shape[1:], 1)[::-1])[::-1].copy()
    cells = int(np.prod(shape))

    def step(t, state, actions, rng):
        cell = state * cells
        for i in range(len(strides)):
            cell += actions[i] * strides[i]
        target = targets[cell, np.searchsorted(cumulative[cell], rng.random(), side="right")]
        return (None if target < 0 else target), rewards[cell]

    def counted(t, state, actions, rng):
        calls.append(1)
        return step(t, state, actions, rng)

    def vectorized(t, states, actions, rng):
        cell = states * cells + actions @ strides
        if calls is not None:
            calls.append(len(states))
        return targets[cell, (cumulative[cell] <= rng.random(len(cell))[:, None]).sum(1)], rewards[
            cell
        ]

    options = {
        "states": states,
        "actions": shape,
        "horizon": table.horizon,
        "discount": table.discounts,
        "reward_range": table.reward_range,
        "zero_sum": table.zero_sum,
        "start": dict(zip(table.starts.tolist(), table.start_weights, strict=True)),
        "stationary": True,
    } | options
    if kind == "vectorized":
        return mg.Simulator.vectorized(vectorized, **options)
    if kind == "compiled":
        import numba

        return mg.Simulator(numba.njit(step), **options)
    return mg.Simulator(step if calls is None else counted, **options)
