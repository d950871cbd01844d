"""The rounds of Q-FTRL for one step and one block of states: propose, sample, update.

The n states of a block have the same numbers of actions. To fill the lanes, each may appear several
times. A *pass* makes one round's calls in every lane; an *update* follows every few passes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from markovgames._numba import kernel_fastmath, kernel_noalloc
from markovgames.evaluation.markov_chain import multiply_out
from markovgames.learners.qftrl.update import blend, learning_rate, moments, softmax
from markovgames.model.game import END
from markovgames.sampling.batch import (
    INDEPENDENT,
    Batch,
    deviation,
    deviation_group,
    draw,
    fill_deviations,
)
from markovgames.sampling.streams import GOLDEN, mix, random_bits

CERTAIN = 2**31 - 1
"""Action probabilities are compared as fractions of this."""
ROUNDING = 1e-14
"""Gains that differ by less than this share of their size, some 50 roundings, count as equal."""
LEAST_VARIANCE = 1e-200
"""Keeps the step size finite where all gains are 0."""


class Schedule(NamedTuple):
    """What stays fixed while a block runs."""

    passes: int  # between updates
    recency: float  # c_alpha log K of (22)
    step_size: float  # the constant in eta
    tuned: bool  # whether to count the last gains twice, and scale eta by the variance
    key: np.uint64
    first_slot: np.ndarray  # (m + 1,)
    reward_scales: np.ndarray  # (m,): 1 / the range of each player's rewards
    onward: np.ndarray  # (m, S + 2): 0 for END, each state's discounted value, 0 for an exit
    kept: np.ndarray  # the updates whose policies are kept as components, rising
    warm_up: int  # updates before the first, which only measure uniform play
    trial: int  # the first updates, which the output leaves out
    watches_ends: bool  # whether to note that a play has ended


class Learners(NamedTuple):
    """Rewards are in units of their range. Averages have the weights w_k of (5)."""

    sums: np.ndarray  # (slots, L): of q since the last update
    policy: np.ndarray  # (slots, n)
    q_average: np.ndarray  # (slots, n): Q of (17)
    q_last: np.ndarray  # (slots, n)
    marginals: np.ndarray  # (slots, n): the average policy
    values: np.ndarray  # (m, n): the average of <pi, q>
    variances: np.ndarray  # (m, n): the average of Var_pi(q), or if tuned of q's change
    joint: np.ndarray  # (n, cells): the average product of the policies, or empty
    components: np.ndarray  # (kept, slots, n)
    saw_an_end: np.ndarray  # bool (1,)


class Scratch(NamedTuple):
    """Room to work in, since the kernels allocate nothing."""

    cumulative: np.ndarray  # int32 (slots, L)
    bits: np.ndarray  # uint64: room for L uniforms
    uniforms: np.ndarray  # int32: a view of `bits`
    later: np.ndarray  # (L,)
    q: np.ndarray  # (slots, n)
    rows: np.ndarray  # (4, n)
    product: np.ndarray  # like `joint`


@kernel_noalloc
def run_passes(
    source: Any,
    batch: Batch,
    schedule: Schedule,
    state: Learners,
    scratch: Scratch,
    first: int,
    last: int,
) -> bool:
    """Run the passes from `first` up to `last`. Returns False if a call to the game failed."""
    _accumulate_policy(schedule, state, scratch)
    for number in range(first, last):
        if batch.coupling == INDEPENDENT:
            _propose_afresh(batch, schedule, scratch, number)
        else:
            _propose_coupled(batch, schedule, scratch, number)
        if not draw(source, batch):
            return False
        if schedule.watches_ends and _has_an_end(batch):
            state.saw_an_end[0] = True
        _collect(batch, schedule, state.sums, scratch.later)
        if (number + 1) % schedule.passes == 0:
            update = (number + 1) // schedule.passes
            learns = update > schedule.warm_up
            _update(schedule, state, scratch, update - learns * schedule.warm_up, learns)
    return True


@kernel_fastmath
def _has_an_end(batch: Batch) -> bool:
    ended = False
    for group in range(len(batch.successors)):
        for lane in range(len(batch.states)):
            ended |= batch.successors[group, lane] == END
    return ended


@kernel_fastmath
def _accumulate_policy(schedule: Schedule, state: Learners, scratch: Scratch) -> None:
    """Each player's distribution function, in every lane."""
    states = state.policy.shape[1]
    lanes = scratch.cumulative.shape[1]
    total = scratch.rows[0]
    for i in range(len(schedule.reward_scales)):
        for s in range(states):
            total[s] = 0.0
        for slot in range(schedule.first_slot[i], schedule.first_slot[i + 1]):
            row = scratch.cumulative[slot]
            probabilities = state.policy[slot]
            for s in range(states):
                total[s] += probabilities[s]
                row[s] = np.int32(min(total[s], 1.0) * CERTAIN)
            filled = states
            while filled < lanes:
                copy = row[filled : min(2 * filled, lanes)]
                for lane in range(len(copy)):
                    copy[lane] = row[lane]
                filled *= 2


