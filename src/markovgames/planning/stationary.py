"""Stationary equilibria of discounted zero-sum games, and optimal policies of one player.

Write T for Shapley's operator, which solves every state's stage game against given values V. The
stage solutions have a gap of at most 2 max|TV - V| / (1 - discount) in the whole game.

A Newton step (Pollatschek and Avi-Itzhak) replaces V by the value of those solutions. It is quick
but can cycle, so each step that fails to halve the bound doubles the applications of T that follow
it. If that fails too, Hoffman-Karp steps take over for a while: they replace V by what the first
player's strategy secures, which rises to the game's value at least as fast as value iteration.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from markovgames._jit import tight
from markovgames.execution.threads import for_blocks
from markovgames.model.rules import Mixture, Rule
from markovgames.model.space import Layout
from markovgames.model.table import Rows, Table
from markovgames.planning.chain import chain_values
from markovgames.planning.nash import nash_pass, strategies
from markovgames.planning.sweeps import cell_value

_PATIENCE = 7
"""How many Newton steps in a row may fail to halve the bound."""

_ROUNDING = 2.0**-52
_NOISE = 64 * _ROUNDING
"""A change under this share of the values may be rounding alone."""


@dataclass(frozen=True, eq=False)
class _Iterate:
    values: np.ndarray  # (S,): TV, for the first player
    shares: np.ndarray  # (slots,): the stage solutions
    gap: float  # A bound on their gap.
    settled: bool  # Whether rounding would hide any further progress.

    def meets(self, tolerance: float) -> bool:
        return self.gap <= tolerance or self.settled


def stationary_nash(
    layout: Layout,
    table: Table,
    discount: float,
    tolerance: float,
    start_values: np.ndarray | None = None,
    workers: int | None = None,
) -> tuple[Rule, np.ndarray, float]:
    """A rule, its values (S, m), and a bound on its gap: `tolerance`, or what rounding allows.

    `start_values` (S, m), from a similar game, saves steps.
    """
    states = len(table.cell_start) - 1
    game = _Game(layout, table, float(discount), workers)
    start = np.zeros(states) if start_values is None else start_values.reshape(states, -1)[:, 0]
    best = game.improve(start, np.zeros(len(layout.slot_action)))
    while not best.meets(tolerance):
        best = _newton(game, best, tolerance)
        best = _hoffman_karp(game, best, max(tolerance, best.gap / 16))
    return Mixture.product(best.shares, states), game.values_for_all(best), best.gap


def _newton(game: "_Game", best: _Iterate, tolerance: float) -> _Iterate:
    current, target, misses = best, best.gap / 2, 0
    while not best.meets(tolerance) and misses < _PATIENCE:
        values = game.worth(current.shares, current.values)
        current = game.improve(values, current.shares, 2 << misses)
        best = current if current.gap < best.gap else best
        target, misses = (best.gap / 2, 0) if best.gap < target else (target, misses + 1)
    return best


def _hoffman_karp(game: "_Game", best: _Iterate, tolerance: float) -> _Iterate:
    current, floor = best, np.full(len(best.values), -np.inf)
    while not best.meets(tolerance):
        secured = game.secured(current.shares, current.values)
        if not _exceeds(secured, floor):
            return replace(best, settled=True)
        floor = np.maximum(floor, secured)
        current = game.improve(floor, current.shares)
        best = current if current.gap < best.gap else best
    return best


def _exceeds(values: np.ndarray, others: np.ndarray) -> bool:
    """Whether some value is higher by more than rounding."""
    return (values - others).max() > _NOISE * np.abs(values).max()


@dataclass(frozen=True, eq=False)
class _Game:
    """The operations that the steps are made of. Values (S,) are the first player's."""

    layout: Layout
    table: Table
    discount: float
    workers: int | None

    def improve(self, values: np.ndarray, guess: np.ndarray, times: int = 1) -> _Iterate:
        """Apply Shapley's operator so many times."""
        steps, shares = np.empty((2, len(values), 1)), np.empty((2, len(guess)))
        steps[0, :, 0], shares[0] = values, guess
        for _ in range(times):
            steps[1], shares[1] = steps[0], shares[0]
            errors = nash_pass(self.layout, self.table, self.discount, steps, shares, self.workers)
        improved, size = steps[0, :, 0], np.abs(steps).max()
        change = np.abs(improved - steps[1, :, 0])
        gap = 2 * ((change + errors).max() + _ROUNDING * size) / (1 - self.discount)
        return _Iterate(improved, shares[0], gap, change.max() <= _NOISE / 8 * size)

    def worth(self, shares: np.ndarray, guess: np.ndarray) -> np.ndarray:
        """The values when both players follow `shares`."""
        states, room = len(guess), len(self.table.successors)
        start, rewards = np.zeros(states + 1, np.int64), np.zeros(states)
        rows = start, np.empty(room, np.int32), np.empty(room)
        _write_chain(self.layout, self.table, shares, rows, rewards, np.full(states, -1))
        end = start[-1]
        return chain_values(start, rows[1][:end], rows[2][:end], rewards, self.discount, guess)

    def secured(self, shares: np.ndarray, guess: np.ndarray) -> np.ndarray:
        """The values when the second player replies best, found by policy iteration."""
        shares, ceiling = shares.copy(), self.worth(shares, guess)
        while self.layout.players == 2:
            onward = ceiling.reshape(-1, 1)
            reply = partial(_reply, self.layout, self.table, self.discount, onward, shares)
            for_blocks(reply, self.table.cell_start, self.workers)
            values = self.worth(shares, ceiling)
            if not _exceeds(ceiling, values):
                break
            ceiling = np.minimum(ceiling, values)
        return ceiling

    def values_for_all(self, iterate: _Iterate) -> np.ndarray:
        """(S, m). The players' returns have the same sum whatever they do."""
        if self.layout.players == 1:
            return iterate.values[:, None].copy()
        both = np.zeros(len(iterate.values))
        sums = self.table.rewards[:, :1] + self.table.rewards[:, 1:]
        if sums.any():
            both = replace(self, table=self.table._replace(rewards=sums)).worth(
                iterate.shares, both
            )
        return np.column_stack([iterate.values, both - iterate.values])


