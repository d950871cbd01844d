"""What play is worth once it leaves the states that were learnt.

A policy is uniform in those states. Rollouts of uniform play price the moves that lead to them,
for the plan.
"""

from typing import NamedTuple

import numpy as np

from markovgames.execution.run import Run
from markovgames.learners.episodes import move
from markovgames.learners.returns import discounted_length, return_bounds
from markovgames.model.game import END, Game
from markovgames.sampling.streams import keys_for

ROLLOUT_SHARE = 0.04
"""The share of the budget that is held back, where some states may be left unlearnt."""
FEWEST_CALLS = 2
"""One for a rollout, and one for an episode."""
FEWEST_ROLLOUTS = 4
"""Rollouts are cut short, and their returns scaled up, rather than fall below this number."""
MOST_PLAYS = 4096
"""Rollouts or episodes at once. Their mean is then within 2% of one play's spread."""
NEGLIGIBLE = 0.02
"""The share of a discounted return that a play need not wait for."""
ASSUMED_NOISE = 0.8
"""The share of the rollouts' variance that counts as noise, if too few moves have two to tell."""


class Exits(NamedTuple):
    """Moves that were seen to lead to a state that is not learnt."""

    steps: np.ndarray  # (n,)
    states: np.ndarray  # (n,)
    ranks: np.ndarray  # (n, m)
    successors: np.ndarray  # (n,)

    def take(self, which: np.ndarray) -> "Exits":
        return Exits(*(column[which] for column in self))


