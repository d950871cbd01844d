"""An estimated model: totals for every cell, and the equilibrium of the game that they describe."""

from typing import NamedTuple

import numpy as np

from markovgames.errors import BudgetError
from markovgames.execution.run import Run
from markovgames.learners.moves import first_visits, merged
from markovgames.learners.tally import Requests, Totals, tally
from markovgames.model import limits
from markovgames.model.policy import Policy
from markovgames.model.rules import Rule
from markovgames.model.space import runs
from markovgames.model.table import Table
from markovgames.planning.induction import backward_induction
from markovgames.planning.stationary import stationary_nash
from markovgames.sampling.streams import keys_for


def bytes_needed(run: Run, cells: float, samples: float, steps: int) -> float:
    """The memory, at its peak, of an estimate with so many cells, and of its plans."""
    space, rules = run.space, 1 if run.game.has_stationary_nash else steps
    moves = min(samples, cells * min(len(space.states) + 1, 16))
    plans = 48.0 * rules * (space.slots + space.counts.size)
    return cells * (120 + 64 * len(space.players)) + 80 * moves + plans


class Plan(NamedTuple):
    """An equilibrium of the estimate."""

    tables: list[Table]
    rules: list[Rule]
    values: np.ndarray


class _Answers(NamedTuple):
    layers: np.ndarray
    cells: np.ndarray
    repeats: np.ndarray
    totals: Totals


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
        size = bytes_needed(self.run, self.layers * cells, 0, self.steps)
        limits.require_memory(size, what, "Use QFTRL.")
        room = (0, 0), (0, int(cells) - old), (0, 0)
        self.calls = np.pad(self.calls, room[:2])
        self.means, self.squares = np.pad(self.means, room), np.pad(self.squares, room)
        lengths = np.pad(np.diff(self.moves[0]).reshape(self.layers, old), room[:2])
        self.moves = np.append(0, lengths.cumsum()), *self.moves[1:]

    @property
    def covered(self) -> np.ndarray:
        """(layers, S): the states whose cells have been called. It is all of them or none."""
        return self.calls[:, self.space.cell_start[:-1]] > 0

    def _first_visits(self) -> np.ndarray:
        """(layers, S): the first step at which play can reach each state, or `steps` if never."""
        starts = self.run.game.starts
        return first_visits(self.space.cell_start, *self.moves[:2], starts, self.layers, self.steps)

    def frontier(self) -> np.ndarray:
        """(layers, S): the states that play can reach, and that are not covered."""
        return (self._first_visits() < self.steps) & ~self.covered

    def cells_of(self, states: np.ndarray) -> np.ndarray:
        """Spread a (layers, S) array over the cells."""
        return np.repeat(states, np.diff(self.space.cell_start), axis=1)

    def cover_frontier(self, stop: int) -> None:
        """Call each cell once in every state that play can reach, up to `stop` calls in all."""
        while True:
            first = self._first_visits()
            layers, states = np.nonzero((first < self.steps) & ~self.covered)
            steps, waves = first[layers, states], []
            seen = set(self._pair(*np.nonzero(self.covered)).tolist() if len(states) else ())
            # Follow new states as far as they lead, since each merge passes over all cells.
            while len(states):
                space = self.run.space
                sizes = space.cell_counts[states]
                fits = sizes.cumsum() <= stop - self.run.calls
                if not fits.any():
                    break
                steps, states, sizes = steps[fits], states[fits], sizes[fits].astype(np.int64)
                seen.update(self._pair(steps, states).tolist())
                cells, at = runs(space.cell_start[states], sizes), np.repeat(steps, sizes)
                waves.append(
                    self._call(
                        np.minimum(at, self.layers - 1), cells, np.ones_like(cells), 0 * cells
                    )
                )
                steps, states = self._next_wave(at, waves[-1].totals, seen)
            if not waves:
                return
            self._add(waves)

    def cover(self, stop: int) -> None:
        """`cover_frontier`, which must succeed."""
        self.cover_frontier(stop)
        if self.frontier().any():
            enough = None if self.run.game.open_ended else self.calls.size
            raise BudgetError(
                "The budget is too small for one call to each joint action that play can reach. "
                + (
                    f"{enough:,} calls are enough."
                    if enough
                    else "Give more, or use the default method."
                ),
                enough,
            )

    def _pair(self, steps: np.ndarray, states: np.ndarray) -> np.ndarray:
        """One number for a layer and a state, which stays the same as the space grows."""
        return states * self.layers + np.minimum(steps, self.layers - 1)

    def _next_wave(
        self, at: np.ndarray, totals: Totals, seen: set[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        steps = at[totals.request] + 1
        going = (totals.successor >= 0) & (steps < self.steps)
        steps, states = steps[going], totals.successor[going]
        pairs, where = np.unique(self._pair(steps, states), return_index=True)
        new = where[[pair not in seen for pair in pairs.tolist()]]
        return steps[new], states[new]

    def sample(self, repeats: np.ndarray) -> None:
        """Call each cell so many more times."""
        layers, cells = np.nonzero(repeats)
        if len(cells):
            self._add(
                [self._call(layers, cells, repeats[layers, cells], self.calls[layers, cells])]
            )

    def _call(
        self, layers: np.ndarray, cells: np.ndarray, repeats: np.ndarray, before: np.ndarray
    ) -> _Answers:
        space = self.run.space
        states = np.searchsorted(space.cell_start, cells, side="right") - 1
        ranks = space.ranks(states, cells - space.cell_start[states])
        keys = keys_for(self.key, cells * self.layers + layers)
        totals = tally(
            self.run, Requests(layers, states, ranks, keys, before, repeats), self.stratified
        )
        return _Answers(layers, cells, repeats, totals)

    def _add(self, answers: list[_Answers]) -> None:
        self._fit_to_space()
        calls, units, entries = self.calls.reshape(-1), self.run.game.reward_units(), []
        means, squares = (own.reshape(len(calls), -1) for own in (self.means, self.squares))
        for layers, cells, repeats, totals in answers:
            rows = layers * self.calls.shape[1] + cells
            share = (repeats / (calls[rows] + repeats))[:, None]
            change = totals.means - means[rows]
            squares[rows] += totals.squares + (change * units) ** 2 * share * calls[rows, None]
            means[rows] += change * share
            calls[rows] += repeats
            entries.append((rows[totals.request], totals.successor, totals.times))
        rows, successors, times = map(np.concatenate, zip(*entries, strict=True))
        self.moves = merged(*self.moves, rows, successors, times, len(self.space.states))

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
        if game.has_stationary_nash:
            tolerance = precision / game.reward_units()[0] / (1 - game.discounts[0])
            rule, values, _ = stationary_nash(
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
            known = covered & (self._first_visits() <= np.arange(len(rules))[:, None])
        return Policy(space, rules, known, game.open_ended, game.horizon)
