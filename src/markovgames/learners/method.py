"""What `learn` needs of a method."""

import math
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

import numpy as np

from markovgames.errors import BudgetError
from markovgames.execution.run import Run
from markovgames.model.game import Game
from markovgames.model.policy import Policy
from markovgames.model.results import Solution


@runtime_checkable
class Method(Protocol):
    """A built-in learner: a small frozen object whose `repr` holds all of its settings."""

    @property
    def name(self) -> str: ...

    def fit(self, run: Run, samples: int) -> Solution:
        """Learn `run.game` with at most `samples` more calls."""


def solution_of(run: Run, policy: Policy, values: np.ndarray, method: str, **more: Any) -> Solution:
    game = run.game
    if (known := getattr(game, "known", None)) is not None:
        policy = replace(policy, known=known)
    return Solution(policy, values, game.starts, game.start_weights, game.concept, method, **more)


def steps_to_learn(game: Game, samples: int, calls_per_round: float) -> int:
    """A horizon past which discounting leaves less than the sampling error."""
    steps = game.steps_for(0.1)
    for _ in range(3):
        rounds = max(1, samples / (steps * calls_per_round))
        steps = game.steps_for(min(0.1, 0.1 / math.sqrt(rounds)))
    return steps


def require_budget(samples: int, least: float, what: str, certain: bool = True) -> None:
    """`certain` is false where more calls may find more states, which then need more calls."""
    if samples < (least := math.ceil(least)):
        advice = f"The least that works is {least:,}." if certain else f"Try {4 * least:,} or more."
        raise BudgetError(
            f"{samples:,} calls are too few for {what}. {advice}", least if certain else None
        )
