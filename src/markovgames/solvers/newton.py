"""Stationary equilibria of discounted zero-sum games, and optimal policies of one player.

Write T for Shapley's operator, which solves every state's stage game against given values V. The
stage solutions have a gap of at most 2 max|TV - V| / (1 - discount) in the whole game.

A Newton step (Pollatschek and Avi-Itzhak) replaces V by the value of those solutions. It is quick
but can cycle, so each step that fails to halve the bound doubles the applications of T that follow
it. If that fails too, Hoffman-Karp steps take over for a while: they replace V by what the first
player's strategy secures, which rises to the game's value at least as fast as value iteration.

Each state's TV - V is judged beside its own stakes, as `evaluation.chain_values` defines them.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from markovgames._numba import kernel_noalloc
from markovgames.evaluation.backup import cell_value, steps_per_pass
from markovgames.evaluation.chain_values import chain_values
from markovgames.execution.threads import for_blocks
from markovgames.matrix_games.digits import UNDERFLOW
from markovgames.matrix_games.zero_sum import SHARE_OF_SPREAD, smallest_size
from markovgames.model.model import Model
from markovgames.model.rows import Rows
from markovgames.model.space import Layout
from markovgames.model.table import Table
from markovgames.policies.rules import Mixture, Rule
from markovgames.solvers.accuracy import Accuracy
from markovgames.solvers.passes import require_room_for_steps
from markovgames.solvers.protocol import Equilibrium, Request
from markovgames.solvers.zero_sum_induction import induct_zero_sum
from markovgames.solvers.zero_sum_pass import strategies, zero_sum_effort, zero_sum_pass

_PATIENCE = 7
"""How many Newton steps in a row may fail to halve the bound. It is a judgement: each miss doubles
the work of the next try."""

_FALLBACK_SHRINK = 16
"""Hoffman-Karp steps go on until the bound has shrunk by this factor, and then Newton steps get
another try. It is a judgement."""

_DAMPING = 5.0
"""Once a Newton step has made things worse, later ones are damped by this many times the relative
change still to come. Without it, soccer at a discount of 0.997 took seven times as long."""

_INEXACT = 1e-4
"""A Newton step's values may be off by this share of the change still to come. It is a judgement:
early steps need no exact linear solve, because the next step replaces their values."""

_NOISE = 64 * 2.0**-52
"""A change under this share of a state's stakes may be rounding alone. It allows 64 rounding
errors, as a judgement."""

_NEGLIGIBLE = 1e-3
"""Mixed play may approach a value of 0 for ever. So with two players, stakes count as at least this
share of the smallest reward. It is a judgement."""


@dataclass(frozen=True, eq=False)
class _Iterate:
    """The result of applying Shapley's operator T to some values V."""

    values: np.ndarray  # (S,): TV, for the first player
    probabilities: np.ndarray  # (slots,): the stage solutions
    excess: float  # The largest |TV - V| among the states in which it is still too large, or 0.
    is_proved: bool  # Whether the accuracy asked for is proved.
    stalled: bool = False  # Whether rounding hides any further progress.

    def meets(self, target: float) -> bool:
        return self.excess <= target or self.stalled


class Newton:
    """Solves the last table for ever, and any earlier steps by backward induction."""

    def handles(self, model: Model, request: Request) -> bool:
        return request.is_minimax(model) and model.duration.is_endless

    def solve(self, model: Model, request: Request) -> Equilibrium:
        table = model.tables[-1]
        # A zero-sum pair is solved through the first player's rewards.
        discounts = model.duration.discounts[:1]
        accuracy = request.accuracy(table, discounts)
        require_room_for_steps(model.space, 2)
        rule, values, is_proved = _stationary_rule(
            model.space.layout, table, discounts[0], accuracy, request.workers
        )
        method = f"Newton's method, to a gap of at most {accuracy}"
        tail = Equilibrium([rule], values[None], method, is_proved)
        earlier = len(model.tables) - 1
        if not earlier:
            return tail
        return tail.after(*induct_zero_sum(model, request, earlier, values))


def _stationary_rule(
    layout: Layout, table: Table, discount: float, accuracy: Accuracy, workers: int | None
) -> tuple[Rule, np.ndarray, bool]:
    """A rule, its values (S, m), and whether they are proved to have the accuracy asked for.

    If they are not, they are as accurate as rounding lets them be.
    """
    states = len(table.cell_start) - 1
    rewards = table.rewards[:, 0]
    largest = max(rewards.max(), -rewards.min())
    least_stakes = _NEGLIGIBLE * smallest_size(rewards) if layout.players == 2 else 0.0
    game = _Game(layout, table, float(discount), accuracy, least_stakes, largest, workers)
    best = game.improve(np.zeros(states), np.zeros(len(layout.slot_action)))
    while not best.meets(0):
        best = _newton(game, best)
        best = _hoffman_karp(game, best, best.excess / _FALLBACK_SHRINK)
    return Mixture.product(best.probabilities, states), game.values_for_all(best), best.is_proved


