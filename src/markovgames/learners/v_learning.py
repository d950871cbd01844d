"""V-learning (Jin, Liu, Wang and Yu 2021), in the monotonic form whose output is Markov."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from markovgames._numba import inline, kernel_noalloc
from markovgames.collection.correction import corrected
from markovgames.collection.online import Online, episode_timeline, pick, require_settings
from markovgames.collection.tail import extended
from markovgames.errors import UnsuitedError
from markovgames.execution.run import Run
from markovgames.learners.method import solution_of
from markovgames.learners.qftrl.update import exp_of_negative, learning_rate
from markovgames.model import limits
from markovgames.model.game import Game
from markovgames.model.space import Space
from markovgames.policies.policy import Policy
from markovgames.policies.rules import Mixture
from markovgames.results.solution import Solution
from markovgames.sampling.batch import Batch
from markovgames.sampling.streams import random_bits, unit_interval


@dataclass(frozen=True)
class VLearning:
    """V-learning (Jin, Liu, Wang and Yu 2021), a baseline that plays episodes.

    Each player runs an adversarial bandit at every step and state. The game must be a two-player
    zero-sum one whose states are listed, or `learn` raises `UnsuitedError`.

    Below, n is the number of visits so far, and A the player's number of actions. The defaults of
    the first three settings come from coarse grid searches on small games, so the paper's guarantee
    does not hold.

    Args:
        bonus: The factor c in the exploration bonus c·sqrt(H·A / n). It includes the paper's
            factor H.
        rate: The factor on the paper's step size, η = sqrt(H·log A / (A·n)).
        exploration: The factor on η where it is added to an action's probability, before the loss
            is divided by that probability.
        batching: After k episodes, play `batching`·sqrt(k) more side by side. With 0, it plays one
            at a time.

    Raises:
        GameError: If a setting is not a finite number from 0 up.

    Example:
        >>> game = mg.games.random(3, (2, 2), horizon=2)
        >>> solution = mg.learn(game, 2_000, method=mg.VLearning(), seed=0)
        >>> solution.method, solution.samples
        ('V-learning', 2000)
    """

    bonus: float = 2.4
    rate: float = 2.0
    exploration: float = 0.1
    batching: float = 0.25

    def __post_init__(self) -> None:
        require_settings(self)

    @property
    def name(self) -> str:
        """The method's label in results, tables and plots."""
        return "V-learning"

    def fit(self, run: Run, samples: int) -> Solution:
        """Learn `run.game` with at most `samples` more calls.

        :meta private:
        """
        game = run.game
        space = run.space
        if not game.zero_sum:
            raise UnsuitedError(
                "V-learning has a Markov output only for two-player zero-sum games, and this game "
                f"is not one ({game}). Use NashVI or QFTRL."
            )
        timeline = episode_timeline(game, samples, self.name)
        steps, repeating = timeline
        # `_Tables` has four entries per slot and seven per state, at each step.
        size = 8.0 * steps * (4 * space.slots + 7 * len(space.states))
        limits.require_memory(size, "V-learning's tables", "Use a shorter horizon.")
        stop = run.calls + samples
        tail_calls = timeline.tail_calls(samples, steps)
        correction_calls = timeline.tail_calls(samples - tail_calls, steps)
        [job] = run.map([_Episodes(self, run, samples - tail_calls - correction_calls, steps)])
        rules = [Mixture.product(own, len(space.states)) for own in job.arrays["output"]]
        values = job.in_game_units(game, job.arrays["estimates"][:-1])
        policy = Policy(space, rules, horizon=game.horizon)
        if repeating is not None:
            visits = job.arrays["visits"]
            policy, values = extended(run, policy, values, visits, repeating, tail_calls)
            # An episode carries what it learns back by one step, so early values lag in a long one.
            values = corrected(run, policy, values, stop - run.calls, max(repeating, 1)).values
        return solution_of(run, policy, values, self.name, model=job.recorder(game).model())


class _Tables(NamedTuple):
    visits: np.ndarray  # (H, S)
    running: np.ndarray  # (H, S, 2): the paper's V-tilde
    upper: np.ndarray  # (H + 1, S, 2): V, which never rises
    estimates: np.ndarray  # (H + 1, S, 2): the same average with no bonus, to report
    losses: np.ndarray  # (H, slots): the average estimated loss of each action
    policy: np.ndarray  # (H, slots): what the bandits play next
    average: np.ndarray  # (H, slots): the weighted average of what they have played
    output: np.ndarray  # (H, slots): that average, when the other player's V last fell


class _Settings(NamedTuple):
    bonus: float
    rate: float
    exploration: float
    discount: float


