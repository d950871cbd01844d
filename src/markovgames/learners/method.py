"""What `learn` needs of a method."""

from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

import numpy as np

from markovgames.execution.run import Run
from markovgames.policies.policy import Policy
from markovgames.results.solution import Solution


@runtime_checkable
class Method(Protocol):
    """A built-in learner: a small frozen object whose `repr` holds all of its settings."""

    @property
    def name(self) -> str:
        """The method's label in results, tables and plots."""

    def fit(self, run: Run, samples: int) -> Solution:
        """Learn `run.game` with at most `samples` more calls."""


def solution_of(run: Run, policy: Policy, values: np.ndarray, method: str, **more: Any) -> Solution:
    """Wrap a learnt policy and its (steps, S, m) values. `more` sets the result's other fields."""
    game = run.game
    if (known := getattr(game, "known", None)) is not None:
        policy = replace(policy, known=known)
    return Solution(policy, values, game.starts, game.start_weights, game.concept, method, **more)
