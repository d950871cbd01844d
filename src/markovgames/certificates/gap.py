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
from markovgames.policies.policy import Policy, policy_for
from markovgames.results.certificate import Certificate
from markovgames.results.response import Response
from markovgames.sampling.batch import deviation_groups
from markovgames.sampling.guard import TOLERANCE
from markovgames.sampling.tables import drawing_error

# These numbers are judgements. They affect how tight the bounds are, and not whether they hold.

EXPLORING_SHARE = 0.2
"""The share of the budget that looks for states, if they are discovered."""
EPISODE_SHARE = 0.1
"""The share of the remaining calls for the policy's episodes, and again for the attack's."""
EPISODES_PER_ROUND = 3
"""Episodes of the policy are played only if each start gets this many per round of the sweep."""


def round_cost(run: Run, steps: int) -> int:
    """The calls of one round of the sweep, over the states known so far."""
    return steps * int(deviation_groups(run.space.counts).sum())


def least_budget(run: Run) -> int:
    """The calls of one round of the sweep, and of one pair of episodes."""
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


def _with_known_states(policy: Policy, layers: list[np.ndarray]) -> list[np.ndarray]:
    """Add to each step the states that the policy knows there, which exploring may have missed."""
    if policy.known is None or len(policy.known) <= 1:
        return layers
    widened = [
        np.union1d(layer, np.flatnonzero(known))
        for layer, known in zip(layers, policy.known, strict=False)
    ]
    return widened + layers[len(policy.known) :]


def _count_unknown(policy: Policy, layers: list[np.ndarray]) -> int:
    """The pairs of step and state in `layers` that the policy does not know."""
    if policy.known is None:
        return 0
    last = len(policy.known) - 1
    return sum(int((~policy.known[min(t, last), layer]).sum()) for t, layer in enumerate(layers))


def _share_out(calls: int, round_calls: int, steps: int, starts: int) -> tuple[int, int, int]:
    """The sweep's rounds, the policy's episodes from each start, and the attack's pairs."""
    pair_calls = 2 * steps
    own_episodes = int(EPISODE_SHARE * calls) // (steps * starts)
    beats_sweep = own_episodes >= EPISODES_PER_ROUND * max(calls // round_calls, 1)
    can_spare = calls >= 2 * (round_calls + pair_calls)
    if not (beats_sweep and can_spare):
        own_episodes = 0
    calls -= own_episodes * steps * starts
    attack_calls = max(int(EPISODE_SHARE * calls), pair_calls)
    rounds = even_rounds(max(1, (calls - attack_calls) // round_calls))
    pairs = (calls - rounds * round_calls) // pair_calls
    return rounds, own_episodes, pairs


def bound_gap(run: Run, given: Any, samples: int, delta: float) -> Certificate:
    """A certificate for the `given` policy, which fails with probability at most `delta`.

    It makes at most `samples` calls, on random streams that nothing else uses.
    """
    game = run.game
    before = run.calls
    purpose = f"certify after {run.calls}"
    require_budget(samples, least_budget(run), "a certificate for this game")

    # Decide which steps and states the sweep covers, and how the calls are shared.
    per_step = round_cost(run, 1)
    steps = min(steps_to_learn(game, samples, per_step), samples // (per_step + 2))
    layers = [np.arange(len(run.space.states))] * steps
    if game.discovers_states:
        spare = samples - per_step - 2 * steps
        layers = explore(run, steps, min(int(EXPLORING_SHARE * samples), spare), purpose)
    policy = policy_for(game, given, run.space)
    for t, layer in enumerate(layers if game.discovers_states else ()):
        policy.require_known(t, layer)
    run.remember(
        "policy", (getattr(rule, part.name) for rule in policy.rules for part in fields(rule))
    )
    unknown = 0
    if game.discovers_states:
        layers = _with_known_states(policy, layers)
        unknown = _count_unknown(policy, layers)
    left = samples - (run.calls - before)
    layers, cost = _affordable(run, layers, left - 2 * steps)
    rounds, own_episodes, pairs = _share_out(left, cost, steps, len(game.starts))

    # The upper bound: the most that a best response earns, less the least that the policy does.
    each_delta = delta / 3  # These two bounds and the lower one must hold together.
    ranges = np.ptp(remaining_bounds(run, 0), axis=1)
    spans = np.where(ranges > 0, ranges, 1) * (1 + 4 * TOLERANCE)
    # The true gap is one player's gain from one start, so no union over those is needed.
    theta = thetas(rounds, each_delta)
    means, responses = sweep(run, policy, layers, rounds, theta, spans, purpose)
    replying = means.replying[:, game.starts]
    following = means.following[:, game.starts]
    most = upper_bound(replying[..., 1:], theta, rounds, each_delta)
    if own_episodes:
        least = least_values(run, policy, steps, own_episodes, spans, each_delta, purpose)
    else:
        least = -upper_bound(following[..., 1:], theta, rounds, each_delta)
    rounding = _rounding(run, steps)
    upper = float(np.minimum((most - least + rounding) * spans[:, None], ranges[:, None]).max())

    # The lower bound: what the sweep's best attack gains in fresh episodes.
    gains = (replying[..., 0] + following[..., 0]) * spans[:, None]
    player, start = map(int, np.unravel_index(gains.argmax(), gains.shape))
    attack = Response(policy, player, responses[..., player])
    state = int(game.starts[start])
    lower, held_out = least_gain(run, attack, state, pairs, spans[player], each_delta, purpose)
    lower -= float(rounding * spans[player])
    floor = -float(ranges.min()) if policy.correlated else 0.0
    upper = max(upper, floor)
    lower = min(max(lower, floor), upper)
    # The sweep errs high, since it picks the luckiest actions, and fresh episodes of them err low.
    estimate = float(np.clip((gains.max() + held_out) / 2, lower, upper))
    return Certificate(
        lower,
        estimate,
        upper,
        1 - delta,
        run.calls - before,
        attack,
        policy.space.states[state],
        unknown,
    )
