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
LUCK_SHARE = 0.3
"""The survey's estimate of the gap errs high, by at most about this share of its width."""
TRUSTED_WIDTH = 3
"""It is heeded only once that width is under this many targets."""
NOISE_FACTOR = 0.02
THIN_FACTOR = 2
"""The factors on the noise in a guess from sizes, and on a whole guess for a wide bound. They were
fitted to the tuning games, where a guess can still be off by a factor of 20."""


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
    return int(float(f"{max(guess, bounds.calls / USEFUL_SHARE):.1g}"))


def likely_gap(bounds: Bounds, target: float, learners_gap: float) -> float:
    """The learner's estimate of the gap, unless the proof's own samples show it to be too low."""
    width = bounds.upper - bounds.estimate
    if bounds.sweep is None:  # A few lucky calls can put the estimate as high as the bound.
        width = max(width, _survey_stakes(bounds))
    if width > TRUSTED_WIDTH * target:
        return learners_gap
    return max(learners_gap, bounds.estimate - LUCK_SHARE * width)


def noise_share(bounds: Bounds) -> float:
    """The share of the width that is noise, where no sweep is under way."""
    surveyed = _survey_stakes(bounds)
    survey_share = surveyed / max(bounds.upper - bounds.estimate, surveyed, TINY)
    return survey_share * bounds.survey.noise_share + (1 - survey_share) * EPISODE_NOISE


def calls_for(bounds: Bounds, target: float, gap: float, noise: float) -> float:
    """The calls in all that would bring the bound down to `target`, if the gap is `gap`.

    A share `noise` of the width falls as 1 / sqrt(calls). The rest allows for unseen outcomes, and
    falls as 1 / calls.
    """
    if gap >= target:
        return math.inf
    wanted = (target - gap) / max(bounds.upper - gap, target - gap)
    # The factor f on the calls solves noise / sqrt(f) + (1 - noise) / f = wanted.
    root = (noise + math.sqrt(noise**2 + 4 * (1 - noise) * wanted)) / (2 * wanted)
    return max(bounds.calls, 1) * root * root


def _survey_stakes(bounds: Bounds) -> float:
    """How far the survey's ceilings could still fall, in reward units."""
    return bounds.survey.stakes * bounds.subject.promises.units.max()
