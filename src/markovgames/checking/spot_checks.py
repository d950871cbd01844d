"""Test a simulator's promises during a run, with at most one call in a hundred."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from markovgames.checking.probes import Prober, Problem, Stop
from markovgames.checking.replays import CALLS_PER_KEPT_MOVE, MOST_MOVES, Replays
from markovgames.checking.row_keeper import RowKeeper
from markovgames.checking.shared_draws import rows_move_together
from markovgames.checking.stationary import may_use_step, use_of_step
from markovgames.errors import BudgetError, GameError, SimulatorError
from markovgames.execution.job import Job
from markovgames.execution.run import Run
from markovgames.learners.custom import BlackBox
from markovgames.model.game import Game
from markovgames.model.simulator import Simulator

T = TypeVar("T")

# These numbers are judgements, which keep the checks cheap beside the run that they guard.

ONE_IN = 100
"""The checks get one call in so many of the budget."""

FIRST_SHARE = 0.75
"""The share of the checks' calls that is made before the run, when a refusal wastes nothing."""

SCARCE = 200
SCARCE_FIRST_SHARE = 0.95
"""With fewer than `SCARCE` calls, the rest could not confirm a use of `t` after the run. So this
larger share is made before it."""

GROWTH = 4
"""A run of unknown length is checked again each time that its allowance has grown so much."""

CALLS_FOR_REPLAYS = 1_000
CALLS_FOR_DRAWS = 10_000
CALLS_FOR_STEPS = 10_000
"""The most that each kind of test takes, however large the budget."""

FIRST_REPLAYS_ONE_IN = 8
"""If the test for a use of `t` also needs calls, replays first get only one call in so many."""

STATES_PER_AUDIT = 2_000
"""The most states, of those that the run has found, that one round of checks takes over."""


class _Overspent(BaseException):
    """The first checks took more than was held back, so the run must plan for fewer calls."""


def with_spot_checks(
    run: Run,
    work: Callable[[Any], T],
    budget: int | None,
    first_calls: float = math.inf,
    replays: bool = True,
) -> tuple[T, int]:
    """Do `work(budget)` with a little of the budget held back for checks.

    Args:
        run: The run whose game is checked.
        work: Does the run's work within the budget that it is given. It is called again if that
            budget turns out to be wrong before any of its calls is made.
        budget: The most calls of the work and the checks together, or None for no limit.
        first_calls: The calls that `work` is sure to make, if it may stop short of the budget.
        replays: Whether to pay for repeated calls, which show hidden state.

    Returns:
        The result, and the calls that the checks made. `run.calls` leaves those out.

    Raises:
        SimulatorError: If the simulator breaks a promise.
    """
    game = run.game
    # A `BlackBox` belongs to another run, which checks the game behind it.
    if not isinstance(game, Simulator) or isinstance(game, BlackBox):
        return work(budget), 0
    checks = run.overseer = _SpotChecks(run, game, budget, first_calls, replays)
    try:
        try:
            result = work(checks.budget_left())
        except _Overspent:
            result = work(checks.budget_left())
        except BudgetError as error:
            if run.calls:
                raise
            checks.leave(error.least)
            result = work(checks.budget_left())
    except GameError:
        checks.require_unchanged_states()  # That fault would explain this one.
        raise
    checks.finish()
    return result, checks.prober.calls


def require_fit_to_copy(game: Game) -> None:
    """Raise if copies of the step in several processes might repeat each other's draws."""
    if isinstance(game, Simulator) and game.kind != "compiled":
        replays = Replays(Prober(game, math.inf, 0))
        replays.hidden_state(CALLS_PER_KEPT_MOVE * MOST_MOVES)
        if not replays.may_be_copied:
            raise SimulatorError("The step has randomness that bypasses `rng`.", "randomness")


