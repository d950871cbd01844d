"""`stationary=True` promises that a move's outcome does not depend on its step."""

import dis
import itertools
from types import CodeType
from typing import Any

import numpy as np

from markovgames._numba import in_python
from markovgames.checking.evidence import differ_in_distribution
from markovgames.checking.probes import Outcome, Probe, Prober, Problem, steps_to_probe
from markovgames.checking.replays import hidden_variables
from markovgames.model.simulator import Simulator
from markovgames.sampling.reach import variables

CONFIRMATIONS = 20
"""Calls at each of two steps. Chance makes each side constant, yet unlike, once in 4**20."""

# The other numbers are judgements, which divide the calls among the moves and the steps.

LAST_SHARE = 0.6
MOST_LAST_SHARE = 0.9
"""The share of the calls that goes to the last step, where most uses of `t` show. It rises up to
`MOST_LAST_SHARE` if it takes more to try each state."""

MOST_PROBES = 24
"""For each of the two searches, unless the steps need more. A probe costs more than a fast call."""

STEPS_PER_MOVE = 16
"""How many other steps one outcome at step 0 is compared with."""

SAMPLE_SIZE = 128
"""The copies of a move that are compared in distribution, when its outcomes do not repeat."""


def may_use_step(game: Simulator) -> bool:
    """Whether the promise was made, and takes calls to test."""
    # A probe takes as long as thousands of compiled calls, so there it pays to read the code.
    is_proved = game.kind == "compiled" and not _names_first_argument(game.function)
    return game.stationary and not game.duration.is_last(0) and not is_proved


def _names_first_argument(compiled: Any) -> bool:
    """Whether a compiled step's code may read its first argument, which is `t`."""
    code = in_python(compiled).__code__
    if not code.co_argcount or code.co_varnames[0] in code.co_cellvars:
        return True
    # Newer Pythons load two variables with one instruction.
    operands = [step.argval for step in dis.get_instructions(code) if "FAST" in step.opname]
    return any(code.co_varnames[0] in np.atleast_1d(operand) for operand in operands)


def use_of_step(prober: Prober, calls: int) -> Problem | None:
    """Make moves at step 0, and with the same random numbers at others, in about so many calls."""
    search = _Search(prober, prober.calls + calls)
    steps = steps_to_probe(prober.game)
    between = _steps_in_order(prober, steps - 1)
    one_per_state = min(2 * len(prober.space.states), int(MOST_LAST_SHARE * calls))
    last_calls = max(int(LAST_SHARE * calls), one_per_state) if between else calls
    stop = prober.calls + last_calls
    lanes = max(1, last_calls // (2 * MOST_PROBES))
    for _ in range(max(1, last_calls // (2 * lanes))):
        if prober.calls < stop and (problem := search.compare(lanes, [steps - 1])):
            return problem
    lanes = max(1, (calls - last_calls) // max(MOST_PROBES, 2 * len(between)))
    in_turn = itertools.cycle(between)
    while between and search.can_afford(2 * lanes):
        some = list(itertools.islice(in_turn, min(STEPS_PER_MOVE, len(between))))
        if problem := search.compare(lanes, some):
            return problem
    return None


def _steps_in_order(prober: Prober, stop: int) -> list[int]:
    """Steps from 1 up to `stop`: those that the code or its data name, and then others."""
    numbers = [stop - 1, 1]
    for value in variables(("step", prober.game.function)).values():
        numbers += value.co_consts if isinstance(value, CodeType) else [value]
    named = [t for t in numbers if type(t) is int and 0 < t < stop]
    count = min(max(stop - 1, 0), STEPS_PER_MOVE * MOST_PROBES)
    others = 1 + prober.rng.choice(max(stop - 1, 1), count, replace=False)
    return list(dict.fromkeys([*named[:STEPS_PER_MOVE], *others.tolist()]))[:count]


class _Search:
    """Compares moves at step 0 and at later steps, until the prober has made `stop` calls."""

    def __init__(self, prober: Prober, stop: int) -> None:
        self.prober = prober
        self.stop = stop

    def can_afford(self, calls: int) -> bool:
        return self.prober.calls + calls <= self.stop

    def compare(self, lanes: int, steps: list[int]) -> Problem | None:
        if not self.can_afford(2 * lanes):
            return None
        probe = self.prober.next_moves(lanes)
        if (first := self.prober.attempt(probe)) is None:
            return None
        waiting = steps[::-1]
        while waiting:
            t = waiting.pop()
            if not self.can_afford(lanes):
                return None
            later = self.prober.attempt(probe._replace(t=t))
            if later is None:
                continue
            differs = ~self.prober.agreement(first, later)
            if differs[:, 0].any() and not self._next_state_matters(t):
                differs[:, 0] = False
                if t > 1:
                    waiting.append(t - 1)  # A change that came earlier does matter.
            if differs.any() and (problem := self._confirm(probe, t, first, later, differs)):
                return problem
        return None

    def _next_state_matters(self, t: int) -> bool:
        return not self.prober.game.duration.is_last(t)

    def _confirm(
        self, probe: Probe, t: int, first: Outcome, later: Outcome, differs: np.ndarray
    ) -> Problem | None:
        """Tell a use of `t` from random numbers that do not come from `rng`."""
        # Prefer a difference in rewards, which are more often free of noise.
        lane = int((differs[:, 0] + 2 * differs[:, 1:].any(axis=1)).argmax())
        move = probe.lanes([lane])
        is_sure = self._repeats(move, t, first.lanes([lane]), later.lanes([lane]), differs[[lane]])
        if not is_sure and self.prober.game.kind == "vectorized":
            # On its own, a row may be dealt other random numbers.
            is_sure = self.can_afford(len(probe.states)) and self._repeats(
                probe, t, first, later, differs
            )
        if is_sure and self._alternates(move, differs[[lane]]):
            finding = f"At {self.prober.place(probe, lane)}, the step's outcomes take turns."
            return Problem.of("hidden state", f"{finding} {hidden_variables(self.prober, move)}")
        if not (is_sure or self._differ_on_average(move, t)):
            return None
        finding = (
            f"At {self.prober.place(probe, lane)}, the step gave {self.prober.words(first, lane)}, "
            f"but at step {t} it gave {self.prober.words(later, lane)}: "
            "it uses `t`, despite stationary=True."
        )
        return Problem.of("stationary", finding)

    def _repeats(
        self, probe: Probe, t: int, first: Outcome, later: Outcome, differs: np.ndarray
    ) -> bool:
        """Whether some part of the outcome is one thing each time at step 0, and another at `t`.

        This may pass the allowance, as it is short unless the step is about to be refused.
        """
        for _ in range(CONFIRMATIONS):
            for step, expected in ((0, first), (t, later)):
                again = self.prober.attempt(probe._replace(t=step))
                if again is None:
                    return False
                differs = differs & self.prober.agreement(expected, again)
                if not differs.any():
                    return False
        return True

    def _alternates(self, move: Probe, parts: np.ndarray) -> bool:
        """Whether it was the order of the calls that made the difference, and not their steps."""
        one = self.prober.attempt(move)
        other = self.prober.attempt(move)
        return bool(one and other and not (self.prober.agreement(one, other) & parts).any())

    def _differ_on_average(self, move: Probe, t: int) -> bool:
        if not self.can_afford(2 * SAMPLE_SIZE):
            return False
        copies = self.prober.copies(move, SAMPLE_SIZE)
        first = self.prober.attempt(copies)
        later = self.prober.attempt(copies._replace(t=t))
        if first is None or later is None:
            return False
        return differ_in_distribution(first, later, self._next_state_matters(t))
