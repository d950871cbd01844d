"""Optimistic Nash value iteration (Liu, Yu, Bai and Jin 2021), and its many-player form."""

from dataclasses import dataclass

import numpy as np

from markovgames.collection.online import Online, episode_timeline, require_settings
from markovgames.collection.tail import extended
from markovgames.execution.run import Run
from markovgames.learners.method import solution_of
from markovgames.learners.nash_vi import optimism
from markovgames.learners.nash_vi.optimism import Bonus, VisitCounts
from markovgames.matrix_games.correlated import ANY
from markovgames.matrix_games.deviations import Stage
from markovgames.matrix_games.precise import rescue_correlated
from markovgames.model import limits
from markovgames.model.game import Game
from markovgames.model.space import Space
from markovgames.policies.policy import Policy
from markovgames.policies.rules import Joint
from markovgames.results.solution import Solution
from markovgames.sampling.batch import Batch


@dataclass(frozen=True)
class NashVI:
    """Optimistic Nash value iteration (Liu, Yu, Bai and Jin 2021), a baseline that plays episodes.

    It keeps upper and lower values on an estimated model, and plays a coarse correlated equilibrium
    of the upper ones. It returns the policy whose bounds were closest together at the start. The
    game's states must be listed, or `learn` raises `UnsuitedError`.

    The first four settings multiply the terms of the exploration bonus after n visits, where R is
    the most that can still be earned. A zero-sum or one-player game uses the first three, and any
    other game the fourth. Their defaults come from coarse grid searches on small games, so the
    paper's guarantee does not hold.

    Args:
        variance: The factor on sqrt(Var / n), where Var is the variance of one call's result.
        burn_in: The factor on R / n.
        width: The factor on the next step's upper value minus its lower value, divided by H.
        general: The factor on R / sqrt(n).
        growth: Plan again once the number of episodes has grown by this share. With 0, it plans
            after every episode.

    Raises:
        GameError: If a setting is not a finite number from 0 up.

    Example:
        >>> game = mg.games.random(3, (2, 2), horizon=2)
        >>> solution = mg.learn(game, 2_000, method=mg.NashVI(), seed=0)
        >>> solution.method, solution.samples
        ('Nash-VI', 2000)
    """

    variance: float = 0.5
    burn_in: float = 0.15
    width: float = 0.1
    general: float = 0.1
    growth: float = 0.02

    def __post_init__(self) -> None:
        require_settings(self)

    @property
    def name(self) -> str:
        """The method's label in results, tables and plots."""
        return "Nash-VI"

    def fit(self, run: Run, samples: int) -> Solution:
        """Learn `run.game` with at most `samples` more calls.

        :meta private:
        """
        game = run.game
        space = run.space
        timeline = episode_timeline(game, samples, self.name)
        steps, repeating = timeline
        tail_calls = timeline.tail_calls(samples, steps)
        _require_room(space, steps, samples)
        [job] = run.map([_Episodes(self, run, samples - tail_calls, steps)])
        job.plan(game)
        rules = [Joint.from_dense(space, dense) for dense in job.arrays["best"]]
        policy = Policy(space, rules, horizon=game.horizon)
        policy = policy.independent() if game.has_minimax_value else policy
        values = job.in_game_units(game, job.best_values(space))
        if repeating is not None:
            visits = np.add.reduceat(job.counts.visits, space.cell_start[:-1], axis=1)
            policy, values = extended(run, policy, values, visits, repeating, tail_calls)
        return solution_of(run, policy, values, self.name, model=job.recorder(game).model())


def _bonus(method: NashVI, game: Game, steps: int) -> Bonus:
    if game.has_minimax_value:
        return Bonus(float(method.variance), float(method.burn_in), method.width / steps, 0.0)
    return Bonus(0.0, 0.0, 0.0, float(method.general))


