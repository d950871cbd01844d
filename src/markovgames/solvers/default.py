"""The one place that picks a solver, for `solve` and for every learner that estimates a model."""

from functools import cache
from pkgutil import resolve_name

from markovgames.model.model import Model
from markovgames.solvers.protocol import Request, Solver

SOLVERS = (
    "markovgames.solvers.zero_sum_induction:ZeroSumInduction",
    "markovgames.solvers.newton:Newton",
    "markovgames.solvers.correlated_induction:CorrelatedInduction",
    "markovgames.solvers.policy_iteration:PolicyIteration",
    "markovgames.solvers.nash.solver:NashSearch",
)
"""In order of preference. They are given by name, so that one is imported only when it is asked."""


def default_solver(model: Model, request: Request) -> Solver:
    """The first of `SOLVERS` that handles the request. Between them, they handle all."""
    solvers = (_class_named(name)() for name in SOLVERS)
    return next(solver for solver in solvers if solver.handles(model, request))


_class_named = cache(resolve_name)
