"""The places where a slice of a job can run, and the choice between them."""

import logging
import math
import pickle
import uuid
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

WORTH_THREADS = 0.001
WORTH_SHIPPING = 0.01
WORTH_PROCESSES = 3.0
"""Seconds of work: in hand for threads, in hand for running processes, ahead for new processes."""


class Backend(Protocol):
    capacity: int
    """How many slices to keep submitted."""
    slice_seconds: float

    def submit(self, job: Job, units: int) -> Future[Job]: ...


class Inline:
    capacity, slice_seconds = 1, 0.05

    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler

    def submit(self, job: Job, units: int) -> Future[Job]:
        future: Future[Job] = Future()
        future.set_result(run_slice(self.sampler, job, units))
        return future


class Threads:
    slice_seconds = 0.04

    def __init__(self, sampler: Sampler, workers: int) -> None:
        self.sampler, self.pool, self.capacity = sampler, thread_pool(workers), 2 * workers

    def submit(self, job: Job, units: int) -> Future[Job]:
        return self.pool.submit(run_slice, self.sampler, job, units)


class Pickled:
    """An object pickled once, which each worker unpickles once."""

    def __init__(self, content: Any) -> None:
        import cloudpickle

        self.name, self.data = uuid.uuid4().int, cloudpickle.dumps(content)

    def open(self, role: str) -> Any:
        if _opened.get(role, (None,))[0] != self.name:
            _opened[role] = self.name, pickle.loads(self.data)
            if role == "sampler":
                reseed_generators()
        return _opened[role][1]


_opened: dict[str, tuple[int, Any]] = {}


def _remote_slice(sampler: Pickled | None, space: Pickled | None, job: Job, units: int) -> Job:
    opened = held() if sampler is None else sampler.open("sampler")
    if space is not None:
        opened.space = space.open("space")
    return run_slice(opened, job, units)


def _warm_up() -> None:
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

    def _ship(self, parcel: Pickled) -> Any:
        return parcel

    def space(self) -> Any:
        if self._space[0] is not self.sampler.space:
            self._space = self.sampler.space, self._ship(Pickled(self.sampler.space))
        return self._space[1]


class Processes(_Remote):
    def __init__(self, sampler: Sampler, workers: int) -> None:
        super().__init__(sampler)
        self.capacity = 2 * workers
        self.pool = start_pool(workers, self.game.data)
        self.ready = [self.pool.submit(_warm_up) for _ in range(workers)][0]  # noqa: RUF015

    def submit(self, job: Job, units: int) -> Future[Job]:
        return self.pool.submit(_remote_slice, None, self.space(), job, units)


class Cluster(_Remote):
    """A Ray cluster. Slices are pure functions of their input, so Ray may repeat a lost one."""

    def __init__(self, sampler: Sampler) -> None:
        super().__init__(sampler)
        self.ray = connect_to_ray()
        self.capacity = 2 * max(1, int(self.ray.cluster_resources().get("CPU", 1)))
        self.shipped = self._ship(self.game)
        self.task = self.ray.remote(max_retries=5, scheduling_strategy="SPREAD")(_ray_slice)

    def _ship(self, parcel: Pickled) -> Any:
        return self.ray.put(parcel)

    def submit(self, job: Job, units: int) -> Future[Job]:
        return self.task.remote(self.shipped, self.space(), Pickled(job), units).future()


def _ray_slice(sampler: Pickled, space: Pickled | None, job: Pickled, units: int) -> Any:
    # Ray hands over arrays read-only, and wraps exceptions, so both travel in parcels.
    try:
        return Pickled(_remote_slice(sampler, space, pickle.loads(job.data), units))
    except GameError as error:
        return Pickled(error)


def connect_to_ray() -> Any:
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
        self.sampler, self.here = sampler, Inline(sampler)
        self.on_ray, self.insists = workers == "ray", workers is not None
        self.threads = self.workers = worker_count(None if self.on_ray else workers)
        self.remote: Any = None
        self.stays_here = False  # Set for a step whose copies would not act as it does.
        self._timed = 0  # Early slices include compiling, so their times mislead.
        if self.on_ray:
            connect_to_ray()

    def pick(self, jobs: int, seconds_in_hand: float, seconds_ahead: float) -> Backend:
        if not math.isfinite(seconds_in_hand):  # The first slice compiles and times the game.
            return self.here
        if self.stays_here:
            return self.here
        if self.on_ray:
            self.remote = self.remote or Cluster(self.sampler)
            return self.remote
        self._timed += 1
        if jobs == 1 or self.workers == 1 or self._timed < 2:
            return self.here
        if self.sampler.releases_gil:
            return (
                Threads(self.sampler, self.workers)
                if seconds_in_hand > WORTH_THREADS
                else self.here
            )
        if seconds_in_hand < WORTH_SHIPPING:
            return self.here
        return self._processes(seconds_ahead) or self.here

    def _processes(self, seconds_ahead: float) -> Processes | None:
        """The pool, once it is up. Until then this process carries on with the work."""
        try:
            if self.remote is None and seconds_ahead > WORTH_PROCESSES and self._timed > 3:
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
