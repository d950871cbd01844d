"""The rows of a vectorised call are separate plays, so no draw may serve two of them."""

from typing import NamedTuple

import numpy as np

from markovgames.checking.evidence import differ_in_distribution
from markovgames.checking.probes import Outcome, Probe, Prober, Problem
from markovgames.sampling.draws import Site
from markovgames.sampling.streams import CURSOR

CONFIRMATIONS = 30
"""How many calls, each with two copies of a move, confirm that a draw is shared.

A sound draw that each row makes only now and then looks shared when just one copy makes it. That
happens at most half of the time, so such a draw is accused at most once in 2**30."""

FEWEST_ROWS = 32
"""Enough to prove that rows move together, if they do so wholly."""

MOST_ROWS = 512
CALLS_PER_MOVE = 6
FEWEST_MOVES = 4
"""The most copies of a move in one call, how many such calls are compared, and how many moves the
allowance should cover. All are judgements."""

COMPILED = Site("compiled code", instruction=0, is_lone=False)
"""Stands for all draws from `rng` in compiled code, which cannot be told apart."""


class SharedDraw(NamedTuple):
    """A site that draws as many numbers for two copies of `move` as for one."""

    site: Site
    move: Probe


class Draws(NamedTuple):
    """What one call drew, and what it gave."""

    counts: dict[Site, int]  # How many numbers each site drew.
    others: dict[Site, str | None]  # The sites that drew from another generator, with its seed.
    seeded: bool  # Whether a seed was drawn from `rng`.
    outcome: Outcome | None  # None if the step failed.


class DrawCounter:
    """Looks for shared draws by how the number of draws grows with the rows.

    Attributes:
        known_sites: The sites that have been looked into.
        seeds_its_own: Whether the step was seen to seed another generator.
        counts_others: Whether the draws of another generator have been counted.
    """

    def __init__(self, prober: Prober) -> None:
        self.prober = prober
        self.known_sites: set[Site] = set()
        self.seeds_its_own = False
        self.counts_others = False
        self._saw_seeding = False
        self._saw_uncounted = False

    @property
    def is_blind(self) -> bool:
        """Whether the step is known to use a generator whose draws cannot be counted."""
        return self._saw_uncounted or (self.seeds_its_own and not self._saw_seeding)

    def count(self, probe: Probe) -> Draws:
        """Make the call, and count its draws from all generators."""
        outcome = self.prober.attempt(probe)
        rng = self.prober.sampler.generator(1)
        self.seeds_its_own |= rng.seeded
        counts = rng.counts
        if not counts and not rng.seeded:
            # Compiled code takes its numbers straight from the stream.
            counts = {COMPILED: int(rng.bit_generator.words[CURSOR])}
        others = self.prober.other_draws
        self.counts_others |= bool(others.counts)
        self._saw_seeding |= bool(others.seed_of)
        self._saw_uncounted |= others.is_partial
        counts = counts | others.counts
        drawn = {site: count for site, count in counts.items() if count and outcome is not None}
        return Draws(drawn, others.seeds, rng.seeded, outcome)

    def examine(self, probe: Probe) -> SharedDraw | None:
        """A draw that these moves share. It takes three calls per move to clear a sound step."""
        once = self.count(probe)
        twins = self.prober.copies(probe, 2)
        twice = self.count(twins)
        fixed = [site for site, count in once.counts.items() if twice.counts.get(site) == count]
        for site in fixed:
            if not self._is_seed(site, twins, twice) and (shared := self.examine_site(probe, site)):
                return shared
        self.known_sites.update(once.counts, twice.counts, [COMPILED])
        return None

    def examine_site(self, probe: Probe, site: Site) -> SharedDraw | None:
        """Whether a site that draws for some of these moves is shared."""
        move = self._narrowed(probe, site)
        alone = self.count(move)
        if not (count := alone.counts.get(site)):
            return None
        seeds = {alone.others.get(site)}
        for _ in range(CONFIRMATIONS):
            twins = self.prober.copies(move, 2)
            draws = self.count(twins)
            if draws.counts.get(site) != count or self._is_seed(site, twins, draws):
                self.known_sites.add(site)
                return None
            seeds.add(draws.others.get(site))
        is_constant = len(seeds) == 1 and None not in seeds  # As is a table made from a fixed seed.
        if is_constant:
            self.known_sites.add(site)
            return None
        return SharedDraw(site, move)

    def _is_seed(self, site: Site, twins: Probe, draws: Draws) -> bool:
        """Whether one draw alone gives twins different outcomes, and the same ones each time."""
        is_alone = draws.counts.keys() - draws.others.keys() == {site}
        if draws.seeded or not is_alone or draws.outcome is None:
            return False
        even = draws.outcome.lanes(slice(0, None, 2))
        odd = draws.outcome.lanes(slice(1, None, 2))
        if self.prober.first_difference(even, odd) is None:
            return False
        again = self.prober.attempt(twins)
        is_seed = again is not None and self.prober.first_difference(draws.outcome, again) is None
        self.seeds_its_own |= is_seed
        return is_seed

    def _narrowed(self, probe: Probe, site: Site) -> Probe:
        """One move for which the site draws, found by halving."""
        while (half := len(probe.states) // 2) > 0:
            first = probe.lanes(slice(half))
            probe = first if site in self.count(first).counts else probe.lanes(slice(half, None))
        return probe

    def problem(self, shared: SharedDraw) -> Problem:
        finding = (
            f"At {self.prober.place(shared.move, 0)}, {shared.site.line} draws no more "
            "for many rows than for one, so the rows of a call share their random numbers."
        )
        return Problem.of("shared draw", finding)


def rows_move_together(prober: Prober, calls: int, first: Probe | None = None) -> Problem | None:
    """Whether many copies of a move are distributed differently from one call to the next."""
    stop = prober.calls + calls
    rows = int(np.clip(calls // (FEWEST_MOVES * CALLS_PER_MOVE), FEWEST_ROWS, MOST_ROWS))
    move = first or prober.next_moves(1)
    while prober.calls + 2 * rows <= stop:
        outcomes: list[Outcome] = []
        for _ in range(min(CALLS_PER_MOVE, (stop - prober.calls) // rows)):
            if (outcome := prober.attempt(prober.copies(move, rows))) is None:
                break
            if any(differ_in_distribution(outcome, earlier) for earlier in outcomes):
                finding = (
                    f"At {prober.place(move, 0)}, {rows} rows of one call move together far more "
                    "than chance allows, so they share their random numbers."
                )
                return Problem.of("shared draw", finding)
            outcomes.append(outcome)
        move = prober.next_moves(1)
    return None
