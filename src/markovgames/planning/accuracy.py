"""How accurate a plan without a horizon must be, and the check that rounding lets it be so."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from markovgames.errors import GameError
from markovgames.model.rules import Rule
from markovgames.model.space import Space
from markovgames.model.table import Table
from markovgames.model.tabular import TabularGame
from markovgames.planning.chain import ROUNDING, UNDERFLOW, chain_values
from markovgames.planning.endless import markov_chain
from markovgames.planning.evaluation import values_and_replies
from markovgames.planning.responses import listed

PRECISION = 1e-9
"""The default share of the payoffs that are played to which values and gaps are right."""

LEAST_PRECISION = 1e-8
"""An estimate of rounding error is high by about ten times, so only one above this is refused."""

EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class Accuracy:
    """The gap allowed from each state: `tolerance`, or else `precision` times its stakes.

    Stakes count as at most `most_stakes`, so that a constant added to all rewards costs nothing.
    """

    precision: float = PRECISION
    tolerance: float | None = None
    most_stakes: Any = np.inf

    def allowed_gap(self, stakes: Any) -> Any:
        if self.tolerance is not None:
            return self.tolerance
        return self.precision * np.minimum(stakes, self.most_stakes)

    def allowed_change(self, stakes: Any, discount: Any) -> Any:
        """How far one more step may still move a value: little enough, or by rounding alone."""
        small_enough = self.allowed_gap(stakes) * (1 - discount) / 2.5
        return np.maximum(small_enough, ROUNDING * stakes + UNDERFLOW)

    def is_proved_by(self, change: np.ndarray, stakes: np.ndarray, discount: Any) -> bool:
        """Whether the gap is small enough, if one more step moves the values by `change`."""
        gaps = 2 * (change + EPSILON * stakes) / (1 - discount)
        return bool((gaps <= self.allowed_gap(stakes) + UNDERFLOW / EPSILON).all())

    def __str__(self) -> str:
        if self.tolerance is None:
            return f"{self.precision:g} of the payoffs played"
        return f"{self.tolerance:.2g}"


def payoffs_played(space: Space, table: Table, rule: Rule, discounts: np.ndarray) -> np.ndarray:
    """(S, m): the values of a rule played for ever, with each reward counted by its size."""
    sizes = table._replace(rewards=np.abs(table.rewards))
    chain, rewards = markov_chain(sizes, *listed(space, rule, 0, len(space.states)))
    own = [chain_values(*chain, *pair) for pair in zip(rewards, discounts, strict=True)]
    return np.column_stack(own)


def require_resolvable(
    space: Space, table: Table, rules: Sequence[Rule], discounts: np.ndarray
) -> None:
    """Refuse a policy whose rewards go on for so long that rounding errors add up too far."""
    if EPSILON / (1 - discounts.max()) <= LEAST_PRECISION:
        return
    played = payoffs_played(space, table, rules[-1], discounts)
    chain, _ = markov_chain(table, *listed(space, rules[-1], 0, len(space.states)))
    for own, discount in zip(np.ascontiguousarray(played.T), discounts, strict=True):
        errors = chain_values(*chain, EPSILON * own, discount)
        if (too_large := ~(np.abs(errors) <= LEAST_PRECISION * own + UNDERFLOW)).any():
            raise GameError(
                f"A discount of {float(discount)!r} is too close to 1: play from state "
                f"{space.states[int(too_large.argmax())]!r} keeps paying for so long that rounding "
                "spoils its value. Use a discount of at most 0.9999999, or a `horizon`."
            )


def require_gap_within(
    tolerance: float | None, game: TabularGame, rules: Sequence[Rule], informed: bool, workers: int
) -> None:
    """Check, by exact best responses from the starts, a plan that its method could not prove."""
    space, table = game.space, game.tables[0]
    if tolerance is None:
        require_resolvable(space, table, rules, game.discounts)
    both, _ = values_and_replies(
        [table], space, rules, None, game.discounts, informed=informed, workers=workers
    )
    values, best = np.split(both[0, game.starts], 2, axis=1)
    played = payoffs_played(space, table, rules[-1], game.discounts)[game.starts]
    gaps = np.maximum(best - values, 0) + EPSILON * played
    allowed = Accuracy(LEAST_PRECISION, tolerance).allowed_gap(played)
    if (gaps > allowed + UNDERFLOW).any():
        wanted = "the default accuracy" if tolerance is None else f"a `tolerance` of {tolerance:g}"
        raise GameError(
            f"Rounding keeps this game's gap at {gaps.max():.2g}, so {wanted} cannot be met. "
            "Give a larger `tolerance`, or a discount further from 1."
        )
