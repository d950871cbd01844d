"""Estimate a policy's gap from the samples behind an estimated game.

The estimate differs from the true game about as much as half of its samples differ from all of
them. So the policy's gap in the true game is like its gap in a *variant* of the estimate, which
takes one half or the other, at random, for every cell. Each variant is evaluated exactly.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.estimation.unseen import Filled
from markovgames.evaluation.values import values_and_replies
from markovgames.execution.run import Run
from markovgames.model.model import Model
from markovgames.planning.noise import payoffs_of
from markovgames.policies.rules import Mixture, Rule
from markovgames.results.estimated_gap import UNKNOWN_GAP, EstimatedGap
from markovgames.results.solution import Solution

K = dict(damp=0.8, margin=0.2, borrow=1.0, decay=0.5, bonus=1.0, draws=20)
TAIL = 0.02


def with_estimated_gap(run: Run, solution: Solution, confidence: float) -> Solution:
    """A learnt solution with the estimate of its gap, from its model unless it has its own."""
    gap = solution.estimated_gap
    if gap is None and solution.model is not None:
        gap = estimate_gap(
            solution.model, solution.policy.on(solution.model.space).rules, run.threads
        )
    return replace(
        solution, estimated_gap=replace(gap or UNKNOWN_GAP, confidence=float(confidence))
    )


def estimate_gap(
    game: EstimatedGame, rules: Sequence[Rule], workers: int | None, informed: bool = False
) -> EstimatedGap:
    """The gap of these rules, which are in the game's numbering. If `informed`, their CE gap."""
    judge = _Judge(game, workers, informed)
    uniform = [Mixture.uniform(game.space)]
    central, uniform_gains = _with_unseen_gains(game, judge, uniform)
    values, gains = judge.values_and_gains(central, rules)
    variants = _Variants(game, central, values)
    rng = np.random.default_rng(game.samples)
    gaps = [judge.values_and_gains(variants.draw(rng), rules)[1].max() for _ in range(K["draws"])]
    K["central"] = gains.max()
    K["gaps"] = gaps
    return EstimatedGap.of_draws(np.array(gaps), uniform_gains.max(), K["margin"])


class _Judge:
    def __init__(self, game: EstimatedGame, workers: int | None, informed: bool) -> None:
        self.game = game
        self.workers = workers
        self.informed = informed

    def values_and_gains(
        self, rows: Filled, rules: Sequence[Rule]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (steps, S, m) values, and the (starts, m) gains."""
        game = self.game
        model = Model(game.space, game.tables_of(rows), game.duration, game.has_minimax_value)
        both, _ = values_and_replies(model, rules, informed=self.informed, workers=self.workers)
        values, best_values = np.split(both, 2, axis=2)
        return values, (best_values[0] - values[0])[game.starts]


def _with_unseen_gains(game, judge, uniform):
    rows = game.filled
    gains = judge.values_and_gains(rows, uniform)[1]
    counts = game.counts
    if counts.visited[game.reached].all():
        return rows, gains
    space = game.space
    states, ranks = space.moves_of(np.arange(counts.cells))
    choices = space.counts[states]
    is_best = ranks == states[:, None] % choices
    pattern = (choices * is_best - 1) / np.maximum(choices - 1, 1)
    pattern = ~counts.by_cell(counts.visited)[..., None] * pattern
    ones = rows._replace(
        rewards=np.ones_like(rows.rewards) * counts.by_cell(counts.visited)[..., None]
    )
    inside = judge.values_and_gains(ones, uniform)[0][0, game.starts]
    rates = gains.mean(axis=0) / np.maximum(inside.mean(axis=0), 1)
    K["inside"] = inside.mean()
    rows = rows._replace(rewards=rows.rewards + K["bonus"] * rates * pattern)
    return rows, judge.values_and_gains(rows, uniform)[1]


class _Variants:
    def __init__(self, game: EstimatedGame, central: Filled, values: np.ndarray) -> None:
        counts = game.counts
        self.central = central
        calls = counts.calls
        late = counts.late
        has_halves = late.calls > 0
        self.late_share = late.calls / np.maximum(calls, 1)
        self.lengths = np.diff(central.row_start)
        self.reward_changes = (late.means - counts.means) * has_halves[..., None]
        row_start, _, times = counts.transitions
        own = np.diff(row_start)
        changes = late.times / np.repeat(np.maximum(late.calls, 1), own) - times / np.repeat(
            calls, own
        )
        self.probability_changes = np.zeros(len(central.probabilities))
        self.probability_changes[np.repeat(calls > 0, self.lengths)] = changes * np.repeat(
            has_halves, own
        )
        self.errors = np.zeros(counts.means.shape)
        for layer in range(counts.layers):
            onward = (
                values[min(layer + 1, len(values) - 1)]
                * game.discounts
                * (not game.duration.is_last(layer))
            )
            payoffs = payoffs_of(counts, layer, game.table(layer), onward)
            n = calls[layer, :, None]
            noise = (
                payoffs.typical_variances / np.maximum(n, 1) * K["decay"] ** np.maximum(n - 1, 0)
            )
            noise = 1 / (1 / (noise + 1e-300) + K.get("eb", 0) / (payoffs.surprises + 1e-300))
            variance = np.where(
                n > 0, noise, payoffs.surprises * counts.by_cell(counts.visited)[layer, :, None]
            )
            self.errors[layer] = K["borrow"] * np.sqrt(variance) / counts.reward_scales

    def draw(self, rng: np.random.Generator) -> Filled:
        share = self.late_share
        factors = K["damp"] * np.where(rng.random(share.shape) < share, 1, -share / (1 - share))
        rewards = self.central.rewards + factors[..., None] * self.reward_changes
        rewards += self.errors * rng.standard_normal(self.errors.shape)
        changes = np.repeat(factors, self.lengths) * self.probability_changes
        return self.central._replace(
            rewards=rewards, probabilities=np.maximum(self.central.probabilities + changes, 0)
        )
