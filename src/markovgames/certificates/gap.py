"""Share a budget between the sweep and the episodes, and put their bounds together."""

from dataclasses import fields
from typing import Any

import numpy as np

from markovgames.certificates.bounds import ROUNDING_PER_STEP, thetas, upper_bound
from markovgames.certificates.rollouts import least_gain, least_values
from markovgames.certificates.sweep import even_rounds, remaining_bounds, sweep
from markovgames.collection.budgets import COARSEST, require_budget, steps_to_learn
from markovgames.collection.explore import explore
from markovgames.execution.run import Run
from markovgames.model.tabular import TabularGame
from markovgames.policies.policy import policy_for
from markovgames.results.certificate import Certificate
from markovgames.results.response import Response
from markovgames.sampling.batch import deviation_groups
from markovgames.sampling.guard import TOLERANCE
from markovgames.sampling.tables import drawing_error

SHARE = 0.1
"""Of the budget, for each of: finding states, episodes of the policy, episodes of the attack."""


def round_cost(run: Run, steps: int) -> int:
    """The calls of one round of the sweep, over the states known so far."""
    return steps * int(deviation_groups(run.space.counts).sum())


def least_budget(run: Run) -> int:
    steps = run.game.duration.truncation_horizon(COARSEST)
    return round_cost(run, steps) + 2 * steps


def _affordable(run: Run, layers: list[np.ndarray], calls: int) -> tuple[list[np.ndarray], int]:
    """The earliest pairs of step and state that one round can cover, and that round's calls.

    The others count as the worst that they could be, so the bounds are wider but still hold.
    """
    kept = []
    cost = 0
    for layer in layers:
        costs = deviation_groups(run.space.counts[layer])
        fits = cost + costs.cumsum() <= calls
        kept.append(layer[fits])
        cost += int(costs[fits].sum())
    return kept, cost


def _rounding(run: Run, steps: int) -> float:
    """The most that rounding can move a difference of two values, as a share of their range."""
    tables = run.game.tables if isinstance(run.game, TabularGame) else ()
    return 2 * steps * (ROUNDING_PER_STEP + max(map(drawing_error, tables), default=0.0))


def bound_gap(run: Run, given: Any, samples: int, delta: float) -> Certificate:
    """A certificate that fails with chance at most `delta`, from calls that nothing else uses."""
    game, before, purpose = run.game, run.calls, f"certify after {run.calls}"
    require_budget(samples, least_budget(run), "a certificate for this game")
    per_step = round_cost(run, 1)
    steps = min(steps_to_learn(game, samples, per_step), samples // (per_step + 2))
    layers = [np.arange(len(run.space.states))] * steps
    if game.discovers_states:
        spare = samples - per_step - 2 * steps
        layers = explore(run, steps, min(int(2 * SHARE * samples), spare), purpose)
    policy = policy_for(game, given, run.space)
    for t, layer in enumerate(layers if game.discovers_states else ()):
        policy.require_known(t, layer)
    run.remember(
        "policy", (getattr(rule, part.name) for rule in policy.rules for part in fields(rule))
    )
    if game.discovers_states and policy.known is not None and len(policy.known) > 1:
        layers = [
            np.union1d(layer, np.flatnonzero(known))
            for layer, known in zip(layers, policy.known, strict=False)
        ] + layers[len(policy.known) :]
    left = samples - (run.calls - before)
    found = layers
    layers, cost = _affordable(run, found, left - 2 * steps)

    # Episodes of the policy pay if, from each start, they outnumber the sweep's rounds.
    own_episodes = int(SHARE * left) // (steps * len(game.starts))
    if own_episodes < 3 * max(left // cost, 1) or left < 2 * (cost + 2 * steps):
        own_episodes = 0
    left -= own_episodes * steps * len(game.starts)
    rounds = even_rounds(max(1, (left - max(int(SHARE * left), 2 * steps)) // cost))
    pairs = (left - rounds * cost) // (2 * steps)

    ranges = np.ptp(remaining_bounds(run, 0), axis=1)
    spans = np.where(ranges > 0, ranges, 1) * (1 + 4 * TOLERANCE)
    # The true gap is one player's gain from one start, so no union over those is needed.
    theta = thetas(rounds, delta / 3)
    means, replies = sweep(run, policy, layers, rounds, theta, spans, purpose)
    replying, following = means.replying[:, game.starts], means.following[:, game.starts]
    most = upper_bound(replying[..., 1:], theta, rounds, delta / 3)
    if own_episodes:
        least = least_values(run, policy, steps, own_episodes, spans, delta / 3, purpose)
    else:
        least = -upper_bound(following[..., 1:], theta, rounds, delta / 3)
    rounding = _rounding(run, steps)
    upper = float(np.minimum((most - least + rounding) * spans[:, None], ranges[:, None]).max())

    gains = (replying[..., 0] + following[..., 0]) * spans[:, None]
    player, start = map(int, np.unravel_index(gains.argmax(), gains.shape))
    attack, state = Response(policy, player, replies[..., player]), int(game.starts[start])
    lower, held_out = least_gain(run, attack, state, pairs, spans[player], delta / 3, purpose)
    lower -= float(rounding * spans[player])
    floor = -float(ranges.min()) if policy.correlated else 0.0
    upper = max(upper, floor)
    lower = min(max(lower, floor), upper)
    # The sweep errs high, since it picks the luckiest actions, and fresh episodes of them err low.
    estimate = float(np.clip((gains.max() + held_out) / 2, lower, upper))
    unknown = (
        0
        if policy.known is None
        else sum(
            int((~policy.known[min(t, len(policy.known) - 1), layer]).sum())
            for t, layer in enumerate(found)
        )
    )
    return Certificate(
        lower,
        estimate,
        upper,
        1 - delta,
        run.calls - before,
        attack,
        policy.space.states[state],
        unknown if game.discovers_states else 0,
    )