class _Lines(NamedTuple):
    """For each key, a return as a straight line in the discounted length that is left.

    The slope is a reward per step. The intercept holds what is paid once, on arrival or at the end.
    """

    keys: np.ndarray  # (k,), rising
    intercepts: np.ndarray  # (k, m)
    slopes: np.ndarray  # (k, m)
    trust: np.ndarray  # (k, m): the weight on a key's own line, against that of a coarser grouping

    def refine(self, coarser: np.ndarray, keys: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """(n, m) `coarser` returns, moved towards those of the keys that have a line."""
        at = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        trust = self.trust[at] * (self.keys[at] == keys)[:, None]
        return (1 - trust) * coarser + trust * (self.intercepts[at] + self.slopes[at] * lengths)

    @classmethod
    def fitted(
        cls, keys: np.ndarray, lengths: np.ndarray, returns: np.ndarray, coarser: np.ndarray | None
    ) -> "_Lines":
        distinct, group, counts = np.unique(keys, return_inverse=True, return_counts=True)

        def mean(columns: np.ndarray) -> np.ndarray:
            return np.stack([np.bincount(group, own) / counts for own in columns.T], axis=1)

        mean_length = mean(lengths)
        mean_return = mean(returns)
        centred = lengths - mean_length[group]
        variance = mean(centred**2)
        covariance = mean(centred * (returns - mean_return[group]))
        # Few lengths, or nearly equal ones, cannot tell the intercept from the slope.
        is_spread = (counts[:, None] >= FEWEST_ROLLOUTS) & (variance > (mean_length / 8) ** 2)
        slopes = np.divide(covariance, variance, out=mean_return / mean_length, where=is_spread)
        intercepts = np.where(is_spread, mean_return - slopes * mean_length, 0)
        if coarser is None:
            return cls(distinct, intercepts, slopes, np.ones_like(slopes))
        residuals = returns - intercepts[group] - slopes[group] * lengths
        return cls(distinct, intercepts, slopes, _trust(counts, residuals, returns - coarser))


def _trust(counts: np.ndarray, own_errors: np.ndarray, coarser_errors: np.ndarray) -> np.ndarray:
    """(k, m): the share of each group's departure from the coarser fit that is not noise.

    A plan would chase the moves whose one rollout was lucky. This is the empirical Bayes weight.
    """
    size = np.abs(coarser_errors).max(axis=0) + 1e-300  # Squares of rewards may overflow.
    total = ((coarser_errors / size) ** 2).mean(axis=0)
    repeats = counts.sum() - len(counts)
    noise = ASSUMED_NOISE * total
    if repeats >= FEWEST_ROLLOUTS:
        noise = ((own_errors / size) ** 2).sum(axis=0) / repeats
    signal = counts[:, None] * np.maximum(total - noise, 0)
    return np.divide(signal, signal + noise, out=np.ones_like(signal), where=noise > 0)


def _groupings(states: np.ndarray, ranks: np.ndarray) -> list[np.ndarray]:
    """Keys that group moves ever more finely: all together, by state, and by joint action."""
    cells = states.astype(np.uint64)
    for column in ranks.T:
        cells = cells * np.uint64(0x9E3779B97F4A7C15) + column.astype(np.uint64)
    return [np.zeros_like(states), states, cells]


class ExitValues:
    """What each player earns after an exit, from rollouts of uniform play.

    A move that has no rollout of its own borrows those of its state, or else all of them. No side
    is favoured, so the values of a zero-sum pair stay opposed.
    """

    def __init__(self, game: Game, horizon: int | None) -> None:
        self.horizon = horizon or np.inf
        self.discounts = game.discounts
        self.reward_range = game.reward_range
        self.saw_an_end = False
        self._lines: list[_Lines] = []
        self._rollouts: list[tuple[np.ndarray, ...]] = []

    @property
    def is_sampled(self) -> bool:
        return bool(self._lines)

    def after(self, t: int, states: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """(n, m): the discounted value of what follows, if these moves at step `t` are exits."""
        length = discounted_length(self.discounts, self.horizon - t - 1)
        values = np.zeros(ranks.shape)
        for lines, keys in zip(self._lines, _groupings(states, ranks), strict=False):
            values = lines.refine(values, keys, length)
        bounds = return_bounds(self.reward_range, length, self.saw_an_end)
        return self.discounts * values.clip(*bounds)

    def roll_out(
        self, run: Run, exits: Exits, budget: int, repeats: np.ndarray | None = None
    ) -> None:
        """Follow a sample of the exits, none of which is at the last step, within the budget.

        `repeats` marks those that can also be taken at any later step.
        """
        if budget < 1 or not len(exits.steps):
            return
        key = run.key("rollouts", run.calls)
        rng = np.random.default_rng(key)
        chosen = _sample(exits, len(run.game.starts), rng)
        exits = exits.take(chosen)
        if repeats is not None and self.horizon < np.inf:
            later = rng.integers(exits.steps, int(self.horizon) - 1)
            exits = exits._replace(steps=np.where(repeats[chosen], later, exits.steps))
        left = self.horizon - exits.steps - 1
        longest = min(run.game.steps_for(NEGLIGIBLE), max(1, budget // FEWEST_ROLLOUTS))
        steps = np.minimum(left, longest).astype(np.int64)
        affordable = steps.cumsum() <= budget
        exits = exits.take(affordable)
        steps = steps[affordable]
        returns, ended = _uniform_returns(run, exits, steps, key)
        lengths = discounted_length(self.discounts, left[affordable])
        # A play that was cut short goes on earning at the same rate.
        returns[~ended] *= (lengths / discounted_length(self.discounts, steps))[~ended]
        self.saw_an_end |= bool(ended.any())
        self._rollouts.append((exits.states, exits.ranks, lengths, returns))
        states, ranks, lengths, returns = map(np.concatenate, zip(*self._rollouts, strict=True))
        self._rollouts = [
            tuple(own[-8 * MOST_PLAYS :] for own in (states, ranks, lengths, returns))
        ]
        self._lines = []
        fit = np.zeros_like(returns)
        for keys in _groupings(states, ranks):
            self._lines.append(_Lines.fitted(keys, lengths, returns, fit if self._lines else None))
            fit = self._lines[-1].refine(fit, keys, lengths)


def _sample(exits: Exits, starts: int, rng: np.random.Generator) -> np.ndarray:
    """The exits to follow, in an order in which any first few are spread over the joint actions."""
    cells = _groupings(exits.states, exits.ranks)[-1]
    order = np.lexsort((rng.random(len(cells)), cells))
    _, group, counts = np.unique(cells[order], return_inverse=True, return_counts=True)
    # States that were found early lie near the start, or on likely paths, so they matter most.
    shares = (1 / (counts[group] * np.maximum(exits.states[order] + 1, starts))).cumsum()
    golden_steps = (rng.random() + np.arange(MOST_PLAYS) * 0.6180339887498949) % 1
    return order[np.searchsorted(shares, golden_steps * shares[-1])]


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
