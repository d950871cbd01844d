"""The places where a slice of a job can run, and the choice between them."""

import logging
import math
import pickle
import uuid
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from typing import Any, Protocol

from markovgames.errors import GameError, missing_extra
from markovgames.execution.job import Job, run_slice
from markovgames.execution.processes import held, start_pool, worker_died
from markovgames.execution.threads import thread_pool, worker_count
from markovgames.model.space import Space
from markovgames.sampling.sampler import Sampler
from markovgames.sampling.streams import Stream
from markovgames.sampling.watch import reseed_generators

# These thresholds are judgements of what each hand-over costs. They never change a result.

WORTH_THREADS = 0.001
"""Threads are used if the jobs in hand take more seconds than this."""

WORTH_SHIPPING = 0.01
"""Processes that are already running are used if the jobs in hand take this many seconds."""

WORTH_PROCESSES = 3.0
"""Processes are started if the rest of the run takes more seconds than this."""

_TIMINGS_FOR_THREADS = 2
_TIMINGS_FOR_PROCESSES = 4
"""Early slices include compiling, so their times mislead. Work leaves this thread only after so
many timings."""

_SLICES_PER_WORKER = 2
"""One slice runs while the next waits, so that no worker is idle."""

_RAY_RETRIES = 5
"""How often Ray may repeat a slice whose worker was lost."""


class Backend(Protocol):
    """A place where slices of jobs run."""

    capacity: int
    """How many slices to keep submitted."""
    slice_seconds: float
    """How long a slice should take: long beside the hand-over, and short enough for Ctrl-C."""

    def submit(self, job: Job, units: int) -> Future[Job]: ...


class Inline:
    """Runs each slice at once, on the calling thread."""

    capacity = 1
    slice_seconds = 0.05

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler

    def submit(self, job: Job, units: int) -> Future[Job]:
        future: Future[Job] = Future()
        future.set_result(run_slice(self.sampler, job, units))
        return future


class Threads:
    """Runs slices on a pool of threads, for games whose calls release the GIL."""

    slice_seconds = 0.04

    def __init__(self, sampler: Sampler, workers: int) -> None:
        self.sampler = sampler
        self.pool = thread_pool(workers)
        self.capacity = _SLICES_PER_WORKER * workers

    def submit(self, job: Job, units: int) -> Future[Job]:
        return self.pool.submit(run_slice, self.sampler, job, units)


class Pickled:
    """An object pickled once, which each worker unpickles once."""

    def __init__(self, content: Any) -> None:
        import cloudpickle

        self.name = uuid.uuid4().int
        self.data = cloudpickle.dumps(content)


class _LatestOpened:
    """A worker's copy of the latest `Pickled` that it was sent for one purpose."""

    def __init__(self, on_opening: Callable[[], None] | None = None) -> None:
        self._on_opening = on_opening
        self._name: int | None = None
        self._content: Any = None

    def open(self, pickled: Pickled) -> Any:
        if pickled.name != self._name:
            self._content = pickle.loads(pickled.data)
            self._name = pickled.name
            if self._on_opening:
                self._on_opening()
        return self._content


_latest_sampler = _LatestOpened(on_opening=reseed_generators)
_latest_space = _LatestOpened()


def _remote_slice(sampler: Pickled | None, space: Pickled | None, job: Job, units: int) -> Job:
    """Run a slice in a worker. None stands for the sampler that it holds, or the game's space."""
    opened = held() if sampler is None else _latest_sampler.open(sampler)
    if space is not None:
        opened.space = _latest_space.open(space)
    return run_slice(opened, job, units)


def _warm_up() -> None:
    """Unpickle the game and load the stream's compiled code, before any slice needs them."""
    held()
    Stream()


class _Remote:
    """Ships the game once, and the space again whenever it has grown."""

    slice_seconds = 0.5

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler
        self._space: tuple[Space, Any] = sampler.game.space, None
        try:
            self.game = Pickled(sampler)
        except Exception as error:
            raise GameError(
                f"The simulator cannot be sent to other processes ({error}). Use workers=1."
            ) from error

    def _ship(self, pickled: Pickled) -> Any:
        return pickled

    def space(self) -> Any:
        if self._space[0] is not self.sampler.space:
            self._space = self.sampler.space, self._ship(Pickled(self.sampler.space))
        return self._space[1]


