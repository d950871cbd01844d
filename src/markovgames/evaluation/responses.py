"""Steps of exact evaluation: what a rule earns, and what each player's best reply earns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from markovgames._numba import inline, kernel, kernel_noalloc
from markovgames._numba.prefetch import prefetch
from markovgames.evaluation.backup import cell_value
from markovgames.evaluation.markov_chain import played_cells
from markovgames.evaluation.structured import back_up_structured
from markovgames.execution.threads import BLOCK_WEIGHT, for_blocks
from markovgames.model.space import Space
from markovgames.model.structured import StructuredGame
from markovgames.model.table import Table
from markovgames.policies.rules import Mixture, Rule

CACHED_STATES = 200_000
"""With more states, their values outgrow the cache, and waiting for them takes most of the time."""

# Unsigned indices spare Numba a test for negative ones.
ZERO: Any = uint64(0)
ONE: Any = uint64(1)


class Backup(NamedTuple):
    """The arrays of a few steps. Values have 2m columns: the policy's, then each deviator's."""

    discounts: np.ndarray
    informed: bool  # whether a deviator sees its own recommendation, as for a CE
    values: np.ndarray  # (steps + 1, S, 2m): the last step is given, and the others are filled
    replies: np.ndarray  # int32 (steps, S * m): each player's best rank; if informed, one a slot
    payoffs: np.ndarray  # (steps, slots), or (steps, 0): the deviator's payoff for each action

    def during(self, first: int, last: int) -> "Backup":
        arrays = self.values[first : last + 1], self.replies[first:last], self.payoffs[first:last]
        return Backup(self.discounts, self.informed, *arrays)


@kernel_noalloc
def _back_up_pairs(
    table: Table,
    slot_start: np.ndarray,
    shares: np.ndarray,
    backup: Backup,
    first: int,
    last: int,
    totals: np.ndarray,
) -> None:
    """Two independent players, the common case: one visit to each cell that matters."""
    rewards, (mine, theirs) = table.rewards, backup.discounts
    for t in range(len(shares) - 1, -1, -1):
        onward, values, rule, payoffs = (
            backup.values[t + 1],
            backup.values[t],
            shares[t],
            backup.payoffs[t],
        )
        for s in range(uint64(first), uint64(last)):
            if len(onward) > CACHED_STATES and s + ONE < uint64(last):
                ahead = table.row_start[table.cell_start[s + ONE]]
                for entry in range(ahead, table.row_start[table.cell_start[s + ONE + ONE]]):
                    prefetch(onward, 4 * table.successors[uint64(entry)])
            at = s + s
            x, y, end = (
                uint64(slot_start[at]),
                uint64(slot_start[at + ONE]),
                uint64(slot_start[at + ONE + ONE]),
            )
            columns, cell = end - y, uint64(table.cell_start[s])
            first_value = second_value = 0.0
            best, reply = -np.inf, ZERO
            for a in range(y - x):
                p, row = rule[x + a], 0.0
                for b in range(columns):
                    q, column = rule[y + b], totals[b] if a else 0.0
                    if p + q > 0:
                        v0 = v1 = w0 = w1 = 0.0
                        for entry in range(
                            uint64(table.row_start[cell]), uint64(table.row_start[cell + ONE])
                        ):
                            chance, to = (
                                table.probabilities[entry],
                                np.uint32(table.successors[entry]),
                            )
                            v0, v1 = v0 + chance * onward[to, 0], v1 + chance * onward[to, 1]
                            w0, w1 = w0 + chance * onward[to, 2], w1 + chance * onward[to, 3]
                        first_value += p * q * (rewards[cell, 0] + mine * v0)
                        second_value += p * q * (rewards[cell, 1] + theirs * v1)
                        row += q * (rewards[cell, 0] + mine * w0)
                        column += p * (rewards[cell, 1] + theirs * w1)
                    totals[b] = column
                    cell += ONE
                reply, best = a if row > best else reply, max(row, best)
                if len(payoffs):
                    payoffs[x + a] = row
            values[s, 0], values[s, 1], values[s, 2] = first_value, second_value, best
            backup.replies[t, at] = reply
            backup.replies[t, at + ONE], values[s, 3] = _best(totals, columns, payoffs, y)


@inline
def _best(totals: np.ndarray, count: Any, payoffs: np.ndarray, first: Any) -> tuple[Any, float]:
    reply, best = ZERO, totals[0]
    for a in range(uint64(count)):
        reply, best = a if totals[a] > best else reply, max(totals[a], best)
        if len(payoffs):
            payoffs[uint64(first) + a] = totals[a]
    return reply, best


@kernel
def _back_up_listed(
    table: Table,
    slot_start: np.ndarray,
    start: np.ndarray,
    cells: np.ndarray,
    chances: np.ndarray,
    backup: Backup,
    first: int,
    last: int,
    most_cells: int,
    most_actions: int,
) -> None:
    """Any rule, as a list of cells. `start` counts from the state `first`."""
    players, values, onward = len(backup.discounts), backup.values[0], backup.values[1]
    deviating = onward[:, players:]
    mass, lines = np.zeros(most_cells), np.empty(most_cells, np.int64)
    totals = np.empty((most_actions if backup.informed else 1, most_actions))
    for s in range(first, last):
        base, stride = table.cell_start[s], table.cell_start[s + 1] - table.cell_start[s]
        entries = range(start[s - first], start[s - first + 1])
        for i in range(players):
            slot = slot_start[s * players + i]
            count = slot_start[s * players + i + 1] - slot
            stride //= count
            signals, found, value = count if backup.informed else 1, 0, 0.0
            totals[:signals, :count] = 0.0
            # Gather the mass of each line of cells along which only this player's action changes.
            for entry in entries:
                cell = cells[entry]
                value += chances[entry] * cell_value(
                    table, base + cell, i, backup.discounts[i], onward
                )
                line = cell if backup.informed else cell - cell // stride % count * stride
                if mass[line] == 0 and chances[entry] > 0:
                    lines[found] = line
                    found += 1
                mass[line] += chances[entry]
            for k in range(found):
                line = lines[k]
                signal = line // stride % count if backup.informed else 0
                for a in range(count):
                    cell = base + line + (a - signal) * stride
                    totals[signal, a] += mass[line] * cell_value(
                        table, cell, i, backup.discounts[i], deviating
                    )
                mass[line] = 0.0
            values[s, i], values[s, players + i] = value, 0.0
            for signal in range(signals):
                at = slot + signal if backup.informed else s * players + i
                backup.replies[0, at], best = _best(totals[signal], count, backup.payoffs[0], slot)
                values[s, players + i] += best


def is_pair(space: Space, rule: Rule, backup: Backup) -> bool:
    return len(space.players) == 2 and not rule.correlated and not backup.informed


def back_up(
    model: Table | StructuredGame,
    space: Space,
    rules: Sequence[Any],
    backup: Backup,
    workers: Any = None,
) -> None:
    """Fill `backup` for one rule or, in a small game, for several that `is_pair`."""
    slot_start, most, rule = space.layout.slot_start, max(space.shape), rules[0]
    if isinstance(model, StructuredGame):
        return back_up_structured(
            model, rule, backup.discounts, backup.informed, backup.values, backup.replies[0]
        )

    def pairs(first: int, last: int) -> None:
        shares = (
            rule.probabilities
            if len(rules) == 1
            else np.concatenate([own.probabilities for own in rules])
        )
        _back_up_pairs(model, slot_start, shares, backup, first, last, np.empty(most))

    def general(first: int, last: int) -> None:
        cells = played_cells(space, rule, first, last)
        _back_up_listed(model, slot_start, *cells, backup, first, last, space.most_cells, most)

    effort = max(1, len(rule.weights) / 16) if isinstance(rule, Mixture) else 1
    for_blocks(
        pairs if is_pair(space, rule, backup) else general,
        model.cell_start,
        workers,
        BLOCK_WEIGHT / effort,
    )
