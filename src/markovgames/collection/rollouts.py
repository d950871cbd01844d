"""Rollouts of uniform play from states that were not learnt, which price the moves to them."""

import numpy as np

from markovgames.collection.episodes import move
from markovgames.execution.run import Run
from markovgames.model.game import END
from markovgames.planning.exits import FEWEST_ROLLOUTS, Exits, ExitValues, Rollouts, groupings
from markovgames.sampling.streams import keys_for

MOST_PLAYS = 4096
"""The most rollouts or episodes at once. The standard error of their mean is then under 2% of one
play's standard deviation."""
NEGLIGIBLE = 0.02
"""The share of a discounted return that a play need not wait for. A judgement."""
GOLDEN_FRACTION = 0.6180339887498949
"""The first multiples of this, modulo 1, are evenly spread, however many are taken."""


def roll_out(
    run: Run, known: ExitValues, exits: Exits, budget: int, repeats: np.ndarray | None = None
) -> ExitValues:
    """`known`, with the rollouts of as many of the exits as the budget pays for.

    Args:
        exits: The moves to price. None of them may be at the last step.
        repeats: Marks the exits that can also be taken at any later step.
    """
    if budget < 1 or not len(exits.steps):
        return known
    duration = known.duration
    key = run.key("rollouts", run.calls)
    rng = np.random.default_rng(key)
    chosen = _sample(exits, len(run.game.starts), rng)
    exits = exits.take(chosen)
    if repeats is not None and not duration.is_endless:
        later = rng.integers(exits.steps, duration.horizon_or(0) - 1)
        exits = exits._replace(steps=np.where(repeats[chosen], later, exits.steps))
    steps_left = duration.most_steps - exits.steps - 1
    worth_playing = run.game.duration.truncation_horizon(NEGLIGIBLE)
    longest = min(worth_playing, max(1, budget // FEWEST_ROLLOUTS))
    steps = np.minimum(steps_left, longest).astype(np.int64)
    affordable = steps.cumsum() <= budget
    exits = exits.take(affordable)
    steps = steps[affordable]
    returns, ended = _uniform_returns(run, exits, steps, key)
    lengths = duration.discounted_length(steps_left[affordable])
    # A play that was cut short goes on earning at the same rate.
    returns[~ended] *= (lengths / duration.discounted_length(steps))[~ended]
    rollouts = Rollouts(exits.states, exits.ranks, lengths, returns)
    return known.with_rollouts(rollouts, bool(ended.any()))


def _sample(exits: Exits, starts: int, rng: np.random.Generator) -> np.ndarray:
    """The exits to follow, in an order in which any first few are spread over the joint actions."""
    cells = groupings(exits.states, exits.ranks)[-1]
    order = np.lexsort((rng.random(len(cells)), cells))
    _, group, counts = np.unique(cells[order], return_inverse=True, return_counts=True)
    # States that were found early lie near the start, or on likely paths, so they matter most.
    weights = 1 / (counts[group] * np.maximum(exits.states[order] + 1, starts))
    cumulative = weights.cumsum()
    uniforms = (rng.random() + np.arange(MOST_PLAYS) * GOLDEN_FRACTION) % 1
    return order[np.searchsorted(cumulative, uniforms * cumulative[-1])]


def _uniform_returns(
    run: Run, exits: Exits, steps: np.ndarray, key: int
) -> tuple[np.ndarray, np.ndarray]:
    """(n, m) returns of so many steps of uniform play after each exit, and which plays ended."""
    rng = np.random.default_rng([key, 1])
    states = exits.successors.astype(np.int64)
    returns = np.zeros(exits.ranks.shape)
    # A stationary game ignores the step, so all rollouts can move side by side.
    first = np.zeros_like(steps) if run.game.stationary else exits.steps + 1
    for t in range(first.min(), (first + steps).max()):
        going = np.flatnonzero((first <= t) & (t < first + steps) & (states != END))
        if len(going):
            ranks = rng.integers(run.space.counts[states[going]])
            keys = keys_for(key, t * MOST_PLAYS + going)
            rewards, states[going] = move(run, t, states[going], ranks, keys)
            returns[going] += rewards * run.game.discounts ** (t - first[going, None])
    return returns, states == END
