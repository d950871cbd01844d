"""One step of exact evaluation in a game that has no table."""

import numpy as np

from markovgames.model.space import Space
from markovgames.model.structured import StructuredGame
from markovgames.policies.rules import Mixture, Rule

_ENTRIES_PER_CHUNK = 1 << 19
"""Components are taken a chunk at a time, so that each temporary array has about 4 MB. The size is
a judgement."""


def _components(space: Space, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
    """Weights (C, S) and probabilities (C, S, m, A) of a rule's C independent components.

    Each cell that a `Joint` lists is a component of its own.
    """
    state_count = len(space.states)
    players = len(space.players)
    actions = space.shape[0]
    if isinstance(rule, Mixture):
        return rule.weights, rule.probabilities.reshape(-1, state_count, players, actions)
    states = rule.states
    component = np.arange(len(states)) - rule.start[states]
    weights = np.zeros((component.max() + 1, state_count))
    weights[component, states] = rule.probabilities
    ranks = np.zeros((*weights.shape, players), np.int64)
    ranks[component, states] = space.ranks(states, rule.cells)
    return weights, np.eye(actions)[ranks]


def back_up_structured(
    game: StructuredGame,
    rule: Rule,
    discounts: np.ndarray,
    informed: bool,
    values: np.ndarray,
    replies: np.ndarray,
) -> None:
    """Fill `values[0]` from `values[1]`, and `replies`, as in `responses.Backup`."""
    actions = len(game.actions[0])
    weights, probabilities = _components(game.space, rule)
    own, deviating = np.split(values[1], 2, axis=1)
    value = np.zeros(own.shape)
    totals = np.zeros((*own.shape, actions if informed else 1, actions))
    chunk = max(1, _ENTRIES_PER_CHUNK // probabilities[0].size)
    for first in range(0, len(weights), chunk):
        weight = weights[first : first + chunk]
        strategies = probabilities[first : first + chunk]
        weighted = weight[:, :, None, None] * strategies
        value += np.einsum(
            "csia,csia->si", weighted, game.action_values(strategies, own * discounts)
        )
        payoffs = game.action_values(strategies, deviating * discounts)
        if informed:
            totals += np.einsum("csib,csia->siba", weighted, payoffs)
        else:
            totals[:, :, 0] += np.einsum("cs,csia->sia", weight, payoffs)
    values[0] = np.hstack([value, totals.max(axis=3).sum(axis=2)])
    replies[:] = totals.argmax(axis=3).ravel()
