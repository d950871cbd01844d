"""The job of a learner that plays whole episodes from the start, a wave of them side by side."""

import math
from numbers import Real

import numpy as np

from markovgames._numba import inline
from markovgames.collection.budgets import require_budget, steps_to_learn
from markovgames.collection.tail import Timeline
from markovgames.errors import GameError, UnsuitedError
from markovgames.estimation.recorder import Recorder
from markovgames.execution.job import Job
from markovgames.execution.run import Run
from markovgames.model.duration import return_bounds
from markovgames.model.game import END, Game
from markovgames.model.space import Space
from markovgames.sampling.batch import INDEPENDENT, Batch, new_batch
from markovgames.sampling.sampler import Sampler
from markovgames.sampling.streams import keys_for

MOST_EPISODES = 4096
"""The most episodes in one wave. A judgement."""
UNIT_CALLS = 1024
"""The calls between two points at which the job can pause. A judgement."""
PLAIN_UNIT_CALLS = 128
"""The same for a plain step function, which is slower."""


def require_settings(method: object) -> None:
    """Raise `GameError` unless each of the method's settings is a finite number from 0 up."""
    for name, value in vars(method).items():
        if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise GameError(
                f"`{name}` of {type(method).__name__} must be a number from 0 up, not {value!r}."
            )


def episode_timeline(game: Game, samples: int, name: str) -> Timeline:
    """The steps of an episode, once it is clear that the method can play one."""
    if game.discovers_states:
        raise UnsuitedError(
            f"{name} keeps a table of all states, and this game's are found in play. "
            "Give the simulator its `states`, or use the default method."
        )
    if horizon := game.duration.horizon:
        require_budget(samples, horizon, f"one episode of {name}")
        return Timeline(horizon)
    shortest = Timeline.of(game, steps_to_learn(game, 1, 1))
    require_budget(samples, shortest.steps, f"one episode of {name}")
    timeline = Timeline.of(game, steps_to_learn(game, samples, game.space.slots))
    return timeline if timeline.steps <= samples else shortest


@inline
def pick(probabilities: np.ndarray, uniform: float) -> int:
    """Invert a distribution. An entry with no mass is never picked."""
    picked = 0
    for k in range(len(probabilities)):
        if probabilities[k] > 0:
            picked = k
            uniform = uniform - probabilities[k]
            if uniform < 0:
                break
    return picked


