"""A user's own learner, run on a black box whose calls are counted and capped."""

import threading
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from markovgames.errors import BudgetError, GameError, SimulatorError, cause_of
from markovgames.execution.run import Run
from markovgames.learners.method import solution_of
from markovgames.model import limits
from markovgames.model.simulator import Simulator
from markovgames.policies.policy import Policy, policy_for
from markovgames.results.solution import Solution

CALLS_PER_REPORT = 64


class BlackBox(Simulator):
    """A game with its model hidden. `step` works on labels, and refuses calls past the budget."""

    def __init__(self, run: Run, samples: int) -> None:
        game = run.game
        vars(self).update(vars(game.outline()))
        self.kind = "plain"
        self.function = self._call
        self.legal = getattr(game, "legal", None)
        self.max_states = getattr(game, "max_states", limits.MAX_FOUND_STATES)
        self._run, self._samples, self._stop = run, samples, run.calls + samples
        # A lock cannot be pickled, so no copy in another process can escape the count.
        self._lock = threading.Lock()

    @property
    def calls_left(self) -> int:
        return self._stop - self._run.calls

    def legal_actions(self, state: Any) -> list[list[Any]]:
        """For each player, the labels of the actions that it may play."""
        if self.discovers_states:
            return [list(own) for own in (self.legal(state) if self.legal else self.actions)]
        return self.space.legal_labels(self.states.index(state))

    def _call(self, t: int, state: Any, actions: Any, rng: np.random.Generator) -> Any:
        run = self._run
        with self._lock:
            if not self.calls_left:
                raise BudgetError(f"The learner asked for more than its {self._samples:,} calls.")
            run.calls += 1
        if run.calls % CALLS_PER_REPORT == 0:
            run.announce(run.note, run.expected)
        return run.game.step(t, state, actions, rng)


@runtime_checkable
class Learner(Protocol):
    """What `compare` and `learn` need of your own learner."""

    @property
    def name(self) -> str:
        """Its label in tables and plots."""

    def learn(self, game: BlackBox, samples: int, seed: int) -> Any:
        """Return a `Policy`, or anything else that `evaluate` takes.

        Call `game.step(t, state, actions, rng)` at most `samples` times, with all randomness
        drawn from `seed`. Raise `BudgetError` if the calls are too few.
        """


@dataclass(frozen=True, repr=False)
class Custom:
    """A `Learner` as a `Method`."""

    learner: Learner

    @property
    def name(self) -> str:
        return str(self.learner.name)

    def __repr__(self) -> str:
        described = repr(self.learner)  # An address would differ when a checkpoint is resumed.
        return self.name if " at 0x" in described else f"{self.name}: {described}"

    def fit(self, run: Run, samples: int) -> Solution:
        try:
            given = self.learner.learn(BlackBox(run, samples), samples, run.seed)
            policy = getattr(given, "policy", given)
            if not (run.game.discovers_states and isinstance(policy, Policy)):
                policy = policy_for(run.game, policy)
        except BudgetError:
            raise
        except (Exception, SystemExit) as error:
            if isinstance(error, SimulatorError) and isinstance(error.__cause__, BudgetError):
                raise error.__cause__ from None
            raise GameError(f"The learner {self.name!r} failed: {cause_of(error)}") from error
        unknown = np.full((1, len(policy.space.states), len(run.game.players)), np.nan)
        values = given.step_values if isinstance(given, Solution) else unknown
        return solution_of(run, policy, values, self.name)
