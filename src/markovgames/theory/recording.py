"""A run of `QFTRL.paper()` with every call and every policy kept."""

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
    """Arrays are (H, K, S, sum_i A_i), in the game's units. `columns` picks out a player.

    Attributes:
        solution: What `learn` returns for the same seed. `step_values` is the estimate (20a).
        weights: (K,) the weights (5) of the rounds.
        policies: The policy that each round sampled under.
        rewards, successors: What each call returned. A successor of -1 ends the play.
    """

    game: Game
    solution: Solution
    weights: np.ndarray
    policies: np.ndarray
    rewards: np.ndarray
    successors: np.ndarray

    def columns(self, player: Any) -> slice:
        """One player's part of the last axis."""
        i = self.game.players.index(player)
        return slice(*offsets(np.array(self.game.space.shape))[i : i + 2])

    def backed_up(self, t: int, onward: np.ndarray) -> np.ndarray:
        """(K, S, sum_i A_i): each call's reward plus the (S, m) `onward` value of its successor."""
        owners = np.repeat(np.arange(len(self.game.players)), self.game.space.shape)
        with_end = np.vstack([onward, np.zeros_like(onward[:1])])
        return self.rewards[t] + with_end[self.successors[t], owners]

    @cached_property
    def q(self) -> np.ndarray:
        """The gains (15) that the rounds learnt from."""
        values = self.solution.step_values
        onward = [*values[1:], np.zeros_like(values[0])]
        return np.array([self.backed_up(t, later) for t, later in enumerate(onward)])

    @cached_property
    def mixture(self) -> Policy:
        """The output (41) with all K components, even where `solution` has only its marginals."""
        weights = np.repeat(self.weights[:, None], len(self.game.states), axis=1)
        rules = [Mixture(weights, step.reshape(len(step), -1)) for step in self.policies]
        return replace(self.solution.policy, rules=rules)

    def __repr__(self) -> str:
        return f"<Recording of {len(self.weights):,} rounds: {self.game}>"


def record(game: Game, rounds: int, method: QFTRL | None = None, seed: int = 0) -> Recording:
    """Run `QFTRL.paper()`, or `method`, for K `rounds` at each step, and keep all that it saw.

    The kernel is the one that `learn` runs, stopped after each round, and so far slower.
    """
    method, horizon = QFTRL.paper() if method is None else method, horizon_of(game)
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
        batch, calls = self.new_batch(sampler), 0
        policies, rewards, successors = (part[self.t] for part in self.tape)
        groups = np.arange(self.groups)
        for k in range(first, last):
            policies[k, self.states] = (self.arrays["policy"] if k else self._begin().policy).T
            calls += super().advance(sampler, k, k + 1, batch)
            rewards[k, self.states] = batch.rewards[groups, batch.only_player].T
            successors[k, self.states] = batch.successors.T
        return calls
