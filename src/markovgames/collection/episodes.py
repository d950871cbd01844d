"""Play many episodes side by side, one step at a time."""

from collections.abc import Callable, Iterator

import numpy as np

from markovgames.collection.tally import CALLS_PER_UNIT, WANTED_BLOCKS
from markovgames.execution.job import Job
from markovgames.execution.run import Run
from markovgames.sampling.batch import INDEPENDENT, new_batch
from markovgames.sampling.returns import Moves, require_promised_returns
from markovgames.sampling.sampler import Sampler
from markovgames.sampling.streams import keys_for

FEWEST_JOB_CALLS = 256
"""A step is not cut into smaller jobs than this, since each has a fixed cost. A judgement."""
FEWEST_PLAIN_CALLS = 16
"""Unless the step is plain Python, which may be so slow that even these are worth sharing out."""


class EpisodeCalls(Job):
    """One call for each of some episodes, all at step `t`."""

    def __init__(self, t: int, states: np.ndarray, ranks: np.ndarray, keys: np.ndarray) -> None:
        super().__init__(1, len(states))
        self.t = t
        self.states = states
        self.ranks = ranks
        self.keys = keys

    def advance(self, sampler: Sampler, first: int, last: int) -> int:
        batch = new_batch(sampler.space, self.t, self.states, self.keys, 1, INDEPENDENT)
        batch.ranks[0] = self.ranks.T
        sampler.draw(batch, self.found)
        self.arrays = {"successors": batch.successors[0], "rewards": batch.rewards[0].T}
        return len(self.states)


def move(
    run: Run, t: int, states: np.ndarray, ranks: np.ndarray, keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Make one call from each state. Returns the rewards (n, m) and the successors (n,)."""
    size = max(FEWEST_JOB_CALLS, CALLS_PER_UNIT[run.sampler.kind])
    if run.sampler.kind == "plain":
        size = min(size, max(len(states) // WANTED_BLOCKS, FEWEST_PLAIN_CALLS))
    known = len(run.space.states)
    parts = (slice(first, first + size) for first in range(0, len(states), size))
    jobs = run.map([EpisodeCalls(t, states[part], ranks[part], keys[part]) for part in parts])
    rewards = np.concatenate([job.arrays["rewards"] for job in jobs])
    successors = np.concatenate([job.renumbered(job.arrays["successors"], known) for job in jobs])
    return rewards, successors


def play(
    run: Run,
    starts: np.ndarray,
    steps: int,
    choose: Callable[[int, np.ndarray], np.ndarray],
    key: int,
) -> Iterator[Moves]:
    """Play one episode from each of the `starts`, and yield the moves step by step.

    `choose(t, states)` gives the ranks.
    """
    episodes = np.arange(len(starts))
    states = starts
    to_check = []
    for t in range(steps):
        if not len(states):
            break
        ranks = choose(t, states)
        rewards, successors = move(run, t, states, ranks, keys_for(key, episodes * steps + t))
        moves = Moves(t, episodes, states, ranks, rewards, successors)
        if run.game.return_range is not None:
            to_check.append(moves)
        yield moves
        going = successors >= 0
        episodes = episodes[going]
        states = successors[going]
    require_promised_returns(run.game, run.space, to_check)
