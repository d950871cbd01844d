"""A far-sighted rule to play for ever in a discounted general-sum game.

No quick method is known that always finds a stationary CCE or CE. This one has two phases.

1. Alternate between the exact values of a rule and ever longer backward inductions from them. This
   can cycle, since a small change of values may switch a state to a very different equilibrium.
2. Keep the rule wherever it is still an equilibrium against its own values. In the other states,
   move it towards the equilibrium with most slack, which the next change is least likely to break.

It usually ends at a stationary equilibrium. If not, it gives the rule that came closest.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from markovgames.model.rules import Joint, Rule
from markovgames.model.space import Space
from markovgames.model.table import Table
from markovgames.planning.accuracy import Accuracy
from markovgames.planning.chain import UNDERFLOW, chain_values, state_stakes
from markovgames.planning.endless import markov_chain
from markovgames.planning.induction import backward_induction
from markovgames.planning.responses import Backup, back_up, listed

FIRST_STEPS = 3
GROWTH = 1.3
"""The length of the first induction, and the factor from each to the next."""

MOST_STEPS = 20_000
"""The most steps of all inductions together, which a discount near 1 would put out of reach."""

MOST_REPAIRS = 250
"""Rounds of the second phase. On random games, nearly all that ever succeeded had by then."""


class Candidate(NamedTuple):
    """A rule, played for ever. The arrays are (S, m)."""

    rule: Rule
    values: np.ndarray
    stakes: np.ndarray
    gains: np.ndarray  # From deviating for one step.

    @property
    def relative_gain(self) -> float:
        """The largest gain, as a share of what the deviator would get in all."""
        gains = np.maximum(self.gains, 0)
        return float((gains / (self.stakes + gains + UNDERFLOW)).max())


@dataclass(frozen=True, eq=False)
class StationarySearch:
    """The arguments are those of `backward_induction`, for one table."""

    space: Space
    table: Table
    discounts: np.ndarray
    concept: str
    select: str | None
    cautions: np.ndarray | None
    accuracy: Accuracy
    workers: int | None

    def best_rule(self) -> Candidate:
        best = self._by_induction()
        return best if self.is_equilibrium(best) else self._repaired(best)

    def is_equilibrium(self, candidate: Candidate) -> bool:
        return not self._broken_states(candidate).any()

    def is_answer(self, candidate: Candidate) -> bool:
        """Whether it is an equilibrium, and the one that `select` picks against its values."""
        if not self.is_equilibrium(candidate):
            return False
        if self.select is None:
            return True
        _, values = self._induct(1, candidate.values, self.select)
        change = np.abs((values - candidate.values).sum(axis=1))
        allowed = self.accuracy.allowed_change(candidate.stakes, self.discounts)
        return bool((change <= allowed.sum(axis=1)).all())

    def _by_induction(self) -> Candidate:
        # This many steps see all but the root of `precision` of the future.
        steps_left = steps_until(math.sqrt(self.accuracy.precision), self.discounts)
        steps_left = min(steps_left, MOST_STEPS)
        steps = FIRST_STEPS
        best = latest = self._evaluated(self._induct(steps, None, self.select)[0])
        while not self.is_answer(latest):
            if steps_left < 0:
                return best
            steps = math.ceil(steps * GROWTH)
            steps_left -= steps
            latest = self._evaluated(self._induct(steps, latest.values, self.select)[0])
            best = latest if latest.relative_gain <= best.relative_gain else best
        return latest

    def _repaired(self, start: Candidate) -> Candidate:
        # Moves of one size would let the states chase each other. A fixed seed keeps the result.
        rng = np.random.default_rng(0)
        best = latest = start
        for _ in range(min(MOST_REPAIRS, steps_until(self.accuracy.precision, self.discounts))):
            broken = self._broken_states(latest)
            if not broken.any():
                return latest
            fractions = broken * np.minimum(2 * rng.random(len(broken)), 1)
            fractions = np.repeat(fractions, np.diff(self.space.cell_start))
            safest, _ = self._induct(1, latest.values, "slack")
            moved = (1 - fractions) * self._dense(latest.rule) + fractions * self._dense(safest)
            latest = self._evaluated(Joint.from_dense(self.space, moved))
            best = latest if latest.relative_gain < best.relative_gain else best
        return best

    def _broken_states(self, candidate: Candidate) -> np.ndarray:
        allowed = self.accuracy.allowed_change(candidate.stakes, self.discounts)
        return (candidate.gains > allowed).any(axis=1)

    def _induct(
        self, steps: int, final_values: np.ndarray | None, select: str | None
    ) -> tuple[Rule, np.ndarray]:
        """The first rule of a backward induction, and its values."""
        rules, values = backward_induction(
            self.space.layout,
            [self.table],
            steps,
            self.discounts,
            self.concept,
            select,
            self.workers,
            self.cautions,
            final_values,
        )
        return rules[0], values[0]

    def _dense(self, rule: Rule) -> np.ndarray:
        """One probability for each cell."""
        cell_start = self.space.cell_start
        start, cells, probabilities = listed(self.space, rule, 0, len(self.space.states))
        cells = cells + np.repeat(cell_start[:-1], np.diff(start))
        return np.bincount(cells, probabilities, cell_start[-1])

    def _evaluated(self, rule: Rule) -> Candidate:
        space = self.space
        states, players = space.counts.shape
        chain, rewards = markov_chain(self.table, *listed(space, rule, 0, states))
        values, stakes = np.empty((2, players, states))
        for i, discount in enumerate(self.discounts):
            values[i] = chain_values(*chain, rewards[i], discount)
            state_stakes(chain, discount, rewards[i], values[i], stakes[i])
        both = np.empty((2, states, 2 * players))
        both[1] = np.tile(values.T, 2)
        informed = self.concept == "ce"
        replies = np.zeros((1, space.slots if informed else states * players), np.int32)
        backup = Backup(self.discounts, informed, both, replies, np.zeros((1, 0)))
        back_up(self.table, space, [rule], backup, self.workers)
        return Candidate(rule, values.T, stakes.T, both[0, :, players:] - both[0, :, :players])


def steps_until(share: float, discounts: np.ndarray) -> int:
    """The fewest steps after which at most `share` of the discounted weight is left."""
    largest = discounts.max()
    if largest == 0 or share >= 1:
        return 1
    return math.ceil(math.log(max(share, UNDERFLOW)) / math.log(largest))
