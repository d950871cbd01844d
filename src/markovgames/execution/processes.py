"""Worker processes that hold one piece of shipped work, and never outlive their parent."""

import os
import pickle
import signal
import threading
import time
from typing import Any

from markovgames.errors import SimulatorError
from markovgames.sampling.watch import reseed_generators

_PARENT_POLL_SECONDS = 0.2
"""How often a worker looks for its parent. It is well under `store.LOCK_SECONDS`, so that a new run
finds the checkpoint free."""

_held: list[Any] = []


def start_pool(workers: int, pickled: bytes) -> Any:
    """A pool in whose workers `held()` gives the unpickled `pickled`."""
    import loky

    return loky.ProcessPoolExecutor(
        workers, initializer=_settle_in, initargs=(pickled, os.getpid())
    )


def held() -> Any:
    """In a worker: the object that `start_pool` shipped."""
    # Opened by the first task, so that a failure reaches the parent as that task's exception.
    if isinstance(_held[0], bytes):
        _held[0] = pickle.loads(_held[0])
        reseed_generators()
    return _held[0]


def worker_died() -> SimulatorError:
    return SimulatorError(
        "A worker process died while it called the simulator, through a crash or a lack of "
        "memory. With workers=1 the fault shows in this process."
    )


def _settle_in(pickled: bytes, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.
    threading.Thread(target=_follow, args=(parent,), daemon=True).start()
    _held.append(pickled)


def _follow(parent: int) -> None:
    """A killed parent must leave nobody running, or writing to its checkpoint."""
    import psutil

    while psutil.pid_exists(parent):
        time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)