@tight
def _reply(
    layout: Layout,
    table: Table,
    discount: float,
    onward: np.ndarray,
    shares: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Give the second player the action that is worst for the first, against `onward`."""
    for s in range(first, last):
        x, y = strategies(layout, s, shares)
        chosen, lowest = 0, np.inf
        for j in range(len(y)):
            value = y[j] = 0.0
            for i in range(len(x)):
                if x[i] > 0.0:
                    cell = table.cell_start[s] + i * len(y) + j
                    value += x[i] * cell_value(table, cell, 0, discount, onward)
            if value < lowest:
                chosen, lowest = j, value
        y[chosen] = 1.0


@tight
def _write_chain(
    layout: Layout,
    table: Table,
    shares: np.ndarray,
    rows: Rows,
    rewards: np.ndarray,
    entry_of: np.ndarray,
) -> None:
    """The transitions and the first player's rewards under `shares`.

    `entry_of` remembers where each successor was last listed, so that a row lists it once.
    """
    (start, successors, probabilities), end = rows, 0
    for s in range(len(rewards)):
        x, y = strategies(layout, s, shares)
        columns = max(1, len(y))
        for i in range(len(x)):
            for j in range(columns if x[i] > 0.0 else 0):
                cell = table.cell_start[s] + i * columns + j
                chance = x[i] * y[j] if len(y) else x[i]
                if chance == 0.0:
                    continue
                rewards[s] += chance * table.rewards[cell, 0]
                for k in range(table.row_start[cell], table.row_start[cell + 1]):
                    to = table.successors[k]
                    if entry_of[to] < start[s]:
                        entry_of[to], successors[end], probabilities[end] = end, to, 0.0
                        end += 1
                    probabilities[entry_of[to]] += chance * table.probabilities[k]
        start[s + 1] = end
