"""The sweep: backward induction on fresh samples, for each best response and for the policy."""

from typing import NamedTuple

import numpy as np

from markovgames._numba import inline, kernel_fastmath
from markovgames.certificates.bounds import PLAIN_TERMS, add_compensated
from markovgames.collection.tally import CALLS_PER_UNIT, power_of_two_up_to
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

# These sizes are judgements. They are fixed, so that no result depends on the machine.

FEWEST_UNIT_CALLS = 512
"""A block is widened towards this many calls per unit, since each unit has a fixed cost."""
WANTED_BLOCKS = 8
"""A step is cut into this many blocks where it can be, so that workers can share it."""
FEWEST_UNITS = 64
"""A state takes several lanes only if this many units remain. The rounds are rounded down to a
multiple of its lanes, which so loses under one part in this many."""


class Sweep(NamedTuple):
    """For each player and state: the mean of a return G, then the J means of exp(theta G) - 1.

    Returns count from step 0, in units of their range. The policy's are negated, so that an upper
    bound on them is a lower bound on its value.
    """

    replying: np.ndarray  # (m, 1 + S + 1, 1 + J), between a row for END and one for unknown states
    following: np.ndarray


class Backup(NamedTuple):
    """What turns the calls of one step into terms of a `Sweep`."""

    scales: np.ndarray  # (m,): the step's discount, over the range of the return
    lowest_theta: float
    onward: Sweep  # the next step's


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
    """Add one call to `totals`. `growth` is exp(theta reward) - 1 for the lowest theta."""
    later = onward[min(successor + 1, len(onward) - 1)]
    totals[0] += reward + later[0]
    for j in range(1, len(totals)):
        totals[j] += growth * later[j] + (growth + later[j])
        growth *= 3 + growth * (3 + growth)  # (1 + growth)**3 - 1, as `THETA_RATIO` is 3.


@kernel_fastmath
def _add_pass(
    batch: Batch,
    scales: np.ndarray,
    lowest_theta: float,
    onward: Sweep,
    replying: np.ndarray,
    following: np.ndarray,
    growths: np.ndarray,
) -> None:
    """Add the calls to `replying`, by state and slot, and to `following`, by state and player."""
    _, players, lanes = batch.ranks.shape
    states = following.shape[0]
    slot = 0
    for i in range(players):
        count = batch.counts[i, 0]
        for a in range(count):
            group = deviation_group(slot, i, a)
            rewards = batch.rewards[group, i]
            for lane in range(lanes):
                growths[lane] = _expm1(lowest_theta * scales[i] * rewards[lane])
            for first in range(0, lanes, states):
                for s in range(states):
                    lane = first + s
                    reward = scales[i] * rewards[lane]
                    successor = batch.successors[group, lane]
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
        backup: Backup,
    ) -> None:
        counts = space.counts[states[0]]
        self.groups = int(deviation_groups(counts))
        super().__init__(rounds // copies, self.groups * len(states) * copies)
        self.t = t
        self.states = states
        self.copies = copies
        self.key = key
        self.backup = backup
        self.space = Space.of(len(states), counts.tolist())
        self.rule = rule.moved(space, self.space, states)

    def advance(self, sampler: Sampler, first: int, last: int) -> int:
        size = len(self.states)
        width = self.backup.onward.replying.shape[2]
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
        source = sampler.source(batch, self.found)
        growths = np.empty(len(local))
        for unit in range(first, last):
            batch.lane_index[:] = unit * self.groups
            rng = np.random.default_rng([self.key, unit])
            batch.ranks[0] = self.rule.draw(self.space, local, rng).T
            fill_deviations(batch)
            sampler.require(draw(source, batch), source, batch)
            _add_pass(batch, *self.backup, replying, following, growths)
            if (unit + 1) % units_per_sum == 0 or unit + 1 == self.units:
                for total, lost, terms in sums:
                    add_compensated(total, lost, terms)
                    terms[...] = 0
        return (last - first) * self.calls_per_unit


def even_rounds(rounds: int) -> int:
    """The most rounds up to `rounds` that every block can split over its lanes."""
    return rounds - rounds % _most_copies(rounds)


def _most_copies(rounds: int) -> int:
    """The most lanes that one state takes."""
    return power_of_two_up_to(rounds // FEWEST_UNITS)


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
    space = policy.space
    game = run.game
    players = len(space.players)
    responses = np.zeros((len(layers), len(space.states), players), np.int32)
    onward = _worst_case(run, space, len(layers), theta, spans)
    for t in reversed(range(len(layers))):
        backup = Backup(game.discounts**t / spans, float(theta[0]), onward)
        jobs = []
        for states, copies in _blocks(run.sampler, space, layers[t], rounds):
            key = run.key(purpose, t, states[0])
            jobs.append(SweepCalls(t, states, copies, rounds, space, policy.rule(t), key, backup))
        blocks = run.map(jobs)
        onward = _worst_case(run, space, t, theta, spans)
        for block in blocks:
            rows = block.states + 1  # Row 0 is for END.
            by_slot = block.arrays["replying"][0] / rounds
            by_player = np.split(by_slot, np.cumsum(block.space.shape)[:-1], axis=1)
            for i, means in enumerate(by_player):
                onward.replying[i, rows] = means.max(axis=1)
                responses[t, block.states, i] = means[..., 0].argmax(axis=1)
            onward.following[:, rows] = block.arrays["following"][0].transpose(1, 0, 2) / rounds
    return Sweep(onward.replying[:, 1:-1], onward.following[:, 1:-1]), responses


def _blocks(
    sampler: Sampler, space: Space, states: np.ndarray, rounds: int
) -> list[tuple[np.ndarray, int]]:
    """Each block's states, and the number of lanes that each of them takes."""
    if not len(states):
        return []
    unit_calls = max(FEWEST_UNIT_CALLS, CALLS_PER_UNIT[sampler.kind])
    most_copies = _most_copies(rounds)
    blocks = []
    for same in alike(space, states):
        groups = int(deviation_groups(space.counts[same[0]]))
        lanes = max(1, unit_calls // groups)
        size = min(lanes, max(len(same) // WANTED_BLOCKS, lanes // most_copies, 1))
        for own in np.array_split(same, -(-len(same) // size)):
            copies = min(most_copies, power_of_two_up_to(lanes // len(own)))
            blocks.append((own, copies))
    return blocks


def remaining_bounds(run: Run, t: int) -> np.ndarray:
    """(m, 2): the least and the most that steps t and later can add to a return."""
    game = run.game
    lengths = game.duration.length_left() - game.duration.discounted_length(t)
    return game.reward_bounds() * lengths[:, None]


def _worst_case(run: Run, space: Space, t: int, theta: np.ndarray, spans: np.ndarray) -> Sweep:
    """Means at step `t` that give the widest bounds, for states that have no samples."""
    low, high = remaining_bounds(run, t).T / spans
    means = np.zeros((2, len(spans), len(space.states) + 2, 1 + len(theta)))
    means[..., 1:] = np.expm1(np.array([high, -low])[:, :, None, None] * theta)
    means[:, :, 0, 1:] = 0
    return Sweep(*means)