@kernel_fastmath
def _invert(cumulative: np.ndarray, uniforms: np.ndarray, ranks: np.ndarray) -> None:
    """Draw an action in each lane by counting the thresholds below its uniform: no branches."""
    lanes = len(ranks)
    thresholds = len(cumulative) - 1
    if thresholds % 2:
        for lane in range(lanes):
            ranks[lane] = uniforms[lane] & CERTAIN > cumulative[0, lane]
    else:
        for lane in range(lanes):
            ranks[lane] = 0
    for a in range(thresholds % 2, thresholds, 2):
        one = cumulative[a]
        two = cumulative[a + 1]
        for lane in range(lanes):
            uniform = np.int32(uniforms[lane] & CERTAIN)
            ranks[lane] += np.int32(uniform > one[lane]) + np.int32(uniform > two[lane])


@kernel_fastmath
def _propose_afresh(batch: Batch, schedule: Schedule, scratch: Scratch, number: int) -> None:
    """The paper's sampling: for each player and own action, the others' actions are drawn anew."""
    groups, players, lanes = batch.ranks.shape
    first_slot = schedule.first_slot
    bits = scratch.bits
    for i in range(players):
        for group in range(first_slot[i], first_slot[i + 1]):
            index = number * groups + group
            batch.group_index[group] = index
            for j in range(players):
                ranks = batch.ranks[group, j]
                if j == i:
                    for lane in range(lanes):
                        ranks[lane] = group - first_slot[i]
                    continue
                seed = mix(schedule.key + uint64(index * players + j) * GOLDEN)
                for k in range(len(bits)):
                    bits[k] = mix(seed + uint64(k) * GOLDEN)
                own = scratch.cumulative[first_slot[j] : first_slot[j + 1]]
                _invert(own, scratch.uniforms, ranks)


