"""A far-sighted rule to play for ever in a discounted general-sum game.

No quick method is known that always finds a stationary CCE or CE. This one has two phases.

1. Alternate between the exact values of a rule and ever longer backward inductions from them. This
   can cycle, since a small change of values may switch a state to a very different equilibrium.
2. Keep the rule wherever it is still an equilibrium against its own values. In the other states,
   move it towards the equilibrium with most slack, which the next change is least likely to break.

It usually ends at a stationary equilibrium. If not, it gives the rule that came closest.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from markovgames.errors import TooLargeError
from markovgames.evaluation.chain_values import chain_values, state_stakes
from markovgames.evaluation.markov_chain import chain_of, played_cells
from markovgames.evaluation.responses import Backup, back_up
from markovgames.matrix_games.digits import UNDERFLOW
from markovgames.matrix_games.zero_sum import smallest_size
from markovgames.model import limits
from markovgames.model.model import Model
from markovgames.policies.rules import Joint, Rule
from markovgames.solvers.accuracy import Accuracy
from markovgames.solvers.correlated_induction import induct_correlated, require_room_for_stages
from markovgames.solvers.passes import require_room_for_steps
from markovgames.solvers.protocol import Equilibrium, Request

FIRST_STEPS = 3
"""The length of the first induction. It is a judgement: short, since easy games need no more."""

GROWTH = 1.3
"""Each induction is this many times as long as the last. It is a judgement: geometric growth keeps
the total work within a few times that of the last induction."""

MOST_STEPS = 20_000
"""The most steps of all inductions together. It is a judgement, which bounds the time that a
discount near 1 can take."""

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


class PolicyIteration:
    """Searches for a rule on the last table. Exact steps before it make up for any flaw in it."""

    def handles(self, model: Model, request: Request) -> bool:
        return request.concept in ("cce", "ce") and model.duration.is_endless

    def solve(self, model: Model, request: Request) -> Equilibrium:
        require_room_for_steps(model.space, 2)
        require_room_for_stages(model.space, request)
        search = _Search.on_last_table(model, request)
        accuracy = search.accuracy
        best = search.best_rule()
        steps = len(model.tables) - 1
        method = f"policy iteration, to a gap of at most {accuracy}"
        gains = np.maximum(best.gains, 0)
        if not search.is_answer(best):
            steps += search.steps_before(best)
            method = f"backward induction over {steps:,} steps, to a gap of at most {accuracy}"
            gains[:] = 0  # They are discounted away.
        if not search.is_equilibrium(best):
            method += " from step 0; play after those steps is only an approximate equilibrium"
        is_proved = accuracy.is_proved_by(gains, best.stakes, search.discounts)
        tail = Equilibrium([best.rule], best.values[None].copy(), method, is_proved)
        if not steps:
            return tail
        return tail.after(*induct_correlated(model, request, steps, best.values))


@dataclass(frozen=True, eq=False)
class _Search:
    """The search in a model that has one table."""

    model: Model
    request: Request
    accuracy: Accuracy

    @classmethod
    def on_last_table(cls, model: Model, request: Request) -> "_Search":
        table = model.tables[-1]
        if request.error_margins is not None:
            request = replace(request, error_margins=request.error_margins[-1:])
        accuracy = request.accuracy(table, model.duration.discounts)
        return cls(replace(model, tables=[table]), request, accuracy)

    @property
    def discounts(self) -> np.ndarray:
        return self.model.duration.discounts

    def steps_before(self, tail: Candidate) -> int:
        """The exact steps after which the tail's flaws are discounted to within the accuracy."""
        flaws = np.maximum(tail.gains.max(axis=0), 0) / (1 - self.discounts)
        if self.request.select is not None:  # It may be an equilibrium, but not the one asked for.
            flaws = np.maximum(flaws, np.abs(tail.values).max(axis=0))
        smallest_rewards = [smallest_size(own) for own in self.model.tables[0].rewards.T]
        least_stakes = np.maximum(tail.stakes.min(axis=0), smallest_rewards)
        # Half of the gap is for the tail, and half for rounding in the stages.
        allowed = np.broadcast_to(self.accuracy.allowed_gap(least_stakes) / 2, flaws.shape)
        share = (allowed[flaws > 0] / flaws[flaws > 0]).min(initial=1)
        steps = self.model.duration.truncation_horizon(share)
        if steps > limits.MAX_HORIZON:
            raise TooLargeError(
                f"A discount of {self.discounts.max()} needs {steps:,} steps at this tolerance, "
                f"and the limit is {limits.MAX_HORIZON:,}. "
                "Give a larger `tolerance`, or a `horizon`."
            )
        return steps

    def best_rule(self) -> Candidate:
        best = self._by_induction()
        return best if self.is_equilibrium(best) else self._repaired(best)

    def is_equilibrium(self, candidate: Candidate) -> bool:
        return not self._broken_states(candidate).any()

    def is_answer(self, candidate: Candidate) -> bool:
        """Whether it is an equilibrium, and the one that `select` picks against its values."""
        if not self.is_equilibrium(candidate):
            return False
        if self.request.select is None:
            return True
        _, values = self._induct(1, candidate.values, self.request.select)
        change = np.abs((values - candidate.values).sum(axis=1))
        allowed = self.accuracy.allowed_change(candidate.stakes, self.discounts)
        return bool((change <= allowed.sum(axis=1)).all())

    def _by_induction(self) -> Candidate:
        """The first phase: inductions of growing length, each from the last rule's values."""
        # After this many steps, at most the square root of `precision` of a return is to come.
        steps_left = self.model.duration.truncation_horizon(math.sqrt(self.accuracy.precision))
        steps_left = min(steps_left, MOST_STEPS)
        steps = FIRST_STEPS
        rule, _ = self._induct(steps, None, self.request.select)
        best = latest = self._evaluated(rule)
        while not self.is_answer(latest):
            if steps_left < 0:
                return best
            steps = math.ceil(steps * GROWTH)
            steps_left -= steps
            rule, _ = self._induct(steps, latest.values, self.request.select)
            latest = self._evaluated(rule)
            if latest.relative_gain <= best.relative_gain:
                best = latest
        return latest

    def _repaired(self, start: Candidate) -> Candidate:
        """The second phase: move the rule only in the states where it is no equilibrium."""
        # Moves of one size would let the states chase each other. A fixed seed keeps the result.
        rng = np.random.default_rng(0)
        best = latest = start
        rounds = min(MOST_REPAIRS, self.model.duration.truncation_horizon(self.accuracy.precision))
        for _ in range(rounds):
            broken = self._broken_states(latest)
            if not broken.any():
                return latest
            # Half of the broken states move all the way, and the others a random part of it.
            fractions = broken * np.minimum(2 * rng.random(len(broken)), 1)
            fractions = np.repeat(fractions, np.diff(self.model.space.cell_start))
            safest, _ = self._induct(1, latest.values, "slack")
            moved = (1 - fractions) * self._dense(latest.rule) + fractions * self._dense(safest)
            latest = self._evaluated(Joint.from_dense(self.model.space, moved))
            if latest.relative_gain < best.relative_gain:
                best = latest
        return best

    def _broken_states(self, candidate: Candidate) -> np.ndarray:
        """(S,): whether some player gains too much by deviating for one step."""
        allowed = self.accuracy.allowed_change(candidate.stakes, self.discounts)
        return np.asarray((candidate.gains > allowed).any(axis=1))

    def _induct(
        self, steps: int, final_values: np.ndarray | None, select: str | None
    ) -> tuple[Rule, np.ndarray]:
        """The first rule of a backward induction, and its values."""
        request = replace(self.request, select=select)
        rules, values = induct_correlated(self.model, request, steps, final_values)
        return rules[0], values[0]

    def _dense(self, rule: Rule) -> np.ndarray:
        """One probability for each cell."""
        space = self.model.space
        cell_start = space.cell_start
        start, cells, probabilities = played_cells(space, rule, 0, len(space.states))
        cells = cells + np.repeat(cell_start[:-1], np.diff(start))
        return np.bincount(cells, probabilities, cell_start[-1])

    def _evaluated(self, rule: Rule) -> Candidate:
        """The rule with its exact values, and what one step of deviation gains against them."""
        space = self.model.space
        states, players = space.counts.shape
        chain, rewards = chain_of(space, self.model.tables[0], rule)
        values, stakes = np.empty((2, players, states))
        for i, discount in enumerate(self.discounts):
            values[i] = chain_values(*chain, rewards[i], discount)
            state_stakes(chain, discount, rewards[i], values[i], stakes[i])
        both = np.empty((2, states, 2 * players))
        both[1] = np.tile(values.T, 2)
        informed = self.request.concept == "ce"
        replies = np.zeros((1, space.slots if informed else states * players), np.int32)
        backup = Backup(self.discounts, informed, both, replies, np.zeros((1, 0)))
        back_up(self.model.tables[0], space, [rule], backup, self.request.workers)
        gains = both[0, :, players:] - both[0, :, :players]
        return Candidate(rule, values.T, stakes.T, gains)
