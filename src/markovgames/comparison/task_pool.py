"""Share whole runs between this thread and others, or other processes."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor
from functools import partial
from typing import Any

from markovgames._numba.internals import HOLDING_COMPILER, Listener, register
from markovgames.execution.processes import held, start_pool, worker_died

Work = Callable[..., Any]
"""`work(task, tick)` calls `tick` often, which raises if the work should stop."""

PATIENCE = 1.0
"""Seconds of work that are done here before processes are started. Chosen by judgement."""

POLL_SECONDS = 0.005
"""How often the calling thread looks for results once it has no task. Chosen by judgement."""

CLOSING_SECONDS = 0.5
"""How long stopped threads get to close their runs' checkpoints. Chosen by judgement."""


class _Stopped(BaseException):
    """Unwinds a run past every handler for its own errors."""


class TaskPool:
    """The calling thread works too, so it answers Ctrl-C, and a small job waits for nobody."""

    def __init__(self, work: Work, tasks: Iterable[Any], report: Callable[[Any, Any], None]):
        self.work = work
        self.waiting = deque(tasks)
        self.report = report
        self.finished: queue.SimpleQueue[tuple[Any, Any]] = queue.SimpleQueue()
        self.stop = threading.Event()
        self.failure: BaseException | None = None
        self.pools: list[Any] = []
        self.unreported = len(self.waiting)

    def run(self, workers: int, threads: bool, on_arrival: Callable[[], Any] = tuple) -> None:
        """Do all tasks. `report(task, result)` is called on this thread, in any order.

        Args:
            workers: How many tasks may run at once, counting the one on this thread.
            threads: Whether the other workers are threads. Otherwise they are processes.
            on_arrival: What a process calls first. It gets no task if that raises.
        """
        target = self._help_here if threads else partial(self._help_from_process, on_arrival)
        worker_threads = [
            threading.Thread(target=self._guarded, args=(target,), daemon=True)
            for _ in range(min(workers, self.unreported) - 1)
        ]
        try:
            for thread in worker_threads:
                thread.start()
            self._take_tasks(partial(self.work, tick=self._collect), self._collect)
            while self.unreported:
                time.sleep(POLL_SECONDS)
                self._collect()
        except _Stopped:
            assert self.failure is not None
            raise self.failure from self.failure.__cause__
        finally:
            self.stop.set()
            for pool in self.pools:
                pool.shutdown(wait=False, kill_workers=True)
            deadline = time.monotonic() + (CLOSING_SECONDS if threads else 0)
            for thread in filter(threading.Thread.is_alive, worker_threads):
                thread.join(max(0, deadline - time.monotonic()))

    def _take_tasks(self, do: Callable[[Any], Any], after: Callable[[], None]) -> None:
        while True:
            try:
                task = self.waiting.popleft()
            except IndexError:
                return
            self.finished.put((task, do(task)))
            after()

    def _check(self) -> None:
        if self.stop.is_set():
            raise _Stopped

    def _collect(self) -> None:
        while not self.finished.empty():
            self.report(*self.finished.get())
            self.unreported -= 1
        self._check()

    def _guarded(self, target: Callable[[], None]) -> None:
        try:
            target()
        except BaseException as error:
            if not self.stop.is_set():
                self.failure = error
                self.stop.set()

    def _help_here(self) -> None:
        self._take_tasks(partial(self.work, tick=self._check), self._check)

    def _help_from_process(self, on_arrival: Callable[[], Any]) -> None:
        if self.stop.wait(PATIENCE) or not self.waiting:
            return
        import cloudpickle

        try:
            pool = start_pool(1, cloudpickle.dumps((self.work, on_arrival)))
            self.pools.append(pool)
            self._check()
            pool.submit(_settle_in).result()
        except Exception:  # Work that cannot travel is all done here, to the same result.
            return
        try:
            self._take_tasks(lambda task: pool.submit(_work_remotely, task).result(), self._check)
        except BrokenExecutor:
            raise worker_died() from None


def _settle_in() -> None:
    _, on_arrival = held()
    on_arrival()


def _work_remotely(task: Any) -> Any:
    work, _ = held()
    return work(task, tick=lambda: None)


class _Compiling(Listener, threading.local):
    """Adds up each thread's time in Numba's compiler, which also loads cached kernels."""

    depth = 0  # Compiling one kernel may compile others, and only the outermost is timed.
    seconds = 0.0
    since = 0.0

    def on_start(self, started: Any) -> None:
        if not self.depth:
            self.since = time.perf_counter()
        self.depth += 1

    def on_end(self, ended: Any) -> None:
        if self.depth == 1:
            self.seconds += time.perf_counter() - self.since
        self.depth = max(self.depth - 1, 0)


_compiling = _Compiling()
register(HOLDING_COMPILER, _compiling)


def working_clock() -> float:
    """Seconds on a clock that stands still while this thread compiles."""
    return time.perf_counter() - _compiling.seconds