class _Episodes(Online):
    def __init__(self, method: VLearning, run: Run, samples: int, steps: int) -> None:
        super().__init__(run, samples, steps)
        constants = method.bonus, method.rate, method.exploration, self.discounts[0]
        self.settings = _Settings(*map(float, constants))
        self.batching = method.batching
        self.probabilities: np.ndarray = np.zeros((2, 0))  # Of the actions, when they were drawn.

    def blank(self, space: Space) -> dict[str, np.ndarray]:
        upper = np.repeat(self.ceilings[:, None], len(space.states), axis=1)
        uniform = np.repeat(Mixture.uniform(space).probabilities, self.steps, axis=0)
        visits = np.zeros((self.steps, len(space.states)), np.int64)
        tables = _Tables(
            visits=visits,
            running=upper[:-1].copy(),
            upper=upper,
            estimates=upper / 2,
            losses=np.zeros_like(uniform),
            policy=uniform,
            average=uniform.copy(),
            output=uniform.copy(),
        )
        return tables._asdict()

    def next_wave(self, game: Game, episodes: int) -> int:
        # Step sizes fall as 1/sqrt(k), so a policy moves equally far within every wave.
        return int(self.batching * math.sqrt(episodes))

    def choose(self, space: Space, batch: Batch, call: int) -> None:
        policy = self.arrays["policy"][batch.t]
        key = np.uint64(self.action_key)
        self.probabilities = np.empty(batch.ranks.shape[1:])
        _choose(policy, space.layout.slot_start, batch, key, call, self.probabilities)

    def observe(self, space: Space, batch: Batch) -> None:
        tables = _Tables(*(self.arrays[name] for name in _Tables._fields))
        ceiling = self.ceilings[batch.t, 0]
        _observe(tables, self.settings, space.layout.slot_start, batch, self.probabilities, ceiling)


@kernel_noalloc
def _choose(
    policy: np.ndarray,
    slot_start: np.ndarray,
    batch: Batch,
    key: np.uint64,
    call: int,
    probabilities: np.ndarray,
) -> None:
    for lane in range(len(batch.states)):
        for i in range(2):
            at = 2 * batch.states[lane] + i
            own = policy[slot_start[at] : slot_start[at + 1]]
            rank = pick(own, unit_interval(random_bits(key, call + lane, i, False)))
            batch.ranks[0, i, lane] = rank
            probabilities[i, lane] = own[rank]


@kernel_noalloc
def _observe(
    tables: _Tables,
    settings: _Settings,
    slot_start: np.ndarray,
    batch: Batch,
    probabilities: np.ndarray,
    ceiling: float,
) -> None:
    """Update both players' values and bandits by each call of the batch."""
    t = batch.t
    steps = len(tables.visits)
    for lane in range(len(batch.states)):
        s = batch.states[lane]
        successor = batch.successors[0, lane]
        tables.visits[t, s] += 1
        visits = tables.visits[t, s]
        alpha = learning_rate(visits, steps + 1.0)
        for slot in range(slot_start[2 * s], slot_start[2 * s + 2]):
            tables.average[t, slot] += alpha * (tables.policy[t, slot] - tables.average[t, slot])
        for i in range(2):
            first = slot_start[2 * s + i]
            last = slot_start[2 * s + i + 1]
            actions = last - first
            earned = expected = batch.rewards[0, i, lane]
            if successor >= 0:
                earned += settings.discount * tables.upper[t + 1, successor, i]
                expected += settings.discount * tables.estimates[t + 1, successor, i]
            tables.estimates[t, s, i] += alpha * (expected - tables.estimates[t, s, i])
            bonus = settings.bonus * np.sqrt(steps * actions / visits)
            tables.running[t, s, i] += alpha * (earned + bonus - tables.running[t, s, i])
            if tables.running[t, s, i] < tables.upper[t, s, i]:
                # The other player's average so far is what holds this one to its new bound.
                tables.upper[t, s, i] = tables.running[t, s, i]
                for slot in range(slot_start[2 * s + 1 - i], slot_start[2 * s + 2 - i]):
                    tables.output[t, slot] = tables.average[t, slot]
            eta = np.sqrt(steps * np.log(actions) / (actions * visits))
            loss = (1 - earned / ceiling) / (probabilities[i, lane] + settings.exploration * eta)
            losses = tables.losses[t, first:last]
            policy = tables.policy[t, first:last]
            played = batch.ranks[0, i, lane]
            _follow_leader(losses, policy, played, loss, alpha, settings.rate * eta)


@inline
def _follow_leader(
    losses: np.ndarray, policy: np.ndarray, played: int, loss: float, alpha: float, eta: float
) -> None:
    """Weighted FTRL with entropy, on the loss of one action."""
    least = np.inf
    total = 0.0
    for a in range(len(losses)):
        losses[a] += alpha * (loss * (a == played) - losses[a])
        least = min(least, losses[a])
    for a in range(len(losses)):
        policy[a] = exp_of_negative(eta / alpha * (least - losses[a]))
        total += policy[a]
    for a in range(len(losses)):
        policy[a] /= total
