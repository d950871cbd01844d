"""Whether rounding lets the values of endless play be accurate."""

from collections.abc import Sequence

import numpy as np

from markovgames.errors import GameError
from markovgames.evaluation.chain_values import chain_values
from markovgames.evaluation.markov_chain import chain_of
from markovgames.matrix_games.digits import UNDERFLOW
from markovgames.model.space import Space
from markovgames.model.table import Table
from markovgames.policies.rules import Rule

LEAST_PRECISION = 1e-8
"""An estimate of rounding error is high by about ten times, so only one above this is refused."""

EPSILON = float(np.finfo(np.float64).eps)


def payoffs_played(space: Space, table: Table, rule: Rule, discounts: np.ndarray) -> np.ndarray:
    """(S, m): the values of a rule played for ever, with each reward counted by its size."""
    sizes = table._replace(rewards=np.abs(table.rewards))
    chain, rewards = chain_of(space, sizes, rule)
    own = [chain_values(*chain, *pair) for pair in zip(rewards, discounts, strict=True)]
    return np.column_stack(own)


def require_resolvable(
    space: Space, table: Table, rules: Sequence[Rule], discounts: np.ndarray
) -> None:
    """Refuse a policy whose rewards go on for so long that rounding errors add up too far."""
    if EPSILON / (1 - discounts.max()) <= LEAST_PRECISION:
        return
    played = payoffs_played(space, table, rules[-1], discounts)
    chain, _ = chain_of(space, table, rules[-1])
    for own, discount in zip(np.ascontiguousarray(played.T), discounts, strict=True):
        errors = chain_values(*chain, EPSILON * own, discount)
        too_large = ~(np.abs(errors) <= LEAST_PRECISION * own + UNDERFLOW)
        if too_large.any():
            raise GameError(
                f"A discount of {float(discount)!r} is too close to 1: play from state "
                f"{space.states[int(too_large.argmax())]!r} keeps paying for so long that rounding "
                "spoils its value. Use a discount of at most 0.9999999, or a `horizon`."
            )
