"""A user's own learner, run on a black box whose calls are counted and capped."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from markovgames.errors import BudgetError, GameError, SimulatorError, cause_of
from markovgames.estimation.label_recorder import LabelRecorder
from markovgames.execution.run import Run
from markovgames.learners.method import solution_of
from markovgames.model import limits
from markovgames.model.simulator import Simulator
from markovgames.policies.policy import Policy, policy_for
from markovgames.results.solution import Solution

CALLS_PER_REPORT = 64
"""Progress is reported once in this many calls. A judgement, which keeps reporting cheap."""
RECORDED_PRECISION = 0.01
"""Without a horizon, steps are recorded apart until only this share of a return is left."""


class BlackBox(Simulator):
    """The game that a `Learner` is given: a simulator, with any known model hidden.

    `learn` and `compare` make it. It has the players, states, actions, horizon, discount and
    reward range of the game behind it. Its `step(t, state, actions, rng)` takes and returns labels,
    and counts each call. Once the budget is spent, `step` raises `BudgetError`.

    Args:
        run: The run that counts the calls.
        samples: The most calls to allow.
    """

    def __init__(self, run: Run, samples: int) -> None:
        game = run.game
        vars(self).update(vars(game.outline()))
        self.kind = "plain"
        self.function = self._call
        self.legal = getattr(game, "legal", None)
        self.max_states = getattr(game, "max_states", limits.MAX_FOUND_STATES)
        self._run = run
        self._samples = samples
        self._stop = run.calls + samples
        self._recorder = LabelRecorder(game, game.duration.steps_to_play(RECORDED_PRECISION))
        # A lock cannot be pickled, so no copy in another process can escape the count.
        self._lock = threading.Lock()

    @property
    def calls_left(self) -> int:
        """The number of calls that may still be made."""
        return self._stop - self._run.calls

    def legal_actions(self, state: Hashable) -> list[list[Hashable]]:
        """List what each player may do in a state. This does not count as a call.

        Args:
            state: A state's label.

        Returns:
            One list per player, with the labels of its legal actions.

        Raises:
            GameError: If the game's states are listed, and `state` is not among them.
        """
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
        answer = run.game.step(t, state, actions, rng)
        with self._lock:
            self._recorder.add(t, state, actions, answer)
        return answer


@runtime_checkable
class Learner(Protocol):
    """What `learn` and `compare` need of your own learner: a `name`, and a method `learn`.

    There is no need to inherit from this class. Pass an instance as `method=`. It should keep no
    state between runs.

    Example:
        >>> class Greedy:
        ...     name = "greedy"
        ...
        ...     def learn(self, game, samples, seed):
        ...         rng = np.random.default_rng(seed)
        ...         [actions] = game.legal_actions(0)
        ...         best = max(actions, key=lambda a: game.step(0, 0, [a], rng)[1][0])
        ...         return lambda t, state: [best]
        >>> game = mg.games.random(1, (3,), horizon=1)
        >>> solution = mg.learn(game, 100, method=Greedy())
        >>> solution.method, solution.samples
        ('greedy', 3)
    """

    @property
    def name(self) -> str:
        """The learner's label in results, tables and plots."""

    def learn(
        self, game: BlackBox, samples: int, seed: int
    ) -> Policy | Solution | Callable[..., object]:
        """Learn a policy from calls to `game.step`.

        Args:
            game: A simulator, with any known model hidden. `game.step(t, state, actions, rng)`
                plays one move by label, and returns the next state (None if play ends) and the
                rewards. `game.calls_left` is the number of calls that remain, and
                `game.legal_actions(state)` has one list of legal actions per player.
            samples: The most calls to make. After that many, `game.step` raises `BudgetError`.
            seed: The source of all the learner's randomness.

        Returns:
            A policy in any form that `evaluate` takes: a `Policy`, a `Solution`, or a function of
            `(t, state)` or of `state`. Only a `Solution` gives the result values; otherwise they
            are NaN.

        Raises:
            BudgetError: Raise it if `samples` is too small, and `compare` notes that in the run's
                row. Any other exception reaches the caller as a `GameError`.
        """


@dataclass(frozen=True, repr=False)
class Custom:
    """A `Learner` as a `Method`."""

    learner: Learner

    @property
    def name(self) -> str:
        return str(self.learner.name)

    def __repr__(self) -> str:
        # A checkpoint is tied to this text. An address in it would differ in the next process.
        described = repr(self.learner)
        has_address = " at 0x" in described
        return self.name if has_address else f"{self.name}: {described}"

    def fit(self, run: Run, samples: int) -> Solution:
        box = BlackBox(run, samples)
        try:
            given = self.learner.learn(box, samples, run.seed)
            returned = getattr(given, "policy", given)
            if run.game.discovers_states and isinstance(returned, Policy):
                policy = returned  # It has states of its own, which the game does not list.
            else:
                policy = policy_for(run.game, returned)
        except BudgetError:
            raise
        except (Exception, SystemExit) as error:
            if isinstance(error, SimulatorError) and isinstance(error.__cause__, BudgetError):
                raise error.__cause__ from None
            raise GameError(f"The learner {self.name!r} failed: {cause_of(error)}") from error
        unknown = np.full((1, len(policy.space.states), len(run.game.players)), np.nan)
        values = given.step_values if isinstance(given, Solution) else unknown
        model = box._recorder.model()
        gap = given.estimated_gap if isinstance(given, Solution) and model is None else None
        return solution_of(run, policy, values, self.name, model=model, estimated_gap=gap)
