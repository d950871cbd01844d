"""What `learn` needs of a method."""

from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

import numpy as np

from markovgames.collection.finish import Learnt
from markovgames.estimation.counts import Counts
from markovgames.execution.run import Run
from markovgames.policies.policy import Policy
from markovgames.results.solution import NO_CONCEPT, Solution

NEEDS_MODEL = (
    "A Nash equilibrium or a CE of a general-sum game, or `select`, needs an estimated model"
)
"""How each refusal of such an aim begins."""


@runtime_checkable
class Method(Protocol):
    """A built-in learner: a small frozen object whose `repr` holds all of its settings."""

    @property
    def name(self) -> str:
        """The method's label in results, tables and plots."""

    def fit(self, run: Run, samples: int) -> Solution:
        """Learn `run.game` with at most `samples` more calls."""


@runtime_checkable
class ModelBased(Method, Protocol):
    """A method that estimates the model, and so can start from earlier samples."""

    def resume(self, run: Run, samples: int, earlier: Counts) -> Solution:
        """As `fit`, with samples in hand whose states are the first of the run's."""


def learn_more(run: Run, method: Method, samples: int, earlier: Counts | None) -> Solution:
    """Learn with so many more calls, from the `earlier` samples if there are any."""
    if earlier is None:
        return method.fit(run, samples)
    assert isinstance(method, ModelBased)
    return method.resume(run, samples, earlier)


def solution_of(run: Run, policy: Policy, values: np.ndarray, method: str, **more: Any) -> Solution:
    """Wrap a learnt policy and its (steps, S, m) values. `more` sets the result's other fields."""
    game = run.game
    if (known := getattr(game, "known", None)) is not None:
        policy = replace(policy, known=known)
    return Solution(
        policy, values, game.starts, game.start_weights, run.aim.concept, method, **more
    )


def model_based_solution(run: Run, learnt: Learnt, method: str) -> Solution:
    """If the search did not converge, `certificates.estimates` judges whether that matters."""
    policy, values, model, unlearnt, has_converged = learnt
    solution = solution_of(run, policy, values, method, model=model, unlearnt=unlearnt)
    return solution if has_converged else replace(solution, concept=NO_CONCEPT)