def _require_room(space: Space, steps: int, samples: int) -> None:
    """Refuse a game whose arrays would not fit in memory. Each entry takes 8 bytes."""
    cells = space.cell_counts.sum()
    players = len(space.players)
    # Each step has `visits`, `heads`, two policies and two sums per player. One step has bounds.
    tables = steps * cells * (4 + 2 * players) + 2 * cells * players
    # A move has three columns, and their array doubles as it grows.
    moves = 6 * min(samples, steps * cells * len(space.states))
    tableau = 2 * (sum(space.shape) + 2) * space.cell_counts.max()
    remedy = "Use QFTRL, which does not list joint actions."
    limits.require_memory(8.0 * (tables + moves + tableau), "Nash-VI's model", remedy)


class _Episodes(Online):
    def __init__(self, method: NashVI, run: Run, samples: int, steps: int) -> None:
        super().__init__(run, samples, steps)
        self.bonus = _bonus(method, run.game, steps)
        self.growth = method.growth

    def blank(self, space: Space) -> dict[str, np.ndarray]:
        sizes = np.diff(space.cell_start)
        uniform = np.tile(np.repeat(1 / sizes, sizes), (self.steps, 1))
        return {
            **VisitCounts.blank(self.steps, int(sizes.sum()), len(space.players))._asdict(),
            "policy": uniform,
            "best": uniform.copy(),
            "least_width": np.array(np.inf),
            "plan_at": np.array(0),
        }

    @property
    def counts(self) -> VisitCounts:
        return VisitCounts(*(self.arrays[name] for name in VisitCounts._fields))

    def next_wave(self, game: Game, episodes: int) -> int:
        if episodes >= self.arrays["plan_at"]:
            self.plan(game)
            wave = max(1, int(min(self.growth * episodes, self.samples)))
            self.arrays["plan_at"] = np.array(episodes + wave)
        return int(self.arrays["plan_at"]) - episodes

    def choose(self, space: Space, batch: Batch, call: int) -> None:
        policy = self.arrays["policy"][batch.t]
        key = np.uint64(self.action_key)
        optimism.choose(policy, space.cell_start, batch, key, call)

    def observe(self, space: Space, batch: Batch) -> None:
        moves = self.arrays["moves"]
        if self.arrays["used"][0] + len(batch.states) > len(moves):
            more = np.zeros((len(moves) + len(batch.states), 3), np.int64)
            self.arrays["moves"] = np.concatenate([moves, more])
        optimism.record(self.counts, space.cell_start, batch)

    def plan(self, game: Game) -> None:
        """Work out the policy to play, and keep it if its bounds are the closest yet."""
        space = game.space
        counts = self.counts
        policy = self.arrays["policy"]
        bounds = np.zeros((self.steps + 1, len(space.states), len(space.players), 2))
        q = np.empty((2, len(space.players), policy.shape[1]))
        for t in reversed(range(self.steps)):
            ceilings = self.ceilings[t]
            optimism.bound(counts, t, bounds[t + 1], self.discounts, ceilings, self.bonus, q)
            for s in optimism.solve(q[0], ceilings, space.counts, space.cell_start, policy[t]):
                # Floats could not solve this state's stage.
                own = slice(*space.cell_start[s : s + 2])
                stage = Stage(q[0, :, own].ravel(), space.counts[s], own.stop - own.start, True)
                rescue_correlated(stage, ANY, policy[t, own])
            optimism.average(q, policy[t], space.cell_start, bounds[t])
        upper, lower = bounds[0, game.starts].T
        width = (upper - lower).max(axis=0) @ game.start_weights
        if width <= self.arrays["least_width"]:
            self.arrays.update(best=policy.copy(), least_width=np.array(width))

    def best_values(self, space: Space) -> np.ndarray:
        """(steps, S, m): what the best policy earns in the estimated model, with no bonus.

        A joint action that was never tried counts as halfway between the least and the most.
        """
        best = self.arrays["best"]
        no_bonus = Bonus(0.0, 0.0, 0.0, 0.0)
        bounds = np.zeros((self.steps + 1, *space.counts.shape, 2))
        q = np.empty((2, len(space.players), best.shape[1]))
        for t in reversed(range(self.steps)):
            later = bounds[t + 1]
            optimism.bound(self.counts, t, later, self.discounts, self.ceilings[t], no_bonus, q)
            optimism.average(q, best[t], space.cell_start, bounds[t])
        return bounds[:-1].mean(axis=3)
