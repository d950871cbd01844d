"""Turn priorities into whole numbers of calls."""

import numpy as np

from markovgames._numba import kernel_fastmath


def allocate_calls(calls: np.ndarray, priority: np.ndarray, budget: int) -> np.ndarray:
    """More calls for each cell, within the budget, towards the shares in `priority`."""
    more, low, high = np.zeros(calls.size, np.int64), 0.0, 2.0 * (budget + calls.sum())
    for _ in range(40 if budget > 0 else 0):
        middle = (low + high) / 2
        total = _round_to_grid(calls.ravel(), priority.ravel(), middle, more)
        if 0.995 * budget < total <= budget:
            return more.reshape(calls.shape)
        low, high = (low, middle) if total > budget else (middle, high)
    _round_to_grid(calls.ravel(), priority.ravel(), low, more)
    return more.reshape(calls.shape)


@kernel_fastmath
def _round_to_grid(calls: np.ndarray, priority: np.ndarray, level: float, more: np.ndarray) -> int:
    """Totals stay on the ladder 1, 2, 3, 4, 6, 8, 12, …, where stratified draws are most even."""
    total = 0
    for cell in range(len(calls)):
        # Cells of equal priority must not all step up at once, or the budget could not be met.
        wanted = level * priority[cell] * (1 + (cell * 40503 & 65535) * 1e-6)
        rung = np.int64(np.float64(wanted).view(np.int64) >> 51 << 51).view(np.float64)
        more[cell] = max(np.int64(rung) - calls[cell], 0)
        total += more[cell]
    return total
