"""`stationary=True` promises that a move's outcome does not depend on its step."""

import dis
import itertools
from types import CodeType
from typing import Any

import numpy as np

from markovgames.model.simulator import Simulator
from markovgames.sampling.reach import variables
from markovgames.verbs.probes import Outcome, Probe, Prober, Problem, steps_to_probe
from markovgames.verbs.promises.evidence import differ_in_distribution

CONFIRMATIONS = 20
"""Calls at each of two steps. Chance makes each side constant, yet unlike, once in 4**20."""
LATE_SHARE = 0.6
"""Of the calls, for many moves at the last two steps, where most uses of `t` show."""
MOST_PROBES = 24
"""For each of the two searches, unless the steps need more. A probe costs more than a fast call."""
STEPS_PER_MOVE = 16
SAMPLE_SIZE = 128


def may_use_step(game: Simulator) -> bool:
    """Whether the promise was made, and takes calls to test."""
    # A probe takes as long as thousands of compiled calls, so there it pays to read the code.
    is_proved = game.kind == "compiled" and not _names_first_argument(game.function)
    return game.stationary and game.horizon != 1 and not is_proved


def _names_first_argument(compiled: Any) -> bool:
    code = compiled.py_func.__code__
    if not code.co_argcount or code.co_varnames[0] in code.co_cellvars:
        return True
    # Newer Pythons load two variables with one instruction.
    operands = [step.argval for step in dis.get_instructions(code) if "FAST" in step.opname]
    return any(code.co_varnames[0] in np.atleast_1d(operand) for operand in operands)


def use_of_step(prober: Prober, calls: int) -> Problem | None:
    """Make moves at step 0, and with the same random numbers at others, in about so many calls."""
    search = _Search(prober, prober.calls + calls)
    steps = steps_to_probe(prober.game)
    # The next state matters up to the last step but one, and the rewards up to the last.
    late = [t for t in (steps - 1, steps - 2) if t > 0]
    between = _steps_in_order(prober, steps - 2)
    late_calls = int(LATE_SHARE * calls) if between else calls
    moves = late_calls // (1 + len(late))
    lanes = max(1, moves // MOST_PROBES)
    for _ in range(max(1, moves // lanes)):
        if problem := search.compare(lanes, late):
            return problem
    lanes = max(1, (calls - late_calls) // max(MOST_PROBES, 2 * len(between)))
    in_turn = itertools.cycle(between)
    while between and search.can_afford(2 * lanes):
        some = list(itertools.islice(in_turn, min(STEPS_PER_MOVE, len(between))))
        if problem := search.compare(lanes, some):
            return problem
    return None


def _steps_in_order(prober: Prober, stop: int) -> list[int]:
    """Steps from 1 up to `stop`: those that the code or its data name, and then others."""
    numbers = [1]
    for value in variables(("step", prober.game.function)).values():
        numbers += value.co_consts if isinstance(value, CodeType) else [value]
    named = [t for t in numbers if type(t) is int and 0 < t < stop]
    count = min(max(stop - 1, 0), 16 * MOST_PROBES)
    others = 1 + prober.rng.choice(max(stop - 1, 1), count, replace=False)
    return list(dict.fromkeys([*named[:STEPS_PER_MOVE], *others.tolist()]))[:count]


class _Search:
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
        for t in steps:
            if not self.can_afford(lanes):
                return None
            later = self.prober.attempt(probe._replace(t=t))
            if later is None:
                continue
            differs = ~self.prober.agreement(first, later)
            differs[:, 0] &= self._next_state_matters(t)
            if differs.any() and (problem := self._confirm(probe, t, first, later, differs)):
                return problem
        return None

    def _next_state_matters(self, t: int) -> bool:
        return t + 1 != self.prober.game.horizon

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

    def _differ_on_average(self, move: Probe, t: int) -> bool:
        if not self.can_afford(2 * SAMPLE_SIZE):
            return False
        copies = self.prober.copies(move, SAMPLE_SIZE)
        first = self.prober.attempt(copies)
        later = self.prober.attempt(copies._replace(t=t))
        if first is None or later is None:
            return False
        return differ_in_distribution(first, later, self._next_state_matters(t))
