"""Side-by-side timing, shared by the benchmarks."""

import time


def best_seconds(*runs, repeats=3):
    """The least time of each function, taking turns after one warm-up each."""
    best = [float("inf")] * len(runs)
    for turn in range(repeats + 1):
        for k, run in enumerate(runs):
            started = time.perf_counter()
            run()
            if turn:
                best[k] = min(best[k], time.perf_counter() - started)
    return best