class Online(Job):
    """Plays waves of episodes, while a subclass chooses the actions and learns from the results.

    A unit of work is a fixed number of calls. The subclass sees rewards in [0, 1], and the end of
    a play has the value 0.

    Attributes:
        ceilings: (steps + 1, m) the most that is still to be earned from each step, on that scale.
    """

    def __init__(self, run: Run, samples: int, steps: int) -> None:
        size = PLAIN_UNIT_CALLS if run.sampler.kind == "plain" else UNIT_CALLS
        super().__init__(-(-samples // size), size)
        self.samples = samples
        self.steps = steps
        self.discounts = run.game.discounts
        self.records = self.recorder(run.game).has_room
        self.ceilings = np.array(
            [run.game.duration.discounted_length(n) for n in range(steps, -1, -1)], float
        )
        self.start_key = run.key("online", "start", run.calls)
        self.action_key = run.key("online", "action", run.calls)
        self.call_key = run.key("online", "call", run.calls)

    def recorder(self, game: Game) -> Recorder:
        """Counts this job's moves."""
        return Recorder(game, self.steps, self.arrays)

    def blank(self, space: Space) -> dict[str, np.ndarray]:
        """The learner's arrays before it has seen anything."""
        raise NotImplementedError

    def next_wave(self, game: Game, episodes: int) -> int:
        """How many episodes to play side by side, after so many."""
        raise NotImplementedError

    def choose(self, space: Space, batch: Batch, call: int) -> None:
        """Fill `batch.ranks`. Lane k is call number `call + k`, which keys its draws."""
        raise NotImplementedError

    def observe(self, space: Space, batch: Batch) -> None:
        """Learn from the batch's rewards and successors."""
        raise NotImplementedError

    def advance(self, sampler: Sampler, first: int, last: int) -> int:
        if first == 0:
            nobody = np.zeros(0, np.int64)
            self.arrays = {"clock": np.zeros(2, np.int64), "waiting": nobody, "moved": nobody}
            self._reset(sampler.space, sampler.game.reward_range)
        calls = self.calls
        for unit in range(first, last):
            stop = (unit + 1) * self.calls_per_unit
            while calls < stop and self._line_up(sampler.game, self.samples - calls):
                calls += self._move(sampler, calls, stop - calls)
        return calls - self.calls

    def _reset(self, space: Space, bounds: np.ndarray) -> None:
        self.arrays |= {**self.blank(space), "bounds": bounds}

    def _line_up(self, game: Game, calls_left: int) -> bool:
        """Have episodes waiting to move. False once the budget holds no more whole ones."""
        arrays = self.arrays
        t, episodes = arrays["clock"].tolist()
        if len(arrays["waiting"]):
            return True
        if len(arrays["moved"]) and t + 1 < self.steps:
            waiting = arrays["moved"]
            t = t + 1
        elif calls_left >= self.steps:
            size = min(max(1, self.next_wave(game, episodes)), calls_left // self.steps)
            numbers = episodes + np.arange(min(size, MOST_EPISODES))
            uniforms = keys_for(self.start_key, numbers) * 2.0**-64
            waiting = game.starts[np.searchsorted(game.start_weights[:-1].cumsum(), uniforms)]
            t = 0
            episodes = episodes + len(numbers)
        else:
            return False
        arrays.update(waiting=waiting, moved=waiting[:0], clock=np.array([t, episodes]))
        return True

    def _move(self, sampler: Sampler, call: int, most: int) -> int:
        """Move up to `most` of the waiting episodes, and return the number of calls."""
        arrays = self.arrays
        space = sampler.space
        states = arrays["waiting"][:most]
        arrays["waiting"] = arrays["waiting"][most:]
        keys = keys_for(self.call_key, call + np.arange(len(states)))
        batch = new_batch(space, arrays["clock"][0], states, keys, 1, INDEPENDENT)
        self.choose(space, batch, call)
        sampler.draw(batch, self.found)
        if self.records:
            cells = space.cells_of(states, batch.ranks[0].T)
            self.recorder(sampler.game).add(batch.t, cells, batch.rewards[0].T, batch.successors[0])
        ended = batch.successors[0] == END
        arrays["moved"] = np.concatenate([arrays["moved"], batch.successors[0, ~ended]])
        if batch.t + 1 < self.steps and ended.any():
            # The scale must now hold 0, which an ended play earns. Widening it at the outset would
            # waste most of it in a game that never ends early, and whose rewards are far from 0.
            bounds = sampler.game.reward_bounds()
            if not np.array_equal(bounds, arrays["bounds"]):
                self._reset(space, bounds)
                return len(states)
            # An ended play keeps earning 0, which is not 0 on the learner's scale. Pay that now.
            rest = bounds[:, 0] * self.discounts * self.ceilings[batch.t + 1]
            batch.rewards[0] -= rest[:, None] * ended
        low, span = self._scale()
        batch.rewards[0] = (batch.rewards[0] - low[:, None]) / span[:, None]
        self.observe(space, batch)
        return len(states)

    def _scale(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = self.arrays["bounds"].T
        return low, np.where(high > low, high - low, 1)

    def in_game_units(self, game: Game, values: np.ndarray) -> np.ndarray:
        """(steps, S, m) values, from the learner's scale, within what the rewards allow."""
        low, span = self._scale()
        lengths = self.ceilings[:-1, None]
        saw_an_end = not np.array_equal(self.arrays["bounds"], game.reward_range)
        bounds = return_bounds(game.reward_range, lengths, saw_an_end)
        return (values * span + low * lengths).clip(*bounds)
