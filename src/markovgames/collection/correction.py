"""Correct learnt values by fresh episodes of the finished policy.

A plan picks the actions whose samples were lucky, so its own values flatter it where calls are few.
They also miss what uniform play earns in the states that were not learnt.
"""

from typing import NamedTuple

import numpy as np

from markovgames.collection.episodes import move
from markovgames.collection.rollouts import MOST_PLAYS, NEGLIGIBLE
from markovgames.execution.run import Run
from markovgames.model.duration import return_bounds
from markovgames.model.game import END, Game
from markovgames.planning.exits import FEWEST_ROLLOUTS
from markovgames.policies.policy import Policy
from markovgames.sampling.streams import keys_for

# Each of these numbers is a judgement.

THIN_CALLS = 64
"""A state's own value is in doubt if it has fewer calls than this for each action that is tried."""
EPISODE_SHARE = 0.08
"""The further share of the budget for episodes, if found states are thin on average."""
DOUBTFUL_SHARE = 0.05
"""If fewer episodes than this share meet a thin or unlearnt state, the learner's values stand."""
SIGNIFICANT_ERRORS = 2.0
"""The standard errors by which episodes must differ from a later value in order to move it."""
FEWEST_EPISODES = 16
"""A start with fewer episodes of its own takes the mean error of all starts."""


class Correction(NamedTuple):
    values: np.ndarray  # (steps, S, m)
    unlearnt: int  # The pairs of step and state that episodes met, and that the policy lacks.


def corrected(
    run: Run,
    policy: Policy,
    values: np.ndarray,
    budget: int,
    doubtful_steps: int | None = None,
    thin: np.ndarray | None = None,
) -> Correction:
    """The values, moved at each step to agree with fresh episodes of the policy.

    Args:
        policy: Its states are the first of the run's.
        doubtful_steps: Correct so many first steps. By default all are corrected, but only if play
            often meets states that are thin, or that the policy does not know.
        thin: (steps, S) the pairs that had few calls. The last step repeats.
    """
    game = run.game
    worth_playing = 2 * game.duration.truncation_horizon(NEGLIGIBLE)
    steps = doubtful_steps or min(game.duration.horizon_or(budget), worth_playing)
    steps = min(steps, budget)
    if steps < 1:
        return Correction(values, 0)
    counts = _episode_counts(game, steps, budget)
    states, rewards = _episodes(run, policy, counts)
    known = _marked(policy, policy.known, states)
    is_unknown = ~known & (states != END)
    unlearnt = _count_pairs(policy, states, is_unknown)
    is_doubtful = is_unknown if thin is None else is_unknown | _marked(policy, thin, states)
    # Each episode that is followed stands for those that were dropped before its first doubt.
    first_doubts = is_doubtful.argmax(axis=0)[is_doubtful.any(axis=0)]
    doubtful_share = (1 / np.append(counts[0], counts)[first_doubts]).sum()
    if doubtful_steps is None and doubtful_share < DOUBTFUL_SHARE:
        return Correction(values, unlearnt)

    # Where an episode was cut short, the rest is its state's value, or else its own mean reward.
    sums = rewards.cumsum(axis=0)

    def rest(t: int) -> np.ndarray:
        length = game.duration.length_left(t)
        guesses = sums[t - 1] / t * length * is_unknown[t, :, None]
        guesses[known[t]] = values[min(t, len(values) - 1), states[t, known[t]]]
        return guesses[: counts[t - 1]]

    returns = rest(steps)
    shifts = np.zeros(values.shape)
    for t in reversed(range(steps)):
        count = counts[t]
        if len(returns) < count:
            returns = _with_dropped(returns, rest(t + 1))
        returns = rewards[t, :count] + game.discounts * returns
        own = known[t, :count]
        if t < len(values) and own.any():
            shifts[t] = _significant_mean(returns[own] - values[t, states[t, :count][own]])
    if game.discovers_states:
        # A rare penalty is never significant, yet may be nearly all of the value.
        paid = [own[:count] for own, count in zip(rewards, counts, strict=True)]
        shifts[0, game.starts] = _start_shifts(game, states[0], [*paid, rest(steps)], values[0])

    # No correction may take a value beyond what the rewards allow.
    lengths = game.duration.length_left(np.arange(len(values)))
    was_followed = np.arange(counts[0]) < counts[:, None]
    saw_an_end = bool(((states[:-1] == END) & was_followed).any())
    low, high = return_bounds(game.reward_range, lengths[:, None], saw_an_end)
    moved = (values + shifts).clip(np.minimum(low, values), np.maximum(high, values))
    return Correction(moved, unlearnt)


