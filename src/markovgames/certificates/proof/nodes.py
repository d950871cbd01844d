"""Which steps and states a proof has opened, and how it shares its risk among them."""

import math

import numpy as np

from markovgames._numba import kernel
from markovgames.certificates.proof.graph import Graph
from markovgames.certificates.proof.payoffs import CLOSED, Step
from markovgames.certificates.proof.subject import Subject
from markovgames.model import limits
from markovgames.model.simulator import Simulator
from markovgames.model.space import offsets

BYTES_PER_PLACE = 16
"""A round figure for each step, state and player: its node, its stake and the best reply."""


class Nodes:
    """A graph that grows, with an index of its nodes.

    Attributes:
        steps: How many steps can have nodes. The later ones count as the most that they could be.
        repeats: Whether the last of them stands for all later steps instead.
        places: (steps + 1, S) the node of each step and state, or `CLOSED`.
        odds: (nodes,) minus the logarithm of the probability that one of a node's bounds fails.
        tops, ranges, lengths: (steps + 1, 2m) the most that play can earn from each step on, the
            range of what it can earn, and its discounted length.
    """

    def __init__(self, subject: Subject, delta: float) -> None:
        self.subject = subject
        self._game = game = subject.game
        self._promises = subject.promises
        self._delta = delta
        rules = len(subject.policy.rules)
        settles = subject.growing.settles and rules <= subject.steps
        self.repeats = game.duration.is_endless and game.stationary and settles
        self.steps = rules if self.repeats else subject.steps
        self.graph = Graph.empty()
        self.places = np.zeros((self.steps + 1, 0), np.int32)
        self.odds = np.zeros(0)
        self.tops = subject.promises.tops(np.arange(self.steps + 1))
        self.ranges = self.tops + np.roll(self.tops, len(game.players), axis=1)
        self.lengths = np.tile(game.duration.length_left(np.arange(self.steps + 1)), 2)
        self._index()
        self.make_room()

    def make_room(self) -> None:
        """Give a place to each state that the run has found."""
        states = len(self.subject.run.space.states)
        if more := states - self.places.shape[1]:
            size = BYTES_PER_PLACE * len(self._game.players) * len(self.places) * states
            limits.require_memory(size, "The proof", "Give it a shorter horizon.")
            self.places = np.pad(self.places, ((0, 0), (0, more)), constant_values=CLOSED)

    def add(self, graph: Graph, arms: int) -> None:
        """Open the nodes of `graph`, whose arms come after so many others."""
        before = len(self.odds)
        count = len(graph.steps)
        self.places[graph.steps, graph.states] = before + np.arange(count)
        if self.repeats:
            self.places[-1] = self.places[-2]
        self.graph = self.graph.joined(graph, arms)
        self._index()
        # These shares add up to 1 over all the nodes that there can be. Early nodes get the most.
        game = self._game
        found = game.max_states if isinstance(game, Simulator) and game.discovers_states else 0
        most = self.steps * max(found, len(game.states))
        share = math.log1p(count / (before + 1)) / math.log1p(most)
        risk = self._delta * share / count / self.tops.shape[1]
        self.odds = np.append(self.odds, np.full(count, -math.log(risk)))

    def of_step(self, t: int) -> np.ndarray:
        """The nodes of one step, in the order in which they were opened."""
        t = min(t, self.steps - 1) if self.repeats else t
        return self._order[self._step_start[t] : self._step_start[t + 1]]

    def at_starts(self, values: np.ndarray, if_closed: np.ndarray | float) -> np.ndarray:
        """(2m, starts), from (2m, nodes) values and what a closed node is worth in each column."""
        closed = np.broadcast_to(if_closed, len(values))
        return np.column_stack([values, closed])[:, self.places[0, self._game.starts]]

    def step(self, t: int, values: np.ndarray) -> Step:
        """What step `t` needs to know of the next, under (2m, nodes) `values`."""
        return Step(
            self.places[t + 1],
            self._promises.discounts,
            self.tops[t + 1],
            self.lengths[t + 1],
            self.tops[t],
            np.minimum(self.payoff_tops(t, values), self.tops[t]),
            not self._game.discovers_states and (self.repeats or t + 1 < self.steps),
        )

    def payoff_tops(self, t: int, values: np.ndarray) -> np.ndarray:
        """(2m,): the best reward at step `t`, and then the best of all that could follow it."""
        later = self.of_step(t + 1)
        best = _largest(values, later)
        if self._game.discovers_states or len(later) < self.places.shape[1]:
            best = np.maximum(best, self.tops[t + 1])
        return self._promises.reward_tops + self._promises.discounts * best

    def _index(self) -> None:
        self._order = np.argsort(self.graph.steps, kind="stable")
        self._step_start = offsets(np.bincount(self.graph.steps, minlength=self.steps + 1))


@kernel
def _largest(values: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Each column's largest value in these nodes, or 0, which a play earns once it has ended."""
    largest = np.zeros(len(values))
    for column in range(len(values)):
        for node in nodes:
            largest[column] = max(largest[column], values[column, node])
    return largest
