"""Which closed nodes are worth opening. The numbers affect a proof's cost, and not its truth."""

import numpy as np

from markovgames.certificates.proof.flow import Flow
from markovgames.certificates.proof.nodes import Nodes
from markovgames.certificates.proof.outcomes import Arms
from markovgames.model import limits

CALLS_TO_OPEN = 3
"""A node is opened if its share of the width would earn each of its actions so many calls. From 3
to 15 did as well on the tuning games of benchmarks/proofs.py."""
LINKS_PER_CALL = 0.5
FEWEST_LINKS = 100_000
"""The graph may have so many links per call, or this many if that is more. So the proof's own time
and memory stay in proportion to its calls."""
FIRST_LINKS_PER_ACTION = 2
"""A guess, until some nodes are open."""
BYTES_PER_LINK = 200
"""A round upper figure, with the arrays that build a link and its share of the arms and choices."""


def nodes_to_open(nodes: Nodes, flow: Flow, calls: float) -> tuple[np.ndarray, np.ndarray]:
    """The steps and states to open, for a survey of so many calls in all.

    A stationary game opens a state at all steps at once, since they share their arms.
    """
    run = nodes.subject.run
    shared = run.game.stationary
    stakes = _closed_stakes(flow, shared)
    steps, states = np.nonzero(stakes)
    shares = stakes[steps, states] / flow.stakes
    actions = run.space.counts[states].sum(axis=1)
    order = np.argsort(-shares / actions, kind="stable")
    is_worthwhile = (calls * shares >= CALLS_TO_OPEN * actions)[order]
    all_actions = actions[order].cumsum()
    if not is_worthwhile.any() and shares.sum() > 1 / 2:  # Too many matter, so take some of them.
        is_worthwhile = all_actions <= max(calls / CALLS_TO_OPEN**2, all_actions[0])

    links = len(nodes.graph.link_arms)
    links_per_action = links / nodes.graph.choice_start[-1] if links else FIRST_LINKS_PER_ACTION
    totals = links + links_per_action * all_actions * (nodes.steps if shared else 1)
    fits = totals <= max(LINKS_PER_CALL * calls, FEWEST_LINKS)
    fits[:1] |= not links
    chosen = order[is_worthwhile & fits]
    size = BYTES_PER_LINK * totals[: len(chosen)].max(initial=0)
    limits.require_memory(size, "The proof", "Give it fewer calls, or a shorter horizon.")
    if shared:
        # One step's nodes lie together, which suits the cache.
        states = states[chosen]
        return np.repeat(np.arange(nodes.steps), len(states)), np.tile(states, nodes.steps)
    return steps[chosen], states[chosen]


def stakes_of_new_arms(flow: Flow, arms: Arms, shared: bool) -> np.ndarray:
    """The arms of a node that was closed share its stake evenly."""
    stakes = _closed_stakes(flow, shared)
    owners = np.ravel_multi_index(
        (0 * arms.steps if shared else arms.steps, arms.states), stakes.shape
    )
    _, positions, sizes = np.unique(owners, return_inverse=True, return_counts=True)
    return stakes.ravel()[owners] / sizes[positions]


def _closed_stakes(flow: Flow, shared: bool) -> np.ndarray:
    stakes = flow.closed_stakes[:-1]
    return stakes.sum(axis=0, keepdims=True) if shared else stakes
