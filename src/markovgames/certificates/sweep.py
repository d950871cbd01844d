"""Backward induction on fresh samples, for every player's best reply and for the policy itself."""

from typing import NamedTuple

import numpy as np

from markovgames._numba import inline, kernel_fastmath
from markovgames.certificates.bounds import PLAIN_TERMS, add_compensated
from markovgames.collection.tally import CALLS_PER_UNIT
from markovgames.execution.job import Job
from markovgames.execution.run import Run
from markovgames.model.space import Space, alike
from markovgames.policies.policy import Policy
from markovgames.policies.rules import Rule
from markovgames.sampling.batch import (
    INDEPENDENT,
    SHARED,
    Batch,
    deviation,
    deviation_group,
    deviation_groups,
    draw,
    fill_deviations,
    new_batch,
)
from markovgames.sampling.sampler import Sampler
from markovgames.sampling.streams import keys_for


class Sweep(NamedTuple):
    """For each player and state: the mean of a return G, then the J means of exp(theta G) - 1.

    Returns count from step 0, in units of their range. The policy's are negated, so that an upper
    bound on them is a lower bound on its value.
    """

    replying: np.ndarray  # (m, 1 + S + 1, 1 + J), between a row for END and one for unknown states
    following: np.ndarray


@inline
def _expm1(x: float) -> float:
    """exp(x) - 1 for x up to about 1 in size, in a form that LLVM vectorises."""
    series = 1.0
    for k in range(17, 1, -1):
        series = 1.0 + series * (x * (1.0 / k))
    return series * x


@kernel_fastmath
def _add(
    onward: np.ndarray, reward: float, growth: float, successor: int, totals: np.ndarray
) -> None:
    """`growth` is exp(theta reward) - 1 for the lowest theta. Each next theta is three times it."""
    later = onward[min(successor + 1, len(onward) - 1)]
    totals[0] += reward + later[0]
    for j in range(1, len(totals)):
        totals[j] += growth * later[j] + (growth + later[j])
        growth *= 3 + growth * (3 + growth)


@kernel_fastmath
def _add_pass(
    batch: Batch,
    scales: np.ndarray,
    lowest: float,
    onward: Sweep,
    replying: np.ndarray,
    following: np.ndarray,
    growths: np.ndarray,
) -> None:
    _, players, lanes = batch.ranks.shape
    states, slot = following.shape[0], 0
    for i in range(players):
        count = batch.counts[i, 0]
        for a in range(count):
            group = deviation_group(slot, i, a)
            rewards = batch.rewards[group, i]
            for lane in range(lanes):
                growths[lane] = _expm1(lowest * scales[i] * rewards[lane])
            for first in range(0, lanes, states):
                for s in range(states):
                    lane = first + s
                    reward, successor = scales[i] * rewards[lane], batch.successors[group, lane]
                    own = replying[s, slot + deviation(batch.ranks[0, i, lane], a, count)]
                    _add(onward.replying[i], reward, growths[lane], successor, own)
                    if a == 0:
                        _add(
                            onward.following[i],
                            -reward,
                            -growths[lane] / (1 + growths[lane]),
                            successor,
                            following[s, i],
                        )
        slot += count


