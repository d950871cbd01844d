"""The part of a game that a proof has opened, and the arms whose calls bear on each choice.

A *node* is a step and a state. In each column it has *choices*: the deviator's actions, or the one
choice of following the policy. A choice's payoff is a weighted sum over *links* to arms. Where the
policy plays few joint actions, each arm is one of them, and its weight is a known probability. Such
arms serve all players, and all steps of a stationary game. Elsewhere a choice has one arm of its
own, which draws the others' actions.
"""

from typing import NamedTuple

import numpy as np

from markovgames._numba import kernel
from markovgames.certificates.proof.outcomes import DRAWN, Arms
from markovgames.model.space import Space, offsets, runs
from markovgames.policies.policy import Policy
from markovgames.policies.rules import Joint, Rule

MOST_LISTED = 64
"""The most joint actions in a node that are listed, and not drawn. Each one adds to the bound."""
CELL_BITS = 34
"""A state with more than 2**CELL_BITS joint actions is never listed, so that codes fit."""


class Graph(NamedTuple):
    steps: np.ndarray  # (nodes,)
    states: np.ndarray  # (nodes,)
    choice_start: np.ndarray  # (nodes * 2m + 1,): each node's choices, column by column
    link_start: np.ndarray  # (choices + 1,)
    link_arms: np.ndarray  # (links,)
    link_weights: np.ndarray  # (links,)

    @classmethod
    def empty(cls) -> "Graph":
        nothing = np.zeros(0, np.int64)
        return cls(nothing, nothing, offsets(nothing), offsets(nothing), nothing, np.zeros(0))

    def joined(self, other: "Graph", arms: int) -> "Graph":
        """This graph, which has so many arms, and then the other."""
        shifted = other._replace(
            choice_start=other.choice_start[1:] + self.choice_start[-1],
            link_start=other.link_start[1:] + self.link_start[-1],
            link_arms=other.link_arms + arms,
        )
        return Graph(*map(np.concatenate, zip(self, shifted, strict=True)))


class _Support(NamedTuple):
    """The joint actions that the policy plays in the nodes where they are few."""

    nodes: np.ndarray
    cells: np.ndarray
    probabilities: np.ndarray


def graph_of(
    policy: Policy, steps: np.ndarray, states: np.ndarray, shared: bool
) -> tuple[Graph, Arms]:
    """These nodes' choices and arms. If `shared`, the steps of a state share its listed arms."""
    space = policy.space
    counts = space.counts[states]
    players = counts.shape[1]
    choice_start = offsets(np.hstack([counts, np.ones_like(counts)]))
    first_choices = choice_start[:-1].reshape(-1, 2 * players)
    support = _support(policy, steps, states)
    is_drawn = np.bincount(support.nodes, minlength=len(states)) == 0

    # Listed arms are numbered by their cell, and by the first node that may use them.
    owners = _first_listed(states, is_drawn) if shared else np.arange(len(states))
    choices, nodes, cells, weights = _listed_links(space, states, first_choices, support)
    codes, link_arms = np.unique((owners[nodes] << CELL_BITS) + cells, return_inverse=True)
    arm_nodes, arm_cells = np.divmod(codes, 1 << CELL_BITS)
    listed = Arms(steps[arm_nodes], states[arm_nodes], space.ranks(states[arm_nodes], arm_cells))

    drawn_nodes = np.flatnonzero(is_drawn)
    drawn_choices, drawn_arms, positions, ranks = _drawn_links(first_choices, counts, drawn_nodes)
    drawn = Arms(steps[positions], states[positions], ranks)
    arms = Arms(*map(np.concatenate, zip(listed, drawn, strict=True)))
    choices = np.concatenate([choices, drawn_choices])
    link_arms = np.concatenate([link_arms, drawn_arms + len(codes)])
    weights = np.concatenate([weights, np.ones(len(drawn_choices))])

    # Joint actions that differ only in the deviator's action lead to one arm.
    links, positions = np.unique(choices * len(arms.steps) + link_arms, return_inverse=True)
    choices, link_arms = np.divmod(links, len(arms.steps))
    weights = np.bincount(positions, weights)
    weights = weights / np.bincount(choices, weights)[choices]
    link_start = offsets(np.bincount(choices))
    return Graph(steps, states, choice_start, link_start, link_arms, weights), arms


def _first_listed(states: np.ndarray, is_drawn: np.ndarray) -> np.ndarray:
    """For each node, the first one with its state that lists its arms, if there is any.

    An arm's random numbers follow from its step, state and ranks. A lone player's drawn arm has no
    `DRAWN` rank, so a listed arm must not take that node's step.
    """
    order = np.argsort(is_drawn, kind="stable")
    distinct, firsts = np.unique(states[order], return_index=True)
    return order[firsts][np.searchsorted(distinct, states)]