def _episode_counts(game: Game, steps: int, budget: int) -> np.ndarray:
    """(steps,): how many episodes are followed at each step.

    Where states are found, they fall off with the discount, so that more can meet a rare event.
    """
    even = min(budget // steps, MOST_PLAYS)
    if not game.discovers_states:
        return np.full(steps, even)
    fewest = min(even, FEWEST_ROLLOUTS)
    weights = game.discounts.max() ** np.arange(steps)
    more = min((budget - fewest * steps) // weights.sum(), MOST_PLAYS - fewest)
    return fewest + (more * weights).astype(np.int64)


def _episodes(run: Run, policy: Policy, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The states (steps + 1, n), END once a play is over or dropped, and rewards (steps, n, m)."""
    game = run.game
    steps = len(counts)
    key = run.key("episodes", run.calls)
    rng = np.random.default_rng(key)
    states = np.full((steps + 1, counts[0]), END)
    states[0] = rng.choice(game.starts, counts[0], p=game.start_weights)
    rewards = np.zeros((steps, counts[0], len(game.players)))
    for t, count in enumerate(counts):
        going = np.flatnonzero(states[t, :count] != END)
        if not len(going):
            break
        own = states[t, going]
        ranks = rng.integers(run.space.counts[own])
        has_rule = own < len(policy.space.states)
        ranks[has_rule] = policy.rule(t).draw(policy.space, own[has_rule], rng)
        keys = keys_for(key, t * MOST_PLAYS + going)
        rewards[t, going], states[t + 1, going] = move(run, t, own, ranks, keys)
    if game.duration.is_last(steps - 1):
        states[-1] = END
    return states, rewards


def _marked(policy: Policy, marks: np.ndarray | None, states: np.ndarray) -> np.ndarray:
    """Which of the (steps, n) states are the policy's, and have a mark. None marks them all."""
    marked = (states != END) & (states < len(policy.space.states))
    if marks is not None:
        steps = np.minimum(np.nonzero(marked)[0], len(marks) - 1)
        marked[marked] = marks[steps, states[marked]]
    return marked


def _count_pairs(policy: Policy, states: np.ndarray, chosen: np.ndarray) -> int:
    """The distinct pairs of step and state. Steps at which the policy knows the same are one."""
    layers = 1 if policy.known is None else len(policy.known)
    steps = np.minimum(np.nonzero(chosen)[0], layers - 1)
    return len(np.unique(states[chosen] * layers + steps))


def _with_dropped(returns: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """All the guesses, with the errors of the first ones scaled up to stand for the rest."""
    followed = len(returns)
    guesses[:followed] += (returns - guesses[:followed]) * (len(guesses) / followed)
    return guesses


def _start_shifts(
    game: Game, origins: np.ndarray, paid: list[np.ndarray], values: np.ndarray
) -> np.ndarray:
    """(starts, m): what the episodes from each start earned, less its value in (S, m) `values`.

    Args:
        origins: Each episode's start.
        paid: For each step, the (n, m) rewards of the episodes that were followed.
    """
    starts, groups, sizes = np.unique(origins, return_inverse=True, return_counts=True)
    earned = np.zeros((len(starts), values.shape[1]))
    for rewards in reversed(paid):
        own = groups[: len(rewards)]
        counts = np.bincount(own, minlength=len(starts))[:, None]
        sums = np.stack([np.bincount(own, column, len(starts)) for column in rewards.T], axis=1)
        means = np.where(counts > 0, sums / np.maximum(counts, 1), rewards.mean(axis=0))
        earned = means + game.discounts * earned
    errors = earned - values[starts]
    shifts = np.tile(np.average(errors, axis=0, weights=sizes), (len(values), 1))
    has_enough = sizes >= FEWEST_EPISODES
    shifts[starts[has_enough]] = errors[has_enough]
    return shifts[game.starts]


def _significant_mean(errors: np.ndarray) -> np.ndarray:
    """(m,): the mean of (n, m) errors, shrunk to 0 as far as noise can explain it."""
    mean = errors.mean(axis=0)
    size = np.abs(errors).max(axis=0) + 1e-300  # Squares of rewards may overflow.
    noise = (
        SIGNIFICANT_ERRORS * size * (errors / size).std(axis=0) / np.sqrt(max(len(errors) - 1, 1))
    )
    explained = np.divide(noise, np.abs(mean), out=np.ones_like(mean), where=noise < np.abs(mean))
    return mean * (1 - explained**2)
