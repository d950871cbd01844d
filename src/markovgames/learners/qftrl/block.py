"""One block of states at one step, as a job."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from markovgames.execution.job import Job
from markovgames.learners.qftrl.kernel import Learners, Schedule, Scratch, run_passes
from markovgames.learners.qftrl.reached import UnlearntStateFilter
from markovgames.learners.qftrl.restart import clear_output, forget_extremes, pauses
from markovgames.model.space import Space
from markovgames.sampling.batch import (
    INDEPENDENT,
    STRATIFIED,
    Batch,
    deviation_groups,
    new_batch,
    run_loop,
)
from markovgames.sampling.sampler import Sampler
from markovgames.sampling.streams import keys_for

GAME_STREAMS = 0x5EED
"""Sets the game's random streams apart from those of the actions. Any number but 0 would do."""
NOTED_SUCCESSORS = {INDEPENDENT: 4, STRATIFIED: 8}
"""How many next states of each action are noted, to estimate the gap. With 4, a best reply gains up
to a third more by picking the lucky ones, but `QFTRL()` is faster. With 16, little changed."""
UNLEARNT = -2
"""Among those, stands for a state that was not learnt."""


class Block(Job):
    """The rounds of some states that have the same numbers of actions.

    A unit of work is one pass. Each state takes `copies` lanes, and so makes that many rounds in
    each pass.

    Attributes:
        weights: The weights of the components that are kept.
        joint: Whether to add up the distribution over joint actions.
        keeps_moves: Whether to keep every call's cell, successor and rewards, for `moves`.
    """

    def __init__(
        self,
        t: int,
        states: np.ndarray,
        copies: int,
        updates: int,
        schedule: Schedule,
        weights: np.ndarray,
        *,
        coupled: bool,
        joint: bool,
        keeps_moves: bool,
        state_filter: UnlearntStateFilter | None,
        step: int,
    ) -> None:
        self.counts = np.diff(schedule.first_slot)
        self.groups = int(deviation_groups(self.counts) if coupled else self.counts.sum())
        units = (schedule.warm_up + updates) * schedule.passes
        super().__init__(units, self.groups * len(states) * copies)
        self.t = t
        self.states = states
        self.copies = copies
        self.updates = updates
        self.schedule = schedule
        self.weights = weights
        self.state_filter = state_filter
        self.step = step  # What the game is told. It differs from `t` at the end of a long game.
        self.coupling = STRATIFIED if coupled else INDEPENDENT
        self.joint = joint
        self.keeps_moves = keeps_moves

    def _begin(self) -> Learners:
        states = len(self.states)
        slots = self.counts.sum()
        players = len(self.counts)
        return Learners(
            sums=np.zeros((slots, states * self.copies)),
            policy=np.repeat(1 / self.counts, self.counts * states).reshape(slots, states),
            q_average=np.zeros((slots, states)),
            q_last=np.zeros((slots, states)),
            marginals=np.zeros((slots, states)),
            values=np.zeros((players, states)),
            variances=np.zeros((players, states)),
            joint=np.zeros((states, self.counts.prod()) if self.joint else (0, 0)),
            components=np.zeros((len(self.schedule.kept), slots, states)),
            saw_an_end=np.zeros(1, bool),
        )

    def new_batch(self, sampler: Sampler) -> Batch:
        states = np.tile(self.states, self.copies)
        keys = keys_for(int(self.schedule.key) ^ GAME_STREAMS, np.arange(len(states)))
        batch = new_batch(sampler.space, self.step, states, keys, self.groups, self.coupling)
        if self.coupling == INDEPENDENT:
            batch.only_player[:] = np.repeat(np.arange(len(self.counts)), self.counts)
        return batch

    def advance(self, sampler: Sampler, first: int, last: int, batch: Batch | None = None) -> int:
        if first == 0:
            self.arrays = self._begin()._asdict()
        state = Learners(*(self.arrays[name] for name in Learners._fields))
        batch = batch or self.new_batch(sampler)
        lanes = len(batch.states)
        # The paper's sampling takes two uniforms from each random word.
        words = (lanes + 1) // 2 if self.coupling == INDEPENDENT else lanes
        bits = np.zeros(words, np.uint64)
        scratch = Scratch(
            cumulative=np.zeros(state.sums.shape, np.int32),
            bits=bits,
            uniforms=bits.view(np.int32),
            later=np.zeros(lanes),
            q=np.zeros_like(state.policy),
            rows=np.zeros((4, len(self.states))),
            product=np.zeros_like(state.joint),
        )
        source: Any = sampler.source(batch, self.found)
        if self.state_filter is not None:
            source = replace(self.state_filter, source=source, arrays=self.arrays)
        schedule = self.schedule
        done = first
        updates = {self._last_uniform, *pauses(schedule.trial), *self._looks}
        stops = {(schedule.warm_up + update) * schedule.passes for update in updates}
        pauses_at = range(first, last) if self.keeps_moves else stops
        stops_ahead = {stop for stop in pauses_at if first < stop < last}
        for stop in sorted(stops_ahead | {last}):
            succeeded = run_loop(run_passes, source, batch, schedule, state, scratch, done, stop)
            sampler.require(succeeded, source, batch)
            if self.keeps_moves:
                self._keep(done, sampler.space, batch)
            if stop in stops:
                self._pause(stop // schedule.passes - schedule.warm_up, state, batch)
            done = stop
        if last == self.units:
            for name in ("sums", "q_last"):
                del self.arrays[name]
        return (last - first) * self.calls_per_unit

    def _keep(self, number: int, space: Space, batch: Batch) -> None:
        """Keep the moves of the pass with this number."""
        players = len(self.counts)
        if number == 0:
            self.arrays["cells"] = np.zeros((self.units, self.calls_per_unit), np.int64)
            self.arrays["next_states"] = np.zeros_like(self.arrays["cells"])
            self.arrays["rewards"] = np.zeros((self.units, self.calls_per_unit, players))
        ranks = batch.ranks.swapaxes(1, 2).reshape(-1, players)
        self.arrays["cells"][number] = space.cells_of(np.tile(batch.states, self.groups), ranks)
        self.arrays["next_states"][number] = batch.successors.ravel()
        self.arrays["rewards"][number] = batch.rewards.swapaxes(1, 2).reshape(-1, players)

    def moves(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cells, the (n, m) rewards and the successors of a finished block's calls."""
        rewards = self.arrays["rewards"].reshape(-1, len(self.counts))
        return self.arrays["cells"].ravel(), rewards, self.arrays["next_states"].ravel()

    @property
    def _last_uniform(self) -> int:
        """The last update whose rounds are played uniformly. The warm-up ends with update 0."""
        return 0 if self.schedule.warm_up else 1

    @property
    def _looks(self) -> range:
        """The late updates after which successors are noted."""
        looks = math.ceil(NOTED_SUCCESSORS[self.coupling] / self.copies)
        stride = max(1, (self.updates - self.schedule.trial) // (2 * looks))
        return range(self.updates, self.schedule.trial, -stride)[:looks]

    def _pause(self, update: int, state: Learners, batch: Batch) -> None:
        """Restart the output if the trial asks for it, and note what `RegretMeter` needs."""
        schedule = self.schedule
        arrays = self.arrays
        if update == self._last_uniform:
            arrays["uniform_q"] = state.q_average.copy()
            arrays["uniform_variances"] = state.variances.copy()
            arrays["uniform_successors"] = self._successors(batch)
        if update == 0:  # Learning starts from nothing, whatever penalties uniform play has paid.
            for array, blank in zip(state, self._begin(), strict=True):
                array[...] = blank
            return
        if update in pauses(schedule.trial):
            forget_extremes(state, schedule.first_slot)
        if update == schedule.trial:
            clear_output(state)
            arrays["trial_q"] = state.q_average.copy()
        if update in self._looks:
            noted = [arrays["successors"]] if "successors" in arrays else []
            arrays["successors"] = np.concatenate([*noted, self._successors(batch)])

    def _successors(self, batch: Batch) -> np.ndarray:
        """(copies, slots, n): where each action led in the last pass, for the first few copies."""
        lanes = min(self.copies, NOTED_SUCCESSORS[self.coupling]) * len(self.states)
        successors = batch.successors[:, :lanes]
        if self.coupling != INDEPENDENT:
            players = np.repeat(np.arange(len(self.counts)), self.counts)
            first_slots = self.schedule.first_slot[players, None]
            ranks = np.arange(len(players))[:, None] - first_slots
            shifts = (ranks - batch.ranks[0, players, :lanes]) % self.counts[players, None]
            # As in `deviation_group`.
            groups = np.where(shifts > 0, first_slots - players[:, None] + shifts, 0)
            successors = np.take_along_axis(successors, groups, axis=0)
        known_states = self.schedule.onward.shape[1] - 2
        successors = np.where(successors < known_states, successors, UNLEARNT).astype(np.int32)
        return successors.reshape(len(successors), -1, len(self.states)).swapaxes(0, 1)
