"""Check play by exact best responses, from every step and state."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from markovgames.evaluation.rounding import EPSILON, LEAST_PRECISION
from markovgames.evaluation.values import values_and_replies
from markovgames.model.model import Model
from markovgames.policies.rules import Rule
from markovgames.solvers.accuracy import Accuracy
from markovgames.solvers.nash.agents import LEAST_STAKES, MOST_STAKES, AgentForm
from markovgames.solvers.nash.equations import NOISE
from markovgames.solvers.protocol import Equilibrium, Request

_TIES_PER_STEP = 8
"""Rounding may hide a gain of so many times `NOISE` at each step: a tie allows for the rounding of
two payoffs, and each has terms of up to twice the stakes, on both sides of its equation."""


def checked(model: Model, game: AgentForm, rules: Sequence[Rule], request: Request) -> Equilibrium:
    """The rules, with their exact values and gains, and whether those are small enough."""
    accuracy = Accuracy(request.precision, request.tolerance, game.scales[:, MOST_STAKES])
    values, best_values = _values(model, rules, request)
    gains = np.maximum(best_values - values, 0)

    def passes(played: np.ndarray) -> bool:
        stakes = played + game.scales[:, LEAST_STAKES] + game.shock_scale
        allowed = accuracy.allowed_gap(stakes)
        if request.tolerance is None:
            rounding = _TIES_PER_STEP * NOISE * model.duration.length_left()
            allowed = np.maximum(allowed, np.minimum(rounding, LEAST_PRECISION) * stakes)
        return bool((gains + EPSILON * played <= allowed).all())

    # The payoffs that are played are at least as large as the values, and cost more to find.
    is_met = passes(np.abs(values)) or passes(_values(_by_size(model), rules, request)[0])
    way = "stage-by-stage search" if model.duration.is_endless else "backward induction"
    verdict = f", checked to a gap of at most {accuracy}" if is_met else " that did not converge"
    return Equilibrium(list(rules), values, way + verdict, gains=gains, has_converged=is_met)


def _values(model: Model, rules: Sequence[Rule], request: Request) -> list[np.ndarray]:
    """The (steps, S, m) values of the rules, and of each player's best response."""
    both, _ = values_and_replies(model, rules, shocks=request.nash.shocks, workers=request.workers)
    return np.split(both, 2, axis=2)


def _by_size(model: Model) -> Model:
    """The model in which each reward counts by its size."""
    return replace(
        model, tables=[own._replace(rewards=np.abs(own.rewards)) for own in model.tables]
    )
