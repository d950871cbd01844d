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
"""With more states, their values outgrow the processor's cache, and so are fetched ahead of need.
It is a judgement: this many states of two players take 6.4 MB."""

_COMPONENTS_PER_EFFORT = 16
"""A mixture counts as one more unit of work per cell for every so many components. It is a
judgement, which only decides how work is cut up."""

# Unsigned indices spare Numba a test for negative ones.
ZERO: Any = uint64(0)
ONE: Any = uint64(1)


class Backup(NamedTuple):
    """The arrays of a few steps. Values have 2m columns: the policy's, then each deviator's."""

    discounts: np.ndarray
    informed: bool  # whether a deviator sees its own recommendation, as for a CE
    values: np.ndarray  # (steps + 1, S, 2m): the last step is given, and the others are filled
    replies: np.ndarray  # int32 (steps, S * m): each player's best rank; if informed, one per slot
    payoffs: np.ndarray  # (steps, slots), or (steps, 0): the deviator's payoff for each action

    def during(self, first: int, last: int) -> "Backup":
        """The steps from `first` up to `last`, on the same memory."""
        arrays = self.values[first : last + 1], self.replies[first:last], self.payoffs[first:last]
        return Backup(self.discounts, self.informed, *arrays)


@kernel_noalloc
def _back_up_pairs(
    table: Table,
    slot_start: np.ndarray,
    probabilities: np.ndarray,
    backup: Backup,
    first: int,
    last: int,
    totals: np.ndarray,
) -> None:
    """Back up two independent players, the common case, with one visit to each cell that matters.

    The first player picks a row with probability `p`, and the second a column with probability
    `q`. `totals` is scratch, for the second player's payoff from each column.
    """
    rewards = table.rewards
    first_discount, second_discount = backup.discounts
    for t in range(len(probabilities) - 1, -1, -1):
        onward = backup.values[t + 1]
        values = backup.values[t]
        rule = probabilities[t]
        payoffs = backup.payoffs[t]
        for s in range(uint64(first), uint64(last)):
            if len(onward) > CACHED_STATES and s + ONE < uint64(last):
                ahead = table.row_start[table.cell_start[s + ONE]]
                for entry in range(ahead, table.row_start[table.cell_start[s + ONE + ONE]]):
                    prefetch(onward, 4 * table.successors[uint64(entry)])
            # The first player's slots start at `x`, and the second player's at `y`.
            at = s + s
            x = uint64(slot_start[at])
            y = uint64(slot_start[at + ONE])
            end = uint64(slot_start[at + ONE + ONE])
            columns = end - y
            cell = uint64(table.cell_start[s])
            first_value = second_value = 0.0
            best = -np.inf
            reply = ZERO
            for a in range(y - x):
                p = rule[x + a]
                row = 0.0
                for b in range(columns):
                    q = rule[y + b]
                    column = totals[b] if a else 0.0
                    if p + q > 0:
                        first_onward = second_onward = first_deviating = second_deviating = 0.0
                        row_start = uint64(table.row_start[cell])
                        row_end = uint64(table.row_start[cell + ONE])
                        for entry in range(row_start, row_end):
                            probability = table.probabilities[entry]
                            to = np.uint32(table.successors[entry])
                            first_onward = first_onward + probability * onward[to, 0]
                            second_onward = second_onward + probability * onward[to, 1]
                            first_deviating = first_deviating + probability * onward[to, 2]
                            second_deviating = second_deviating + probability * onward[to, 3]
                        first_value += p * q * (rewards[cell, 0] + first_discount * first_onward)
                        second_value += p * q * (rewards[cell, 1] + second_discount * second_onward)
                        row += q * (rewards[cell, 0] + first_discount * first_deviating)
                        column += p * (rewards[cell, 1] + second_discount * second_deviating)
                    totals[b] = column
                    cell += ONE
                reply = a if row > best else reply
                best = max(row, best)
                if len(payoffs):
                    payoffs[x + a] = row
            values[s, 0] = first_value
            values[s, 1] = second_value
            values[s, 2] = best
            backup.replies[t, at] = reply
            backup.replies[t, at + ONE], values[s, 3] = _best(totals, columns, payoffs, y)


