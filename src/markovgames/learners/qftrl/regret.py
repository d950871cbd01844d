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
from markovgames.sampling.batch import INDEPENDENT, STRATIFIED

# These numbers were set on congestion games, on random games and on the tuning half of
# benchmarks/models, by comparing with exact gaps.

DRAWS = 2
"""How many times noise is added. The draws differ little, since a gap sums many states' errors."""
NOISE = {INDEPENDENT: 0.6, STRATIFIED: 0.25}
"""The noise that is added, in standard errors, for each kind of sampling. The regret holds some
noise already, and stratified updates make up for each other's errors."""
MARGIN = 0.3
"""The error of the method itself, as a share of the gap."""
WARM_UP_SHARE = 1 / 32
"""The share of `QFTRL()`'s rounds that play uniformly, to estimate the uniform policy's gap."""
MOST_NOISE = 0.9
"""The most of the first update's differences between actions that is put down to noise."""
LEAST_MIXING = 0.1
"""Below this probability that two draws of an action differ, a policy says little about noise."""

FOLLOWING = slice(0, DRAWS)
DEVIATING = slice(DRAWS, 2 * DRAWS)
UNIFORM = 2 * DRAWS
"""The columns of a state's gains. For each draw there is what following the policy earns beyond
the learnt value, and what a best reply does. The last is a best reply's gain on uniform play."""


def warm_up_updates(updates: int) -> int:
    """How many of a block's updates go to measuring uniform play. With 0, the first one serves."""
    warm_up = int(WARM_UP_SHARE * updates)
    return warm_up if warm_up > 1 else 0


class RegretMeter:
    """Takes each step's finished blocks, from the last step to the first."""

    def __init__(self, game: Game, steps: int, key: int) -> None:
        self._game = game
        self._steps = steps
        self._rng = np.random.default_rng(key)
        # (S + 2, m, columns), and NaN where unlearnt. The last rows are for UNLEARNT and END.
        self._gains: np.ndarray | None = None

    def add_step(self, t: int, states: int, blocks: list[Block]) -> None:
        """Carry the gains back by one step."""
        game = self._game
        gains = np.full((states + 2, len(game.players), UNIFORM + 1), np.nan)
        later = gains.copy() if self._gains is None else self._gains
        self._gains = gains
        if not blocks:
            return
        uniform_gains = [_uniform_gains(block) for block in blocks]
        # Play is uniform in an unlearnt state, where a deviator gains as it would in these.
        rates = np.concatenate(uniform_gains, axis=1).mean(axis=1)
        length = game.duration.length_left(t + 1) if t + 1 < self._steps else 0
        unlearnt = np.zeros(later.shape[1:])
        unlearnt[:, DEVIATING.start :] = (rates * length)[:, None]
        later[np.isnan(later[:, 0, 0])] = unlearnt
        later[END] = 0
        later *= game.discounts[:, None]
        for block, own in zip(blocks, uniform_gains, strict=True):
            gains[block.states] = self._backed_up(block, later, own).swapaxes(0, 1)

    def _backed_up(self, block: Block, later: np.ndarray, uniform_gains: np.ndarray) -> np.ndarray:
        """(m, n, columns): the gains in one block's states."""
        arrays = block.arrays
        schedule = block.schedule
        first_slots = schedule.first_slot[:-1]
        players = np.repeat(np.arange(len(first_slots)), block.counts)
        scales = schedule.reward_scales[players, None]
        q = arrays["q_average"]
        if schedule.trial:  # The output leaves the trial out.
            skipped = weight_up_to(schedule.trial, block.updates, schedule.recency)
            q = (q - skipped * arrays["trial_q"]) / (1 - skipped)
        advantages = ((q - arrays["values"][players]) / scales)[..., None]
        variances = _update_noise(block) * _squared_weights(block.updates, schedule.recency)
        errors = NOISE[block.coupling] * np.sqrt(variances[players]) / scales
        noise = errors[..., None] * self._rng.standard_normal((*q.shape, DRAWS))

        def mean_onward(noted: np.ndarray) -> np.ndarray:
            rows = later.reshape(-1, later.shape[2])
            places = noted.astype(np.int64) * len(first_slots) + players[:, None]
            total = rows.take(places[0], axis=0)
            for own in places[1:]:
                total += rows.take(own, axis=0)
            return total / len(noted)

        onward = mean_onward(arrays["successors"])
        deviating = advantages + noise + onward[..., DEVIATING]
        following = noise + onward[..., FOLLOWING]
        if self._game.has_minimax_value:  # The output is the product of the average policies.
            following += advantages
        uniform_onward = mean_onward(arrays["uniform_successors"])[..., UNIFORM]
        gains = np.empty((*uniform_gains.shape, UNIFORM + 1))
        gains[..., FOLLOWING] = np.add.reduceat(
            arrays["marginals"][..., None] * following, first_slots
        )
        gains[..., DEVIATING] = np.maximum.reduceat(deviating, first_slots)
        gains[..., UNIFORM] = np.add.reduceat(uniform_onward, first_slots) / block.counts[:, None]
        gains[..., UNIFORM] += uniform_gains
        return gains

    def result(self) -> EstimatedGap:
        """The estimate, once the first step has been added."""
        assert self._gains is not None
        at_starts = self._gains[self._game.starts]
        gaps = (at_starts[..., DEVIATING] - at_starts[..., FOLLOWING]).max(axis=(0, 1))
        return EstimatedGap.of_draws(gaps, at_starts[..., UNIFORM].max(), MARGIN)


def _update_noise(block: Block) -> np.ndarray:
    """(m, n): the variance of one action's payoff in one update.

    The kernel's variances are among the actions of a policy, so they shrink as it becomes pure.
    Those of `QFTRL()` are of the change between two updates, which has the noise of both.
    """
    schedule = block.schedule
    mixing = 1 - np.add.reduceat(block.arrays["marginals"] ** 2, schedule.first_slot[:-1])
    variances = block.arrays["variances"] / np.maximum(mixing, LEAST_MIXING)
    return variances / 2 if schedule.tuned else variances


def _squared_weights(updates: int, recency: float) -> float:
    """About the sum of the squared weights (5), which scales the variance of an average."""
    return min(1.0, recency**2 / max(2 * recency - 1, 1) / (updates + recency / 2))


def _uniform_gains(block: Block) -> np.ndarray:
    """(m, n): what deviating once gains from uniform play, with the noise taken out."""
    schedule = block.schedule
    first_slots = schedule.first_slot[:-1]
    counts = block.counts[:, None]
    q = block.arrays["uniform_q"]
    centred = q - np.repeat(np.add.reduceat(q, first_slots) / counts, block.counts, axis=0)
    total = (np.add.reduceat(centred**2, first_slots) / counts).sum()
    noise = block.arrays["uniform_variances"].sum() / 2
    if schedule.tuned and not schedule.warm_up:  # One update shows no noise, but later ones do.
        noise = max(noise, min((_update_noise(block) * (1 - 1 / counts)).sum(), MOST_NOISE * total))
    noise *= _squared_weights(max(schedule.warm_up, 1), schedule.recency)
    shrinkage = np.sqrt(max(1 - noise / total, 0)) if total else 0.0
    return np.maximum.reduceat(centred, first_slots) * shrinkage / schedule.reward_scales[:, None]
