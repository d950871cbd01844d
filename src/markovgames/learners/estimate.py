"""An estimated model: totals for every cell, and the calls that fill them."""

from typing import NamedTuple

import numpy as np

from markovgames.execution.run import Run
from markovgames.learners.moves import first_visits, merged
from markovgames.learners.tally import Requests, Totals, tally
from markovgames.model import limits
from markovgames.model.space import offsets, runs
from markovgames.model.table import Table
from markovgames.sampling.streams import keys_for


def bytes_needed(run: Run, cells: float, samples: float, steps: int) -> float:
    """The memory, at its peak, of an estimate with so many cells, and of its plans."""
    game, space = run.game, run.space
    rules = 1 if game.has_stationary_nash else steps
    moves = min(samples, cells * min(len(space.states) + 1, 16))
    # Several plans are in memory while sampling, but only the last spans a whole long horizon.
    plans = max(48.0 * rules, 8.0 * (game.horizon or 0)) * (space.slots + space.counts.size)
    return cells * (120 + 64 * len(space.players)) + 80 * moves + plans


class _Answers(NamedTuple):
    layers: np.ndarray
    cells: np.ndarray
    repeats: np.ndarray
    totals: Totals


class Estimate:
    """Arrays are (layers, cells): one layer if the steps share samples, or else one a step.

    The last layer stands for all later steps too.

    Attributes:
        steps: The steps that matter from the start.
        depth: The steps over which states are followed.
        space: The run's, unless more states have been found than memory holds.
    """

    def __init__(self, run: Run, steps: int, shared: bool, stratified: bool) -> None:
        self.run, self.steps, self.stratified = run, steps, stratified
        self.shared, self.layers = shared, 1 if shared else steps
        # The last layer needs the states that play goes on to, if it is to look ahead.
        self.depth = steps if shared else min(2 * steps, run.game.horizon or 2 * steps)
        self.key = run.key("cells", run.calls)
        self.calls = np.zeros((self.layers, 0), np.int64)
        self.means = self.squares = np.zeros((self.layers, 0, len(run.game.players)))
        self.moves = np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0)
        what = f"An estimate of {self.layers * run.space.cell_counts.sum():,.0f} joint actions"
        limits.require_memory(self._bytes_for_all_states(), what, "Use QFTRL.")
        self.space = run.space
        self._fit_to_space()

    def _bytes_for_all_states(self) -> float:
        return bytes_needed(self.run, self.layers * self.run.space.cell_counts.sum(), 0, self.steps)

    def _adopt_states(self) -> bool:
        """Take in the states that the run has found, if memory holds them."""
        if self.space is not self.run.space:
            if self._bytes_for_all_states() > limits.memory_limit():
                return False
            self.space = self.run.space
        return True

    def _fit_to_space(self) -> None:
        cells, old = self.space.cell_counts.sum(), self.calls.shape[1]
        if cells == old:
            return
        room = (0, 0), (0, int(cells) - old), (0, 0)
        self.calls = np.pad(self.calls, room[:2])
        self.means, self.squares = np.pad(self.means, room), np.pad(self.squares, room)
        lengths = np.pad(np.diff(self.moves[0]).reshape(self.layers, old), room[:2])
        self.moves = np.append(0, lengths.cumsum()), *self.moves[1:]

    @property
    def covered(self) -> np.ndarray:
        """(layers, S): the states whose cells have been called. It is all of them or none."""
        return self.calls[:, self.space.cell_start[:-1]] > 0

    def first_visits(self) -> np.ndarray:
        """(layers, S): the first step at which play can reach each state, or `depth` if never."""
        starts = self.run.game.starts
        return first_visits(self.space.cell_start, *self.moves[:2], starts, self.layers, self.depth)

    def frontier(self) -> np.ndarray:
        """(layers, S): the states that play can reach, and that are not covered."""
        return (self.first_visits() < self.depth) & ~self.covered

    def unlearnt(self) -> int:
        """How many states play can reach that are not covered, or for which there is no room."""
        beyond = self.moves[1][self.moves[1] >= len(self.space.states)]
        return int(self.frontier().sum()) + len(np.unique(beyond))

    def is_deterministic(self) -> bool:
        """Whether cells were called again, and none has ever answered differently."""
        start, _, counts = self.moves
        has_one_successor = (counts == np.repeat(self.calls, np.diff(start))).all()
        return bool(has_one_successor and not self.squares.any() and self.calls.max() > 1)

    def calls_per_cell(self) -> np.ndarray:
        """(layers, S): the mean over each state's cells."""
        return (
            np.add.reduceat(self.calls, self.space.cell_start[:-1], axis=1) / self.space.cell_counts
        )

    def cells_of(self, states: np.ndarray) -> np.ndarray:
        """Spread a (layers, S) array over the cells."""
        return np.repeat(states, np.diff(self.space.cell_start), axis=1)

    def cover_frontier(self, stop: int) -> None:
        """Call each cell once in every state that play can reach, up to `stop` calls in all."""
        # If each step needs its own calls, a first pass leaves some for the late steps too.
        is_rationed = not self.shared
        while True:
            first = self.first_visits()
            layers, states = np.nonzero((first < self.depth) & ~self.covered)
            steps = first[layers, states]
            waves: list[_Answers] = []
            seen = set(self._pair(*np.nonzero(self.covered)).tolist() if len(states) else ())
            # Follow new states as far as they lead, since each merge passes over all cells.
            while len(states):
                space = self.space
                sizes = space.cell_counts[states]
                allowance = stop - self.run.calls
                if is_rationed and waves:
                    allowance //= self.depth - steps.min()
                fits = sizes.cumsum() <= allowance
                if not fits.any():
                    break
                steps, states, sizes = steps[fits], states[fits], sizes[fits].astype(np.int64)
                seen.update(self._pair(steps, states).tolist())
                cells, at = runs(space.cell_start[states], sizes), np.repeat(steps, sizes)
                waves.append(self._call(at, cells, np.ones_like(cells), 0 * cells))
                self._adopt_states()
                steps, states = self._next_wave(at, waves[-1].totals, seen)
            if not waves:
                return
            self._add(waves)
            is_rationed = False

    def _pair(self, steps: np.ndarray, states: np.ndarray) -> np.ndarray:
        """One number for a layer and a state, which stays the same as the space grows."""
        return states * self.layers + np.minimum(steps, self.layers - 1)

    def _next_wave(
        self, at: np.ndarray, totals: Totals, seen: set[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        steps = at[totals.request] + 1
        is_held = (totals.successor >= 0) & (totals.successor < len(self.space.states))
        going = is_held & (steps < self.depth)
        steps, states = steps[going], totals.successor[going]
        pairs, where = np.unique(self._pair(steps, states), return_index=True)
        new = where[[pair not in seen for pair in pairs.tolist()]]
        return steps[new], states[new]

    def sample(self, repeats: np.ndarray) -> None:
        """Call each cell so many more times."""
        layers, cells = np.nonzero(repeats)
        if not len(cells):
            return
        steps = layers
        if not self.shared and self.depth > self.layers:
            # A state of the last layer is called at a step at which play can be in it.
            first = self.cells_of(self.first_visits())[layers, cells]
            steps = np.where(first < self.depth, first, layers)
        answers = self._call(steps, cells, repeats[layers, cells], self.calls[layers, cells])
        self._adopt_states()
        self._add([answers])

    def _call(
        self, steps: np.ndarray, cells: np.ndarray, repeats: np.ndarray, before: np.ndarray
    ) -> _Answers:
        space = self.space
        layers = np.minimum(steps, self.layers - 1)
        states = np.searchsorted(space.cell_start, cells, side="right") - 1
        ranks = space.ranks(states, cells - space.cell_start[states])
        keys = keys_for(self.key, cells * self.layers + layers)
        requests = Requests(layers if self.shared else steps, states, ranks, keys, before, repeats)
        totals = tally(self.run, requests, self.stratified)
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
        self.moves = merged(*self.moves, rows, successors, times, len(self.run.space.states))

    def tables(self, left_out: np.ndarray | None = None) -> list[Table]:
        """One for each layer. The entries of `moves` that are `left_out` end the play."""
        start, successors, counts = self.moves
        chances, cells = counts / np.repeat(self.calls, np.diff(start)), self.calls.shape[1]
        if left_out is not None and left_out.any():
            start = offsets(~left_out)[start]
            successors = successors[~left_out]
            chances = chances[~left_out]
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
