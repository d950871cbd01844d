"""Pick the source that fits a game."""

import itertools
import threading
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from markovgames.model.game import Game
from markovgames.model.simulator import Simulator
from markovgames.model.space import Space
from markovgames.model.spelling import canonical_text
from markovgames.model.tabular import TabularGame
from markovgames.sampling.batch import INDEPENDENT, Batch, draw, new_batch
from markovgames.sampling.calls import PaidCalls, StateNames, batch_of, calls_of, name_of
from markovgames.sampling.compiled import CompiledSource, compiled_source, explain_fault
from markovgames.sampling.draws import CountingGenerator
from markovgames.sampling.guard import Guard, guard_for, require_no_fault
from markovgames.sampling.notes import Notes
from markovgames.sampling.python import Found, PlainSource, VectorizedSource
from markovgames.sampling.streams import Stream, key_of, keys_for
from markovgames.sampling.tables import Aliases, aliases_of, table_source

LANES_BY_KIND = {"table": 256, "compiled": 256, "plain": 32, "vectorized": 1024}
"""For each kind of game, enough lanes to hide the fixed cost of a batch. They are judgements: the
cheaper a call, or the dearer the start of a batch, the more lanes it takes."""


class Sampler:
    """Everything that one process needs to call a game. `space` grows as states are found."""

    def __init__(
        self, game: Game, guard: Guard | None = None, paid: PaidCalls | None = None
    ) -> None:
        self.game = game
        self.space = game.space
        self.kind = game.kind if isinstance(game, Simulator) else "table"
        self.lanes = LANES_BY_KIND[self.kind]
        self.guard: Any = guard or (guard_for(game) if isinstance(game, Simulator) else None)
        self.paid = paid
        self.counts_draws = False
        self.names = StateNames(game.discovers_states)
        self._tables: dict[int, Aliases] = {}
        self._local = threading.local()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Sampler, (self.game, self.guard, self.paid)

    @property
    def releases_gil(self) -> bool:
        return self.kind in ("table", "compiled")

    @property
    def notes(self) -> Notes:
        """The notes of the job that this thread works on."""
        return vars(self._local).get("notes") or Notes()

    @notes.setter
    def notes(self, notes: Notes | None) -> None:
        self._local.notes = notes

    def source(self, batch: Batch, found: Found) -> Any:
        """What `draw` needs for this batch, on this thread. New states go into `found`."""
        if self.paid is not None and self.notes.reuses:
            return ReusingSource(self, found)
        return self._fresh_source(batch, found)

    def _fresh_source(self, batch: Batch, found: Found) -> Any:
        game = self.game
        if isinstance(game, TabularGame):
            t = 0 if game.stationary else batch.t
            with self._lock:
                if t not in self._tables:
                    self._tables[t] = aliases_of(game.table(t))
            return table_source(self._tables[t], batch)
        assert isinstance(game, Simulator)
        if self.kind == "compiled":
            return compiled_source(game, self.guard, self.generator(1), batch)
        source_class = PlainSource if self.kind == "plain" else VectorizedSource
        rng = self.generator(batch.successors.size)
        return source_class(game, self.space, self.guard, rng, found, self.notes)

    def generator(self, rows: int) -> Any:
        """This thread's `rng`, with room for so many rows."""
        rng = getattr(self._local, "rng", None)
        if rng is None or rng.bit_generator.rows < rows:
            stream = Stream(rows=rows)
            if self.kind == "vectorized":
                rng = CountingGenerator(stream, self.counts_draws)
            else:
                rng = np.random.Generator(stream)
            self._local.rng = rng
        return rng

    def require(self, succeeded: bool, source: Any, batch: Batch) -> None:
        """Raise the simulator's fault if a draw failed."""
        if not succeeded:
            assert isinstance(self.game, Simulator)
            explain_fault(self.game, source, batch)
        if type(source) is CompiledSource:  # A kernel cannot keep its calls itself.
            self.notes.keep(batch)

    def draw(self, batch: Batch, found: Found) -> None:
        """Make the batch's calls, and raise any fault. New states go into `found`."""
        source = self.source(batch, found)
        self.require(draw(source, batch), source, batch)

    def meet_again(self, calls: np.ndarray) -> Found:
        """Get states back by repeating the calls that met them, as listed in a `Found`."""
        found: Found = {}
        for _, t, coupling, state, key, index, *ranks in calls.tolist():
            keys = np.array([key], np.uint64)
            batch = new_batch(self.space, t, np.array([state]), keys, 1, coupling)
            batch.lane_index[0] = index
            batch.ranks[0, :, 0] = ranks
            self.draw(batch, found)
        return found

    def grow(self, states: list[Any]) -> Space:
        """Add these states to the space."""
        assert isinstance(self.game, Simulator)
        self.space = self.space.extended(states, self.game.legal)
        return self.space


@dataclass
class ReusingSource:
    """Answers the calls that an earlier run paid for, and asks the step only for the rest."""

    sampler: Sampler
    found: Found
    met: dict[int, int] = field(default_factory=dict)

    def draw(self, batch: Batch) -> None:
        sampler = self.sampler
        notes = sampler.notes
        assert sampler.paid is not None and isinstance(sampler.game, Simulator)
        calls = calls_of(batch, 1)
        for state, (position, *_) in itertools.islice(self.found.items(), len(self.met), None):
            self.met[name_of(canonical_text(state))] = position
        is_new = ~sampler.paid.answer(calls, sampler.names, sampler.space, self.met)
        is_as_asked = bool(is_new.all())
        # A vectorised step may have dealt a paid row's random numbers to another row, whose answer
        # is reused. So a new call that must be independent, as a certificate's are, avoids them.
        if sampler.kind == "vectorized" and batch.coupling == INDEPENDENT:
            while (clashes := is_new & sampler.paid.used_streams(calls)).any():
                calls["key"][clashes] = keys_for(key_of(0, "spare"), calls["key"][clashes])
                is_new = ~sampler.paid.answer(calls, sampler.names, sampler.space, self.met)
                is_as_asked = False
        notes.reuses = False
        try:
            if is_as_asked:
                sampler.draw(batch, self.found)
            else:
                self._complete(batch, calls, is_new)
        finally:
            notes.reuses = True
        require_no_fault(sampler.game, sampler.space, sampler.guard, batch)
        notes.reused += int((~is_new).sum())

    def _complete(self, batch: Batch, calls: np.ndarray, is_new: np.ndarray) -> None:
        """Ask the step for the new calls, and fill the batch with all the outcomes."""
        groups, players, lanes = batch.ranks.shape
        rows = np.flatnonzero(is_new)
        # Group by group, since related streams must not meet in one call.
        group_ends = np.flatnonzero(np.diff(rows // lanes)) + 1
        rows_by_group = np.split(rows, group_ends) if len(rows) else []
        for own in rows_by_group:
            rest = batch_of(self.sampler.space, calls[own])
            self.sampler.draw(rest, self.found)
            calls["successor"][own] = rest.successors[0]
            calls["rewards"][own] = rest.rewards[0].T
        batch.successors[:] = calls["successor"].reshape(groups, lanes)
        batch.rewards[:] = calls["rewards"].reshape(groups, lanes, players).transpose(0, 2, 1)
