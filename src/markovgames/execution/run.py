"""One run of a verb: its budget, its keys, and the scheduler that every job goes through."""

import secrets
from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from os import PathLike
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from markovgames.errors import SimulatorError
from markovgames.execution.backends import Backend, Backends
from markovgames.execution.checkpoint import Checkpoint
from markovgames.execution.job import Job
from markovgames.execution.progress import Listener, Progress
from markovgames.model import limits
from markovgames.model.aim import Aim
from markovgames.model.game import Game
from markovgames.model.outcomes import too_many_states
from markovgames.model.space import Space
from markovgames.sampling.sampler import Sampler
from markovgames.sampling.streams import key_of

J = TypeVar("J", bound=Job)

_REPORT_SECONDS = 0.1
"""The longest wait for a slice before progress is reported again. It is a judgement."""

_LEAST_UNIT_SECONDS = 1e-9
"""Added to a unit's time, so that one too quick for the clock causes no division by zero."""


class Overseer(Protocol):
    """Sees each set of jobs before and after it is done."""

    def before(self, jobs: Sequence[Job]) -> None: ...

    def after(self, jobs: Sequence[Job]) -> None: ...


class Run:
    """Gives learners their calls. Use it as a context manager, so that workers are released.

    Attributes:
        aim: The equilibrium that is asked for.
        calls: The calls made so far, including those that a checkpoint restored.
        resumed: How many of those came from the checkpoint.
        expected: The likely total of calls, as last announced.
        seconds_per_call: The time that a call took in the latest slice, or infinity before any.
        threads: How many threads other work, such as solving, may use.
    """

    def __init__(
        self,
        game: Game,
        *,
        seed: int | None,
        workers: int | str | None = None,
        checkpoint: str | PathLike[str] | None = None,
        identity: dict[str, Any] | None = None,
        progress: Listener | None = None,
        aim: Aim | None = None,
    ) -> None:
        self.game = game
        self.aim = aim or Aim(game.concept)
        self.sampler = Sampler(game)
        self.calls = self.expected = 0
        self.resumed = 0
        self.overseer: Overseer | None = None
        self.note = ""
        self.seconds_per_call = np.inf
        self._progress = progress
        self._phase = 0  # How many sets of jobs have gone through `map`.
        self._backends = Backends(self.sampler, workers)
        self.threads = self._backends.threads
        if seed is not None:
            seed = limits.whole_number(seed, "The seed", 2**128, least=0)
        self._checkpoint = None
        if checkpoint is not None:
            self._checkpoint = Checkpoint(checkpoint, self.sampler, seed, identity or {})
            seed = self._checkpoint.seed
        self.seed = secrets.randbits(63) if seed is None else seed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type | None, *_: Any) -> None:
        self._backends.close()
        if self._checkpoint:
            with closing(self._checkpoint):
                if failure is None:
                    self._checkpoint.finish()

    @property
    def space(self) -> Space:
        return self.sampler.space

    def key(self, *purpose: Any) -> int:
        """The key for one use of randomness. Different purposes get independent streams."""
        return key_of(self.seed, *purpose)

    def remember(self, name: str, arrays: Iterable[np.ndarray]) -> None:
        """Tie the checkpoint, if there is one, to an input that is only known now."""
        if self._checkpoint:
            self._checkpoint.remember(name, self._phase, arrays)

    def stay_here(self) -> None:
        """Make all further calls in this process."""
        self._backends.stays_here = True

    def announce(self, note: str, expected: int, lasting: bool = False) -> None:
        """Tell the listener what the run is doing, and how many calls it expects in all."""
        self.note = note
        self.expected = expected
        self._report(lasting)

    def _report(self, lasting: bool = False) -> None:
        if self._progress:
            self._progress(Progress(self.calls, max(self.expected, self.calls), self.note, lasting))

    def map(self, jobs: Sequence[J]) -> list[J]:
        """Finish independent jobs, and add the states that they found to the space."""
        jobs = list(jobs)
        if self.overseer:
            self.overseer.before(jobs)
        self._phase += 1
        if self._checkpoint:
            self._checkpoint.restore(self._phase, jobs)
            restored = sum(job.calls for job in jobs)
            self.calls += restored
            self.resumed += restored
        try:
            self._schedule(jobs)
        except SimulatorError:
            if self._checkpoint:
                self._checkpoint.salvage(self._phase, jobs)
            raise
        if self._checkpoint:
            self._checkpoint.commit()
        self._adopt_states(jobs)
        if self.overseer:
            self.overseer.after(jobs)
        return jobs

    def _schedule(self, jobs: list[J]) -> None:
        """Run slices of the jobs until all are done. A job may come back as a new object."""
        waiting = deque(k for k, job in enumerate(jobs) if job.done < job.units)
        left = sum((job.units - job.done) * job.calls_per_unit for job in jobs)
        # For each slice: its job's index, and the units and calls that the job had done before.
        running: dict[Future[Any], tuple[int, int, int]] = {}
        while waiting or running:
            seconds_in_hand = self.seconds_per_call * left
            seconds_ahead = self.seconds_per_call * max(left, self.expected - self.calls)
            unfinished = len(waiting) + len(running)
            backend = self._backends.pick(unfinished, seconds_in_hand, seconds_ahead)
            while waiting and len(running) < backend.capacity:
                k = waiting.popleft()
                job = jobs[k]
                before = k, job.done, job.calls
                if self._checkpoint:
                    self._checkpoint.prepare(job)
                running[backend.submit(job, self._slice(job, backend))] = before
            for future in wait(running, _REPORT_SECONDS, FIRST_COMPLETED).done:
                k, done, calls = running.pop(future)
                job = jobs[k] = self._backends.result(future)
                planned = (job.done - done) * job.calls_per_unit
                left -= planned
                self.calls += job.calls - calls
                self.resumed += job.notes.reused
                job.notes.reused = 0
                self.seconds_per_call = job.seconds / max(planned, 1)
                if self._checkpoint:
                    self._checkpoint.record(self._phase, k, job)
                if job.done >= job.units:
                    continue
                if len(waiting) < backend.capacity:
                    # Near the end, take turns, so that no worker is left alone with a whole job.
                    waiting.append(k)
                else:
                    waiting.appendleft(k)
            self._report()

    def _slice(self, job: Job, backend: Backend) -> int:
        """The units that fill one of the backend's slices of time."""
        unit_seconds = self.seconds_per_call * job.calls_per_unit
        return max(1, int(backend.slice_seconds / (unit_seconds + _LEAST_UNIT_SECONDS)))

    def _adopt_states(self, jobs: list[J]) -> None:
        """Number the states that the jobs found, in the order of the jobs and not of time."""
        new: dict[Any, int] = {}
        known = len(self.space.states)
        for job in jobs:
            if job.found:
                job.renumbering = np.array([new.setdefault(s, known + len(new)) for s in job.found])
        if new:
            most = getattr(self.game, "max_states", np.inf)
            if known + len(new) > most:
                raise too_many_states(int(most), next(reversed(new)))
            self.sampler.grow(list(new))
            if self._checkpoint:
                self._checkpoint.note_states(self._phase, known)