def _newton(game: "_Game", best: _Iterate) -> _Iterate:
    """Take Newton steps until they converge or stop paying, and return the best iterate."""
    current = best
    target = best.excess / 2
    misses = 0
    has_overshot = False
    while not best.meets(0) and misses < _PATIENCE:
        damping = 0.0
        if has_overshot:
            damping = _DAMPING * current.excess / (np.abs(current.values).max() + UNDERFLOW)
        slack = _INEXACT * (1 - game.discount) * current.excess
        values = game.policy_value(current.probabilities, current.values, damping, slack)
        current = game.improve(values, current.probabilities, 2 << misses)
        has_overshot |= current.excess > best.excess
        if current.excess < best.excess:
            best = current
        if best.excess < target:
            target = best.excess / 2
            misses = 0
        else:
            misses += 1
    return best


def _hoffman_karp(game: "_Game", best: _Iterate, target: float) -> _Iterate:
    """Take Hoffman-Karp steps until the excess is at most `target`, or rounding stalls them."""
    current = best
    floor = np.full(len(best.values), -np.inf)
    while not best.meets(target):
        best_response_value = game.best_response_value(current.probabilities, current.values)
        if not game.exceeds(best_response_value, floor, current.probabilities):
            return replace(current, stalled=True)
        floor = np.maximum(floor, best_response_value)
        current = game.improve(floor, current.probabilities)
        if current.excess < best.excess:
            best = current
    return best


@dataclass(frozen=True, eq=False)
class _Game:
    """The operations that the steps are made of. Values (S,) are the first player's."""

    layout: Layout
    table: Table
    discount: float
    accuracy: Accuracy
    least_stakes: float
    largest_reward: float
    workers: int | None

    def improve(self, values: np.ndarray, guess: np.ndarray, times: int = 1) -> _Iterate:
        """Apply Shapley's operator so many times."""
        negligible = SHARE_OF_SPREAD * self.least_stakes
        most_at_once = steps_per_pass(self.table, zero_sum_effort(self.table))
        for done in range(0, times, most_at_once):
            count = min(most_at_once, times - done)
            steps = np.empty((count + 1, len(values), 1))
            step_probabilities = np.empty((count + 1, len(guess)))
            steps[-1, :, 0] = values
            step_probabilities[-1] = guess
            errors = zero_sum_pass(
                self.layout,
                self.table,
                self.discount,
                steps,
                step_probabilities,
                self.workers,
                negligible,
            )
            values = steps[0, :, 0]
            guess = step_probabilities[0]
        probabilities = guess
        improved, before = steps[:2, :, 0]
        change = np.abs(improved - before)
        beyond_errors = change - errors
        # Until the largest change is small beside the largest stakes, no other matters.
        most_stakes = self.largest_reward + np.abs(before).max()
        if beyond_errors.max() > self.accuracy.allowed_change(most_stakes, self.discount):
            return _Iterate(improved, probabilities, beyond_errors.max(), is_proved=False)
        stakes = self.stakes(probabilities, before)
        unsettled = beyond_errors > self.accuracy.allowed_change(stakes, self.discount)
        is_proved = self.accuracy.is_proved_by(change + errors, stakes, self.discount)
        excess = beyond_errors[unsettled].max(initial=0)
        return _Iterate(improved, probabilities, excess, is_proved)

    def stakes(self, probabilities: np.ndarray, values: np.ndarray) -> np.ndarray:
        """(S,): each state's stakes when both players follow `probabilities`."""
        stakes = np.full(len(values), self.least_stakes)
        _add_stakes(self.layout, self.table, self.discount, probabilities, values, stakes)
        return stakes

    def exceeds(self, values: np.ndarray, others: np.ndarray, probabilities: np.ndarray) -> bool:
        """Whether some value is higher by more than rounding."""
        noise = _NOISE * self.stakes(probabilities, values) + UNDERFLOW
        return bool((values - others > noise).any())

    def policy_value(
        self, probabilities: np.ndarray, guess: np.ndarray, damping: float = 0.0, slack: float = 0.0
    ) -> np.ndarray:
        """The values when both players follow `probabilities`.

        With `damping`, play stops at that rate and pays `guess`, so the values move less far.
        """
        states = len(guess)
        room = len(self.table.successors)
        start = np.zeros(states + 1, np.int64)
        rewards = np.zeros(states)
        successors = np.empty(room, np.int32)
        transitions = np.empty(room)
        rows = start, successors, transitions
        _write_chain(self.layout, self.table, probabilities, rows, rewards, np.full(states, -1))
        end = start[-1]
        goes_on = 1 / (1 + damping)
        rewards = goes_on * (rewards + damping * guess)
        discount = goes_on * self.discount
        return chain_values(
            start, successors[:end], transitions[:end], rewards, discount, guess, slack
        )

    def best_response_value(self, probabilities: np.ndarray, guess: np.ndarray) -> np.ndarray:
        """The values when the second player replies best, found by policy iteration."""
        ceiling = self.policy_value(probabilities, guess)
        probabilities = probabilities.copy()  # The second player's part is about to be overwritten.
        while self.layout.players == 2:
            onward = ceiling.reshape(-1, 1)
            reply = partial(_reply, self.layout, self.table, self.discount, onward, probabilities)
            for_blocks(reply, self.table.cell_start, self.workers)
            values = self.policy_value(probabilities, ceiling)
            if not self.exceeds(ceiling, values, probabilities):
                break
            ceiling = np.minimum(ceiling, values)
        return ceiling

    def values_for_all(self, iterate: _Iterate) -> np.ndarray:
        """(S, m) values. The second player gets the rest of a sum that no action changes."""
        if self.layout.players == 1:
            return iterate.values[:, None].copy()
        both = np.zeros(len(iterate.values))
        sums = self.table.rewards[:, :1] + self.table.rewards[:, 1:]
        if sums.any():
            game_of_sums = replace(self, table=self.table._replace(rewards=sums))
            both = game_of_sums.policy_value(iterate.probabilities, both)
        return np.column_stack([iterate.values, both - iterate.values])