def _listed_links(
    space: Space, states: np.ndarray, first_choices: np.ndarray, support: _Support
) -> list[np.ndarray]:
    """The choice, node, cell and weight of each link, with repeats."""
    nodes, cells, probabilities = support
    counts = space.counts[states[nodes]]
    players = counts.shape[1]
    ranks = space.ranks(states[nodes], cells)
    links = []
    for i in range(players):
        entries = np.repeat(np.arange(len(nodes)), counts[:, i])
        actions = runs(np.zeros_like(nodes), counts[:, i])
        strides = counts[:, i + 1 :].prod(axis=1)[entries]
        deviating = cells[entries] + (actions - ranks[entries, i]) * strides
        own = nodes[entries]
        links.append((first_choices[own, i] + actions, own, deviating, probabilities[entries]))
        links.append((first_choices[nodes, players + i], nodes, cells, probabilities))
    return list(map(np.concatenate, zip(*links, strict=True)))


def _drawn_links(
    first_choices: np.ndarray, counts: np.ndarray, nodes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The choice and the arm of each link, and then the node and the ranks of each arm."""
    players = counts.shape[1]
    sizes = counts[nodes].ravel()
    deviations = runs(first_choices[nodes, :players].ravel(), sizes)
    owners, deviators = np.divmod(np.repeat(np.arange(len(sizes)), sizes), players)
    ranks = np.full((len(deviations) + len(nodes), players), DRAWN)
    ranks[np.arange(len(deviations)), deviators] = runs(np.zeros_like(sizes), sizes)
    # One more arm follows the policy, for all players at once.
    choices = np.concatenate([deviations, first_choices[nodes, players:].ravel()])
    following = len(deviations) + np.repeat(np.arange(len(nodes)), players)
    arms = np.concatenate([np.arange(len(deviations)), following])
    return choices, arms, np.concatenate([nodes[owners], nodes]), ranks


def _support(policy: Policy, steps: np.ndarray, states: np.ndarray) -> _Support:
    space = policy.space
    can_list = np.flatnonzero(space.cell_counts[states] < 2.0**CELL_BITS)
    numbers = np.minimum(steps[can_list], len(policy.rules) - 1)
    order = np.argsort(numbers, kind="stable")
    parts = [(can_list[:0], can_list[:0], np.zeros(0))]
    for same in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
        if len(same):
            nodes = can_list[same]
            owners, cells, weights = _played(policy.rules[numbers[same[0]]], space, states[nodes])
            parts.append((nodes[owners][weights > 0], cells[weights > 0], weights[weights > 0]))
    return _Support(*map(np.concatenate, zip(*parts, strict=True)))


def _played(
    rule: Rule, space: Space, states: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The position in `states`, the cell and the probability of each listed joint action."""
    if isinstance(rule, Joint):
        sizes = np.diff(rule.start)[states]
        sizes[sizes > MOST_LISTED] = 0
        entries = runs(rule.start[states], sizes)
        owners = np.repeat(np.arange(len(states)), sizes)
        return owners, rule.cells[entries], rule.probabilities[entries]
    first_slots = space.first_slots[states]
    weights = np.ascontiguousarray(rule.weights[:, states])
    probabilities = np.ascontiguousarray(rule.probabilities)
    return _played_in_mixture(weights, probabilities, first_slots, space.counts[states])


@kernel
def _played_in_mixture(
    weights: np.ndarray, probabilities: np.ndarray, first_slots: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`_played`, over all combinations of the actions that some component plays."""
    states, players = counts.shape
    owners = np.empty(states * MOST_LISTED, np.int64)
    cells = np.empty(states * MOST_LISTED, np.int64)
    chances = np.zeros(states * MOST_LISTED)
    played = np.empty((players, counts.max()), np.int64)
    sizes = np.empty(players, np.int64)
    ranks = np.empty(players, np.int64)
    used = 0
    for s in range(states):
        combinations = 1
        for i in range(players):
            sizes[i] = 0
            for rank in range(counts[s, i]):
                for component in range(len(weights)):
                    if weights[component, s] * probabilities[component, first_slots[s, i] + rank]:
                        played[i, sizes[i]] = rank
                        sizes[i] += 1
                        break
            combinations *= sizes[i]
        for combination in range(combinations if combinations <= MOST_LISTED else 0):
            cell = 0
            for i in range(players):
                ranks[i] = played[i, combination % sizes[i]]
                combination //= sizes[i]
                cell = cell * counts[s, i] + ranks[i]
            for component in range(len(weights)):
                chance = weights[component, s]
                for i in range(players):
                    chance *= probabilities[component, first_slots[s, i] + ranks[i]]
                chances[used] += chance
            owners[used] = s
            cells[used] = cell
            used += 1
    return owners[:used], cells[:used], chances[:used]
