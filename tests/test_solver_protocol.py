"""`solve` and the model-based learners reach every solver through one function."""

from pkgutil import resolve_name

import numpy as np
import pytest

import markovgames as mg
from markovgames.policies.rules import Mixture
from markovgames.solvers import default
from markovgames.solvers.protocol import Equilibrium, Request, Solver


@pytest.mark.parametrize("name", default.SOLVERS)
def test_each_listed_name_is_a_solver(name):
    assert isinstance(resolve_name(name)(), Solver)


@pytest.mark.parametrize(
    ("actions", "options", "concept", "solver"),
    [
        ((2,), {"horizon": 3}, "nash", "ZeroSumInduction"),
        ((2, 2), {"horizon": 3}, "ce", "ZeroSumInduction"),
        ((2, 2), {"discount": 0.5}, "cce", "Newton"),
        ((2, 2, 2), {"horizon": 3}, "ce", "CorrelatedInduction"),
        ((2, 2), {"discount": 0.5, "zero_sum": False}, "cce", "PolicyIteration"),
        ((2, 2, 2), {"horizon": 3}, "nash", "NashSearch"),
    ],
)
def test_the_default_solver(actions, options, concept, solver):
    model = mg.games.random(3, actions, **options).as_model()
    assert type(default.default_solver(model, Request(concept))).__name__ == solver


class PlaysUniformly:
    def handles(self, model, request):
        return True

    def solve(self, model, request):
        values = np.zeros((1, *model.space.counts.shape))
        return Equilibrium([Mixture.uniform(model.space)], values, "a shrug")


def test_a_listed_solver_serves_solve_and_the_learners(monkeypatch):
    monkeypatch.setattr(default, "SOLVERS", (f"{__name__}:PlaysUniformly", *default.SOLVERS))
    game = mg.games.random(3, (2, 2), discount=0.5)
    assert mg.solve(game).method == "a shrug"
    for method in (mg.PlugIn(), mg.Adaptive()):
        policy = mg.learn(game, 1000, method=method, seed=0).policy
        assert policy.joint(0, 0) == pytest.approx(np.full((2, 2), 0.25))
