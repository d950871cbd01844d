"""How many calls a bound is likely to take. benchmarks/proofs.py tests these guesses."""

import math

from markovgames.certificates.proof.bounds import Bounds
from markovgames.certificates.proof.payoffs import TINY
from markovgames.certificates.proof.promises import Promises
from markovgames.execution.run import Run

USEFUL_SHARE = 0.1
"""A bound counts as useful once it lies within this share of the largest possible gap."""
EPISODE_NOISE = 0.1
"""Where episodes make most of a width, it is mostly for a huge cost that they have not seen."""
SWEEP_NOISE = 0.7
"""The share of a sweep's width that is taken to be noise."""
UNSEEN_POWER = 1.2
"""The survey's allowance for unseen outcomes falls as this power of its calls. It is over 1, since
calls gather on fewer actions as poor ones are ruled out. It was fitted to the tuning games."""
MOST_RISE = 3
"""Ceilings that are still near their tops have almost no headroom, so a ratio to it is cut here."""
BISECTIONS = 30
LUCK_SHARE = 0.3
"""The survey's estimate of the gap errs high, by at most about this share of its width."""
TRUSTED_WIDTH = 3
"""It is heeded only once that width is under this many targets."""
NOISE_FACTOR = 0.02
THIN_FACTOR = 2
"""The factors on the noise in a guess from sizes, and on a whole guess for a wide bound. They were
fitted to the tuning games, where a guess can still be off by a factor of 20. It counts all listed
states, so it can be higher still if play reaches few of them."""


def guessed_calls(run: Run, width: float) -> float:
    """The calls for a bound of this width, from the game's sizes and the states found so far."""
    game = run.game
    length = float(game.duration.length_left().max())
    reward_range = float((1 / game.inverse_reward_ranges()).max())
    for_unseen = length * Promises(game).widest_gap / width
    for_noise = NOISE_FACTOR * min(length * reward_range / width, 1e100) ** 2
    if game.return_range is not None:
        for_noise = min(for_noise, for_unseen * for_unseen / length)
    layers = 1 if game.stationary else length
    return float(run.space.slots * layers * (for_unseen + for_noise))


def useful_calls(bounds: Bounds) -> int:
    """About the calls that a useful bound would take, where this one says nothing."""
    subject = bounds.subject
    guess = THIN_FACTOR * guessed_calls(subject.run, USEFUL_SHARE * subject.promises.widest_gap)
    return int(to_one_digit(max(guess, bounds.calls / USEFUL_SHARE)))


def to_one_digit(calls: float) -> float:
    """A guess deserves only one significant digit."""
    return float(f"{calls:.1g}")


def likely_gap(bounds: Bounds, target: float, learners_gap: float) -> float:
    """The learner's estimate of the gap, unless the proof's own samples show it to be too low."""
    width = bounds.upper - bounds.estimate
    if bounds.sweep is None:  # A few lucky calls can put the estimate as high as the bound.
        width = max(width, _survey_stakes(bounds))
    if width > TRUSTED_WIDTH * target:
        return learners_gap
    return max(learners_gap, bounds.estimate - LUCK_SHARE * width)


def calls_for(bounds: Bounds, target: float, gap: float, is_sweeping: bool) -> float:
    """The calls in all that would bring the bound down to `target`, if the gap is `gap`.

    The part of the width that is noise falls as 1 / sqrt(calls). The part that allows for unseen
    outcomes falls as 1 / calls, or a little faster.
    """
    if gap >= target:
        return math.inf
    wanted = (target - gap) / max(bounds.upper - gap, target - gap)
    if is_sweeping:
        factor = _factor_for(wanted, SWEEP_NOISE, 1 - SWEEP_NOISE, 1)
    else:
        factor = _factor_for(wanted, *_parts(bounds, wanted), UNSEEN_POWER)
    return max(bounds.calls, 1) * factor


def _factor_for(wanted: float, noise: float, unseen: float, power: float) -> float:
    """The least f from 1 up for which noise / sqrt(f) + unseen / f**power is at most `wanted`."""
    low = 0.0
    high = max(2 * math.log((noise + unseen) / wanted), 0)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        if noise * math.exp(-middle / 2) + unseen * math.exp(-power * middle) > wanted:
            low = middle
        else:
            high = middle
    return math.exp(min(high, math.log(1 / TINY)))


def _parts(bounds: Bounds, narrowing: float) -> tuple[float, float]:
    """The shares of the width for noise and for unseen outcomes, where no sweep is under way.

    An unseen outcome is taken to lead to the highest ceiling, so its allowance is in proportion to
    the headroom below that. Hence a bound is flat while all ceilings are high, and drops once the
    highest falls. The second share is scaled to the headroom after all widths have shrunk to
    `narrowing` times their size.
    """
    survey = bounds.survey
    surveyed = _survey_stakes(bounds)
    survey_share = surveyed / max(bounds.upper - bounds.estimate, surveyed, TINY)
    noise = survey_share * survey.noise_share + (1 - survey_share) * EPISODE_NOISE
    rise = min((survey.headroom(narrowing) + TINY) / (survey.headroom(1) + TINY), MOST_RISE)
    survey_unseen = survey_share * (1 - survey.noise_share)
    return noise, 1 - noise + survey_unseen * (rise - 1)


def _survey_stakes(bounds: Bounds) -> float:
    """How far the survey's ceilings could still fall, in reward units."""
    return bounds.survey.stakes * bounds.subject.promises.units.max()
