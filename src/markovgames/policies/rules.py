"""One step of a policy, in its two stored forms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from markovgames._numba import kernel, kernel_noalloc
from markovgames.model.space import Space, offsets, runs


@dataclass(frozen=True, eq=False)
class Mixture:
    """A shared draw picks one of C components, in which the players then mix independently (41)."""

    weights: np.ndarray  # float64 (C, S)
    probabilities: np.ndarray  # float64 (C, slots)

    @classmethod
    def product(cls, shares: np.ndarray, states: int) -> "Mixture":
        """Independent play, with one probability a slot."""
        return cls(np.ones((1, states)), shares.reshape(1, -1))

    @classmethod
    def uniform(cls, space: Space) -> "Mixture":
        counts = space.counts.ravel()
        return cls.product(np.repeat(1 / counts, counts), len(space.states))

    @property
    def correlated(self) -> bool:
        return len(self.weights) > 1

    @property
    def nbytes(self) -> int:
        return self.weights.nbytes + self.probabilities.nbytes

    def joint(self, space: Space, state: int) -> np.ndarray:
        """The probability of each of the state's cells."""
        players = len(space.players)
        halves = []
        for group in (range(players // 2), range(players // 2, players)):
            half = np.ones((len(self.weights), 1))
            for player in group:
                own = self.probabilities[:, None, space.own_slots(state, player)]
                half = (half[:, :, None] * own).reshape(len(half), -1)
            halves.append(half)
        return ((halves[0].T * self.weights[:, state]) @ halves[1]).ravel()

    def marginal(self, space: Space, state: int, player: int) -> np.ndarray:
        """The probability of each of the player's legal actions."""
        return self.weights[:, state] @ self.probabilities[:, space.own_slots(state, player)]

    def marginals(self, space: Space) -> np.ndarray:
        """The probability of every slot."""
        if not self.correlated:
            return self.probabilities[0]
        per_state = space.counts.sum(axis=1)
        pairs = zip(self.weights, self.probabilities, strict=True)
        return sum((np.repeat(w, per_state) * shares for w, shares in pairs), np.zeros(space.slots))

    def draw(self, space: Space, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(n, m): the ranks of one joint action in each of `states`."""
        uniforms = rng.random((len(states), len(space.players) + 1))
        return _draw_mixture(
            self._cumulative, self.probabilities, space.layout.slot_start, states, uniforms
        )

    @cached_property
    def _cumulative(self) -> np.ndarray:
        return np.ascontiguousarray(self.weights.cumsum(axis=0).T)

    def overridden(self, space: Space, player: int, ranks: np.ndarray) -> "Mixture":
        """This rule with one player always playing `ranks[state]`."""
        shares = self.probabilities.copy()
        shares[:, space.slots_of(player)[0]] = 0
        shares[:, space.layout.slot_start[player : -1 : len(space.players)] + ranks] = 1
        return Mixture(self.weights, shares)

    def moved(self, old: Space, new: Space, origin: np.ndarray) -> "Mixture":
        """This rule on `new`, whose state s was `origin[s]`. Uniform where that is -1."""
        kept = np.flatnonzero(origin >= 0)
        players = len(new.players)
        sizes = new.counts[kept].sum(axis=1)
        weights = np.zeros((len(self.weights), len(origin)))
        weights[0] = 1
        weights[:, kept] = self.weights[:, origin[kept]]
        shares = np.repeat(Mixture.uniform(new).probabilities, len(weights), axis=0)
        source = runs(old.layout.slot_start[origin[kept] * players], sizes)
        shares[:, runs(new.layout.slot_start[kept * players], sizes)] = self.probabilities[
            :, source
        ]
        return Mixture(weights, shares)


@dataclass(frozen=True, eq=False)
class Joint:
    """A list of cells, each with its probability, for every state. A cell may repeat."""

    start: np.ndarray  # int64 (S + 1,)
    cells: np.ndarray  # int64, counted from 0 in each state
    probabilities: np.ndarray  # float64

    correlated = True

    @classmethod
    def from_dense(cls, space: Space, probabilities: np.ndarray) -> "Joint":
        """From one probability a cell."""
        cells = np.flatnonzero(probabilities)
        start = np.searchsorted(cells, space.cell_start)
        local = cells - np.repeat(space.cell_start[:-1], np.diff(start))
        return cls(start, local, probabilities[cells])

    @property
    def nbytes(self) -> int:
        return self.start.nbytes + self.cells.nbytes + self.probabilities.nbytes

    @property
    def states(self) -> np.ndarray:
        """The state of each listed cell."""
        return np.repeat(np.arange(len(self.start) - 1), np.diff(self.start))

    def joint(self, space: Space, state: int) -> np.ndarray:
        own = slice(*self.start[state : state + 2])
        return np.bincount(self.cells[own], self.probabilities[own], int(space.cell_counts[state]))

    def marginal(self, space: Space, state: int, player: int) -> np.ndarray:
        own = slice(*self.start[state : state + 2])
        ranks = space.ranks(np.full(own.stop - own.start, state), self.cells[own])
        return np.bincount(ranks[:, player], self.probabilities[own], space.counts[state, player])

    def marginals(self, space: Space) -> np.ndarray:
        states = self.states
        players = len(space.players)
        slots = space.layout.slot_start[:-1].reshape(-1, players)[states]
        slots += space.ranks(states, self.cells)
        return np.bincount(slots.ravel(), np.repeat(self.probabilities, players), space.slots)

    def draw(self, space: Space, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        entries = _draw_listed(self.start, self._cumulative, states, rng.random(len(states)))
        return space.ranks(states, self.cells[entries])

    @cached_property
    def _cumulative(self) -> np.ndarray:
        return _running_sums(self.start, self.probabilities)

    def overridden(self, space: Space, player: int, ranks: np.ndarray) -> "Joint":
        states = self.states
        stride = space.counts[:, player + 1 :].prod(axis=1)[states]
        change = ranks[states] - self.cells // stride % space.counts[states, player]
        return Joint(self.start, self.cells + change * stride, self.probabilities)

    def moved(self, old: Space, new: Space, origin: np.ndarray) -> "Joint":
        kept = origin >= 0
        sizes = np.where(kept, np.diff(self.start)[origin], new.cell_counts).astype(np.int64)
        cells = runs(np.zeros_like(sizes), sizes)
        probabilities = np.repeat(1 / sizes, sizes)
        source = runs(self.start[origin[kept]], sizes[kept])
        target = np.repeat(kept, sizes)
        cells[target] = self.cells[source]
        probabilities[target] = self.probabilities[source]
        return Joint(offsets(sizes), cells, probabilities)


Rule = Mixture | Joint


@kernel_noalloc
def _pick(cumulative: np.ndarray, uniform: float) -> int:
    """Invert a distribution function. An entry with no mass is never picked."""
    target = uniform * cumulative[-1]
    low = 0
    high = len(cumulative) - 1
    while low < high:
        middle = (low + high) // 2
        if cumulative[middle] > target:
            high = middle
        else:
            low = middle + 1
    return low


@kernel
def _running_sums(start: np.ndarray, entries: np.ndarray) -> np.ndarray:
    sums = entries.copy()
    for row in range(len(start) - 1):
        for k in range(start[row] + 1, start[row + 1]):
            sums[k] += sums[k - 1]
    return sums


@kernel
def _draw_listed(
    start: np.ndarray, cumulative: np.ndarray, states: np.ndarray, uniforms: np.ndarray
) -> np.ndarray:
    entries = np.empty(len(states), np.int64)
    for k, s in enumerate(states):
        entries[k] = start[s] + _pick(cumulative[start[s] : start[s + 1]], uniforms[k])
    return entries


@kernel
def _draw_mixture(
    cumulative: np.ndarray,
    shares: np.ndarray,
    slot_start: np.ndarray,
    states: np.ndarray,
    uniforms: np.ndarray,
) -> np.ndarray:
    players = uniforms.shape[1] - 1
    ranks = np.zeros((len(states), players), np.int64)
    for k, s in enumerate(states):
        component = _pick(cumulative[s], uniforms[k, players])
        for i in range(players):
            first = slot_start[s * players + i]
            left = uniforms[k, i]
            for slot in range(first, slot_start[s * players + i + 1]):
                if shares[component, slot] > 0:
                    ranks[k, i] = slot - first
                    left -= shares[component, slot]
                    if left < 0:
                        break
    return ranks
