"""Gains from deviating, by value iteration in plain NumPy, and awkward games to ask about."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import norm
from truth import Dense, dense_game

import markovgames as mg


def one_shot(*payoffs):
    rewards = np.stack(payoffs, axis=-1)[None].astype(float)
    return mg.TabularGame(rewards, np.ones((*rewards.shape[:-1], 1)), horizon=1)


def play_of(policy, t=0):
    """One (S, Ai) array per player."""
    space = policy.space
    return [np.array([policy.marginal(i, t, s) for s in space.states]) for i in space.players]


def _against(array, play, player):
    """(S, Ai, ...): the mean of (S, A1..Am, ...) over the other players' actions."""
    for other in reversed(range(len(play))):
        if other != player:
            array = np.einsum("sa...,sa->s...", np.moveaxis(array, 1 + other, 1), play[other])
    return array


def _best(payoffs, legal, shocks):
    payoffs = np.where(legal, payoffs, -np.inf)
    if isinstance(shocks, mg.Logit):
        return shocks.scale * logsumexp(payoffs / shocks.scale, axis=1)
    if isinstance(shocks, mg.Probit):  # The mean of the larger of two, by Clark's formula.
        lead = np.minimum(np.abs(payoffs[:, 0] - payoffs[:, 1]) / shocks.scale, 40)
        return payoffs.max(axis=1) + shocks.scale * (norm.pdf(lead) - lead * norm.sf(lead))
    return payoffs.max(axis=1)


def _mean_shock(own, shocks):
    if isinstance(shocks, mg.Logit):
        return -shocks.scale * (own * np.log(own + 1e-320)).sum(axis=1)
    return shocks.scale * norm.pdf(norm.ppf(own.min(axis=1))) if shocks else 0


def values_and_gains(dense, policy, discounts, horizon=None, shocks=None):
    """(S, m) each. Without a horizon, the first table and the first rule apply for ever."""
    values, best = np.zeros((2, *dense.rewards.shape[1:2], len(discounts)))
    steps = range(horizon) if horizon else [0] * int(40 / (1 - max(discounts)))
    for i, discount in enumerate(discounts):
        tables = {}
        for t in reversed(steps):
            if t not in tables:
                play, layer = play_of(policy, t), min(t, len(dense.rewards) - 1)
                rewards = _against(dense.rewards[layer, ..., i], play, i)
                moves = _against(dense.transitions[layer], play, i)
                tables[t] = play[i], rewards, discount * moves, _mean_shock(play[i], shocks)
            own, rewards, moves, shock = tables[t]
            values[:, i] = (own * (rewards + moves @ values[:, i])).sum(axis=1) + shock
            best[:, i] = _best(rewards + moves @ best[:, i], dense.legal[i], shocks)
    return values, best - values


def awkward_game(seed, steps=1, most_actions=4):
    """Legal actions, endings, unequal discounts and, by turns, ties, sure moves and turn-taking."""
    rng = np.random.default_rng(seed)
    actions = tuple(rng.integers(2, most_actions + 1, rng.integers(1, 4)).tolist())
    states = int(rng.integers(1, 9))
    rewards, moves, legal = dense_game(seed, states, actions, steps, ends=bool(seed % 2))
    if rng.random() < 0.5:
        rewards = np.round(2 * rewards)
    if rng.random() < 0.5:
        moves = np.eye(states)[moves.argmax(axis=-1)]
    if rng.random() < 0.3:
        movers = rng.integers(len(actions), size=states)
        for i, mask in enumerate(legal):
            mask[:] = (movers == i)[:, None] | (np.arange(actions[i]) == 0)
    return Dense(rewards, moves, legal), rng.choice([0, 0.5, 0.8, 0.9, 0.9], len(actions))


def endless(dense, discounts, **options):
    return mg.TabularGame(
        dense.rewards[0],
        dense.transitions[0],
        legal=dense.legal,
        discount=discounts,
        may_end=True,
        **options,
    )
