"""Exact values of one rule played for ever, and of the best replies to it."""

import numpy as np

from markovgames.evaluation.chain_values import (
    ROUNDING,
    allowed_residual,
    chain_values,
    state_stakes,
)
from markovgames.evaluation.markov_chain import markov_chain, played_cells
from markovgames.evaluation.responses import Backup, back_up
from markovgames.matrix_games.digits import UNDERFLOW
from markovgames.model.space import Space
from markovgames.model.structured import StructuredGame
from markovgames.model.table import Table
from markovgames.policies.rules import Rule

_REAL_RISE = 8 * ROUNDING
"""A best reply's value must rise by this share of its stakes to count as progress. It is a
judgement: a few times what rounding explains, so that tied replies cannot take turns for ever."""

_UNSEEN_TAIL = 1e-17
"""Value iteration stops, at the latest, when the share of a return still to come is this small. It
is below what a float can show."""

_CLOSED_BOUNDS = 2 * ROUNDING
"""MacQueen's bounds have met once they differ by this share of the largest value, since each may be
off by rounding."""


def settle(
    model: Table | StructuredGame, space: Space, rule: Rule, backup: Backup, workers: int | None
) -> None:
    """Bring `backup` to its fixed point, in which both steps have the same values."""
    if isinstance(model, StructuredGame):
        return _iterate(model, rule, backup)
    players = len(backup.discounts)
    values = backup.values[1]
    start, cells, probabilities = played_cells(space, rule, 0, len(space.states))
    chain, rewards = markov_chain(model, start, cells, probabilities)
    for i in range(players):
        own_values = chain_values(*chain, rewards[i], backup.discounts[i])
        values[:, i] = values[:, players + i] = own_values
    states = np.repeat(np.arange(len(space.states)), np.diff(start))
    ranks = space.ranks(states, cells)
    own_stakes = np.empty((players, len(space.states)))
    for i in range(players):
        state_stakes(chain, backup.discounts[i], rewards[i], values[:, i].copy(), own_stakes[i])
    # Policy iteration. A player's values only rise from turn to turn, so it ends when they stop.
    highest = np.full_like(own_stakes, -np.inf)
    unsettled = set(range(players))
    while unsettled:
        back_up(model, space, [rule], backup, workers)
        for i in sorted(unsettled):
            own = values[:, players + i]
            change = np.abs(backup.values[0, :, players + i] - own)
            noise = allowed_residual(own_stakes[i], own_stakes[i].max(), backup.discounts[i])
            if (change <= 2 * noise).all():
                unsettled.remove(i)
                continue
            # In each played cell, put the player's best reply in place of its own action.
            slots = states * players + i
            if backup.informed:
                slots = space.layout.slot_start[slots] + ranks[:, i]
            strides = space.counts[:, i + 1 :].prod(axis=1)[states]
            replied = cells + (backup.replies[0, slots] - ranks[:, i]) * strides
            chain, rewards = markov_chain(model, start, replied, probabilities)
            better = chain_values(*chain, rewards[i], backup.discounts[i], own)
            state_stakes(chain, backup.discounts[i], rewards[i], better, own_stakes[i])
            has_risen = better > highest[i] + _REAL_RISE * own_stakes[i] + UNDERFLOW
            if not has_risen.any():
                unsettled.remove(i)
            highest[i] = np.maximum(highest[i], better)
            own[:] = better
    backup.values[0] = values


def _iterate(game: StructuredGame, rule: Rule, backup: Backup) -> None:
    """Value iteration with MacQueen's bounds, which close as fast as the chain mixes."""
    discounts = np.tile(backup.discounts, 2)
    values, onward = backup.values
    for _ in range(game.duration.truncation_horizon(_UNSEEN_TAIL)):
        back_up(game, game.space, [rule], backup)
        change = values - onward
        low = change.min(axis=0)
        high = change.max(axis=0)
        onward[:] = values + discounts / (1 - discounts) * (low + high) / 2
        if (high - low).max() <= _CLOSED_BOUNDS * np.abs(values).max():
            break
    values[:] = onward
