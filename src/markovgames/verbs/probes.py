"""Small batches of simulator calls that can be made again exactly, and what they reveal."""

import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from markovgames.errors import GameError, SimulatorError
from markovgames.model.simulator import Simulator
from markovgames.sampling.batch import INDEPENDENT, new_batch
from markovgames.sampling.python import Found
from markovgames.sampling.sampler import Sampler
from markovgames.sampling.watch import contents

REMEDIES = {
    "randomness": "Draw every random number from `rng`, or seed the other generator from it.",
    "hidden state": "Put all that the future depends on into the state, and keep nothing else.",
    "changed in place": "Return a new state, such as a tuple or `state._replace(...)`.",
    "stationary": "Drop stationary=True, or stop using `t`: the horizon ends play by itself.",
    "zero_sum": "Correct the rewards, or drop zero_sum=True.",
    "reward_range": "Correct the rewards, or widen `reward_range`.",
    "state": "Return a state of the game that is hashable and compares by value, as a tuple does.",
    "error": "Make the step work for every state and legal action, or rule some out by `legal`.",
}

_GUARD_WORDS = {
    "the simulator broke zero_sum": "zero_sum",
    "the simulator returned the rewards": "reward_range",
    "the simulator returned the unknown state": "state",
    "the simulator returned the state": "state",
}


@dataclass(frozen=True)
class Problem:
    """A broken promise. `kind` is a key of `REMEDIES`, and `finding` names the call."""

    kind: str
    finding: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.finding} {self.remedy}"


class Probe(NamedTuple):
    t: int
    states: np.ndarray  # (n,)
    ranks: np.ndarray  # (n, m)
    keys: np.ndarray  # (n,)

    def lanes(self, part: slice) -> "Probe":
        return Probe(self.t, *(array[part].copy() for array in self[1:]))


class Outcome(NamedTuple):
    successors: np.ndarray  # (n,)
    rewards: np.ndarray  # (n, m)


class Stop(Exception):
    """No more can be found out: the calls are spent, or the states can no longer be trusted."""


class Prober:
    """Makes the calls, within a cap, and keeps the first problem of each kind."""

    def __init__(self, game: Simulator, cap: int) -> None:
        self.game, self.cap, self.calls = game, cap, 0
        self.problems: dict[str, Problem] = {}
        watched = copy.copy(game)
        if game.kind == "plain" and not game.states.numbered:
            watched.function = self._watched_step
        self.sampler = Sampler(watched)

    def _watched_step(self, t: int, state: Any, actions: Any, rng: Any) -> Any:
        before, name = contents(state), repr(state)
        result = self.game.function(t, state, actions, rng)
        if contents(state) != before:
            where = f"step {t}, state {name}, actions {actions!r}"
            self.note("changed in place", f"At {where}, the step changed its state in place.")
            raise Stop
        return result

    def note(self, kind: str, finding: str, remedy: str | None = None) -> None:
        finding += "" if finding.endswith(".") else "."
        self.problems.setdefault(kind, Problem(kind, finding, remedy or REMEDIES[kind]))

    def place(self, probe: Probe, lane: int) -> str:
        return self.sampler.space.place(probe.t, probe.states[lane], probe.ranks[lane])

    def label(self, outcome: Outcome, lane: int) -> Any:
        successor = int(outcome.successors[lane])
        return None if successor < 0 else self.sampler.space.states[successor]

    def words(self, outcome: Outcome, lane: int) -> str:
        return repr((self.label(outcome, lane), tuple(outcome.rewards[lane].tolist())))

    def first_difference(self, one: Outcome, other: Outcome) -> int | None:
        slack = 1e-9 / self.game.reward_units()
        alike = np.isclose(one.rewards, other.rewards, rtol=1e-14, atol=slack).all(axis=1)
        alike &= one.successors == other.successors
        return None if alike.all() else int(alike.argmin())

    def call(self, probe: Probe) -> Outcome | None:
        """The outcome, or None after a fault, which is noted."""
        try:
            return self.draw(probe)
        except SimulatorError as error:
            cause = str(error)
        kind = next((kind for words, kind in _GUARD_WORDS.items() if words in cause), "error")
        is_news = kind not in self.problems
        self.note(kind, cause)
        if not (is_news and kind in ("zero_sum", "reward_range")):
            return None
        # Stop enforcing a promise that is known to be false, so that other faults can show.
        guard: Any = self.sampler.guard
        loose = {"ranges": np.full_like(guard.ranges, np.inf) * [-1, 1]}
        self.sampler.guard = guard._replace(**{kind: False} if kind == "zero_sum" else loose)
        return self.call(probe)

    def draw(self, probe: Probe) -> Outcome:
        lanes, space = len(probe.states), self.sampler.space
        if self.calls + 2 * lanes > self.cap:
            raise Stop
        self.calls += lanes
        batch = new_batch(space, probe.t, probe.states, probe.keys, 1, INDEPENDENT)
        batch.ranks[0] = probe.ranks.T
        found: Found = {}
        try:
            self.sampler.draw(batch, found)
            if found:
                self.sampler.grow(list(found))
        except SimulatorError as error:
            if isinstance(error.__cause__, Stop):
                raise Stop from None
            if error.__cause__ and self.game.kind != "plain":
                self.calls += (
                    lanes  # At most this many more were made to find the call that raised.
                )
            raise
        except GameError as error:  # `legal` failed, or there are too many states.
            self.note("state", str(error), "Nothing further was checked.")
            raise Stop from None
        return Outcome(batch.successors[0], batch.rewards[0].T)
