"""Fresh episodes, which bound a fixed policy's value far more cheaply than a sweep does."""

from collections.abc import Callable

import numpy as np

from markovgames.certificates.bounds import PLAIN_TERMS, add_compensated, thetas, upper_bound
from markovgames.certificates.sweep import remaining_bounds
from markovgames.collection.episodes import play
from markovgames.execution.run import Run
from markovgames.policies.policy import Policy
from markovgames.results.response import Response

EPISODES_PER_CHUNK = 1 << 17
"""The most episodes in memory at once. A judgement."""


def _returns(
    run: Run,
    policy: Policy,
    attack: Response | None,
    starts: np.ndarray,
    steps: int,
    action_key: int,
    game_key: int,
) -> np.ndarray:
    """(3, n, m): each episode's return as seen, then the least and the most that it may be.

    They differ where it was cut short, by the last step or by a state that the space lacks.
    """
    space = policy.space
    discounts = run.game.discounts
    rng = np.random.default_rng(action_key)

    def choose(t: int, states: np.ndarray) -> np.ndarray:
        ranks = policy.rule(t).draw(space, states, rng)
        if attack is not None:
            ranks[:, attack.player] = attack.ranks[t, states]
        return ranks

    returns = np.zeros((3, len(starts), len(discounts)))
    for moves in play(run, starts, steps, choose, game_key, len(space.states)):
        returns[0, moves.episodes] += moves.rewards * discounts**moves.t
        if not run.game.duration.is_last(moves.t):
            cut = moves.successors >= (len(space.states) if moves.t + 1 < steps else 0)
            returns[1:, moves.episodes[cut]] = remaining_bounds(run, moves.t + 1).T[:, None]
    returns[1:] += returns[0]
    return returns


def least_values(
    run: Run,
    policy: Policy,
    steps: int,
    episodes: int,
    spans: np.ndarray,
    delta: float,
    purpose: str,
) -> np.ndarray:
    """(m, starts): a lower bound on each value, in units of `spans`. Each holds with 1 - delta."""
    starts = run.game.starts
    theta = thetas(episodes, delta)

    def excess(first: int, count: int) -> np.ndarray:
        action_key = run.key(purpose, "own", first)
        game_key = run.key(purpose, "game", first)
        returns = _returns(run, policy, None, np.tile(starts, count), steps, action_key, game_key)
        least = returns[1] / spans
        return np.expm1(-least[..., None] * theta).reshape(count, len(starts), len(spans), -1)

    means = mean_over(episodes, max(1, EPISODES_PER_CHUNK // len(starts)), excess)
    return -upper_bound(means, theta, episodes, delta).T


def least_gain(
    run: Run, attack: Response, start: int, episodes: int, span: float, delta: float, purpose: str
) -> tuple[float, float]:
    """A lower bound on the attack's gain, and its mean, from paired episodes."""
    policy = attack.against
    steps = len(attack.ranks)
    theta = thetas(episodes, delta)

    def gain_and_excess(first: int, count: int) -> np.ndarray:
        starts = np.full(count, start)
        pair = []
        for side, response in enumerate((attack, None)):
            # Pairs must stay independent of each other, which shared streams of actions or of a
            # vectorised step would not once some episodes have ended.
            stream = side if run.sampler.kind == "vectorized" else 0
            action_key = run.key(purpose, "side", side, first)
            game_key = run.key(purpose, "pair", stream, first)
            returns = _returns(run, policy, response, starts, steps, action_key, game_key)
            pair.append(returns[..., attack.player])
        (attacking, least_attacking, _), (following, _, most_following) = pair
        # A difference of two returns has twice the range of one.
        most_lost = (most_following - least_attacking) / (2 * span)
        return np.column_stack([attacking - following, np.expm1(most_lost[:, None] * theta)])

    means = mean_over(episodes, EPISODES_PER_CHUNK, gain_and_excess)
    return -2 * span * float(upper_bound(means[1:], theta, episodes, delta)), float(means[0])


def mean_over(episodes: int, chunk: int, terms: Callable[[int, int], np.ndarray]) -> np.ndarray:
    """The mean of all episodes' terms. `terms(first, count)` gives one row per episode."""
    sums = None
    for first in range(0, episodes, chunk):
        rows = terms(first, min(chunk, episodes - first))
        if sums is None:
            sums = np.zeros((2, *rows.shape[1:]))
        for part in range(0, len(rows), PLAIN_TERMS):
            add_compensated(sums[0], sums[1], rows[part : part + PLAIN_TERMS].sum(axis=0))
    assert sums is not None
    return sums[0] / episodes
