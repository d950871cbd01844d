"""Learn step by step, from the last."""

from typing import Any, Protocol

import numpy as np

from markovgames.execution.run import Run
from markovgames.model.space import Space
from markovgames.policies.policy import Policy
from markovgames.policies.rules import Rule


class StepLearner(Protocol):
    """What a backward pass needs of the method that it drives."""

    fewest_rounds: int

    def round_costs(self, space: Space) -> np.ndarray:
        """(S,): the calls that one round takes in each state."""

    def blocks(
        self, t: int, states: np.ndarray, rounds: int, onward: np.ndarray, state_filter: Any
    ) -> list[Any]:
        """Jobs that learn these states, given the next step's (S, m) values.

        `state_filter` is None, or a `reached.UnlearntStateFilter` to put around their sources.
        """

    def values(self, block: Any) -> np.ndarray:
        """(n, m): the values of a finished block's states."""

    def close_step(self, t: int, space: Space, blocks: list[Any]) -> Rule:
        """One step's rule from its finished blocks. The steps must come from last to first."""


def learn_all(
    run: Run, learner: StepLearner, rounds: list[list[tuple[np.ndarray, int]]]
) -> tuple[Policy, np.ndarray]:
    """Learn a game whose states are listed. `rounds[t]` has pairs of states and their rounds."""
    space = run.space
    steps = len(rounds)
    values = np.zeros((steps + 1, *space.counts.shape))
    rules = []
    for t in reversed(range(steps)):
        jobs = []
        for states, count in rounds[t]:
            if len(states):
                jobs += learner.blocks(t, states, count, values[t + 1], None)
        blocks = run.map(jobs)
        for block in blocks:
            values[t, block.states] = learner.values(block)
        rules.append(learner.close_step(t, space, blocks))
    return Policy(space, rules[::-1], horizon=run.game.horizon), values[:-1]