class SweepCalls(Job):
    """A unit draws a joint action in each lane, and calls it and every one-player change of it."""

    def __init__(
        self,
        t: int,
        states: np.ndarray,
        copies: int,
        rounds: int,
        space: Space,
        rule: Rule,
        key: int,
        weights: tuple[np.ndarray, float, Sweep],
    ) -> None:
        counts = space.counts[states[0]]
        self.groups = int(deviation_groups(counts))
        super().__init__(rounds // copies, self.groups * len(states) * copies)
        self.t, self.states, self.copies, self.key, self.weights = t, states, copies, key, weights
        self.space = Space.of(len(states), counts.tolist())
        self.rule = rule.moved(space, self.space, states)

    def advance(self, sampler: Sampler, first: int, last: int) -> int:
        size, width = len(self.states), self.weights[2].replying.shape[2]
        if first == 0:
            for name, rows in (
                ("replying", sum(self.space.shape)),
                ("following", len(self.space.shape)),
            ):
                # The total, what rounding has dropped from it, and the terms not yet in it.
                self.arrays[name] = np.zeros((3, size, rows, width))
        sums = self.arrays["replying"], self.arrays["following"]
        replying, following = (own[2] for own in sums)
        units_per_sum = max(1, PLAIN_TERMS // self.copies)
        local = np.tile(np.arange(size), self.copies)
        # Sharing a stream among a round's calls lowers the noise between actions. A vectorised
        # step could pass a shared draw on to another state's call, which the bound forbids.
        shared = sampler.kind != "vectorized"
        keys = keys_for(self.key, np.arange(len(local)))
        batch = new_batch(
            sampler.space,
            self.t,
            self.states[local],
            keys,
            self.groups,
            SHARED if shared else INDEPENDENT,
        )
        if shared:
            batch.group_index[:] = 0
        source, growths = sampler.source(batch, self.found), np.empty(len(local))
        for unit in range(first, last):
            batch.lane_index[:] = unit * self.groups
            batch.ranks[0] = self.rule.draw(
                self.space, local, np.random.default_rng([self.key, unit])
            ).T
            fill_deviations(batch)
            sampler.require(draw(source, batch), source, batch)
            _add_pass(batch, *self.weights, replying, following, growths)
            if (unit + 1) % units_per_sum == 0 or unit + 1 == self.units:
                for total, lost, terms in sums:
                    add_compensated(total, lost, terms)
                    terms[...] = 0
        return (last - first) * self.calls_per_unit


def even_rounds(rounds: int) -> int:
    """The most rounds up to `rounds` that every block can split over its lanes."""
    return rounds - rounds % _most_copies(rounds)


def _most_copies(rounds: int) -> int:
    return 1 << max(0, rounds.bit_length() - 7)


def sweep(
    run: Run,
    policy: Policy,
    layers: list[np.ndarray],
    rounds: int,
    theta: np.ndarray,
    spans: np.ndarray,
    purpose: str,
) -> tuple[Sweep, np.ndarray]:
    """The means at step 0, and each player's best ranks (steps, S, m).

    States outside `layers`, and steps after them, count as the worst that they could be.
    """
    space, game = policy.space, run.game
    players = len(space.players)
    replies = np.zeros((len(layers), len(space.states), players), np.int32)
    onward = _worst_case(run, space, len(layers), theta, spans)
    for t in reversed(range(len(layers))):
        weights = game.discounts**t / spans, float(theta[0]), onward
        blocks = run.map(
            [
                SweepCalls(
                    t,
                    states,
                    copies,
                    rounds,
                    space,
                    policy.rule(t),
                    run.key(purpose, t, states[0]),
                    weights,
                )
                for states, copies in _blocks(run.sampler, space, layers[t], rounds)
            ]
        )
        onward = _worst_case(run, space, t, theta, spans)
        for block in blocks:
            own = np.split(
                block.arrays["replying"][0] / rounds, np.cumsum(block.space.shape)[:-1], axis=1
            )
            for i, means in enumerate(own):
                onward.replying[i, block.states + 1] = means.max(axis=1)
                replies[t, block.states, i] = means[..., 0].argmax(axis=1)
            onward.following[:, block.states + 1] = (
                block.arrays["following"][0].transpose(1, 0, 2) / rounds
            )
    return Sweep(onward.replying[:, 1:-1], onward.following[:, 1:-1]), replies


def _blocks(
    sampler: Sampler, space: Space, states: np.ndarray, rounds: int
) -> list[tuple[np.ndarray, int]]:
    blocks = []
    for same in alike(space, states) if len(states) else ():
        groups = int(deviation_groups(space.counts[same[0]]))
        lanes = max(1, max(512, CALLS_PER_UNIT[sampler.kind]) // groups)
        size = min(lanes, max(len(same) // 8, lanes // _most_copies(rounds), 1))
        for own in np.array_split(same, -(-len(same) // size)):
            blocks.append(
                (own, min(_most_copies(rounds), 1 << ((lanes // len(own)).bit_length() - 1)))
            )
    return blocks


def remaining_bounds(run: Run, t: int) -> np.ndarray:
    """(m, 2): the least and the most that steps t and later can add to a return."""
    game = run.game
    return (
        game.reward_bounds()
        * (game.duration.length_left() - game.duration.discounted_length(t))[:, None]
    )


def _worst_case(run: Run, space: Space, t: int, theta: np.ndarray, spans: np.ndarray) -> Sweep:
    low, high = remaining_bounds(run, t).T / spans
    means = np.zeros((2, len(spans), len(space.states) + 2, 1 + len(theta)))
    means[..., 1:] = np.expm1(np.array([high, -low])[:, :, None, None] * theta)
    means[:, :, 0, 1:] = 0
    return Sweep(*means)