class _SpotChecks:
    """A run's `Overseer`. Its tests follow from the seed and the calls, never time or workers."""

    def __init__(
        self, run: Run, game: Simulator, budget: int | None, first_calls: float, replays: bool
    ) -> None:
        self.run = run
        self.game = game
        self.budget = math.inf if budget is None else budget
        self.first_calls = min(first_calls, self.budget)
        self.prober = Prober(game, 0, run.key("spot checks"))
        self.prober.finds_culprits = False
        # The run itself reports these, from calls that play can make.
        self.prober.drop_promise("zero_sum")
        self.prober.drop_promise("reward_range")
        self.replays = Replays(self.prober)
        is_vectorized = game.kind == "vectorized"
        self.rows = RowKeeper(run, self.prober) if is_vectorized else None
        # A compiled step has no variables in which to keep hidden state.
        self.tests_replays = replays and game.kind != "compiled"
        self.tests_steps = may_use_step(game)
        # This never depends on the step's code, so a mended step resumes on the same plan.
        self.most = (
            CALLS_FOR_REPLAYS * self.tests_replays
            + CALLS_FOR_DRAWS * is_vectorized
            + CALLS_FOR_STEPS * game.stationary
        )
        self.last_allowance: int | None = None
        self.hashes: list[int] = []
        # One call to each joint action solves a deterministic game, and one fewer does not.
        cells = game.space.cell_counts.sum() * (1 if game.stationary else game.duration.most_steps)
        self.spare = self.budget - cells if cells <= self.budget < math.inf else math.inf

    def reserve(self, budget: float) -> int:
        """The calls that the checks get out of this budget."""
        return int(min(budget / ONE_IN, self.most, self.spare))

    def budget_left(self) -> int | None:
        """The calls that the work may make, or None for no limit."""
        if self.budget == math.inf:
            return None
        return int(self.budget) - max(self.reserve(self.budget), self.prober.calls)

    def leave(self, needed: int | None) -> None:
        """Take no more than leaves the work the calls that it needs, or else the whole budget."""
        self.spare = 0 if needed is None else max(self.budget - needed, 0)

    def allowance(self) -> int:
        """The calls that the checks may have made by now."""
        is_scarce = self.tests_steps and self.reserve(self.first_calls) < SCARCE
        share = SCARCE_FIRST_SHARE if is_scarce else FIRST_SHARE
        return self.reserve(max(share * self.first_calls, self.run.calls))

    def before(self, jobs: Sequence[Job]) -> None:
        self._note_hashes()
        allowance = self.allowance()
        if self.last_allowance is None:
            self._audit(allowance, cap=self.budget)
            if self.prober.calls > self.reserve(self.budget) and self.budget < math.inf:
                raise _Overspent
        elif allowance > GROWTH * self.last_allowance:
            self._audit(allowance, self._cap_in_mid_run())
        if self.rows:
            self.rows.instruct(jobs)

    def after(self, jobs: Sequence[Job]) -> None:
        if self.rows:
            self.prober.cap = self.reserve(self.budget)
            _refuse(self.rows.review(jobs))

    def finish(self) -> None:
        self._audit(self.allowance(), cap=self.budget - self.run.calls)

    def _cap_in_mid_run(self) -> float:
        return math.inf if self.budget == math.inf else self.reserve(self.budget)

    def _audit(self, allowance: int, cap: float) -> None:
        """Search up to `allowance` calls in all. Only the proof of a fault goes on, up to `cap`."""
        self.last_allowance = allowance
        self.require_unchanged_states()
        self.prober.cap = cap
        problem = None
        try:
            problem = self._search(allowance, cap)
        except Stop:
            changed = self.prober.changed_state
            problem = changed.problem if changed and changed.has_new_hash else None
        except SimulatorError:
            raise
        except GameError:  # `legal` failed, or states abound. The run meets that if it matters.
            self.tests_replays = self.tests_steps = False
        _refuse(problem)

    def _search(self, allowance: int, cap: float) -> Problem | None:
        """Run each test that applies, in turn, on what is left of the allowance."""
        prober = self.prober
        if self.rows:
            prober.cap = allowance
            _refuse(self.rows.examine(allowance - prober.calls))
            _refuse(self.rows.survey(allowance - prober.calls, cap))
            prober.cap = cap
        if self.tests_replays:
            calls = min(allowance - prober.calls, int(FIRST_SHARE * CALLS_FOR_REPLAYS))
            has_rivals = self.tests_steps and not self.replays.differed
            first_calls = calls // FIRST_REPLAYS_ONE_IN if has_rivals else calls
            _refuse(self.replays.hidden_state(first_calls))
            if self.replays.differed and has_rivals:
                _refuse(self.replays.hidden_state(calls // 2))
            if not self.replays.may_be_copied:
                self.run.stay_here()
        if self.rows and self.replays.differed:
            self.rows.has_unknown_source = not self.rows.draws.counts_others
        if self.rows and (self.rows.draws.seeds_its_own or self.replays.differed):
            calls = (allowance - prober.calls) // (2 if self.tests_steps else 1)
            _refuse(rows_move_together(prober, min(calls, CALLS_FOR_DRAWS // 2)))
        if not self.tests_steps or prober.calls >= allowance:
            return None
        if self.game.discovers_states:
            states = self.run.space.states
            chosen = prober.rng.permutation(len(states))[:STATES_PER_AUDIT]
            prober.adopt_states(states[k] for k in chosen.tolist())
        return use_of_step(prober, min(allowance - prober.calls, CALLS_FOR_STEPS))

    def _note_hashes(self) -> None:
        states = self.run.space.states
        if self.game.kind == "plain" and not states.numbered:
            self.hashes += map(hash, states[len(self.hashes) :])

    def require_unchanged_states(self) -> None:
        """Refuse the step if a state's hash has changed since the run first saw that state."""
        for state, old_hash in zip(self.run.space.states, self.hashes, strict=False):
            if hash(state) != old_hash:
                finding = f"The step changed a state in place: it is now {state!r}."
                _refuse(Problem.of("changed in place", finding))


def _refuse(problem: Problem | None) -> None:
    if problem is not None:
        raise SimulatorError(str(problem), problem.kind)
