"""Fresh episodes, which bound a fixed policy's value far more cheaply than a sweep does."""

import numpy as np

from markovgames.certificates.bounds import thetas, upper_bound
from markovgames.certificates.sweep import remaining_bounds
from markovgames.execution.run import Run
from markovgames.learners.episodes import play
from markovgames.model.policy import Policy
from markovgames.model.results import Response

CHUNK = 1 << 17
"""The episodes in memory at once."""


def _returns(
    run: Run,
    policy: Policy,
    attack: Response | None,
    starts: np.ndarray,
    steps: int,
    keys: tuple[int, int],
) -> np.ndarray:
    """(3, n, m): each episode's return as seen, then the least and the most that it may be.

    They differ where it was cut short, by the last step or by a state that the space lacks.
    """
    space, discounts = policy.space, run.game.discounts
    rng = np.random.default_rng(keys[0])

    def choose(t: int, states: np.ndarray) -> np.ndarray:
        ranks = policy.rule(t).draw(space, states, rng)
        if attack is not None:
            ranks[:, attack.player] = attack.ranks[t, states]
        return ranks

    returns = np.zeros((3, len(starts), len(discounts)))
    for moves in play(run, starts, steps, choose, keys[1], len(space.states)):
        returns[0, moves.episodes] += moves.rewards * discounts**moves.t
        if moves.t + 1 != run.game.horizon:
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
    starts, theta = run.game.starts, thetas(episodes, delta)
    totals, each = np.zeros((len(starts), len(spans), len(theta))), max(1, CHUNK // len(starts))
    for first in range(0, episodes, each):
        count, keys = (
            min(each, episodes - first),
            (run.key(purpose, "own", first), run.key(purpose, "game", first)),
        )
        least = _returns(run, policy, None, np.tile(starts, count), steps, keys)[1] / spans
        totals += np.exp(-least[..., None] * theta).reshape(count, *totals.shape).sum(axis=0)
    return -upper_bound(totals / episodes, theta, episodes, delta).T


def least_gain(
    run: Run, attack: Response, start: int, episodes: int, span: float, delta: float, purpose: str
) -> tuple[float, float]:
    """A lower bound on the attack's gain, and its mean, from paired episodes."""
    policy, steps, theta = attack.against, len(attack.ranks), thetas(episodes, delta)
    totals, seen = np.zeros(len(theta)), 0.0
    for first in range(0, episodes, CHUNK):
        starts = np.full(min(CHUNK, episodes - first), start)
        pair = []
        for side, response in enumerate((attack, None)):
            # Pairs must stay independent of each other, which shared streams of actions or of a
            # vectorised step would not once some episodes have ended.
            stream = side if run.sampler.kind == "vectorized" else 0
            keys = run.key(purpose, "side", side, first), run.key(purpose, "pair", stream, first)
            pair.append(_returns(run, policy, response, starts, steps, keys)[..., attack.player])
        seen += (pair[0][0] - pair[1][0]).sum()
        totals += np.exp((pair[1][2] - pair[0][1])[:, None] / (2 * span) * theta).sum(axis=0)
    return -2 * span * float(
        upper_bound(totals / episodes, theta, episodes, delta)
    ), seen / episodes
