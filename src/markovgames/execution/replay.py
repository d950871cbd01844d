"""Make some of a checkpoint's calls again, to see that the simulator still answers as it did."""

import numpy as np

from markovgames.sampling.calls import CELL, MISSING, batch_of, hashes_of
from markovgames.sampling.guard import same_rewards
from markovgames.sampling.python import Found
from markovgames.sampling.sampler import Sampler

# These numbers are judgements, which keep the cost of resuming small beside the work that is saved.

SHARE = 0.08
"""Of the saved calls, the most that are repeated beyond those that must be."""

FIRST_CREDIT = 256
"""The repeats that are allowed on top of that share, so that a small run is tested too."""

EXTRA_CALLS = 1_000
THOROUGH_EXTRA_CALLS = 20_000
"""The most repeats of moves that have already had one, which show a change in the probabilities.
The second is for a step whose code or data has changed."""

_EXTRA_ONE_IN = 10
"""Each record gets a tenth of the extra calls that are left, which spreads them over the run."""


class Replayer:
    """Aims to repeat each step, state and joint action that was paid for, and some more calls.

    If `thorough`, it repeats each of those whatever that costs, and else within `SHARE`.
    """

    def __init__(self, sampler: Sampler, thorough: bool) -> None:
        self.sampler = sampler
        self.thorough = thorough
        self.credit = float(FIRST_CREDIT)
        self.extra_calls = THOROUGH_EXTRA_CALLS if thorough else EXTRA_CALLS
        self.seen: set[int] = set()
        self.needs_whole_calls = False
        self.rng = np.random.default_rng(0)

    def difference(self, calls: np.ndarray) -> str | None:
        """Where some of these calls now get another answer, in words, or None if none does.

        The calls give their states by name, as `sampling.calls.StateNames` does.
        """
        calls = calls.copy()
        chosen = self._choose(calls)
        calls["state"] = self.sampler.names.positions(calls["state"], self.sampler.space)
        if (calls["state"][chosen] == MISSING).any():
            return "in a state that it no longer reaches"
        if not self.needs_whole_calls:
            place = self._first_difference(calls[chosen])
            if place is None or self.sampler.kind != "vectorized":
                return place
            # Among other rows, a row may be dealt other random numbers.
            self.needs_whole_calls = True
        edges = np.append(np.flatnonzero(calls["opens"]), len(calls))
        for number in np.unique(np.searchsorted(edges, chosen, side="right") - 1):
            whole = calls[edges[number] : edges[number + 1]]
            self._pay_for(whole)
            if place := self._first_difference(whole):
                return place
        return None

    def _choose(self, calls: np.ndarray) -> np.ndarray:
        """The indices of the calls to repeat."""
        self.credit += SHARE * len(calls)
        chosen = self._unseen(calls, CELL)
        if not self.thorough:
            chosen = chosen[: max(0, int(self.credit))]
        self._pay_for(calls[chosen])
        count = int(min(self.credit, SHARE * len(calls), self.extra_calls / _EXTRA_ONE_IN))
        if count > 0 and not self.needs_whole_calls:
            others = self.rng.choice(len(calls), count, replace=False)
            extra = np.append(self._unseen(calls, (*CELL, "successor")), others)[:count]
            self._pay_for(calls[extra])
            self.extra_calls -= count
            chosen = np.append(chosen, extra)
        return np.unique(chosen)

    def _unseen(self, calls: np.ndarray, fields: tuple[str, ...]) -> np.ndarray:
        """In random order, one call for each value of these fields that has had no repeat."""
        order = self.rng.permutation(len(calls))
        hashes, first = np.unique(hashes_of(calls, fields)[order], return_index=True)
        is_new = np.array([value not in self.seen for value in hashes.tolist()], bool)
        return order[np.sort(first[is_new])]

    def _pay_for(self, calls: np.ndarray) -> None:
        self.credit -= len(calls)
        # Here, states may be by name or by position. They differ only where states are found, and
        # such a step is never vectorised.
        self.seen.update(hashes_of(calls, CELL).tolist())
        self.seen.update(hashes_of(calls, (*CELL, "successor")).tolist())

    def _first_difference(self, calls: np.ndarray) -> str | None:
        sampler = self.sampler
        batch_keys = hashes_of(calls, ("t", "coupling"))  # A batch has one step and one coupling.
        for batch_key in np.unique(batch_keys):
            saved = calls[batch_keys == batch_key]
            batch = batch_of(sampler.space, saved)
            found: Found = {}
            sampler.draw(batch, found)
            successors = sampler.names.of(batch.successors[0], sampler.space, found)
            rewards = batch.rewards[0].T.copy()
            alike = same_rewards(rewards, saved["rewards"].copy(), sampler.guard.term).all(axis=1)
            alike &= successors == saved["successor"]
            if not alike.all():
                call = saved[alike.argmin()]
                return f"at {sampler.space.place(int(call['t']), call['state'], call['ranks'])}"
        return None
