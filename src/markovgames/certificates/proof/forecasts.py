"""How many calls a bound is likely to take. benchmarks/proofs.py tests these guesses."""

import math
from collections.abc import Callable
from functools import partial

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
    # Search the logarithm of the factor on the calls.
    width = partial(_width, SWEEP_NOISE) if is_sweeping else _surveys_width(bounds, wanted)
    low = 0.0
    high = min(2 * math.log(2 * MOST_RISE / wanted), -math.log(TINY))
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        if width(math.exp(middle)) > wanted:
            low = middle
        else:
            high = middle
    return max(bounds.calls, 1) * math.exp(high)


def _width(noise: float, factor: float) -> float:
    """The share of a width that is left after `factor` times the calls, if a share is `noise`."""
    return noise / math.sqrt(factor) + (1 - noise) / factor


def _surveys_width(bounds: Bounds, narrowing: float) -> Callable[[float], float]:
    """The same, by the factor, for the survey and the episodes together.

    An unseen outcome is taken to lead to the highest ceiling, so its allowance is in proportion to
    the headroom below that. Hence a bound is flat while all ceilings are high, and drops once the
    highest falls. The allowance is scaled to the headroom after all widths have shrunk to
    `narrowing` times their size.
    """
    survey = bounds.survey
    surveyed = _survey_stakes(bounds)
    share = surveyed / max(bounds.upper - bounds.estimate, surveyed, TINY)
    rise = min((survey.headroom(narrowing) + TINY) / (survey.headroom(1) + TINY), MOST_RISE)
    # One bet covers both parts, so a width is nearer to the larger of them than to their sum.
    noise = survey.noise_share
    unseen = rise * math.sqrt(1 - noise**2)

    def width(factor: float) -> float:
        own = math.hypot(noise / math.sqrt(factor), unseen * factor**-UNSEEN_POWER)
        return share * own + (1 - share) * _width(EPISODE_NOISE, factor)

    return width


def _survey_stakes(bounds: Bounds) -> float:
    """How far the survey's ceilings could still fall, in reward units."""
    return bounds.survey.stakes * bounds.subject.promises.units.max()
