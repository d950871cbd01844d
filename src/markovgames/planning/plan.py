"""Solve an estimate. A *plan* is an equilibrium of its priced model."""

from typing import NamedTuple

import numpy as np

from markovgames.estimation.estimate import Estimate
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


class Plan(NamedTuple):
    """A model and its equilibrium. The last rule repeats, and `values` is (len(rules), S, m)."""

    model: Model
    rules: list[Rule]
    values: np.ndarray

    def rule(self, t: int) -> Rule:
        return self.rules[min(t, len(self.rules) - 1)]


def draft_plan(
    estimate: Estimate, exit_values: ExitValues, error_margins: np.ndarray | None, workers: int
) -> Plan:
    """A plan for the steps that matter from the start, to guide the sampling."""
    duration = estimate.game.duration
    if not estimate.game.is_discounted_zero_sum:
        duration = duration.with_horizon(estimate.steps)
    model = priced_model(estimate, exit_values, duration)
    return _solved(model, estimate.game.concept, error_margins, PLAN_PRECISION, workers)


def final_plan(
    estimate: Estimate, exit_values: ExitValues, error_margins: np.ndarray | None, workers: int
) -> Plan:
    """The plan for the whole game."""
    model = priced_model(estimate, exit_values, estimate.game.duration)
    precision = FINAL_PRECISION if model.has_minimax_value else PLAN_PRECISION
    return _solved(model, estimate.game.concept, error_margins, precision, workers)


def _solved(
    model: Model, concept: str, error_margins: np.ndarray | None, precision: float, workers: int
) -> Plan:
    """With `error_margins`, a CCE is the one that leaves most room for error."""
    select = None if error_margins is None else "slack"
    request = Request(concept, select, error_margins, precision, workers=workers)
    found = default_solver(model, request).solve(model, request)
    return Plan(model, found.rules, found.values)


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
