"""The unit of work: a block of simulator calls that can stop, move and carry on."""

import time

import numpy as np

from markovgames.sampling.notes import Notes
from markovgames.sampling.python import Found
from markovgames.sampling.sampler import Sampler


class Job:
    """`units` pieces of work, done in order. The result never depends on how they are sliced.

    All progress lives in `arrays`, `found`, `done` and `calls`, so a checkpoint saves only those.
    """

    def __init__(self, units: int, calls_per_unit: int) -> None:
        self.units = int(units)
        self.calls_per_unit = int(calls_per_unit)
        self.done = self.calls = 0
        self.arrays: dict[str, np.ndarray] = {}
        self.found: Found = {}
        self.notes = Notes()
        self.seconds = 0.0
        self.renumbering = np.zeros(0, np.int64)

    def advance(self, sampler: Sampler, first: int, last: int) -> int:
        """Do units `first` up to `last`, and return the calls made. Unit 0 sets up `arrays`."""
        raise NotImplementedError

    def renumbered(self, successors: np.ndarray, known: int) -> np.ndarray:
        """Successors in the run's numbering. `known` states existed when the job began."""
        if not self.found:
            return successors
        new = successors >= known
        return np.where(new, self.renumbering[np.where(new, successors - known, 0)], successors)


def run_slice(sampler: Sampler, job: Job, units: int) -> Job:
    """Do up to so many more units of the job, and time them."""
    started = time.perf_counter()
    last = min(job.done + units, job.units)
    sampler.notes = job.notes
    try:
        job.calls += job.advance(sampler, job.done, last)
    finally:
        sampler.notes = None
    job.done = last
    job.seconds = time.perf_counter() - started
    return job
