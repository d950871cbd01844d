"""Calls as rows of one array, so that they can be saved, made again or looked up."""

import itertools
import threading
from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from markovgames._numba import in_python
from markovgames.model.game import END
from markovgames.model.space import Space
from markovgames.model.spelling import canonical_text
from markovgames.sampling.batch import Batch, new_batch
from markovgames.sampling.streams import GOLDEN, key_of, mix

CELL = "t", "state", "ranks"
STREAM = "coupling", "key", "index"
INPUTS = *CELL, *STREAM
MISSING = -2
"""The position of a state that the space lacks."""


@cache
def row_type(players: int) -> np.dtype:
    """`opens` marks the first of the rows that a vectorised step is given together."""
    inputs = [("t", "<i4"), ("state", "<i8"), ("ranks", "<i4", (players,))]
    stream = [("coupling", "i1"), ("key", "<u8"), ("index", "<u8"), ("opens", "?")]
    return np.dtype([*inputs, *stream, ("successor", "<i8"), ("rewards", "<f8", (players,))])


def calls_of(batch: Batch, rows_per_call: int) -> np.ndarray:
    """The batch's calls and their outcomes, as rows of `row_type`."""
    groups, players, lanes = batch.ranks.shape
    calls = np.zeros((groups, lanes), row_type(players))
    calls["t"] = batch.t
    calls["state"] = batch.states
    calls["ranks"] = batch.ranks.transpose(0, 2, 1)
    calls["coupling"] = batch.coupling
    calls["key"] = batch.keys
    calls["index"] = batch.lane_index + batch.group_index[:, None]
    calls["successor"] = batch.successors
    calls["rewards"] = batch.rewards.transpose(0, 2, 1)
    calls = calls.reshape(-1)
    calls["opens"][::rows_per_call] = True
    return calls


def batch_of(space: Space, calls: np.ndarray) -> Batch:
    """A batch that makes these calls again. They have one step and one coupling."""
    first = calls[0]
    keys = calls["key"].copy()
    batch = new_batch(space, first["t"], calls["state"], keys, 1, int(first["coupling"]))
    batch.lane_index[:] = calls["index"]
    batch.ranks[0] = calls["ranks"].T
    return batch


def hashes_of(calls: np.ndarray, fields: Iterable[str]) -> np.ndarray:
    """A 64-bit hash of these fields, for each call."""
    hashes = np.zeros(len(calls), np.uint64)
    for name in fields:
        for column in np.atleast_2d(calls[name].T):
            hashes = in_python(mix)(hashes + GOLDEN + column.astype(np.uint64))
    return hashes


def name_of(text: str, namesakes: int = 0) -> int:
    """A number of 0 or more for a state with this text, after so many others that have it."""
    return key_of(namesakes, text) >> 1


class StateNames:
    """A number for each state that does not depend on the order in which states were found."""

    def __init__(self, are_found: bool) -> None:
        self.are_found = are_found
        self._names = np.zeros(0, np.int64)
        self._order = np.zeros(0, np.int64)
        self._uses: Counter[str] = Counter()
        self._lock = threading.Lock()

    @property
    def follow_order(self) -> bool:
        """Whether some states print alike, so that only their order tells them apart."""
        return len(self._uses) < len(self._names)

    def _update(self, space: Space) -> None:
        with self._lock:
            new = []
            for text in map(canonical_text, space.states[len(self._names) :]):
                new.append(name_of(text, self._uses[text]))
                self._uses[text] += 1
            if new:
                self._names = np.append(self._names, new)
                self._order = np.argsort(self._names)

    def of(self, positions: np.ndarray, space: Space, found: Iterable[Any] = ()) -> np.ndarray:
        """The names at these positions, which count on from the space's into `found`."""
        if not self.are_found:
            return positions
        self._update(space)
        known = len(space.states)
        names = np.where(positions == END, END, self._names[np.clip(positions, 0, known - 1)])
        if (is_new := positions >= known).any():
            first = int(positions[is_new].min())
            labels = itertools.islice(found, first - known, None)
            more = np.array([name_of(canonical_text(label)) for label in labels])
            names[is_new] = more[positions[is_new] - first]
        return names

    def positions(self, names: np.ndarray, space: Space) -> np.ndarray:
        """The inverse of `of`. A name that the space lacks gives `MISSING`."""
        if not self.are_found:
            return names
        self._update(space)
        places = np.searchsorted(self._names, names, sorter=self._order)
        positions = self._order[np.minimum(places, len(self._order) - 1)]
        positions[self._names[positions] != names] = MISSING
        return np.where(names == END, END, positions)


class PaidCalls:
    """The answers to calls that were made before, with states by name."""

    def __init__(self, calls: np.ndarray) -> None:
        self.hashes, first = np.unique(hashes_of(calls, INPUTS), return_index=True)
        self.successors = calls["successor"][first]
        self.rewards = calls["rewards"][first]
        self.streams = np.unique(hashes_of(calls, STREAM))

    def used_streams(self, calls: np.ndarray) -> np.ndarray:
        """Whether each call's random numbers went to some call that was paid for."""
        hashes = hashes_of(calls, STREAM)
        return self.streams.take(np.searchsorted(self.streams, hashes), mode="clip") == hashes

    def answer(
        self, calls: np.ndarray, names: StateNames, space: Space, met: dict[int, int]
    ) -> np.ndarray:
        """Fill in the outcomes of `calls`, and return which of them are known.

        `met` has, by name, the positions of states that the job has found.
        """
        named = calls.copy()
        named["state"] = names.of(calls["state"], space)
        hashes = hashes_of(named, INPUTS)
        at = np.minimum(np.searchsorted(self.hashes, hashes), len(self.hashes) - 1)
        calls["successor"] = names.positions(self.successors[at], space)
        missing = np.flatnonzero(calls["successor"] == MISSING)
        lacking = self.successors[at[missing]].tolist()
        calls["successor"][missing] = [met.get(name, MISSING) for name in lacking]
        calls["rewards"] = self.rewards[at]
        # Only the step itself can give back a state that has yet to be met.
        is_known = (self.hashes[at] == hashes) & (calls["successor"] != MISSING)
        return is_known & (not names.follow_order)