@kernel_noalloc
def _add_stakes(
    layout: Layout,
    table: Table,
    discount: float,
    probabilities: np.ndarray,
    values: np.ndarray,
    stakes: np.ndarray,
) -> None:
    """Add to `stakes` the mean size of each state's reward and of the values that follow it."""
    for s in range(len(values)):
        x, y = strategies(layout, s, probabilities)
        columns = max(1, len(y))
        for i in range(len(x)):
            for j in range(columns if x[i] > 0.0 else 0):
                cell = table.cell_start[s] + i * columns + j
                probability = x[i] * y[j] if len(y) else x[i]
                if probability == 0.0:
                    continue
                onward = 0.0
                for k in range(table.row_start[cell], table.row_start[cell + 1]):
                    onward += table.probabilities[k] * abs(values[table.successors[k]])
                stakes[s] += probability * (abs(table.rewards[cell, 0]) + discount * onward)


@kernel_noalloc
def _reply(
    layout: Layout,
    table: Table,
    discount: float,
    onward: np.ndarray,
    probabilities: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Give the second player the action that is worst for the first, against `onward`."""
    for s in range(first, last):
        x, y = strategies(layout, s, probabilities)
        chosen = 0
        lowest = np.inf
        for j in range(len(y)):
            value = y[j] = 0.0
            for i in range(len(x)):
                if x[i] > 0.0:
                    cell = table.cell_start[s] + i * len(y) + j
                    value += x[i] * cell_value(table, cell, 0, discount, onward)
            if value < lowest:
                chosen = j
                lowest = value
        y[chosen] = 1.0


@kernel_noalloc
def _write_chain(
    layout: Layout,
    table: Table,
    probabilities: np.ndarray,
    rows: Rows,
    rewards: np.ndarray,
    entry_of: np.ndarray,
) -> None:
    """The transitions and the first player's rewards under `probabilities`.

    `evaluation.markov_chain` does this for any rule, but with it `solve` took 4% to 12% longer on
    the discounted games of benchmarks/solve.py.

    `entry_of` remembers where each successor was last listed, so that a row lists it once.
    """
    start, successors, transitions = rows
    end = 0
    for s in range(len(rewards)):
        x, y = strategies(layout, s, probabilities)
        columns = max(1, len(y))
        for i in range(len(x)):
            for j in range(columns if x[i] > 0.0 else 0):
                cell = table.cell_start[s] + i * columns + j
                probability = x[i] * y[j] if len(y) else x[i]
                if probability == 0.0:
                    continue
                rewards[s] += probability * table.rewards[cell, 0]
                for k in range(table.row_start[cell], table.row_start[cell + 1]):
                    to = table.successors[k]
                    if entry_of[to] < start[s]:
                        entry_of[to] = end
                        successors[end] = to
                        transitions[end] = 0.0
                        end += 1
                    transitions[entry_of[to]] += probability * table.probabilities[k]
        start[s + 1] = end
