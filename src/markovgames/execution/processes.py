"""Worker processes that hold one piece of shipped work, and never outlive their parent."""

import os
import pickle
import signal
import threading
import time
from typing import Any

from markovgames.errors import SimulatorError
from markovgames.sampling.watch import reseed_generators

_held: list[Any] = []


def start_pool(workers: int, parcel: bytes) -> Any:
    """A pool in whose workers `held()` gives the unpickled `parcel`."""
    import loky

    return loky.ProcessPoolExecutor(workers, initializer=_settle_in, initargs=(parcel, os.getpid()))


def held() -> Any:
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


def _settle_in(parcel: bytes, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.
    threading.Thread(target=_follow, args=(parent,), daemon=True).start()
    _held.append(parcel)


def _follow(parent: int) -> None:
    """A killed parent must leave nobody running, or writing to its checkpoint."""
    import psutil

    while psutil.pid_exists(parent):
        time.sleep(0.2)
    os._exit(1)
