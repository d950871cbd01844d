"""Learn step by step from the last, and go back for states that are first met late."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from markovgames.errors import BudgetError
from markovgames.execution.run import Run
from markovgames.model import limits
from markovgames.model.game import END
from markovgames.model.policy import Policy
from markovgames.model.rules import Rule
from markovgames.model.space import Space
from markovgames.sampling.batch import Batch

RESERVE = 0.15
"""The share of the budget held back for states that are met late."""


class StepLearner(Protocol):
    fewest_rounds: int

    def round_costs(self, space: Space) -> np.ndarray:
        """(S,): the calls that one round takes in each state."""

    def blocks(
        self,
        t: int,
        states: np.ndarray,
        rounds: int,
        onward: np.ndarray,
        settled: np.ndarray | None,
    ) -> list[Any]:
        """Jobs that learn these states, given the next step's (S, m) values."""

    def values(self, block: Any) -> np.ndarray:
        """(n, m): the values of a finished block's states."""

    def rule(self, blocks: list[Any]) -> Rule:
        """One step's rule from its finished blocks."""


def alike(space: Space, states: np.ndarray) -> Iterator[np.ndarray]:
    """Split states into sets in which each player has the same number of legal actions."""
    if space.all_legal:
        yield states
        return
    counts = space.counts[states]
    order = np.lexsort(counts.T)
    changes = np.flatnonzero(np.diff(counts[order], axis=0).any(axis=1)) + 1
    yield from np.split(states[order], changes)


@dataclass
class Fence:
    """A source that notes moves to states with no value yet, and ends the play there for now."""

    source: Any
    settled: np.ndarray  # (S + 2,): by state, then for any new state, then for END
    arrays: dict[str, np.ndarray]

    def draw(self, batch: Batch) -> None:
        self.source.draw(batch)
        strayed = ~self.settled[np.minimum(batch.successors, len(self.settled) - 2)]
        if strayed.any():
            origins = np.broadcast_to(batch.states, strayed.shape)[strayed]
            codes = (origins << 32) + batch.successors[strayed]
            self.arrays["strays"] = np.union1d(self.arrays.get("strays", codes), codes)
            batch.successors[strayed] = END


def learn_all(
    run: Run, learner: StepLearner, rounds: list[list[tuple[np.ndarray, int]]]
) -> tuple[Policy, np.ndarray]:
    """Learn a game whose states are listed. `rounds[t]` has pairs of states and their rounds."""
    space, steps = run.space, len(rounds)
    limits.require_memory(8.0 * steps * space.counts.size, f"{steps:,} steps of values")
    values = np.zeros((steps + 1, *space.counts.shape))
    rules = []
    for t in reversed(range(steps)):
        blocks = run.map(
            [
                block
                for states, count in rounds[t]
                if len(states)
                for block in learner.blocks(t, states, count, values[t + 1], None)
            ]
        )
        for block in blocks:
            values[t, block.states] = learner.values(block)
        rules.append(learner.rule(blocks))
    return Policy(space, rules[::-1], horizon=run.game.horizon), values[:-1]


def learn_reached(
    run: Run, learner: StepLearner, layers: list[np.ndarray], stop: int
) -> tuple[Policy, np.ndarray, int]:
    """Learn the states in `layers` and any that they lead to, until the run has `stop` calls.

    A state whose calls met an unlearnt state is learnt again after it. Also returns how many pairs
    of step and state the budget could not cover.
    """
    steps = len(layers)
    pending = {t: states for t, states in enumerate(layers) if len(states)}
    blocks: list[list[Any]] = [[] for _ in layers]
    unlearnt: set[tuple[int, int]] = set()

    def cost(states: Any) -> int:
        costs = learner.round_costs(run.space)
        return sum(int(costs[layer].sum()) for layer in states)

    least = learner.fewest_rounds * cost(pending.values())
    if least > stop - run.calls:
        raise BudgetError(
            f"The budget is too small: the states found so far need {least:,} calls, on top of the "
            f"calls that find them. Try {4 * least:,}; more calls may find more states."
        )
    usual = int((1 - RESERVE) * (stop - run.calls)) // cost(pending.values())
    while pending:
        affordable = int((1 - RESERVE) * (stop - run.calls)) // cost(pending.values())
        rounds = max(learner.fewest_rounds, min(usual, affordable))
        states, known = pending.pop(t := max(pending)), len(run.space.states)
        onward, settled = _settled(run.space, learner, blocks[t + 1] if t + 1 < steps else [])
        fence = np.append(settled, [False, True]) if t + 1 < steps else np.array([False, True])
        finished = run.map(learner.blocks(t, states, rounds, onward, fence))
        blocks[t] += finished
        strays = [
            (b.arrays["strays"] >> 32, b.renumbered(b.arrays["strays"] & 0xFFFFFFFF, known))
            for b in finished
            if "strays" in b.arrays
        ]
        if strays and t + 1 < steps:
            again, late = (
                np.unique(np.concatenate(column)) for column in zip(*strays, strict=True)
            )
            if learner.fewest_rounds * cost([*pending.values(), again, late]) <= stop - run.calls:
                pending[t], pending[t + 1] = again, late
            else:
                unlearnt.update((t + 1, s) for s in late.tolist())
    values, known_pairs = map(
        np.array, zip(*(_settled(run.space, learner, own) for own in blocks), strict=True)
    )
    rules = [learner.rule(own) for own in blocks]
    policy = Policy(run.space, rules, known_pairs, partial=True, horizon=run.game.horizon)
    return policy, values, sum(not known_pairs[pair] for pair in unlearnt)


def _settled(
    space: Space, learner: StepLearner, blocks: list[Any]
) -> tuple[np.ndarray, np.ndarray]:
    """One step's values, and which states have one."""
    values, settled = np.zeros(space.counts.shape), np.zeros(len(space.states), bool)
    for block in blocks:
        values[block.states], settled[block.states] = learner.values(block), True
    return values, settled
