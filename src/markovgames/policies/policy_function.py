"""Turn a user's policy function into rules, and refuse one that samples its action.

The limits below were chosen by judgement, for the reasons that their docstrings give.
"""

import time
from collections.abc import Callable
from dataclasses import astuple
from typing import Any

import numpy as np

from markovgames.errors import GameError, TooLargeError, cause_of
from markovgames.model.chance import Sources
from markovgames.model.space import Space
from markovgames.policies.answers import Answer, read_answer
from markovgames.policies.rules import Joint, Mixture, Rule
from markovgames.policies.signatures import ASK_FOR_PROBABILITIES, caller_of

MOST_QUESTIONS = 2_000_000
"""The most pairs of step and state to ask about, in a game with no horizon."""
NOISE = 1e-4
"""How far two answers' probabilities may differ. Wide enough for a float32 network."""
SPOT_CHECKS = 16
"""The fewest repeated calls to any function. A fair coin gives 16 alike once in 30,000 tries."""
SPOT_SHARE = 0.02
"""The share of the questions that are asked again, twice each."""
FEWEST_REPEATS = 1000
"""Calls to a function that draws random numbers: enough to see it explore 1% of the time."""
MOST_REPEATS = 100_000
"""The most calls to such a function, however fast it is."""
REPEAT_SECONDS = 1.0
"""Between those two numbers, the calls stop after this long."""
MOST_SECONDS = 10.0
"""A function so slow that the fewest repeats would take longer gets fewer."""

Question = tuple[int, int]
"""A step, and the position of a state."""


class PolicyFunction:
    """Asks a function about steps and states. `require_repeatable` checks all that was asked."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._call, self.takes_step = caller_of(function)
        self._sources = Sources(function)
        self._asked: list[tuple[int, np.ndarray]] = []
        self._drew = False

    def rule(self, space: Space, t: int, states: np.ndarray) -> Rule:
        """Play at step `t`, which is uniform outside `states`."""
        shares = Mixture.uniform(space).probabilities[0]
        joints = {}
        before = self._sources.positions()
        for s in states.tolist():
            answer = self._answer(space, t, s)
            if isinstance(answer, list):
                for i, own in enumerate(answer):
                    shares[space.own_slots(s, i)] = own
            else:
                joints[s] = answer
        self._drew |= self._sources.positions() != before
        self._asked.append((t, states))
        rule = Mixture.product(shares, len(space.states))
        if not joints:
            return rule
        rows = [
            joints[s] if s in joints else rule.joint(space, s) for s in range(len(space.states))
        ]
        return Joint.from_dense(space, np.concatenate(rows))

    def endless_rules(self, space: Space, steps: int) -> list[Rule]:
        """Rules for the `steps` that a discount leaves room for, less those that repeat."""
        if steps * len(space.states) > MOST_QUESTIONS:
            raise TooLargeError(
                f"The policy would be asked at {steps:,} steps in each of {len(space.states):,} "
                "states. If it ignores the step, write it as a function of the state alone."
            )
        states = np.arange(len(space.states))
        rules = [self.rule(space, t, states) for t in range(steps)]
        last = astuple(rules[-1])
        while len(rules) > 1 and all(map(np.array_equal, astuple(rules[-2]), last)):
            rules.pop()
        return rules

    def require_repeatable(self, space: Space) -> None:
        """Refuse the function if it gives two answers to one question. Drawing alone is no fault.

        Every function is spot-checked. One that may draw random numbers is asked far more often.
        """
        if self.spot_check(space) > 0:  # Noise in the probabilities accounts for any draws.
            return
        if self._sources.unwatched:
            self._repeat(space, self._questions(FEWEST_REPEATS))
        elif self._drew:
            asked = self._questions(MOST_REPEATS)
            self._repeat(space, [question for question in asked if self._draws(space, *question)])

    def spot_check(self, space: Space) -> float:
        """Repeat a few questions. Returns the most noise that was seen in a probability."""
        count = sum(len(states) for _, states in self._asked)
        sample = self._questions(max(SPOT_CHECKS // 2, int(SPOT_SHARE * count)))
        noise = 0.0
        for question in sample:
            first = self._answer(space, *question)
            for _ in range(max(1, SPOT_CHECKS // len(sample) - 1)):
                again = self._answer(space, *question)
                noise = max(noise, _require_alike(space, question, first, again))
        return noise

    def _questions(self, most: int) -> list[Question]:
        """A fair sample of those that were asked."""
        ends = np.cumsum([len(states) for _, states in self._asked])
        picks = np.random.default_rng(0).choice(ends[-1], min(most, ends[-1]), replace=False)
        picks.sort()
        questions = []
        for pick, batch in zip(picks, np.searchsorted(ends, picks, side="right"), strict=True):
            t, states = self._asked[batch]
            questions.append((t, int(states[pick - ends[batch]])))
        return questions

    def _draws(self, space: Space, t: int, s: int) -> bool:
        before = self._sources.positions()
        self._ask(space, t, s)
        return self._sources.positions() != before

    def _repeat(self, space: Space, questions: list[Question]) -> None:
        """Ask in rounds. Reading an answer is slow, so one that prints as before is not read."""
        first: dict[Question, tuple[str, Answer]] = {}
        started = time.monotonic()
        for rounds in range(1, 2 + MOST_REPEATS // max(len(questions), 1)):
            for t, s in questions:
                given = self._ask(space, t, s)
                text = repr(given)
                if rounds > 1 and text == first[t, s][0]:
                    continue
                answer = self._read(space, t, s, given)
                _, first_answer = first.setdefault((t, s), (text, answer))
                _require_alike(space, (t, s), first_answer, answer)
            is_enough = (rounds - 1) * len(questions) >= FEWEST_REPEATS
            seconds = REPEAT_SECONDS if is_enough else MOST_SECONDS
            if not questions or time.monotonic() - started > seconds:
                return

    def _answer(self, space: Space, t: int, s: int) -> Answer:
        return self._read(space, t, s, self._ask(space, t, s))

    def _ask(self, space: Space, t: int, s: int) -> Any:
        try:
            return self._call(t, space.states[s])
        except (Exception, SystemExit) as error:
            raise _failure(space.place(t, s), error) from error

    def _read(self, space: Space, t: int, s: int, given: Any) -> Answer:
        try:
            return read_answer(space, s, given)
        except Exception as error:
            raise _failure(space.place(t, s), error) from error


def _failure(place: str, error: BaseException) -> GameError:
    return GameError(f"The policy failed at {place}: {cause_of(error)}")


def _require_alike(space: Space, question: Question, first: Answer, second: Answer) -> float:
    """The largest difference between two answers, which must be mere noise."""
    old, new = (np.hstack(list(answer)) for answer in (first, second))
    difference = np.abs(old - new).max() if type(first) is type(second) else 1.0
    if difference > NOISE:
        raise GameError(
            f"The policy gave two different answers at {space.place(*question)}, so it seems to "
            f"sample. {ASK_FOR_PROBABILITIES}"
        )
    return float(difference)