class Processes(_Remote):
    """Runs slices in worker processes on this machine, for steps that hold the GIL."""

    def __init__(self, sampler: Sampler, workers: int) -> None:
        super().__init__(sampler)
        self.capacity = _SLICES_PER_WORKER * workers
        self.pool = start_pool(workers, self.game.data)
        warm_ups = [self.pool.submit(_warm_up) for _ in range(workers)]
        self.ready = warm_ups[0]

    def submit(self, job: Job, units: int) -> Future[Job]:
        return self.pool.submit(_remote_slice, None, self.space(), job, units)


class Cluster(_Remote):
    """A Ray cluster. Slices are pure functions of their input, so Ray may repeat a lost one."""

    def __init__(self, sampler: Sampler) -> None:
        super().__init__(sampler)
        self.ray = connect_to_ray()
        cores = max(1, int(self.ray.cluster_resources().get("CPU", 1)))
        self.capacity = _SLICES_PER_WORKER * cores
        self.shipped = self._ship(self.game)
        as_task = self.ray.remote(max_retries=_RAY_RETRIES, scheduling_strategy="SPREAD")
        self.task = as_task(_ray_slice)

    def _ship(self, pickled: Pickled) -> Any:
        return self.ray.put(pickled)

    def submit(self, job: Job, units: int) -> Future[Job]:
        return self.task.remote(self.shipped, self.space(), Pickled(job), units).future()


def _ray_slice(sampler: Pickled, space: Pickled | None, job: Pickled, units: int) -> Any:
    # Ray hands over arrays read-only, and wraps exceptions, so both travel as `Pickled`.
    try:
        return Pickled(_remote_slice(sampler, space, pickle.loads(job.data), units))
    except GameError as error:
        return Pickled(error)


def connect_to_ray() -> Any:
    """The `ray` module, connected to a cluster that is already running."""
    with missing_extra("ray"):
        import ray
    if not ray.is_initialized():
        try:
            ray.init(address="auto", logging_level=logging.ERROR)
        except ConnectionError:
            raise GameError(
                "No Ray cluster was found. Call ray.init(address) first, or set RAY_ADDRESS."
            ) from None
    return ray


class Backends:
    """Picks where work runs from how long it takes, so small jobs pay for no start-up."""

    def __init__(self, sampler: Sampler, workers: Any) -> None:
        self.sampler = sampler
        self.inline = Inline(sampler)
        self.on_ray = workers == "ray"
        self.insists = workers is not None  # If so, failing to start processes is an error.
        self.threads = self.workers = worker_count(None if self.on_ray else workers)
        self.remote: Any = None
        self.stays_here = False  # Set for a step whose copies would not act as it does.
        self._timings = 0
        if self.on_ray:
            connect_to_ray()

    def pick(self, jobs: int, seconds_in_hand: float, seconds_ahead: float) -> Backend:
        """The backend for the next slices, given the work in these jobs and in the whole run."""
        if not math.isfinite(seconds_in_hand):  # The first slice compiles and times the game.
            return self.inline
        if self.stays_here:
            return self.inline
        if self.on_ray:
            self.remote = self.remote or Cluster(self.sampler)
            return self.remote
        self._timings += 1
        if jobs == 1 or self.workers == 1 or self._timings < _TIMINGS_FOR_THREADS:
            return self.inline
        if self.sampler.releases_gil:
            if seconds_in_hand > WORTH_THREADS:
                return Threads(self.sampler, self.workers)
            return self.inline
        if seconds_in_hand < WORTH_SHIPPING:
            return self.inline
        return self._processes(seconds_ahead) or self.inline

    def _processes(self, seconds_ahead: float) -> Processes | None:
        """The pool, once it is up. Until then this process carries on with the work."""
        is_worth_starting = (
            seconds_ahead > WORTH_PROCESSES and self._timings >= _TIMINGS_FOR_PROCESSES
        )
        try:
            if self.remote is None and is_worth_starting:
                self.remote = Processes(self.sampler, self.workers)
            if self.remote is None or not self.remote.ready.done():
                return None
            if error := self.remote.ready.exception():
                raise GameError(
                    f"The simulator cannot start in another process ({error!r}). Use workers=1."
                )
        except GameError:
            if self.insists:
                raise
            self.workers = 1
            return None
        return self.remote

    def result(self, future: Future[Any]) -> Any:
        """The job that a slice gives back. A fault in the worker is raised in this process."""
        try:
            result = future.result()
        except BrokenExecutor:
            raise worker_died() from None
        if isinstance(result, Pickled):
            result = pickle.loads(result.data)
        if isinstance(result, GameError):
            raise result
        return result

    def close(self) -> None:
        if isinstance(self.remote, Processes):
            self.remote.pool.shutdown(wait=False, kill_workers=True)
