"""A run of `QFTRL.paper()` with every call and every policy kept."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from markovgames.errors import GameError
from markovgames.execution.run import Run
from markovgames.learners.qftrl.block import Block
from markovgames.learners.qftrl.method import QFTRL
from markovgames.learners.qftrl.steps import Steps
from markovgames.model import limits
from markovgames.model.game import Game
from markovgames.model.space import offsets
from markovgames.policies.policy import Policy
from markovgames.policies.rules import Mixture
from markovgames.results.solution import Solution
from markovgames.sampling.batch import Batch
from markovgames.sampling.sampler import Sampler
from markovgames.theory.checks import horizon_of
from markovgames.theory.schedule import paper_alphas, weights_of


@dataclass(frozen=True, eq=False, repr=False)
class Recording:
    """All that a run of Q-FTRL played and saw. `record` makes one.

    In each round, the run makes one call for every state, player and action of that player. So the
    last axis of the arrays has all the players' actions in a row, and `columns` picks out one
    player's. Rewards and values are in the game's own units.

    Attributes:
        game: The game that was learnt.
        solution: What `learn` returns for the same seed. Its `step_values` are the estimate (20a).
        weights: `(K,)`: the weights (5) of the rounds.
        policies: `(H, K, S, ΣA)`: the action probabilities under which each round was sampled.
        rewards: `(H, K, S, ΣA)`: the reward that each call gave the player whose action it tried.
        successors: `(H, K, S, ΣA)`: the position of each call's next state, or -1 if play ended.
    """

    game: Game
    solution: Solution
    weights: np.ndarray
    policies: np.ndarray
    rewards: np.ndarray
    successors: np.ndarray

    def columns(self, player: Hashable) -> slice:
        """Find one player's actions in the last axis of the arrays.

        Args:
            player: The player's label.

        Returns:
            A slice, as in `run.policies[..., run.columns(player)]`.

        Raises:
            GameError: If there is no such player.
        """
        i = self.game.players.index(player)
        return slice(*offsets(np.array(self.game.space.shape))[i : i + 2])

    def backed_up(self, t: int, onward: np.ndarray) -> np.ndarray:
        """Add the value of the next state to the reward of each call at one step.

        Args:
            t: The step, counted from 0.
            onward: `(S, m)`: each player's value from each state at step `t + 1`.

        Returns:
            `(K, S, ΣA)` sums. A call that ended play has only its reward.
        """
        owners = np.repeat(np.arange(len(self.game.players)), self.game.space.shape)
        with_end = np.vstack([onward, np.zeros_like(onward[:1])])
        return self.rewards[t] + with_end[self.successors[t], owners]

    @cached_property
    def q(self) -> np.ndarray:
        """`(H, K, S, ΣA)`: the sampled payoffs (15), from which the rounds learnt.

        Each is a call's reward, plus the run's estimate of the value of the next state.
        """
        values = self.solution.step_values
        onward = [*values[1:], np.zeros_like(values[0])]
        return np.array([self.backed_up(t, later) for t, later in enumerate(onward)])

    @cached_property
    def mixture(self) -> Policy:
        """The output policy (41) with all K components. `solution` may have only its marginals."""
        weights = np.repeat(self.weights[:, None], len(self.game.states), axis=1)
        rules = [Mixture(weights, step.reshape(len(step), -1)) for step in self.policies]
        return replace(self.solution.policy, rules=rules)

    def __repr__(self) -> str:
        return f"<Recording of {len(self.weights):,} rounds: {self.game}>"


def record(game: Game, rounds: int, method: QFTRL | None = None, seed: int = 0) -> Recording:
    """Run the paper's Q-FTRL, and keep every call and every policy.

    It runs the same compiled code as `learn`, but stops after each round, and so is far slower. The
    recording takes 24 bytes per call, so use it on small games.

    Args:
        game: A game with a horizon, no discount and a known number of states, in which every action
            is legal in every state.
        rounds: K, the number of rounds at each step, at least 2.
        method: A `QFTRL.paper(...)` with constants of your choice. By default, `QFTRL.paper()`.
        seed: The seed, as for `learn`.

    Returns:
        The recording. Its `solution` is the one that `learn` gives for that seed.

    Raises:
        GameError: If the game or the method is of another kind, or if `rounds` is out of range.
        TooLargeError: If the recording would not fit in memory.
        SimulatorError: If the game's step function fails.

    Example:
        >>> run = mg.theory.record(mg.games.intrusion(horizon=3), rounds=10)
        >>> run.rewards.shape  # (H, K, S, ΣA)
        (3, 10, 2, 4)
    """
    method = QFTRL.paper() if method is None else method
    horizon = horizon_of(game)
    if not isinstance(method, QFTRL) or method.c_alpha is None or method.coupled:
        raise GameError(f"Only a `QFTRL.paper(...)` can be recorded, not {method!r}.")
    if not game.space.all_legal:
        raise GameError("A recording needs a game whose actions are all legal in every state.")
    rounds = limits.whole_number(rounds, "`rounds`", limits.MAX_SAMPLES, least=2)
    samples = rounds * horizon * game.space.slots
    limits.require_memory(40.0 * samples, f"Recording {samples:,} calls", "Use fewer rounds.")
    shape = (horizon, rounds, len(game.states), sum(game.space.shape))
    tape = np.zeros(shape), np.zeros(shape), np.zeros(shape, np.int64)
    with Run(game, seed=seed, workers=1) as run:
        steps = _RecordedSteps(method, run, samples)
        steps.tape = tape
        solution = replace(steps.learn(), samples=run.calls)
    return Recording(game, solution, weights_of(paper_alphas(rounds, method.c_alpha)), *tape)


class _RecordedSteps(Steps):
    tape: tuple[np.ndarray, ...]

    def blocks(self, *arguments: Any, **named: Any) -> list[Block]:
        return [_RecordedBlock(block, self.tape) for block in super().blocks(*arguments, **named)]


class _RecordedBlock(Block):
    """In the paper's algorithm a pass is one round, a lane one state and a group one slot."""

    def __init__(self, block: Block, tape: tuple[np.ndarray, ...]) -> None:
        vars(self).update(vars(block))
        self.tape = tape

    def advance(self, sampler: Sampler, first: int, last: int, batch: Batch | None = None) -> int:
        batch = self.new_batch(sampler)
        calls = 0
        policies, rewards, successors = (part[self.t] for part in self.tape)
        groups = np.arange(self.groups)
        for k in range(first, last):
            policies[k, self.states] = (self.arrays["policy"] if k else self._begin().policy).T
            calls += super().advance(sampler, k, k + 1, batch)
            rewards[k, self.states] = batch.rewards[groups, batch.only_player].T
            successors[k, self.states] = batch.successors.T
        return calls
