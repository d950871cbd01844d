"""An estimated model: totals for every cell, and the equilibrium of the game that they describe."""

from typing import NamedTuple

import numpy as np

from markovgames._jit import kernel
from markovgames.execution.run import Run
from markovgames.learners.tally import Requests, Totals, tally
from markovgames.model import limits
from markovgames.model.policy import Policy
from markovgames.model.rules import Rule
from markovgames.model.space import Space
from markovgames.model.table import Table
from markovgames.planning.induction import backward_induction
from markovgames.planning.stationary import stationary_nash
from markovgames.sampling.streams import keys_for


def bytes_needed(space: Space, cells: float, samples: float, steps: int) -> float:
    """The memory, at its peak, of an estimate with so many cells, and of its plans."""
    moves = min(samples, cells * min(len(space.states) + 1, 16))
    return (
        cells * (120 + 64 * len(space.players))
        + 80 * moves
        + 48.0 * steps * (space.slots + space.counts.size)
    )


class Plan(NamedTuple):
    """An equilibrium of the estimate."""

    tables: list[Table]
    rules: list[Rule]
    values: np.ndarray


@kernel
def _merged(
    start: np.ndarray,
    successors: np.ndarray,
    counts: np.ndarray,
    row: np.ndarray,
    to: np.ndarray,
    more: np.ndarray,
    states: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compressed rows of counts, with the entries (row, to, more) added. END is left out."""
    rows = len(start) - 1
    head, chain = np.full(rows, -1), np.empty(len(row), np.int64)
    for k in range(len(row)):
        chain[k], head[row[k]] = head[row[k]], k
    new_start, size = np.zeros(rows + 1, np.int64), len(successors) + len(row)
    new_successors, new_counts = np.empty(size, np.int32), np.zeros(size)
    place, used = np.full(states, -1), 0
    for r in range(rows):
        for entry in range(start[r], start[r + 1]):
            place[successors[entry]], new_successors[used], new_counts[used] = (
                used,
                successors[entry],
                counts[entry],
            )
            used += 1
        k = head[r]
        while k >= 0:
            if to[k] >= 0:
                if place[to[k]] < new_start[r]:
                    place[to[k]], new_successors[used] = used, to[k]
                    used += 1
                new_counts[place[to[k]]] += more[k]
            k = chain[k]
        new_start[r + 1] = used
    return new_start, new_successors[:used].copy(), new_counts[:used].copy()


@kernel
def _reach(
    cell_start: np.ndarray,
    start: np.ndarray,
    successors: np.ndarray,
    starts: np.ndarray,
    layers: int,
    steps: int,
) -> np.ndarray:
    """(layers, S): the first step at which the moves seen so far lead to each state, or `steps`."""
    first = np.full((layers, len(cell_start) - 1), steps)
    queue = [(0, s) for s in starts]
    for s in starts:
        first[0, s] = 0
    for t, s in queue:
        base, later = min(t, layers - 1) * cell_start[-1], min(t + 1, layers - 1)
        for entry in range(start[base + cell_start[s]], start[base + cell_start[s + 1]]):
            if t + 1 < first[later, successors[entry]]:
                first[later, successors[entry]] = t + 1
                queue.append((t + 1, np.int64(successors[entry])))
    return first


class Estimate:
    """Arrays are (layers, cells): one layer if the steps share samples, or else one a step."""

    def __init__(self, run: Run, steps: int, shared: bool, stratified: bool) -> None:
        self.run, self.steps, self.stratified = run, steps, stratified
        self.shared, self.layers = shared, 1 if shared else steps
        self.key = run.key("cells", run.calls)
        self.calls = np.zeros((self.layers, 0), np.int64)
        self.means = self.squares = np.zeros((self.layers, 0, len(run.game.players)))
        self.moves = np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0)
        self._fit_to_space()

    def _fit_to_space(self) -> None:
        self.space = space = self.run.space
        cells, old = space.cell_counts.sum(), self.calls.shape[1]
        if cells == old:
            return
        what = f"An estimate of {self.layers * cells:,.0f} joint actions"
        limits.require_memory(
            bytes_needed(space, self.layers * cells, 0, 1 if self.endless else self.steps),
            what,
            "Use QFTRL.",
        )
        room = (0, 0), (0, int(cells) - old), (0, 0)
        self.calls = np.pad(self.calls, room[:2])
        self.means, self.squares = np.pad(self.means, room), np.pad(self.squares, room)
        lengths = np.pad(np.diff(self.moves[0]).reshape(self.layers, old), room[:2])
        self.moves = np.append(0, lengths.cumsum()), *self.moves[1:]

    @property
    def endless(self) -> bool:
        """Whether one rule serves for ever."""
        game = self.run.game
        return game.horizon is None and game.stationary and game.concept == "nash"

    @property
    def covered(self) -> np.ndarray:
        """(layers, S): the states whose cells have been called. It is all of them or none."""
        return self.calls[:, self.space.cell_start[:-1]] > 0

    def _first_visits(self) -> tuple[np.ndarray, int]:
        """(layers, S), and the number that stands for never."""
        game = self.run.game
        steps = game.horizon or 2**62 if self.shared else self.steps
        return _reach(
            self.space.cell_start, *self.moves[:2], game.starts, self.layers, steps
        ), steps

    def frontier(self) -> np.ndarray:
        """(layers, S): the states that play can reach, and that are not covered."""
        first, never = self._first_visits()
        return (first < never) & ~self.covered

    def cells_of(self, states: np.ndarray) -> np.ndarray:
        """Spread a (layers, S) array over the cells."""
        return np.repeat(states, np.diff(self.space.cell_start), axis=1)

    def cover_frontier(self, stop: int) -> None:
        """Call each cell once in every state that play can reach, up to `stop` calls in all."""
        while (frontier := self.frontier()).any():
            costs = (frontier * self.space.cell_counts).ravel()
            frontier &= (costs.cumsum() <= stop - self.run.calls).reshape(frontier.shape)
            if not frontier.any():
                return
            self.sample(self.cells_of(frontier).astype(np.int64))

    def sample(self, repeats: np.ndarray) -> None:
        """Call each cell so many more times."""
        layers, cells = np.nonzero(repeats)
        if not len(cells):
            return
        space = self.space
        states = np.searchsorted(space.cell_start, cells, side="right") - 1
        requests = Requests(
            layers,
            states,
            space.ranks(states, cells - space.cell_start[states]),
            keys_for(self.key, cells * self.layers + layers),
            self.calls[layers, cells],
            repeats[layers, cells],
        )
        totals = tally(self.run, requests, self.stratified)
        self._fit_to_space()
        self._add(layers * self.calls.shape[1] + cells, requests.repeats, totals)

    def _add(self, rows: np.ndarray, repeats: np.ndarray, totals: Totals) -> None:
        calls = self.calls.reshape(-1)
        means, squares = (own.reshape(len(calls), -1) for own in (self.means, self.squares))
        share = (repeats / (calls[rows] + repeats))[:, None]
        change = totals.means - means[rows]
        squares[rows] += (
            totals.squares
            + (change * self.run.game.reward_units()) ** 2 * share * calls[rows, None]
        )
        means[rows] += change * share
        calls[rows] += repeats
        self.moves = _merged(
            *self.moves,
            rows[totals.request],
            totals.successor,
            totals.times,
            len(self.space.states),
        )

    def tables(self) -> list[Table]:
        start, successors, counts = self.moves
        chances, cells = counts / np.repeat(self.calls, np.diff(start)), self.calls.shape[1]
        return [
            Table(
                self.space.cell_start,
                self.means[k],
                start[k * cells : (k + 1) * cells + 1],
                successors,
                chances,
            )
            for k in range(self.layers)
        ]

    def solve(self, cautions: np.ndarray | None = None, precision: float = 1e-9) -> Plan:
        """With `cautions`, a CCE is the one that leaves most room for error."""
        select = None if cautions is None else "slack"
        game, layout, tables = self.run.game, self.space.layout, self.tables()
        if self.endless:
            tolerance = precision / game.reward_units()[0] / (1 - game.discounts[0])
            rule, values = stationary_nash(
                layout, tables[0], game.discounts[0], tolerance, workers=self.run.threads
            )
            return Plan(tables, [rule], values[None])
        return Plan(
            tables,
            *backward_induction(
                layout,
                tables,
                self.steps,
                game.discounts,
                game.concept,
                select,
                self.run.threads,
                cautions,
            ),
        )

    def policy(self, plan: Plan) -> Policy:
        """The plan's policy, made uniform where nothing was learnt."""
        game, space, covered, rules = self.run.game, self.space, self.covered, plan.rules
        if not covered.all():
            origins = np.where(covered, np.arange(len(space.states)), -1)
            rules = [
                rule.moved(space, space, origins[min(t, self.layers - 1)])
                for t, rule in enumerate(rules)
            ]
        known = None if covered.all() else covered
        if self.shared and game.horizon and not covered[0, self.moves[1]].all():
            # Played sooner than it can be reached, a state may lead to others that were not learnt.
            known = covered & (self._first_visits()[0] <= np.arange(len(rules))[:, None])
        return Policy(space, rules, known, game.open_ended, game.horizon)
