"""Estimate the gap of Q-FTRL's output from its own regret, with no further call.

In each state, the average payoff of an action less the state's value is what a player gains by
deviating there once. A best reply collects such gains along its path (the performance difference
lemma). The averages are noisy, so this draws true gains that fit them, several times over, and
follows a few noted next states of each action to add the gains up.
"""

import numpy as np

from markovgames.learners.qftrl.block import Block
from markovgames.learners.qftrl.output import weight_up_to
from markovgames.model.game import END, Game
from markovgames.planning.noise import LEAST_SIGNAL
from markovgames.results.estimated_gap import EstimatedGap
from markovgames.sampling.batch import INDEPENDENT, STRATIFIED

# These numbers were set on congestion games, on random games and on benchmarks/models, by comparing
# with exact gaps.

DRAWS = 2
"""How many times the gains are drawn. The draws differ little, since a gap sums many states'."""
NOISE = {INDEPENDENT: 0.65, STRATIFIED: 0.45}
"""An average's error, as a share of the standard error that the changes between updates suggest.
Some of those changes are real, and stratified updates make up for each other's errors."""
MARGIN = 0.35
"""The error of the method itself, as a share of the gap."""
WARM_UP_SHARE = 1 / 32
"""The share of `QFTRL()`'s rounds that play uniformly, to estimate the uniform policy's gap."""
UNIFORM_NOISE = 1.5
"""The variance of an update under uniform play, as a multiple of that of a later update."""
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
        advantages, errors = _likely_advantages(block)
        advantages = (advantages / scales)[..., None]
        noise = (errors / scales)[..., None] * self._rng.standard_normal((*errors.shape, DRAWS))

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


def _likely_advantages(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """(slots, n) each: what each action gains over the output, and the standard error of that."""
    arrays = block.arrays
    schedule = block.schedule
    first_slots = schedule.first_slot[:-1]
    players = np.repeat(np.arange(len(first_slots)), block.counts)
    q = _output_payoffs(block)
    independent_values = np.add.reduceat(arrays["marginals"] * q, first_slots)
    correlation_costs = _shared_costs(independent_values - arrays["values"])

    # By empirical Bayes, differences between actions count as far as noise cannot explain them.
    noise = NOISE[block.coupling] ** 2 * _update_noise(block)
    noise *= _squared_weights(block.updates, schedule.recency)
    spread = np.add.reduceat(_centred(block, q) ** 2, first_slots)
    spread /= np.maximum(block.counts - 1, 1)[:, None]
    signal = np.maximum(spread - noise, LEAST_SIGNAL * spread)
    trust = np.divide(signal, signal + noise, out=np.ones_like(noise), where=noise > 0)
    advantages = trust[players] * (q - independent_values[players]) + correlation_costs[players]
    # The errors stay whole. In a mixed equilibrium, play adapts until the sampled payoffs are
    # equal, so the true ones differ by all of the noise.
    return advantages, np.sqrt(noise)[players]


def _output_payoffs(block: Block) -> np.ndarray:
    """(slots, n): each action's average payoff after the trial, which the output leaves out."""
    schedule = block.schedule
    q = block.arrays["q_average"]
    if not schedule.trial:
        return q
    skipped = weight_up_to(schedule.trial, block.updates, schedule.recency)
    return (q - skipped * block.arrays["trial_q"]) / (1 - skipped)


def _shared_costs(costs: np.ndarray) -> np.ndarray:
    """(m, n): the real part of what each player seems to lose by moving in step with the others.

    A player who chases noise seems to lose in this way too, above all if updates are stratified,
    since good luck is then followed by bad. A real loss comes from the joint policy, as when all
    crowd the same road in turn. So a loss counts only as far as the other players show it too.
    """
    others = (costs.sum(axis=0) - costs) / max(len(costs) - 1, 1)
    return np.minimum(costs, np.maximum(others, 0))


def _centred(block: Block, q: np.ndarray) -> np.ndarray:
    """(slots, n) payoffs, less their mean over each player's actions."""
    means = np.add.reduceat(q, block.schedule.first_slot[:-1]) / block.counts[:, None]
    return q - np.repeat(means, block.counts, axis=0)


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
    return min(1.0, recency**2 / max(2 * recency - 1, 1) / (updates + (recency - 1) / 2))


def _uniform_gains(block: Block) -> np.ndarray:
    """(m, n): what deviating once gains from uniform play, with the noise taken out."""
    schedule = block.schedule
    centred = _centred(block, block.arrays["uniform_q"])
    weights = np.repeat(1 / block.counts, block.counts)[:, None]
    total = (weights * centred**2).sum()
    if schedule.trial and not schedule.warm_up:
        # One update shows no noise, but later ones do. Their changes are real if players move in
        # step, so the differences that recur in them count in any case.
        noise = (_update_noise(block) * (1 - 1 / block.counts[:, None])).sum()
        recurring = (weights * centred * _output_payoffs(block)).sum()
        signal = max(total - UNIFORM_NOISE * noise, recurring)
    else:
        noise = block.arrays["uniform_variances"].sum() / 2
        signal = total - noise * _squared_weights(max(schedule.warm_up, 1), schedule.recency)
    shrinkage = np.sqrt(np.clip(signal / total, 0, 1)) if total else 0.0
    gains = np.maximum.reduceat(centred, schedule.first_slot[:-1])
    return gains * shrinkage / schedule.reward_scales[:, None]
