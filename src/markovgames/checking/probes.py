"""Small batches of simulator calls that can be made again exactly."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from markovgames.checking.stand_ins import OtherDraws, StandIns
from markovgames.errors import SimulatorError
from markovgames.model.game import END
from markovgames.model.simulator import Simulator
from markovgames.model.space import Space
from markovgames.sampling.batch import INDEPENDENT, new_batch
from markovgames.sampling.guard import ProblemKind, same_rewards
from markovgames.sampling.python import Found
from markovgames.sampling.sampler import Sampler
from markovgames.sampling.streams import CURSOR
from markovgames.sampling.watch import contents

FEWEST_ENDLESS_STEPS = 100
UNPROBED_SHARE = 1e-3
"""Without a horizon, at least so many steps are probed, and more until only this share of a return
is still to come. Both are judgements."""

_PRIME_STRIDE = 2**31 - 1
"""A stride that is a large prime visits every cell, in an order with no pattern."""

_MOST_CELLS = 2**62
"""A state's count of cells is cut to this, so that it fits an int64."""

_MOST_FIRST_LAP = 2**20
"""Laps are counted from a random number below this, so that each seed tries other joint actions."""

REMEDIES: dict[ProblemKind, str] = {
    "randomness": "Draw every random number from `rng`, or seed the other generator from it.",
    "shared draw": "Draw for each row, as in rng.random(len(states)): the rows are separate plays.",
    "hidden state": "Put all that the future depends on into the state, and keep nothing else.",
    "changed in place": "Return a new state, such as a tuple or `state._replace(...)`.",
    "stationary": "Drop stationary=True, or stop using `t`.",
    "zero_sum": "Correct the rewards, or drop zero_sum=True.",
    "reward_range": "Correct the rewards, or widen `reward_range`.",
    "return_range": "Correct the rewards, or widen `return_range`.",
    "state": "Return a state of the game that is hashable and compares by value, as a tuple does.",
    "error": "Make the step work for every state and legal action, or rule some out by `legal`.",
}


@dataclass(frozen=True)
class Problem:
    """One mistake that `check` found in a simulator. `str` gives its finding and its remedy.

    Attributes:
        kind: Which promise was broken: "randomness", "shared draw", "hidden state",
            "changed in place", "stationary", "zero_sum", "reward_range", "return_range", "state"
            or "error". A run that refuses a simulator raises a `SimulatorError` with one of the
            same kinds.
        finding: What was seen, in words. If one call shows the mistake, it names that call's step,
            state and actions. Its wording may change, so tell problems apart by `kind`.
        remedy: What to do about it, in words.
    """

    kind: ProblemKind
    finding: str
    remedy: str

    @classmethod
    def of(cls, kind: ProblemKind, finding: str, remedy: str | None = None) -> "Problem":
        """A problem whose finding ends in a full stop, by default with its kind's usual remedy.

        :meta private:
        """
        return cls(kind, finding.rstrip().removesuffix(".") + ".", remedy or REMEDIES[kind])

    def __str__(self) -> str:
        return f"{self.finding} {self.remedy}"


def kind_of(error: SimulatorError) -> ProblemKind:
    """The kind of problem that an error reports."""
    return cast(ProblemKind, error.kind)


class Probe(NamedTuple):
    """A few moves at one step, each with the key of its random numbers."""

    t: int
    states: np.ndarray  # (n,)
    ranks: np.ndarray  # (n, m)
    keys: np.ndarray  # (n,)

    def lanes(self, part: Any) -> "Probe":
        return Probe(self.t, *(array[part].copy() for array in self[1:]))


class Outcome(NamedTuple):
    """What the moves of a `Probe` gave."""

    successors: np.ndarray  # (n,)
    rewards: np.ndarray  # (n, m)

    def lanes(self, part: Any) -> "Outcome":
        return Outcome(self.successors[part], self.rewards[part])


class ChangedState(NamedTuple):
    """A call after which the state that the step was given held something else."""

    problem: Problem
    has_new_hash: bool
    was_returned: bool


class Stop(BaseException):
    """No more can be found out: the calls are spent, or the states can no longer be trusted.

    It passes through the handlers for a step's own errors.
    """


