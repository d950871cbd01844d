"""The full test of a simulator's promises, which reports each kind of problem that it finds."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from markovgames.checking.plays import broken_return_range
from markovgames.checking.probes import (
    REMEDIES,
    Outcome,
    Probe,
    Prober,
    Problem,
    Stop,
    kind_of,
    steps_to_probe,
)
from markovgames.checking.replays import cached_outcome, hidden_variables
from markovgames.checking.shared_draws import DrawCounter, rows_move_together
from markovgames.checking.stationary import CONFIRMATIONS, may_use_step, use_of_step
from markovgames.errors import GameError, SimulatorError
from markovgames.model.display import card
from markovgames.model.game import END
from markovgames.model.labels import printable
from markovgames.model.simulator import Simulator
from markovgames.sampling.guard import ProblemKind
from markovgames.sampling.reach import variables
from markovgames.sampling.watch import contents, other_generators

MOVES_PER_PROBE = 13
"""The moves in one probe. A prime, so that a hidden counter is unlikely to keep time with it."""

TESTS_SHARE = 0.96
"""The share of the calls that the tests plan for. It is a judgement: the rest explains a fault."""

FEWEST_PLAYS = 4
"""Probes are made smaller until the budget covers this many plays. It is a judgement."""

CONTINUOUS_STATES = 500
CONTINUOUS_SHARE = 0.99
"""States count as continuous if more than so many are found, and more than this share of the moves
finds a new one. Both are judgements, set high so that a large finite game is not accused."""


@dataclass(frozen=True, repr=False)
class Checkup:
    """What `check` found. It counts as true if there is no problem, and prints as a report.

    Attributes:
        problems: The first `Problem` of each kind that was found. It is empty if there is none.
        calls: How many calls the check made. It is 0 for a known model, which needs none.

    Example:
        >>> def step(t, state, actions, rng):
        ...     return state, 2.0
        >>> game = mg.Simulator(step, states=1, actions=[2], horizon=3, reward_range=(0, 1))
        >>> checkup = mg.check(game, samples=500)
        >>> checkup.ok
        False
        >>> [problem.kind for problem in checkup.problems]
        ['reward_range']
    """

    problems: tuple[Problem, ...]
    calls: int

    @property
    def ok(self) -> bool:
        """Whether no problem was found. A mistake in a move that was never tried goes unseen."""
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    @property
    def headline(self) -> str:
        """The verdict in one line, such as "1 problem found in 480 calls"."""
        if self.ok and not self.calls:
            return "No problems: a known model is checked when it is built"
        count = len(self.problems)
        noun = "problem" if count == 1 else "problems"
        return f"{count or 'No'} {noun} found in {self.calls:,} calls"

    def __repr__(self) -> str:
        lines = [f"  {p.kind}: {printable(p.finding)}\n    {p.remedy}" for p in self.problems]
        return "\n".join([self.headline, *lines])

    def _repr_html_(self) -> str:
        names = ("kind", "finding", "remedy") if self.problems else ()
        columns = {name: [getattr(problem, name) for problem in self.problems] for name in names}
        return card(self.headline, columns)


def full_check(game: Simulator, cap: int, seed: int) -> Checkup:
    """Test every promise, in at most `cap` calls."""
    checker = _Checker(game, cap, seed)
    try:
        with suppress(Stop):
            _test_all(checker)
    except GameError as error:  # `legal` failed, or there are too many states.
        checker.note(Problem.of("state", str(error), "Nothing further was checked."))
    if checker.changed_state:
        checker.note(checker.changed_state.problem)
    return Checkup(tuple(checker.problems.values()), checker.calls)


class _Checker(Prober):
    """Keeps the first problem of each kind, and goes on where it can."""

    def __init__(self, game: Simulator, cap: int, seed: int) -> None:
        super().__init__(game, cap, seed)
        self.problems: dict[ProblemKind, Problem] = {}

    def note(self, problem: Problem | None) -> None:
        if problem is not None:
            self.problems.setdefault(problem.kind, problem)

    def call(self, probe: Probe) -> Outcome | None:
        """The outcome, or None after a fault, which is noted."""
        try:
            outcome = self.draw(probe)
        except SimulatorError as error:
            kind = kind_of(error)
            is_news = kind not in self.problems
            self.note(Problem.of(kind, str(error)))
            if not (is_news and kind in ("zero_sum", "reward_range")):
                return None
            self.drop_promise(kind)  # So that other faults can show.
            return self.call(probe)
        if self.changed_state:
            raise Stop
        self.adopt_states()
        return outcome


def _test_all(checker: _Checker) -> None:
    game = checker.game
    is_vectorized = game.kind == "vectorized"
    tests_steps = may_use_step(game)
    tests_returns = game.return_range is not None
    # Each move is made twice. Each further test gets as many calls as one of those passes.
    passes = 2 + tests_steps + is_vectorized + tests_returns
    calls_per_pass = int(TESTS_SHARE * checker.cap / passes)
    draws = DrawCounter(checker)
    made = []
    for probe, outcome in _explore(checker, calls_per_pass):
        made.append((probe, outcome))
        if is_vectorized and "shared draw" not in checker.problems:
            _examine_new_draws(checker, draws, probe)
    _states_recur(checker, made)
    repeats = _repeats(checker, made)
    if repeats:
        checker.note(cached_outcome(checker))
    # A reward that is out of range would be blamed twice.
    if tests_returns and "reward_range" not in checker.problems:
        checker.note(broken_return_range(checker, checker.call, calls_per_pass))
    checker.finds_culprits = False
    checker.drop_promise("zero_sum")
    checker.drop_promise("reward_range")
    if is_vectorized and (draws.seeds_its_own or not repeats):
        checker.note(rows_move_together(checker, calls_per_pass))
    if repeats and tests_steps:
        left = int(checker.cap) - checker.calls
        checker.note(use_of_step(checker, max(left - 2 * CONFIRMATIONS, left // 2)))


def _examine_new_draws(checker: _Checker, draws: DrawCounter, probe: Probe) -> None:
    """Look for a shared draw, if the latest call drew at a site that has not been looked into."""
    rng = checker.sampler.generator(1)
    draws.seeds_its_own |= rng.seeded
    sites = rng.counts.keys() | checker.other_draws.counts.keys()
    has_news = not draws.known_sites or sites - draws.known_sites
    if has_news and (shared := draws.examine(probe)):
        checker.note(draws.problem(shared))


def _explore(checker: _Checker, budget: int) -> Iterator[tuple[Probe, Outcome]]:
    """Random moves at every step: from all listed states, or from those that play has reached."""
    game = checker.game
    steps = steps_to_probe(game)
    lanes = min(MOVES_PER_PROBE, max(1, budget // (FEWEST_PLAYS * steps)) | 1)
    # With listed states, steps are skipped if that is the only way to reach the last one.
    stride = 1 if game.discovers_states else -(-steps * lanes // budget)
    reached = {0: game.starts}
    generators = other_generators(variables(("step", game.function)))
    t = 0
    while checker.calls < budget:
        candidates = reached[t] if game.discovers_states else len(game.states)
        states = checker.rng.choice(candidates, lanes)
        probe = checker.probe(t, states)
        if (outcome := _call_watching(checker, probe, generators)) is not None:
            yield probe, outcome
            onward = outcome.successors[outcome.successors != END]
            if game.discovers_states and len(onward):
                reached[t + 1] = np.union1d(reached.get(t + 1, onward), onward)
        goes_on = t + 1 < steps and (t + 1 in reached or not game.discovers_states)
        t = min(t + stride, steps - 1) if goes_on else 0


def _call_watching(checker: _Checker, probe: Probe, generators: dict[str, Any]) -> Outcome | None:
    """Make the call, and notice a draw from another generator even if it changed nothing."""
    before = {name: read() for name, read in generators.items()}
    outcome = checker.call(probe)
    for name in [name for name, read in generators.items() if read() != before[name]]:
        read = generators.pop(name)
        after = read()
        checker.call(probe)
        if read() != after:  # One that the step seeds from `rng` ends up in the same place.
            place = checker.place(probe, _lane_that_moves(checker, probe, read))
            finding = f"At {place}, the step bypassed `rng` and drew from {name}."
            checker.note(Problem.of("randomness", finding))
    return outcome


def _lane_that_moves(checker: _Checker, probe: Probe, read: Any) -> int:
    """The first lane whose call moves the generator that `read` watches, or 0."""
    for lane in range(len(probe.states)):
        before = read()
        checker.call(probe.lanes([lane]))
        if read() != before:
            return lane
    return 0


def _states_recur(checker: _Checker, made: list[tuple[Probe, Outcome]]) -> None:
    """Notice a state that holds a continuous quantity, which no budget could cover."""
    states = checker.space.states
    found = len(states) - len(checker.game.states)
    moves = sum(int((outcome.successors != END).sum()) for _, outcome in made)
    if found > max(CONTINUOUS_STATES, CONTINUOUS_SHARE * moves) and _has_fraction(states[-1]):
        finding = f"{moves:,} moves led to {found:,} different states, such as {states[-1]!r}."
        remedy = "A state must come again to be learnt: round its floats to a grid."
        checker.note(Problem.of("state", finding, remedy))


def _has_fraction(state: Any) -> bool:
    if isinstance(state, tuple):
        return any(map(_has_fraction, state))
    return isinstance(state, float | np.floating) and not state.is_integer()


def _repeats(checker: _Checker, made: list[tuple[Probe, Outcome]]) -> bool:
    """Whether the same calls give the same outcomes, whatever came before them."""
    if "randomness" in checker.problems:
        return False
    for k in checker.rng.permutation(len(made)):
        probe, first = made[k]
        again = checker.replay(probe, checker.call)
        if again is not None and (lane := checker.first_difference(first, again)) is not None:
            checker.note(_explain(checker, probe, lane, first, again))
            return False
    return True


def _explain(checker: _Checker, probe: Probe, lane: int, first: Outcome, again: Outcome) -> Problem:
    """Name the likeliest cause of two outcomes of one call."""
    finding = (
        f"At {checker.place(probe, lane)}, the same call with the same `rng` gave "
        f"{checker.words(first, lane)} and then {checker.words(again, lane)}"
    )
    one = checker.label(first, lane)
    other = checker.label(again, lane)
    if one != other and contents(one) == contents(other):
        return Problem.of("state", f"{finding}: the states hold the same, but are not equal.")
    if cause := hidden_variables(checker, probe):
        return Problem.of("hidden state", f"{finding}. {cause}")
    cause = "It has randomness that bypasses `rng`, or hidden state between calls."
    remedy = f"{REMEDIES['randomness']} {REMEDIES['hidden state']}"
    return Problem.of("randomness", f"{finding}. {cause}", remedy)
