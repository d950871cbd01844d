"""Solve an estimate. A *plan* is an equilibrium of its priced model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from markovgames.estimation.estimate import Estimate
from markovgames.model.aim import Aim
from markovgames.model.model import Model
from markovgames.model.space import Space
from markovgames.planning.exits import ExitValues
from markovgames.planning.priced_model import priced_model
from markovgames.policies.policy import Policy
from markovgames.policies.rules import Rule
from markovgames.solvers.default import default_solver
from markovgames.solvers.protocol import Request

PLAN_PRECISION = 1e-5
"""The share of a discounted return that a plan may miss: far below the sampling error."""
FINAL_PRECISION = 1e-9
"""The same for a final zero-sum plan. It costs little, and makes a deterministic game exact."""
DRAFT_EFFORT = 0.02
"""A draft need not be an equilibrium to guide the calls, so its search is short. A judgement."""
SEARCH_SHARE = 0.05
"""The share of a run's `epsilon` that the search for a Nash equilibrium may miss. A judgement."""


class Plan(NamedTuple):
    """A model and its equilibrium. The last rule repeats, and `values` is (len(rules), S, m)."""

    model: Model
    rules: list[Rule]
    values: np.ndarray
    has_converged: bool = True

    def rule(self, t: int) -> Rule:
        return self.rules[min(t, len(self.rules) - 1)]


def request_for(
    aim: Aim, workers: int, error_margins: np.ndarray | None = None, earlier: Plan | None = None
) -> Request:
    """What to ask of a solver.

    With `error_margins` and no `select`, a CCE or CE is the one that leaves most room for error.
    A Nash equilibrium keeps near the `earlier` plan, on which the calls were spent.
    """
    request = Request(aim.concept, aim.select, precision=PLAN_PRECISION, workers=workers)
    if aim.select is None and error_margins is not None:
        request = replace(request, select="slack", error_margins=error_margins)
    if aim.concept != "nash" or earlier is None or earlier.model.has_minimax_value:
        return request
    return request.near([rule.marginals(earlier.model.space) for rule in earlier.rules])


def draft_plan(estimate: Estimate, exit_values: ExitValues, request: Request) -> Plan:
    """A plan for the steps that matter from the start, to guide the sampling."""
    game = estimate.game
    duration = game.duration
    has_one_rule = game.stationary and (game.has_minimax_value or request.concept == "nash")
    if not (duration.is_endless and has_one_rule):
        duration = duration.with_horizon(estimate.steps)
    request = replace(request, nash=replace(request.nash, effort=DRAFT_EFFORT))
    return _solved(priced_model(estimate, exit_values, duration), request)


def final_plan(
    estimate: Estimate, exit_values: ExitValues, request: Request, epsilon: float | None
) -> Plan:
    """The plan for the whole game. `epsilon` is the gap that the run aims at, if any."""
    model = priced_model(estimate, exit_values, estimate.game.duration)
    if model.has_minimax_value:
        request = replace(request, precision=FINAL_PRECISION)
    elif request.concept == "nash" and epsilon is not None:
        request = replace(request, tolerance=SEARCH_SHARE * epsilon)
    return _solved(model, request)


def _solved(model: Model, request: Request) -> Plan:
    if (guess := request.nash.guess) is not None:  # States may have been found since.
        request = request.near([np.pad(own, (0, model.space.slots - len(own))) for own in guess])
    found = default_solver(model, request).solve(model, request)
    return Plan(model, found.rules, found.values, found.has_converged)


def uniform_outside(space: Space, rules: list[Rule], learnt: np.ndarray) -> list[Rule]:
    """The rules, made uniform in the states that are not set in the (layers, S) of `learnt`."""
    origins = np.where(learnt, np.arange(len(space.states)), -1)
    return [
        rule.moved(space, space, origins[min(t, len(origins) - 1)]) for t, rule in enumerate(rules)
    ]


def policy_of(estimate: Estimate, plan: Plan) -> Policy:
    """The plan's policy, made uniform where nothing was learnt."""
    game = estimate.game
    space = estimate.space
    covered = estimate.counts.covered
    if covered.all():
        return Policy(space, plan.rules, None, game.discovers_states, game.horizon)
    rules = uniform_outside(space, plan.rules, covered)
    known = covered
    leads_outside = not covered[0].take(estimate.counts.transitions.successors, mode="clip").all()
    if estimate.shared and not game.duration.is_endless and leads_outside:
        # Played sooner than it can be reached, a state may lead to others that were not learnt.
        known = covered & (estimate.first_visits <= np.arange(len(rules))[:, None])
    return Policy(space, rules, known, game.discovers_states, game.horizon)