class Prober:
    """Makes the calls, within a cap, and counts them. It has its own copy of the space.

    Attributes:
        changed_state: Set once a plain step has changed a state in place.
        finds_culprits: Whether to spend calls on finding the row that made a vectorised step raise.
        other_draws: The latest vectorised call's draws from generators other than `rng`.
        stopped_drawing: The moves of a plain step that drew from `rng` at first, and not later.
    """

    def __init__(self, game: Simulator, cap: float, seed: int) -> None:
        self.game = game
        self.cap = cap
        self.calls = 0
        self.rng = np.random.default_rng(seed)
        self.found: Found = {}
        self.changed_state: ChangedState | None = None
        self.finds_culprits = True
        self._moves_that_drew: set[Any] = set()
        self.stopped_drawing: dict[Any, None] = {}
        self._has_raised = False
        self._waiting = np.zeros((0, 2), np.int64)
        self._states_offered = 0
        self._laps = int(self.rng.integers(_MOST_FIRST_LAP))
        self.other_draws = OtherDraws(0)
        counted = copy.copy(game)
        if game.kind != "compiled":
            counted.function = self._plain_step if game.kind == "plain" else self._vectorized_step
        self.sampler = Sampler(counted)
        self.sampler.counts_draws = True

    @property
    def space(self) -> Space:
        return self.sampler.space

    @cached_property
    def _stand_ins(self) -> StandIns:
        return StandIns(self.game.function)

    def _count(self, calls: int) -> None:
        if self.calls + calls > self.cap:
            raise Stop
        self.calls += calls

    def _plain_step(self, t: int, state: Any, actions: Any, rng: Any) -> Any:
        """The user's step, counted, and watched for a changed state or a cached outcome."""
        self._count(1)
        before = contents(state)
        name = repr(state)
        old_hash = hash(state)
        cursor = rng.bit_generator.words[CURSOR]
        result = self.game.function(t, state, actions, rng)
        if contents(state) != before:
            finding = (
                f"At step {t}, state {name}, actions {actions!r}, "
                "the step changed its state in place."
            )
            was_returned = isinstance(result, tuple | list) and result[0] is state
            problem = Problem.of("changed in place", finding)
            self.changed_state = ChangedState(problem, hash(state) != old_hash, was_returned)
            if self.changed_state.has_new_hash:
                raise Stop
        move = t, state, actions
        if rng.bit_generator.words[CURSOR] != cursor:
            self._moves_that_drew.add(move)
        elif move in self._moves_that_drew:
            self.stopped_drawing[move] = None
        return result

    def _vectorized_step(self, t: int, states: np.ndarray, actions: np.ndarray, rng: Any) -> Any:
        """The user's step, counted, with its draws from other generators counted too."""
        if self._has_raised and not self.finds_culprits:
            return None
        self._count(len(states))
        self._has_raised = True
        self.other_draws = OtherDraws(len(states))
        with self._stand_ins.counting(self.other_draws):
            result = self.game.function(t, states, actions, rng)
        self._has_raised = False
        return result

    def drop_promise(self, kind: ProblemKind) -> None:
        """Stop testing rewards against "zero_sum" or "reward_range"."""
        guard = self.sampler.guard
        if kind == "zero_sum":
            self.sampler.guard = guard._replace(zero_sum=False)
        else:
            unbounded = np.full_like(guard.ranges, np.inf) * [-1, 1]
            self.sampler.guard = guard._replace(ranges=unbounded)

    def probe(self, t: int, states: np.ndarray, ranks: np.ndarray | None = None) -> Probe:
        """Moves with new random numbers, and by default with random actions."""
        if ranks is None:
            ranks = self.rng.integers(self.space.counts[states])
        return Probe(t, states, ranks, self.rng.integers(2**64, size=len(states), dtype=np.uint64))

    def copies(self, probe: Probe, count: int) -> Probe:
        """Each move so many times in a row, with new random numbers."""
        repeated = probe.lanes(np.repeat(np.arange(len(probe.states)), count))
        return self.probe(probe.t, repeated.states, repeated.ranks)

    def next_moves(self, lanes: int) -> Probe:
        """Moves at step 0 that go round the states, newest first, and round their joint actions."""
        self.adopt_states()
        states = len(self.space.states)
        new = self._lap(np.arange(self._states_offered, states))
        self._states_offered = states
        self._waiting = np.concatenate([new, self._waiting])
        while len(self._waiting) < lanes:
            self._laps += 1
            self._waiting = np.concatenate([self._waiting, self._lap(np.arange(states))])
        taken, self._waiting = np.split(self._waiting, [lanes])
        chosen, turns = taken.T.copy()
        cells = np.minimum(self.space.cell_counts[chosen], _MOST_CELLS).astype(np.int64)
        return self.probe(0, chosen, self.space.ranks(chosen, turns * _PRIME_STRIDE % cells))

    def _lap(self, states: np.ndarray) -> np.ndarray:
        """The states in random order, each with a turn that picks its joint action in this lap."""
        states = self.rng.permutation(states)
        return np.column_stack([states, states + self._laps])

    def draw(self, probe: Probe) -> Outcome:
        """Make the calls. It raises `Stop` if they would pass the cap."""
        lanes = len(probe.states)
        if self.calls + lanes > self.cap:
            raise Stop
        if self.game.kind == "compiled":
            self._count(lanes)
        batch = new_batch(self.space, probe.t, probe.states, probe.keys, 1, INDEPENDENT)
        batch.ranks[0] = probe.ranks.T
        self._has_raised = False
        self.sampler.draw(batch, self.found)
        return Outcome(batch.successors[0], batch.rewards[0].T.copy())

    def attempt(self, probe: Probe) -> Outcome | None:
        """The outcome, or None if the step fails, as it may where play never goes."""
        try:
            return self.draw(probe)
        except SimulatorError:
            return None

    def replay(self, probe: Probe, call: Callable[[Probe], Outcome | None]) -> Outcome | None:
        """`call(probe)`, with the moves made in the opposite order."""
        # A vectorised step may deal its random numbers to its rows in any way, so these keep order.
        direction = 1 if self.game.kind == "vectorized" else -1
        order = np.arange(len(probe.states))[::direction]
        outcome = call(probe.lanes(order))
        return None if outcome is None else outcome.lanes(order)

    def adopt_states(self, more: Any = ()) -> None:
        """Add the states that calls have found, and any `more`, to the space.

        Raises:
            GameError: If `legal` fails in one.
        """
        known = self.space.states
        new = [*self.found, *(s for s in more if s not in self.found and s not in known)]
        if new:
            self.sampler.grow(new)
            self.found = {}

    def agreement(self, one: Outcome, other: Outcome) -> np.ndarray:
        """(n, 1 + m): whether the next states are the same, and then each player's rewards."""
        rewards = same_rewards(one.rewards, other.rewards, self.sampler.guard.term)
        return np.column_stack([one.successors == other.successors, rewards])

    def first_difference(self, one: Outcome, other: Outcome) -> int | None:
        """The first lane in which the outcomes differ, or None."""
        alike = self.agreement(one, other).all(axis=1)
        return None if alike.all() else int(alike.argmin())

    def place(self, probe: Probe, lane: int) -> str:
        return self.space.place(probe.t, probe.states[lane], probe.ranks[lane])

    def label(self, outcome: Outcome, lane: int) -> Any:
        """The label of a lane's next state, or None if play ended."""
        successor = int(outcome.successors[lane])
        if successor == END:
            return None
        known = len(self.space.states)
        if successor < known:
            return self.space.states[successor]
        return list(self.found)[successor - known]

    def words(self, outcome: Outcome, lane: int) -> str:
        return repr((self.label(outcome, lane), tuple(outcome.rewards[lane].tolist())))


def steps_to_probe(game: Simulator) -> int:
    """The horizon or, in an endless game, the number of steps that matter."""
    endless_steps = max(FEWEST_ENDLESS_STEPS, game.duration.truncation_horizon(UNPROBED_SHARE))
    return game.duration.horizon_or(endless_steps)
