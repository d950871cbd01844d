"""Make the calls that fill an estimate."""

from dataclasses import replace

import numpy as np

from markovgames.collection.rollouts import roll_out
from markovgames.collection.tally import Requests, tally
from markovgames.estimation.counts import Counts, Samples, Totals
from markovgames.estimation.estimate import Estimate, bytes_needed
from markovgames.estimation.grouping import with_layers
from markovgames.execution.run import Run
from markovgames.model import limits
from markovgames.model.space import runs
from markovgames.planning.exits import Exits, ExitValues
from markovgames.planning.priced_model import exit_entries
from markovgames.sampling.streams import keys_for


class Collector:
    """Joins a `Run` to an `Estimate`, which it replaces by a better one after each set of calls.

    Attributes:
        estimate: On the run's space, unless more states have been found than memory holds.
        exit_values: The values of moves to unlearnt states, as far as rollouts have shown them.
    """

    def __init__(
        self, run: Run, steps: int, shared: bool, stratified: bool, earlier: Counts | None = None
    ) -> None:
        """`earlier` has samples to start from. Its states must be the first of the run's."""
        game = run.game.outline()
        self.run = run
        self._stratified = stratified
        self._steps = steps
        self._layers = 1 if shared else steps
        self._space = run.space
        what = f"An estimate of {self._layers * run.space.cell_counts.sum():,.0f} joint actions"
        limits.require_memory(self._bytes_for_all_states(), what, "Use QFTRL.")
        if earlier is None:
            counts = Counts.empty(run.space, self._layers, game.inverse_reward_ranges())
        else:
            counts = with_layers(earlier.on(run.space), self._layers, shared)
        # Going on in the same streams keeps the old and the new calls evenly spread together.
        self._key = run.key("cells", run.calls) if counts.stream is None else counts.stream
        counts = replace(counts, stream=self._key)
        self.estimate = Estimate(game, counts, steps, shared)
        self.exit_values = ExitValues(game.duration, game.reward_range)

    @property
    def counts(self) -> Counts:
        return self.estimate.counts

    def sample(self, repeats: np.ndarray) -> list[Samples]:
        """Call each of the (layers, cells) so many more times. Returns what the calls showed."""
        layers, cells = np.nonzero(repeats)
        if not len(cells):
            return []
        estimate = self.estimate
        steps = layers
        if estimate.last_layer_repeats:
            # A state of the last layer is called at a step at which play can be in it.
            first = self.counts.by_cell(estimate.first_visits)[layers, cells]
            steps = np.where(first < estimate.depth, first, layers)
        before = self.counts.calls[layers, cells]
        after = before + repeats[layers, cells]
        early_calls = self.counts.early_calls(layers * self.counts.cells + cells, after - before)
        middle = np.maximum(before, early_calls)
        halves = []
        for first, last in (before, middle), (middle, after):
            if (own := last > first).any():
                halves.append(self._call(steps[own], cells[own], (last - first)[own], first[own]))
        self._add(halves)
        return halves

    def cover_frontier(self, stop: int) -> None:
        """Give a first call to each cell that play can reach, up to `stop` calls in all."""
        # If each step needs its own calls, a first pass leaves some for the late steps too.
        is_rationed = not self.estimate.shared
        while waves := self._follow_frontier(stop, is_rationed):
            self._add(waves)
            is_rationed = False

    def price_exits(self, budget: int) -> None:
        """Make rollouts from the unlearnt states that play can reach, if there are any."""
        estimate = self.estimate
        entries, layers, cells = exit_entries(estimate)
        if not len(entries):
            return
        states, ranks = estimate.space.moves_of(cells)
        steps = estimate.first_visits[layers, states]
        is_reached = steps < min(estimate.depth, estimate.game.duration.most_steps - 1)
        successors = self.counts.transitions.successors[entries]
        exits = Exits(steps, states, ranks, successors).take(is_reached)
        # An exit from the last layer may be taken at any later step.
        repeats = layers[is_reached] == self._layers - 1
        self.exit_values = roll_out(self.run, self.exit_values, exits, budget, repeats)

    def _follow_frontier(self, stop: int, is_rationed: bool) -> list[Samples]:
        """Cover new states as far as they lead, since each merge passes over all the counts."""
        estimate = self.estimate
        layers, states = np.nonzero(estimate.frontier)
        if not len(states):
            return []
        steps = estimate.first_visits[layers, states]
        seen = set(self._pairs(*np.nonzero(self.counts.covered)).tolist())
        waves: list[Samples] = []
        while len(states):
            sizes = self._space.cell_counts[states] - self._called_cells(steps, states)
            allowance = stop - self.run.calls
            if is_rationed and waves:
                allowance //= estimate.depth - steps.min()
            fits = sizes.cumsum() <= allowance
            if not fits.any():
                break
            sizes = self._space.cell_counts[states[fits]].astype(np.int64)
            seen.update(self._pairs(steps[fits], states[fits]).tolist())
            cells = runs(self._space.cell_start[states[fits]], sizes)
            cell_steps = np.repeat(steps[fits], sizes)
            is_new = self._padded(self.counts.calls, cell_steps, cells) == 0
            cells = cells[is_new]
            cell_steps = cell_steps[is_new]
            waves.append(self._call(cell_steps, cells, np.ones_like(cells), np.zeros_like(cells)))
            steps, states = self._next_wave(cell_steps, waves[-1].totals, seen)
        return waves

    def _called_cells(self, steps: np.ndarray, states: np.ndarray) -> np.ndarray:
        """How many cells of each state have a call. Only a log leaves a state covered in part."""
        return self._padded(self.counts.called_cells, steps, states)

    def _padded(self, by_layer: np.ndarray, steps: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Look up a (layers, n) array of the counts. States that they do not yet hold get 0."""
        last = by_layer.shape[1] - 1
        found = by_layer[np.minimum(steps, self._layers - 1), np.minimum(columns, last)]
        return found * (columns <= last)

    def _pairs(self, steps: np.ndarray, states: np.ndarray) -> np.ndarray:
        """One number for a layer and a state, which stays the same as the space grows."""
        return states * self._layers + np.minimum(steps, self._layers - 1)

    def _next_wave(
        self, cell_steps: np.ndarray, totals: Totals, seen: set[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The steps and states that a wave led to, and that are not yet `seen`."""
        steps = cell_steps[totals.request] + 1
        is_held = (totals.successor >= 0) & (totals.successor < len(self._space.states))
        goes_on = is_held & (steps < self.estimate.depth)
        steps = steps[goes_on]
        states = totals.successor[goes_on]
        pairs, first = np.unique(self._pairs(steps, states), return_index=True)
        new = first[[pair not in seen for pair in pairs.tolist()]]
        return steps[new], states[new]

    def _call(
        self, steps: np.ndarray, cells: np.ndarray, repeats: np.ndarray, earlier_calls: np.ndarray
    ) -> Samples:
        """Call each cell `repeats` times, going on in its stream after its `earlier_calls`."""
        layers = np.minimum(steps, self._layers - 1)
        states, ranks = self._space.moves_of(cells)
        keys = keys_for(self._key, cells * limits.MAX_HORIZON + layers)
        told_steps = layers if self.estimate.shared else steps
        requests = Requests(told_steps, states, ranks, keys, earlier_calls, repeats)
        totals = tally(self.run, requests, self._stratified)
        has_new_states = self._space is not self.run.space
        if has_new_states and self._bytes_for_all_states() <= limits.memory_limit():
            self._space = self.run.space
        return Samples(layers, cells, repeats, totals)

    def _add(self, batches: list[Samples]) -> None:
        counts = self.counts.on(self._space).with_samples(batches)
        self.estimate = replace(self.estimate, counts=counts)

    def _bytes_for_all_states(self) -> float:
        space = self.run.space
        cells = self._layers * space.cell_counts.sum()
        return bytes_needed(self.run.game, space, cells, 0, self._steps)
