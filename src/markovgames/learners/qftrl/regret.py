"""Estimate the gap of Q-FTRL's output from its own regret, with no further call.

In each state, the average payoff of an action less the state's value is what a player gains by
deviating there once. A best reply collects such gains along its path (the performance difference
lemma). The averages are noisy, so this adds noise of the same size to them, several times over,
and follows a few noted next states of each action to add the gains up.
"""

import numpy as np

from markovgames.learners.qftrl.block import Block
from markovgames.learners.qftrl.output import weight_up_to
from markovgames.model.game import END, Game
from markovgames.results.estimated_gap import EstimatedGap

K = dict(noise=1.0, margin=0.2, draws=16)


class RegretMeter:
    """Takes each step's finished blocks, from the last step to the first."""

    def __init__(self, game: Game, steps: int, key: int) -> None:
        self.game = game
        self.steps = steps
        self.draws = K["draws"]
        self.rng = np.random.default_rng(key)
        self.later: np.ndarray | None = None

    def add_step(self, t: int, states: int, blocks: list[Block]) -> None:
        game = self.game
        draws = self.draws
        shape = (states + 2, len(game.players), 2 * draws + 1)
        later = np.full(shape, np.nan) if self.later is None else self.later
        uniform_gains = [_uniform_gains(block) for block in blocks]
        if blocks:
            rates = np.concatenate(uniform_gains, axis=1).mean(axis=1)
            steps_left = game.duration.length_left(t + 1) * (t + 1 < self.steps)
            unlearnt = np.zeros(shape[1:])
            unlearnt[:, draws:] = (rates * steps_left)[:, None]
            later[np.isnan(later[:, 0, 0])] = unlearnt
            later[END] = 0
            later *= game.discounts[:, None]
        self.later = np.full(shape, np.nan)
        for block, own in zip(blocks, uniform_gains, strict=True):
            self.later[block.states] = self._backed_up(block, later, own).swapaxes(0, 1)

    def _backed_up(self, block: Block, later: np.ndarray, uniform_gains: np.ndarray) -> np.ndarray:
        """(m, n, 2 draws + 1)"""
        arrays = block.arrays
        schedule = block.schedule
        draws = self.draws
        first = schedule.first_slot[:-1]
        players = np.repeat(np.arange(len(first)), block.counts)
        scales = schedule.reward_scales[players, None]
        q = arrays["q_average"]
        if schedule.trial:
            skipped = weight_up_to(schedule.trial, block.updates, schedule.recency)
            q = (q - skipped * arrays["trial_q"]) / (1 - skipped)
        advantages = ((q - arrays["values"][players]) / scales)[..., None]
        marginals = arrays["marginals"]
        mixing = 1 - np.add.reduceat(marginals**2, first)
        variances = (
            arrays["variances"]
            / (2 if schedule.tuned else 1)
            / np.maximum(mixing, K.get("mix", 0.1))
        )
        errors = (
            np.sqrt(variances[players] * _squared_weights(block.updates, schedule.recency)) / scales
        )
        noise = K["noise"] * errors[..., None] * self.rng.standard_normal((*q.shape, draws))
        onward = sum(
            later[successors, players[:, None], :-1] for successors in arrays["successors"]
        )
        onward /= len(arrays["successors"])
        following = noise + onward[..., :draws]
        if self.game.has_minimax_value:
            following += advantages
        deviating = advantages + noise + onward[..., draws:]
        uniform_onward = later[arrays["uniform_successors"], players[:, None], -1].mean(axis=0)
        uniform = uniform_gains + np.add.reduceat(uniform_onward, first) / block.counts[:, None]
        return np.concatenate(
            [
                np.add.reduceat(marginals[..., None] * following, first),
                np.maximum.reduceat(deviating, first),
                uniform[..., None],
            ],
            axis=2,
        )

    def result(self) -> EstimatedGap:
        at_starts = self.later[self.game.starts]
        gains = at_starts[..., self.draws : -1] - at_starts[..., : self.draws]
        return EstimatedGap.of_draws(gains.max(axis=(0, 1)), at_starts[..., -1].max(), K["margin"])


def _squared_weights(updates: int, recency: float) -> float:
    """About the sum of the squared weights (5): the variance of an average, for 1 in each update."""
    return min(1.0, recency**2 / max(2 * recency - 1, 1) / (updates + recency / 2))


def _uniform_gains(block: Block) -> np.ndarray:
    """(m, n): what deviating once gains from uniform play, with the noise taken out."""
    schedule = block.schedule
    first = schedule.first_slot[:-1]
    counts = block.counts[:, None]
    q = block.arrays["uniform_q"]
    centred = q - np.repeat(np.add.reduceat(q, first) / counts, block.counts, axis=0)
    total = (np.add.reduceat(centred**2, first) / counts).sum(axis=1)
    noise = block.arrays["uniform_variances"].sum(axis=1) / 2
    noise *= _squared_weights(schedule.warm_up, schedule.recency)
    shrinkage = np.sqrt(np.maximum(1 - noise / np.maximum(total, 1e-300), 0))
    return np.maximum.reduceat(centred, first) * (shrinkage / schedule.reward_scales)[:, None]
