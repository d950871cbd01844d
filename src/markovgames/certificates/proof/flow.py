"""Where a bound is loose: follow the deviator that the ceilings fear, and see which arms it uses.

The numbers affect a proof's cost, and not its truth. They were set on the tuning games of
benchmarks/proofs.py, where a factor of 3 in one of them changed the calls by under 10%.
"""

import math
from typing import NamedTuple

import numpy as np

from markovgames._numba import inline, kernel_noalloc
from markovgames.certificates.proof.ceilings import Ceilings
from markovgames.certificates.proof.graph import Graph
from markovgames.certificates.proof.nodes import Nodes
from markovgames.certificates.proof.outcomes import Outcomes
from markovgames.certificates.proof.payoffs import CLOSED, TINY, Step

SOFTNESS = 0.06
"""An action this share of a node's slack below the best one gets 1/e of the best one's flow. One
round lowers the best one by about that much, so those near it must come down too."""
JUMP_SOFTNESS = 0.1
"""The same for the nodes that share the flow which jumps to a step's best one."""
MOST_JUMP = 0.4
"""The most of a choice's flow that jumps there, in place of going where its calls led."""
EVEN_SHARE = 0.5
"""The share of a choice's width that its links get by weight, and not by their own slopes."""
LEAST_SHARE = 1e-3
"""An action with a smaller share of the flow is passed over. So is a node with a smaller share of
an even spread over all nodes."""
LEFT_OVER = 0.02
"""Passes over a step that repeats stop once only this share of the flow is pending."""


class Flow(NamedTuple):
    """The discounted visits of the deviator and of the policy, and what they put at stake."""

    pending: np.ndarray  # (2m, nodes): flow that has not yet been passed on
    visits: np.ndarray  # (2m, nodes)
    arm_stakes: np.ndarray  # (arms,): how much of the bound's width is due to each
    closed_stakes: np.ndarray  # (steps + 1, S): the same for nodes that are closed
    jumps: np.ndarray  # (2m,): flow on its way to the next step's best nodes
    choices: np.ndarray  # (choices,): the visits that make each

    @property
    def stakes(self) -> float:
        return float(self.arm_stakes.sum() + self.closed_stakes.sum())


def flow_of(
    nodes: Nodes,
    outcomes: Outcomes,
    known: Ceilings,
    weights: np.ndarray,
    doubts: np.ndarray,
    passes: int,
) -> Flow:
    """The flow from (2m, starts) `weights`, with up to so many passes over a step that repeats.

    `doubts` is (2m,): how far an outcome that was not seen is hoped to lower a payoff.
    """
    flow = Flow(
        np.zeros(known.values.shape),
        np.zeros(known.values.shape),
        np.zeros(len(outcomes.start) - 1),
        np.zeros(nodes.places.shape),
        np.zeros(len(weights)),
        np.zeros(len(known.choices)),
    )
    negligible = LEAST_SHARE * min(1 / (len(nodes.odds) + 1), LEAST_SHARE)

    def pass_on(t: int) -> None:
        step = nodes.step(t, known.values)
        own = nodes.of_step(t)
        _pass_on(nodes.graph, outcomes, step, own, known, nodes.ranges[t], doubts, negligible, flow)
        if flow.jumps.any():
            _land_jumps(nodes, known, t + 1, flow)

    starts = nodes.subject.game.starts
    at = nodes.places[0, starts]
    flow.pending[:, at[at != CLOSED]] = weights[:, at != CLOSED]
    flow.closed_stakes[0, starts] = (at == CLOSED) * (nodes.ranges[0] @ weights + TINY)
    for t in range(nodes.steps):
        pass_on(t)
    if nodes.repeats:
        for _ in range(passes):
            if flow.pending.sum() > LEFT_OVER * weights.sum():
                pass_on(nodes.steps - 1)
        # What is left has spread out by now, and is taken to stay where it is.
        flow.pending[:] *= nodes.lengths[-1][:, None]
        pass_on(nodes.steps - 1)
        flow.closed_stakes[-2] += flow.closed_stakes[-1]
    flow.closed_stakes[-1] = 0
    return flow


