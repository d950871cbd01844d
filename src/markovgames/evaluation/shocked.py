"""Exact evaluation when each player also sees private shocks to its rewards.

A player who takes each action with given probabilities takes it when its shock is highest. So a
policy also earns the mean of those shocks, and a best response is smooth (Hotz and Miller 1993).
"""

import numpy as np

from markovgames.evaluation.chain_values import ROUNDING, chain_values
from markovgames.evaluation.markov_chain import chain_of
from markovgames.evaluation.responses import Backup, back_up
from markovgames.model.model import Model
from markovgames.model.rows import Rows
from markovgames.model.shocks import Shocks
from markovgames.model.space import Space
from markovgames.policies.rules import Mixture, Rule

_REAL_RISE = 8 * ROUNDING
"""A best response's value must rise by this share of its size to count as progress."""


def shocked_chain(model: Model, rule: Rule, shocks: Shocks | None) -> tuple[Rows, np.ndarray]:
    """As `chain_of` on the last table, with any mean shocks added to the (m, S) rewards."""
    chain, rewards = chain_of(model.space, model.tables[-1], rule)
    if shocks is not None:
        rewards += _mean_shocks(model.space, rule.marginals(model.space), shocks).T
    return chain, rewards


def rule_values(
    model: Model,
    rule: Rule,
    shocks: Shocks | None,
    guess: np.ndarray | None = None,
    slack: np.ndarray | None = None,
) -> np.ndarray:
    """(S, m): what a rule earns for ever. `guess` and `slack` are `chain_values`', by player."""
    chain, rewards = shocked_chain(model, rule, shocks)
    values = np.zeros(rewards.shape[::-1]) if guess is None else guess.copy()
    for i, discount in enumerate(model.duration.discounts):
        own_slack = 0.0 if slack is None else slack[i]
        values[:, i] = chain_values(*chain, rewards[i], discount, values[:, i], own_slack)
    return values


def add_shocks(space: Space, rule: Rule, shocks: Shocks, backup: Backup) -> np.ndarray:
    """Complete one step that `back_up` has filled, and return the (slots,) best responses."""
    starts = space.layout.slot_start
    values, best_values = np.split(backup.values[0], 2, axis=1)
    payoffs = backup.payoffs[0]
    responses = shocks.response(payoffs, starts)
    values += _mean_shocks(space, rule.marginals(space), shocks)
    best_values[:] = np.add.reduceat(responses * payoffs, starts[:-1]).reshape(values.shape)
    best_values += _mean_shocks(space, responses, shocks)
    return responses


def settle_with_shocks(
    model: Model, rule: Rule, shocks: Shocks, backup: Backup, workers: int | None
) -> None:
    """As `endless.settle`. Policy iteration on smooth responses is Newton's method."""
    space = model.space
    players = len(space.players)
    values = backup.values[1]
    values[:] = np.tile(rule_values(model, rule, shocks), 2)
    has_risen = True
    while has_risen:
        back_up(model.tables[-1], space, [rule], backup, workers)
        responses = add_shocks(space, rule, shocks, backup)
        has_risen = False
        for i, discount in enumerate(model.duration.discounts):
            play = rule.marginals(space).copy()
            own_slots, _ = space.slots_of(i)
            play[own_slots] = responses[own_slots]
            chain, rewards = shocked_chain(model, Mixture.product(play, len(values)), shocks)
            best = values[:, players + i]
            better = chain_values(*chain, rewards[i], discount, best)
            has_risen |= (better > best + _REAL_RISE * (np.abs(best) + shocks.scale)).any()
            np.maximum(best, better, out=best)
    backup.values[0] = values


def _mean_shocks(space: Space, play: np.ndarray, shocks: Shocks) -> np.ndarray:
    return shocks.mean_shock(play, space.layout.slot_start).reshape(space.counts.shape)
