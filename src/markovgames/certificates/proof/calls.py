"""Make independent calls to arms, in jobs that workers can share."""

import numpy as np

from markovgames.certificates.proof.outcomes import (
    DRAWN,
    Arms,
    Entries,
    entries_of,
    no_entries,
    pooled,
)
from markovgames.certificates.proof.subject import Subject
from markovgames.collection.episodes import FEWEST_PLAIN_CALLS
from markovgames.collection.tally import CALLS_PER_UNIT
from markovgames.execution.job import Job
from markovgames.model.space import Space, offsets
from markovgames.policies.rules import Rule
from markovgames.sampling.batch import INDEPENDENT, new_batch
from markovgames.sampling.sampler import Sampler
from markovgames.sampling.streams import key_of, keys_for

# These sizes are judgements. They are fixed, so that no result depends on the machine.

WANTED_JOBS = 32
"""A round is cut into about this many jobs, so that workers can share it."""
SMALLEST_JOB = {
    "table": 1 << 15,
    "compiled": 1 << 12,
    "plain": FEWEST_PLAIN_CALLS,
    "vectorized": 1 << 12,
}
"""The fewest calls that are worth a job."""
MOST_UNITS = 1 << 20
"""The longest job, which bounds the rounding in its means."""
UNITS_PER_POOLING = 32
"""A job merges its units' entries this often."""

_ARRAYS = "codes", "times", "moments"


class ArmCalls(Job):
    """Calls to some arms of one step, each on a random stream of its own."""

    def __init__(
        self, subject: Subject, arms: Arms, repeats: np.ndarray, purpose: str, numbers: np.ndarray
    ) -> None:
        """`numbers` has the number of each arm's first call."""
        self.first_calls = offsets(repeats)
        total = int(self.first_calls[-1])
        pieces = -(-total // CALLS_PER_UNIT[subject.run.sampler.kind])
        super().__init__(pieces, -(-total // pieces))
        self.arms = arms
        self.keys = np.full(len(repeats), key_of(subject.key, purpose), np.uint64)
        for part in (arms.steps, arms.states, *(arms.ranks.T - DRAWN)):
            self.keys = keys_for(self.keys, part)
        self.shifts = numbers - self.first_calls[:-1]
        self.reward_units = subject.promises.units
        # A job may travel, so it takes only its own states' part of the rule.
        self.part: tuple[Space, Rule, np.ndarray] | None = None
        if not arms.is_listed.all():
            policy = subject.policy
            states, positions = np.unique(arms.states, return_inverse=True)
            space = policy.space.taken(states)
            rule = policy.rule(int(arms.steps[0])).moved(policy.space, space, states)
            self.part = space, rule, positions

    @property
    def entries(self) -> Entries:
        """The calls so far. The arms are numbered within the job."""
        return Entries(*(self.arrays[name] for name in _ARRAYS))

    def advance(self, sampler: Sampler, first: int, last: int) -> int:
        parts = [self.entries] if first else []
        ends = np.minimum(np.arange(first, last + 1) * self.calls_per_unit, self.first_calls[-1])
        for unit, begin, end in zip(range(first, last), ends, ends[1:], strict=False):
            parts.append(self._call(sampler, int(begin), int(end)))
            if (unit + 1) % UNITS_PER_POOLING == 0:
                parts = [pooled(parts)]
        columns = map(np.concatenate, zip(*parts, strict=True))
        self.arrays = dict(zip(_ARRAYS, columns, strict=True))
        return int(ends[-1] - ends[0])

    def _call(self, sampler: Sampler, begin: int, end: int) -> Entries:
        """Make the calls with these numbers."""
        low = np.searchsorted(self.first_calls, begin, side="right") - 1
        high = np.searchsorted(self.first_calls, end)
        repeats = np.diff(self.first_calls[low : high + 1].clip(begin, end))
        owners = np.repeat(np.arange(low, high), repeats)
        ranks = np.repeat(self.arms.ranks[low:high], repeats, axis=0)
        keys = keys_for(self.keys[owners], self.shifts[owners] + np.arange(begin, end))
        if self.part is not None:
            space, rule, positions = self.part
            drawn = rule.draw(space, positions[owners], np.random.default_rng(int(keys[0])))
            ranks = np.where(ranks == DRAWN, drawn, ranks)
        states = self.arms.states[owners]
        batch = new_batch(sampler.space, self.arms.steps[0], states, keys, 1, INDEPENDENT)
        batch.ranks[0] = ranks.T
        sampler.draw(batch, self.found)
        return entries_of(owners, batch.successors[0], batch.rewards[0], self.reward_units)


def call_arms(
    subject: Subject, arms: Arms, repeats: np.ndarray, purpose: str, made: np.ndarray
) -> Entries:
    """Call each arm so many more times, after those `made` for the same purpose.

    A call's random numbers follow from its arm and its number, and not from the plan. So a run that
    resumes with wider ranges asks for many of the calls that were paid for. States that the calls
    find are added to the run's space.
    """
    run = subject.run
    if not repeats.any():
        return no_entries(len(run.game.players))
    kind = run.sampler.kind
    size = max(SMALLEST_JOB[kind], -(-int(repeats.sum()) // WANTED_JOBS))
    size = min(size, MOST_UNITS * CALLS_PER_UNIT[kind])
    called = np.flatnonzero(repeats)
    called = called[np.argsort(arms.steps[called], kind="stable")]
    jobs = []
    owners = []
    for same_step in np.split(called, np.flatnonzero(np.diff(arms.steps[called])) + 1):
        first_calls = offsets(repeats[same_step])
        for begin in range(0, first_calls[-1], size):
            shares = np.diff(first_calls.clip(begin, begin + size))
            own = same_step[shares > 0]
            numbers = made[own] + np.maximum(begin - first_calls[:-1][shares > 0], 0)
            jobs.append(ArmCalls(subject, arms.take(own), shares[shares > 0], purpose, numbers))
            owners.append(own)
    known = len(run.space.states)
    parts = []
    for own, job in zip(owners, run.map(jobs), strict=True):
        entries = job.entries
        successors = job.renumbered(entries.successors, known)
        parts.append(entries.renamed(own[entries.arms], successors))
    return pooled(parts)
