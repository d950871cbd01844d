"""Turn priorities into whole numbers of calls."""

import numpy as np

from markovgames._numba import kernel_fastmath

MOST_BISECTIONS = 40
"""Enough to find the level to about 12 digits."""
ENOUGH_SPENT = 0.995
"""The search stops once this share of the budget is allocated. A judgement."""


def allocate_calls(calls: np.ndarray, priority: np.ndarray, budget: int) -> np.ndarray:
    """More calls for each cell, within the budget, towards the shares in `priority`."""
    more = np.zeros(calls.size, np.int64)
    low = 0.0
    high = 2.0 * (budget + calls.sum())
    for _ in range(MOST_BISECTIONS if budget > 0 else 0):
        middle = (low + high) / 2
        total = _round_to_grid(calls.ravel(), priority.ravel(), middle, more)
        if ENOUGH_SPENT * budget < total <= budget:
            return more.reshape(calls.shape)
        if total > budget:
            high = middle
        else:
            low = middle
    _round_to_grid(calls.ravel(), priority.ravel(), low, more)
    return more.reshape(calls.shape)


@kernel_fastmath
def _round_to_grid(calls: np.ndarray, priority: np.ndarray, level: float, more: np.ndarray) -> int:
    """Fill `more` with the calls that raise each cell to `level` times its priority, and sum them.

    Totals are rounded down to 1, 2, 3, 4, 6, 8, 12, …, where stratified draws are most even.
    """
    total = 0
    for cell in range(len(calls)):
        # Cells of equal priority must not all step up at once, or the budget could not be met.
        # So a hash of the cell raises each by up to 6.6%.
        jitter = (cell * 40503 & 65535) * 1e-6
        wanted = level * priority[cell] * (1 + jitter)
        # A float with only the first bit of its mantissa kept is 2**k or 1.5 * 2**k.
        rounded = np.int64(np.float64(wanted).view(np.int64) >> 51 << 51).view(np.float64)
        more[cell] = max(np.int64(rounded) - calls[cell], 0)
        total += more[cell]
    return total