@inline
def _best(totals: np.ndarray, count: Any, payoffs: np.ndarray, first: Any) -> tuple[Any, float]:
    """The best action and its total. It also copies the totals to `payoffs`, if that has room."""
    reply = ZERO
    best = totals[0]
    for a in range(uint64(count)):
        reply = a if totals[a] > best else reply
        best = max(totals[a], best)
        if len(payoffs):
            payoffs[uint64(first) + a] = totals[a]
    return reply, best


@kernel
def _back_up_listed(
    table: Table,
    slot_start: np.ndarray,
    start: np.ndarray,
    cells: np.ndarray,
    probabilities: np.ndarray,
    backup: Backup,
    first: int,
    last: int,
    most_cells: int,
    most_actions: int,
) -> None:
    """Back up any rule, given as a list of cells. `start` counts from the state `first`."""
    players = len(backup.discounts)
    values = backup.values[0]
    onward = backup.values[1]
    deviating = onward[:, players:]
    mass = np.zeros(most_cells)
    lines = np.empty(most_cells, np.int64)
    totals = np.empty((most_actions if backup.informed else 1, most_actions))
    for s in range(first, last):
        base = table.cell_start[s]
        stride = table.cell_start[s + 1] - table.cell_start[s]
        entries = range(start[s - first], start[s - first + 1])
        for i in range(players):
            slot = slot_start[s * players + i]
            count = slot_start[s * players + i + 1] - slot
            stride //= count
            signals = count if backup.informed else 1
            found = 0
            value = 0.0
            totals[:signals, :count] = 0.0
            # Gather the mass of each line of cells along which only this player's action changes.
            for entry in entries:
                cell = cells[entry]
                payoff = cell_value(table, base + cell, i, backup.discounts[i], onward)
                value += probabilities[entry] * payoff
                line = cell if backup.informed else cell - cell // stride % count * stride
                if mass[line] == 0 and probabilities[entry] > 0:
                    lines[found] = line
                    found += 1
                mass[line] += probabilities[entry]
            # Each action meets each line. An informed player keeps a total per recommendation.
            for k in range(found):
                line = lines[k]
                signal = line // stride % count if backup.informed else 0
                for a in range(count):
                    cell = base + line + (a - signal) * stride
                    payoff = cell_value(table, cell, i, backup.discounts[i], deviating)
                    totals[signal, a] += mass[line] * payoff
                mass[line] = 0.0
            values[s, i] = value
            values[s, players + i] = 0.0
            for signal in range(signals):
                at = slot + signal if backup.informed else s * players + i
                backup.replies[0, at], best = _best(totals[signal], count, backup.payoffs[0], slot)
                values[s, players + i] += best


def is_pair(space: Space, rule: Rule, backup: Backup) -> bool:
    """Whether the quick kernel for two independent players applies."""
    return len(space.players) == 2 and not rule.correlated and not backup.informed


def back_up(
    model: Table | StructuredGame,
    space: Space,
    rules: Sequence[Any],
    backup: Backup,
    workers: int | None = None,
) -> None:
    """Fill `backup` for one rule or, in a small game, for several that `is_pair`."""
    slot_start = space.layout.slot_start
    most = max(space.shape)
    rule = rules[0]
    if isinstance(model, StructuredGame):
        return back_up_structured(
            model, rule, backup.discounts, backup.informed, backup.values, backup.replies[0]
        )

    def pairs(first: int, last: int) -> None:
        if len(rules) == 1:
            probabilities = rule.probabilities
        else:
            probabilities = np.concatenate([own.probabilities for own in rules])
        _back_up_pairs(model, slot_start, probabilities, backup, first, last, np.empty(most))

    def general(first: int, last: int) -> None:
        cells = played_cells(space, rule, first, last)
        _back_up_listed(model, slot_start, *cells, backup, first, last, space.most_cells, most)

    effort = max(1, len(rule.weights) / _COMPONENTS_PER_EFFORT) if isinstance(rule, Mixture) else 1
    work = pairs if is_pair(space, rule, backup) else general
    for_blocks(work, model.cell_start, workers, BLOCK_WEIGHT / effort)
