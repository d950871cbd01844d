"""The one place that picks a solver, for `solve` and for every learner that estimates a model."""

from functools import cache
from pkgutil import resolve_name

from markovgames.errors import GameError
from markovgames.model.model import Model
from markovgames.solvers.protocol import Request, Solver

SOLVERS = (
    "markovgames.solvers.zero_sum_induction:ZeroSumInduction",
    "markovgames.solvers.newton:Newton",
    "markovgames.solvers.correlated_induction:CorrelatedInduction",
    "markovgames.solvers.policy_iteration:PolicyIteration",
)
"""In order of preference. They are given by name, so that one is imported only when it is asked."""


def default_solver(model: Model, request: Request) -> Solver:
    """The first of `SOLVERS` that handles the request."""
    for name in SOLVERS:
        solver: Solver = _class_named(name)()
        if solver.handles(model, request):
            return solver
    raise GameError(_why_no_nash(model))


_class_named = cache(resolve_name)


def _why_no_nash(model: Model) -> str:
    """Every model has a CCE and a CE that can be computed, so only Nash can lack a solver."""
    players = len(model.space.players)
    if players > 2:
        cause = f"this game has {players} players"
    elif not model.duration.has_one_discount:
        cause = "these players have different discounts"
    else:
        cause = "here the sum of the players' returns depends on what they do"
    return (
        f"Nash equilibria are computed for one player or a zero-sum pair, but {cause}. "
        "Ask for concept='cce' (coarse correlated) or concept='ce' (correlated)."
    )
