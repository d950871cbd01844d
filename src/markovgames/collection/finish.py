"""From a filled estimate to a policy, and to an estimate of what that policy really earns."""

from typing import NamedTuple

import numpy as np

from markovgames.collection.collector import Collector
from markovgames.collection.correction import THIN_CALLS, corrected
from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.planning.caution import equilibrium_of
from markovgames.planning.plan import final_plan, policy_of, request_for
from markovgames.policies.policy import Policy
from markovgames.solvers.protocol import Request


class Learnt(NamedTuple):
    """What a model-based learner needs for its `Solution`."""

    policy: Policy
    values: np.ndarray  # (steps, S, m)
    model: EstimatedGame
    unlearnt: int  # The pairs of step and state that were met, and that the policy lacks.
    has_converged: bool  # False if it is only the best play of a search for a Nash equilibrium.


def finish(
    collector: Collector, stop: int, request: Request | None = None, episode_calls: int = 0
) -> Learnt:
    """Solve the estimate. If its values are in doubt, play on until the run has `stop` calls.

    Args:
        request: By default `request_for` the run's aim, with no error margins.
        episode_calls: How many of the calls that are left must not go to rollouts.
    """
    run = collector.run
    collector.price_exits((stop - run.calls - episode_calls) // 2)
    estimate = collector.estimate
    counts = estimate.counts
    model = EstimatedGame.of(estimate)
    plain = request_for(run.aim, run.threads)
    if model.calls_for_caution:  # The calls did not fill the holes that a log left.
        policy, found = equilibrium_of(model, plain, cautious=True)
        return Learnt(policy, found.values, model, model.unlearnt, found.has_converged)
    plan = final_plan(estimate, collector.exit_values, request or plain, run.aim.epsilon)
    policy = policy_of(estimate, plan)
    thin = np.zeros_like(counts.covered)
    if run.game.discovers_states and not counts.is_deterministic():
        thin = counts.covered & (counts.calls_per_cell() < THIN_CALLS)
    may_be_partial = not counts.covered.all() or run.game.discovers_states
    # One call to a cell cannot show whether it leads anywhere else.
    may_miss_states = may_be_partial and (counts.calls == 1).any()
    if not (collector.exit_values.is_sampled or thin.any() or may_miss_states):
        return Learnt(policy, plan.values, model, estimate.unlearnt, plan.has_converged)
    values, met = corrected(run, policy, plan.values, stop - run.calls, thin=thin)
    return Learnt(policy, values, model, max(estimate.unlearnt, met), plan.has_converged)
