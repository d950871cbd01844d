"""Put the survey, the sweep and the policy's episodes together into upper bounds on the gains."""

import math

import numpy as np

from markovgames.certificates.proof.bets import Mean
from markovgames.certificates.proof.episodes import Episodes
from markovgames.certificates.proof.promises import SLACK
from markovgames.certificates.proof.subject import Subject
from markovgames.certificates.proof.survey import Survey
from markovgames.certificates.proof.sweep import Sweep
from markovgames.sampling.batch import deviation_groups

# How the risk of a wrong certificate is shared. These add up to 1. See "The risk" in docs/proof.md.

SURVEY_RISK = 0.3
VALUE_RISK = 0.25
"""Each of two, for the player and start that make the gap: the sweep's bound on the best reply, and
the bound on the policy's value by episodes, or else by the sweep."""
ATTACK_RISK = 0.16
DETAIL_RISK = 0.01
"""Each of four: the two `VALUE_RISK` bounds for all players and starts at once, the other players'
attacks, and the players' values."""

# The other numbers affect how tight the bounds are, and not whether they hold. They were set on the
# tuning games of benchmarks/proofs.py.

MOVES_PER_START = 30
"""Episodes bound the policy's value if one step of a sweep takes so many calls for each start."""
EPISODE_SHARES = 0.02, 0.4
"""The least and the most of the calls that they get."""
START_SOFTNESS = 0.15
"""A player and start this share of the width below the worst get 1/e of its weight."""
LEAST_WEIGHT = 0.01
"""The least weight of all the players together, since each one's gain is reported."""


class Bounds:
    """Upper bounds on each player's gain from each start, which fall as calls are made.

    Attributes:
        losses: Bounds on minus the policy's values, from episodes. None if starts are too many.
    """

    def __init__(self, subject: Subject, delta: float) -> None:
        game = subject.game
        self.subject = subject
        self.delta = delta
        self.survey = Survey(subject, SURVEY_RISK * delta)
        self.sweep: Sweep | None = None
        self.episodes = Episodes(subject)
        self.losses = None
        self.episode_calls = 0
        self._first_call = subject.run.calls
        self._players = len(game.players)
        moves = deviation_groups(subject.run.space.counts).sum()
        if game.discovers_states or moves >= MOVES_PER_START * len(game.starts):
            tops = np.tile(subject.promises.tops(0)[:, None], len(game.starts))
            most, most_lost = np.split(tops, 2)
            self.losses = Mean(-most, most_lost, VALUE_RISK * delta)

    @property
    def calls(self) -> int:
        """The calls that have been made for these bounds."""
        return self.subject.run.calls - self._first_call

    @property
    def odds(self) -> float:
        """Minus the logarithm of the risk of each of the two bounds that make `upper`."""
        return -math.log(VALUE_RISK * self.delta)

    @property
    def upper(self) -> float:
        """The bound on the gap."""
        return float(self.gains(self.columns()).max())

    @property
    def estimate(self) -> float:
        """The gap as the samples show it. It errs high, as it picks the luckiest actions."""
        gains = self.gains(self.estimates())
        return 0.0 if np.isnan(gains).all() else float(np.nanmax(gains))

    def columns(self, all_at_once: bool = False) -> np.ndarray:
        """(2m, starts): the bounds on the best replies' values, and on minus the policy's.

        Unless `all_at_once`, only the largest of the `gains` that follow from them is a bound.
        """
        players = self._players
        odds = self.odds
        if all_at_once:
            odds = math.log(players * len(self.subject.game.starts) / (DETAIL_RISK * self.delta))
        bounds = self.survey.ceilings
        if self.sweep is not None:
            swept = slice(None if self.losses is None else players)
            bounds[swept] = np.minimum(bounds[swept], self.sweep.upper(odds)[swept])
        if self.losses is not None:
            bounds[players:] = np.minimum(bounds[players:], self.losses.upper(odds))
        bounds += np.tile(self.subject.promises.rounding / 2, 2)[:, None]
        return bounds

    def estimates(self) -> np.ndarray:
        """(2m, starts): the columns as the samples show them, or NaN."""
        estimates = self.survey.estimates
        if self.losses is not None and self.losses.count:
            np.copyto(estimates[self._players :], self.losses.estimate, where=self._by_episodes())
        return estimates

    def gains(self, columns: np.ndarray) -> np.ndarray:
        """(m, starts), in reward units, from (2m, starts) bounds or estimates."""
        promises = self.subject.promises
        gains = columns[: self._players] + columns[self._players :]
        return np.minimum(gains, promises.widest_gains[:, None]) * promises.units[:, None]

    def weights(self) -> np.ndarray:
        """(2m, starts): how much a fall in each of the survey's or the sweep's bounds is worth."""
        weights = self._start_weights()
        return np.vstack([weights, weights * ~self._by_episodes()])

    def play(self, calls: int, outlook: float) -> None:
        """Spend up to `calls` on the policy's episodes, of some `outlook` in all."""
        if self.losses is None:
            return
        before = self.calls
        self.episodes.cut_for(self.upper - self.estimate)
        self.episodes.add_losses(self.losses, calls, outlook)
        self.episode_calls += self.calls - before

    def episode_share(self, narrowing: float = 1) -> float:
        """The best share of the calls for the episodes, if all widths fall as 1 / sqrt(calls).

        `narrowing` is how many times narrower a sweep would be than the survey, for the same calls.
        """
        least, most = EPISODE_SHARES
        if self.losses is None:
            return 0.0
        weights = self._start_weights()
        widths = np.split(self.survey.ceilings - self.survey.estimates, 2)
        reply_width, survey_width = ((weights * own).sum() for own in widths)
        if not (self.losses.count and reply_width > 0):
            return least
        own_width = (weights * np.maximum(self.losses.upper() - self.losses.estimate, 0)).sum()
        calls_ratio = self.episode_calls / self.survey.calls
        best_ratio = (own_width * narrowing / reply_width) ** (2 / 3) * calls_ratio ** (1 / 3)
        share = min(max(best_ratio / (1 + best_ratio), least), most)
        hoped_width = own_width * math.sqrt(calls_ratio * (1 - share) / share)
        return least if hoped_width > survey_width else share

    def _by_episodes(self) -> np.ndarray:
        """(m, starts): where episodes bound the policy's value better than the survey does."""
        ceilings = self.survey.ceilings[self._players :]
        if self.losses is None:
            return np.zeros(ceilings.shape, bool)
        return self.losses.upper() <= ceilings

    def _start_weights(self) -> np.ndarray:
        """(m, starts): a soft maximum of the gains' bounds, per unit of each player's rewards."""
        units = self.subject.promises.units
        relative_units = units[:, None] / units.max()
        gains = np.add(*np.split(self.columns(), 2)) * relative_units
        softness = START_SOFTNESS * max(gains.max() - self.estimate / units.max(), SLACK)
        overall = np.exp((gains - gains.max()) / softness)
        own = np.exp((gains - gains.max(axis=1, keepdims=True)) / softness)
        return (overall / overall.sum() + LEAST_WEIGHT * own / own.sum()) * relative_units
