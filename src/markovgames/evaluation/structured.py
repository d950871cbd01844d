"""One step of exact evaluation in a game that has no table."""

import numpy as np

from markovgames.model.space import Space
from markovgames.model.structured import StructuredGame
from markovgames.policies.rules import Mixture, Rule


def _components(space: Space, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
    """Weights (C, S) and shares (C, S, m, A). Each listed cell is a component of its own."""
    shape = len(space.states), len(space.players), space.shape[0]
    if isinstance(rule, Mixture):
        return rule.weights, rule.probabilities.reshape(-1, *shape)
    states = rule.states
    component = np.arange(len(states)) - rule.start[states]
    weights = np.zeros((component.max() + 1, shape[0]))
    weights[component, states] = rule.probabilities
    ranks = np.zeros((*weights.shape, shape[1]), np.int64)
    ranks[component, states] = space.ranks(states, rule.cells)
    return weights, np.eye(shape[2])[ranks]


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
    weights, shares = _components(game.space, rule)
    own, deviating = np.split(values[1], 2, axis=1)
    value = np.zeros(own.shape)
    totals = np.zeros((*own.shape, actions if informed else 1, actions))
    chunk = max(1, (1 << 19) // shares[0].size)
    for first in range(0, len(weights), chunk):
        weight, share = weights[first : first + chunk], shares[first : first + chunk]
        weighted = weight[:, :, None, None] * share
        value += np.einsum("csia,csia->si", weighted, game.action_values(share, own * discounts))
        payoffs = game.action_values(share, deviating * discounts)
        if informed:
            totals += np.einsum("csib,csia->siba", weighted, payoffs)
        else:
            totals[:, :, 0] += np.einsum("cs,csia->sia", weight, payoffs)
    values[0] = np.hstack([value, totals.max(axis=3).sum(axis=2)])
    replies[:] = totals.argmax(axis=3).ravel()