def _land_jumps(nodes: Nodes, known: Ceilings, t: int, flow: Flow) -> None:
    """An outcome that was never seen may lead to step t's best node, so its ceiling counts."""
    is_closed = nodes.places[t] == CLOSED
    if is_closed.any():
        flow.closed_stakes[t, is_closed] += flow.jumps @ nodes.ranges[t] / is_closed.sum()
    else:
        own = nodes.of_step(t)
        values = known.values[:, own]
        slacks = np.fmax(values - known.estimates[:, own], 0).mean(axis=1)
        shares = np.exp((values.T - values.max(axis=1)) / (JUMP_SOFTNESS * slacks + TINY))
        flow.pending[:, own] += (flow.jumps * shares / shares.sum(axis=0)).T
    flow.jumps[:] = 0


@kernel_noalloc
def _pass_on(
    graph: Graph,
    outcomes: Outcomes,
    step: Step,
    nodes: np.ndarray,
    known: Ceilings,
    ranges: np.ndarray,
    doubts: np.ndarray,
    negligible: float,
    flow: Flow,
) -> None:
    """Move the pending flow of some nodes of one step on to the next.

    `ranges` is (2m,): the slack of a node that has no estimate.
    """
    columns = len(known.values)
    for node in nodes:
        for column in range(columns):
            mass = flow.pending[column, node]
            if mass <= negligible:
                continue
            flow.pending[column, node] = 0
            flow.visits[column, node] += mass
            value = known.values[column, node]
            estimate = known.estimates[column, node]
            slack = TINY + (ranges[column] if math.isnan(estimate) else max(value - estimate, 0.0))
            at = node * columns + column
            choices = range(graph.choice_start[at], graph.choice_start[at + 1])
            total = 0.0
            for choice in choices:
                total += math.exp((known.choices[choice] - value) / (SOFTNESS * slack))
            for choice in choices:
                share = math.exp((known.choices[choice] - value) / (SOFTNESS * slack)) / total
                if share > LEAST_SHARE / len(choices):
                    place = node, column, choice
                    _follow(graph, outcomes, step, known, doubts, flow, place, mass * share, slack)


@inline
def _follow(
    graph: Graph,
    outcomes: Outcomes,
    step: Step,
    known: Ceilings,
    doubts: np.ndarray,
    flow: Flow,
    place: tuple[int, int, int],
    mass: float,
    slack: float,
) -> None:
    """Charge one choice's width to its arms, and send its flow to where their calls led."""
    node, column, choice = place
    width = known.choice_widths[choice]
    width = slack if math.isnan(width) else max(width, 0.0)
    unseen = width * known.unseen_shares[choice]
    flow.choices[choice] += mass
    onward = mass * step.discounts[column]
    headroom = max(step.tops[column] - known.values[column, node], 0.0)
    if unseen > 0 and step.can_tighten:
        jump = unseen / (headroom + width)  # About the probability that the bound allows for.
        jump /= 1 + jump / MOST_JUMP
        flow.jumps[column] += onward * jump
        onward *= 1 - jump
    for link in range(graph.link_start[choice], graph.link_start[choice + 1]):
        arm = graph.link_arms[link]
        weight = graph.link_weights[link]
        calls = outcomes.counts[outcomes.start[arm] : outcomes.start[arm + 1]].sum()
        if not calls:
            flow.arm_stakes[arm] += mass * weight * max(slack, headroom)
            continue
        flow.arm_stakes[arm] += mass * weight * doubts[column] / calls
        own = min(max(known.link_gains[link], 0.0), width)
        flow.arm_stakes[arm] += mass * (EVEN_SHARE * weight * width + (1 - EVEN_SHARE) * own)
        for entry in range(outcomes.start[arm], outcomes.start[arm + 1]):
            state = outcomes.successors[entry]
            if state < 0:
                continue
            passed = onward * weight * outcomes.counts[entry] / calls
            if step.nodes[state] == CLOSED:
                flow.closed_stakes[graph.steps[node] + 1, state] += passed * (headroom + slack)
            else:
                flow.pending[column, step.nodes[state]] += passed
