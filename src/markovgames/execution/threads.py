"""Run a `nogil` kernel over blocks of states, on threads."""

import itertools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np

from markovgames.model.limits import whole_number

T = TypeVar("T")

BLOCK_WEIGHT = 1 << 16
"""Enough cells that handing a block to a thread costs little, and few enough for Ctrl-C. The number
is a judgement."""

MOST_WORKERS = 4096
"""More than this is taken for a mistake, since it is far more cores than a machine has."""


def worker_count(workers: int | None) -> int:
    """`workers`, or by default every core that this process may use."""
    if workers is not None:
        return whole_number(workers, "`workers`", MOST_WORKERS)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix="markovgames")


def thread_pool(workers: int) -> ThreadPoolExecutor:
    """A pool that is kept for reuse. A forked child gets its own."""
    return _pool(workers, os.getpid())


def for_blocks(
    work: Callable[[int, int], T],
    weights_cumsum: np.ndarray,
    workers: int | None,
    block_weight: float = BLOCK_WEIGHT,
) -> list[T]:
    """Call `work(first, last)` on ranges of states of about equal weight.

    `weights_cumsum` has S + 1 entries, as `cell_start` does. The ranges do not depend on `workers`.
    """
    states = len(weights_cumsum) - 1
    total = weights_cumsum[-1]
    if total <= block_weight:
        return [work(0, states)]
    blocks = 2 * int(np.ceil(total / block_weight / 2))  # An even number, to suit two threads.
    marks = np.linspace(0, total, blocks + 1)[1:-1]
    inner_edges = np.searchsorted(weights_cumsum, marks.astype(weights_cumsum.dtype))
    edges = sorted({0, *inner_edges.tolist(), states})
    count = worker_count(workers)
    if count == 1:
        return list(itertools.starmap(work, itertools.pairwise(edges)))
    return list(thread_pool(count).map(work, edges[:-1], edges[1:]))
