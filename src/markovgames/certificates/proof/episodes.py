"""Fresh episodes, which bound what fixed play earns. See "Episodes" in docs/proof.md."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from markovgames.certificates.proof.bets import Mean
from markovgames.certificates.proof.subject import Subject
from markovgames.collection.episodes import play
from markovgames.results.response import Response

# These numbers are judgements. They affect how tight the bounds are, and not whether they hold.

CUT_SHARE = 0.02
"""Discounted episodes go on until what is left could add only this share of the bound's width."""
TRIAL_EPISODES = 16
TRIAL_CUT = 0.1
"""So many episodes try a `return_range` out, until this share of a discounted return is left."""
MOST_MOVES = 1 << 21
"""The most moves in one batch of episodes, which bounds the memory."""
FIRST_SAMPLES = 64
BATCH_GROWTH = 16
"""The first batch is this small, and each later one at most this many times all before it, since
its bets come from those."""
SPENT_ENOUGH = 0.8
"""Episodes that end early leave calls over. More are played until this share is spent."""


class Returns(NamedTuple):
    """(n, m) each, in units. They differ where an episode was cut short."""

    seen: np.ndarray
    least: np.ndarray
    most: np.ndarray


class Episodes:
    """Plays the policy, or an attack on it, for up to `steps` steps."""

    def __init__(self, subject: Subject) -> None:
        self.run = subject.run
        self.steps = 1
        self._length = math.inf  # The mean number of moves in the latest episodes
        self._subject = subject
        self._promises = subject.promises

    def cut_for(self, width: float) -> None:
        """Set the `steps` for a bound of about this width, in reward units."""
        share = CUT_SHARE * width / (self._promises.widest_gap or 1)
        self.steps = min(self.run.game.duration.truncation_horizon(share), self._subject.steps)

    def try_promise(self, calls: int) -> None:
        """Play a few episodes within so many calls, to refuse a wrong `return_range` early."""
        game = self.run.game
        self.steps = min(game.duration.truncation_horizon(TRIAL_CUT), self._subject.steps)
        count = min(TRIAL_EPISODES, calls // self.steps)
        if game.return_range is not None and count:
            self._played(np.resize(game.starts, count))

    def add_values(self, bound: Mean, calls: int) -> None:
        """Samples of all 2m columns, from starts that are drawn with the game's probabilities."""
        game = self.run.game

        def samples(count: int) -> np.ndarray:
            rng = np.random.default_rng(self._key("starts"))
            returns = self._played(rng.choice(game.starts, count, p=game.start_weights))
            return np.hstack([returns.most, -returns.least])

        self._add(bound, calls, 1, samples)

    def add_losses(self, bound: Mean, calls: int, outlook: float) -> None:
        """(m, starts) samples of minus each return. Some `outlook` calls are likely in all."""
        starts = self.run.game.starts

        def samples(count: int) -> np.ndarray:
            least = self._played(np.tile(starts, count)).least
            return -least.reshape(count, len(starts), -1).transpose(0, 2, 1)

        self._add(bound, calls, len(starts), samples, outlook)

    def add_attack_losses(self, bound: Mean, calls: int, attack: Response, start: int) -> float:
        """Samples of minus the attack's gain, from pairs of episodes. Returns its mean gain."""
        total = 0.0

        def samples(count: int) -> np.ndarray:
            nonlocal total
            starts = np.full(count, start)
            # A pair shares its random numbers. But those of a vectorised step would pass to other
            # pairs once some episodes have ended, and pairs must be independent.
            key = None if self.run.sampler.kind == "vectorized" else self._key("pairs")
            attacking = self._played(starts, attack, key)
            following = self._played(starts, None, key)
            total += (attacking.seen - following.seen)[:, attack.player].sum()
            return (following.most - attacking.least)[:, attack.player, None]

        self._add(bound, calls, 2, samples)
        return total / bound.count if bound.count else np.nan

    def _add(
        self,
        bound: Mean,
        calls: int,
        episodes: int,
        samples: Callable[[int], np.ndarray],
        outlook: float = 0,
    ) -> None:
        """Spend up to `calls` on `samples(count)`, each of which plays so many `episodes`."""
        run = self.run
        most_calls = episodes * self.steps
        before = run.calls
        while run.calls - before < SPENT_ENOUGH * calls:
            left = calls - (run.calls - before)
            count = min(
                left // most_calls,
                max(FIRST_SAMPLES, BATCH_GROWTH * bound.count),
                max(1, MOST_MOVES // most_calls),
            )
            if not count:
                return
            # The bets must not depend on the batch, so its likely cost is that of the last one.
            cost = episodes * min(self._length, self.steps)
            final_count = max(bound.count + left / cost, outlook / cost)
            begun = run.calls
            bound.add(samples(count), final_count)
            self._length = (run.calls - begun) / (count * episodes)

    def _key(self, purpose: str) -> int:
        return self.run.key("proof", purpose, self.run.calls)

    def _played(
        self, starts: np.ndarray, attack: Response | None = None, game_key: int | None = None
    ) -> Returns:
        run = self.run
        game = run.game
        rng = np.random.default_rng(self._key("actions"))

        def choose(t: int, states: np.ndarray) -> np.ndarray:
            self._subject.admit({t: states})
            policy = self._subject.policy
            ranks = policy.rule(t).draw(policy.space, states, rng)
            if attack is not None:
                own = attack.ranks[min(t, len(attack.ranks) - 1)]
                # In a state that is newer than the attack, it plays the first legal action.
                ranks[:, attack.player] = own.take(states, mode="clip") * (states < len(own))
            return ranks

        seen = np.zeros((len(starts), len(game.players)))
        is_cut = np.zeros(len(starts), bool)
        for moves in play(run, starts, self.steps, choose, game_key or self._key("game")):
            seen[moves.episodes] += moves.rewards / self._promises.units * game.discounts**moves.t
            is_cut[moves.episodes] = moves.successors >= 0
        tops = self._promises.discounts**self.steps * self._promises.tops(self.steps)
        most_left, most_lost = np.split(tops * is_cut[:, None], 2, axis=1)
        whole_most, whole_loss = np.split(self._promises.tops(0), 2)
        least = np.maximum(seen - most_lost, -whole_loss)
        return Returns(seen, least, np.minimum(seen + most_left, whole_most))