@kernel_fastmath
def _propose_coupled(batch: Batch, schedule: Schedule, scratch: Scratch, number: int) -> None:
    """One stratified joint action and every change of it, all on the same random stream."""
    groups, players, lanes = batch.ranks.shape
    for group in range(groups):
        batch.group_index[group] = number
    for i in range(players):
        # Each two players take the first pair of draws of a stream, which LLVM can vectorise.
        key = schedule.key + uint64(i // 2) * GOLDEN
        for lane in range(lanes):
            bits = random_bits(batch.keys[lane] ^ key, number, i & 1, True)
            scratch.uniforms[lane] = bits >> uint64(33)
        own = scratch.cumulative[schedule.first_slot[i] : schedule.first_slot[i + 1]]
        _invert(own, scratch.uniforms, batch.ranks[0, i])
    fill_deviations(batch)


@kernel_fastmath
def _collect(batch: Batch, schedule: Schedule, sums: np.ndarray, later: np.ndarray) -> None:
    """Add q = r + V(next state) of (15) to each slot's sum."""
    _, players, lanes = batch.ranks.shape
    afresh = batch.coupling == INDEPENDENT
    for i in range(players):
        first = schedule.first_slot[i]
        onward = schedule.onward[i]
        count = schedule.first_slot[i + 1] - first
        for a in range(count):
            group = first + a if afresh else deviation_group(first, i, a)
            rewards = batch.rewards[group, i]
            successors = batch.successors[group]
            own = sums[first + a]
            for lane in range(lanes):  # Kept apart, so that the sums below are vectorised.
                later[lane] = onward[uint64(successors[lane] + 1)]
            if afresh:
                for lane in range(lanes):
                    own[lane] += rewards[lane] + later[lane]
            else:
                for lane in range(lanes):
                    slot = first + deviation(batch.ranks[0, i, lane], a, count)
                    sums[uint64(slot), lane] += rewards[lane] + later[lane]


@kernel_fastmath
def _update(
    schedule: Schedule, state: Learners, scratch: Scratch, number: int, learns: bool
) -> None:
    """Turn the sums since the last update into gains and, if it `learns`, move every policy."""
    alpha = learning_rate(number, schedule.recency)
    output_weight = alpha
    if number > schedule.trial > 0:
        # The tuned weights rise in proportion to k, and the output starts again after the trial.
        output_weight = 2 * number / ((number - schedule.trial) * (number + schedule.trial + 1.0))
    _record(schedule, state, scratch, number, output_weight)
    states = state.policy.shape[1]
    mean = scratch.rows[0]
    variance = scratch.rows[1]
    eta = scratch.rows[2]
    value = scratch.rows[3]
    for i in range(len(schedule.reward_scales)):
        first = schedule.first_slot[i]
        last = schedule.first_slot[i + 1]
        policy = state.policy[first:last]
        q = scratch.q[first:last]
        average = state.q_average[first:last]
        previous = state.q_last[first:last]
        rounds = schedule.passes * (state.sums.shape[1] // states)
        _take_means(state.sums[first:last], schedule.reward_scales[i] / rounds, q)
        moments(policy, q, value, variance)
        blend(state.values[i], value, output_weight)
        for a in range(last - first):
            blend(average[a], q[a], alpha)
        if schedule.tuned:
            # Optimistic FTRL: count the last gains twice. Then only their change limits the step.
            # Its variance is taken under the average policy, which does not collapse to a point.
            for a in range(last - first):
                for s in range(states):
                    previous[a, s] -= q[a, s]
            moments(state.marginals[first:last], previous, mean, variance)
            blend(state.variances[i], variance, alpha)
            for a in range(last - first):
                for s in range(states):
                    latest = q[a, s]
                    q[a, s] = average[a, s] + alpha * latest
                    previous[a, s] = latest
            reach = np.log(last - first) / alpha
            for s in range(states):
                floor = (ROUNDING * value[s]) ** 2 + LEAST_VARIANCE
                eta[s] = schedule.step_size * np.sqrt(reach / (state.variances[i, s] + floor))
        else:
            blend(state.variances[i], variance, alpha)
            for s in range(states):
                eta[s] = schedule.step_size / np.sqrt(alpha)  # (23)
        if learns:
            softmax(q if schedule.tuned else average, eta, policy, scratch.rows[:2])
    _accumulate_policy(schedule, state, scratch)


@kernel_fastmath
def _take_means(sums: np.ndarray, factor: float, q: np.ndarray) -> None:
    """Add up each state's lanes, whose number is a power of two, and clear them."""
    states = q.shape[1]
    for a in range(len(q)):
        row = sums[a]
        width = sums.shape[1]
        while width > states:
            width //= 2
            upper = row[width : 2 * width]
            for lane in range(width):
                row[lane] += upper[lane]
        for s in range(states):
            q[a, s] = row[s] * factor
        for lane in range(len(row)):
            row[lane] = 0.0


@kernel_fastmath
def _record(
    schedule: Schedule, state: Learners, scratch: Scratch, number: int, alpha: float
) -> None:
    """Add the policy that this update's rounds were sampled under to the output (41)."""
    slots, states = state.policy.shape
    for slot in range(slots):
        blend(state.marginals[slot], state.policy[slot], alpha)
    # Search for this update among those that are kept.
    place = 0
    above = len(schedule.kept)
    while place < above:
        middle = (place + above) // 2
        if schedule.kept[middle] < number:
            place = middle + 1
        else:
            above = middle
    if place < len(schedule.kept) and schedule.kept[place] == number:
        for slot in range(slots):
            for s in range(states):
                state.components[place, slot, s] = state.policy[slot, s]
    if len(state.joint):
        _record_joint(schedule.first_slot, state, scratch.product, alpha)


@kernel_fastmath
def _record_joint(
    first_slot: np.ndarray, state: Learners, product: np.ndarray, alpha: float
) -> None:
    """Add the product of the players' policies to the joint distribution. Cells are innermost."""
    for s in range(len(product)):
        row = product[s]
        size = 1
        row[0] = 1.0
        for i in range(len(first_slot) - 2, -1, -1):
            multiply_out(row, size, state.policy[first_slot[i] : first_slot[i + 1], s])
            size *= first_slot[i + 1] - first_slot[i]
        blend(state.joint[s], row, alpha)
