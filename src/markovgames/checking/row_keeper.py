"""Decide, during a run, whether a vectorised step may be given many rows at once."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from markovgames.certificates.proof.calls import ArmCalls
from markovgames.checking.probes import Probe, Prober, Problem, Stop, steps_to_probe
from markovgames.checking.shared_draws import DrawCounter, SharedDraw, rows_move_together
from markovgames.collection.episodes import EpisodeCalls
from markovgames.execution.job import Job
from markovgames.execution.run import Run
from markovgames.sampling.draws import Site

# These numbers are judgements, which divide a small allowance of calls among the tests.

MOST_LANES = 256
"""The most moves in one probe."""

CALLS_PER_LANE = 8
"""The first probe has one move for every so many calls allowed. A sound step takes three per move,
which leaves enough for the other tests."""

SMALL_ALLOWANCE = 400
"""Below this, a draw that is met late could not be looked into. But then the run is short."""

MOST_SURVEYED = 1_024
MOST_SURVEYS = 64
"""The moves of a survey, and the steps that they are spread over."""

SURVEY_ONE_IN = 16
SUSPECT_SURVEY_ONE_IN = 4
"""A survey takes one call in so many. The second is for a step that uses other generators."""

CALLS_PER_SURVEYED_MOVE = 4
"""One call counts a move's draws, and three more clear it if they are new."""

_BLIND = (
    "The step has random numbers that cannot be counted, so the certificate gives it one row a "
    "call, which is slow. Draw them from `rng` or from a NumPy generator."
)


class RowKeeper:
    """Gives a vectorised step one row per call until its draws have been cleared.

    One row per call is slow, but it is sound whatever the step draws.
    """

    def __init__(self, run: Run, prober: Prober) -> None:
        self.run = run
        self.prober = prober
        self.draws = DrawCounter(prober)
        self.row_by_row = True
        self.is_examined = False
        self.has_unknown_source = False
        self.certifies = False
        # The run's first calls go row by row, to show the draws in states that no probe reached.
        self.is_on_trial = False

    def examine(self, calls: int) -> Problem | None:
        """Look at the step's draws in up to so many calls, unless that has been done."""
        if self.is_examined:
            return None
        stop = self.prober.calls + calls
        space = self.prober.space
        lanes = int(max(1, min(calls // CALLS_PER_LANE, space.cell_counts.sum(), MOST_LANES)))
        with suppress(Stop):
            shared = self.draws.examine(self.prober.next_moves(lanes))
            self.is_examined = True
            if shared:
                return self._prove_or_slow_down(shared, stop - self.prober.calls)
            self.is_on_trial = lanes < len(space.states) and calls < SMALL_ALLOWANCE
            self.row_by_row = self.is_on_trial
        return None

    def survey(self, calls: int, cap: float) -> Problem | None:
        """Look for draws from other generators at any step.

        The run's own calls show only the draws from `rng`. A proof may go on up to `cap`.
        """
        if self.row_by_row and not self.is_on_trial:
            return None
        draws = self.draws
        is_suspect = draws.counts_others or draws.seeds_its_own
        one_in = SUSPECT_SURVEY_ONE_IN if is_suspect else SURVEY_ONE_IN
        moves = min(calls // one_in, MOST_SURVEYED)
        for probe in self._random_probes(moves):
            lanes = len(probe.states)
            if self.prober.calls + CALLS_PER_SURVEYED_MOVE * lanes > self.prober.cap:
                break
            if draws.count(probe).others.keys() <= draws.known_sites:
                continue
            if self.run.calls:
                self.prober.cap = cap
            were_apart = self.row_by_row or not self.run.calls
            was_on_trial = self.is_on_trial
            self.row_by_row = True
            self.is_on_trial = False
            try:
                if shared := draws.examine(probe):
                    if not were_apart and shared.site.is_lone:
                        return draws.problem(shared)
                    left = min(self.prober.cap - self.prober.calls, calls)
                    return self._prove_or_slow_down(shared, int(left))
            except Stop:
                return None
            self.row_by_row = self.is_on_trial = was_on_trial
        return None

    def _random_probes(self, moves: int) -> Iterator[Probe]:
        prober = self.prober
        steps = 1 if prober.game.stationary else steps_to_probe(prober.game)
        chosen = prober.rng.permutation(steps)[: min(moves, MOST_SURVEYS)]
        for t in chosen.tolist():
            yield prober.next_moves(min(moves // len(chosen), MOST_LANES))._replace(t=t)

    def _prove_or_slow_down(self, shared: SharedDraw, calls: int) -> Problem | None:
        """The draw may yet be harmless, so only its outcomes can refuse the step."""
        problem = self.draws.problem(shared)
        if rows_move_together(self.prober, calls, shared.move):
            return problem
        note = f"{problem} Until then, the step is given one row a call, which is slow."
        self.run.announce(note, self.run.expected, lasting=True)
        return None

    def instruct(self, jobs: Sequence[Job]) -> None:
        """Tell each job whether to go row by row, and which sites need no report."""
        is_blind = self.draws.is_blind or self.has_unknown_source
        # A draw that may be shared only adds noise to learning, but it would void a certificate.
        # A certificate's first jobs are `ArmCalls`, and it plays its episodes after those.
        if not self.certifies and any(isinstance(job, ArmCalls) for job in jobs):
            self.certifies = True
            if is_blind:
                self.run.announce(_BLIND, self.run.expected, lasting=True)
        for job in jobs:
            is_unsafe = is_blind and self.certifies and isinstance(job, ArmCalls | EpisodeCalls)
            job.notes.row_by_row = self.row_by_row or is_unsafe
            job.notes.known_sites = frozenset(self.draws.known_sites)

    def review(self, jobs: Sequence[Job]) -> Problem | None:
        """Look into lone draws that these jobs met, and that no probe had."""
        if self.row_by_row and not self.is_on_trial:
            return None
        were_apart = all(job.notes.row_by_row for job in jobs)
        self.is_on_trial = False
        self.row_by_row = True
        with suppress(Stop):
            for job in jobs:
                for site, moves in job.notes.scalar_draws.items():
                    if shared := self._examine_site(site, moves):
                        return None if were_apart else self.draws.problem(shared)
            self.row_by_row = False
        return None

    def _examine_site(self, site: Site, moves: np.ndarray) -> SharedDraw | None:
        one_per_state = np.unique(moves[:, 1], return_index=True)[1]
        for some in (moves[one_per_state], moves):
            probe = self.prober.probe(int(some[0, 0]), some[:, 1], some[:, 2:])
            is_new = site not in self.draws.known_sites
            if is_new and (shared := self.draws.examine_site(probe, site)):
                return shared
        self.draws.known_sites.add(site)
        return None
