"""Share a round's calls among arms. The numbers affect a proof's cost, and not its truth.

On the tuning games of benchmarks/proofs.py, halving or doubling one changed the calls by under 5%.
"""

import math

import numpy as np

ELASTICITY = 0.6
"""An arm's best number of calls grows as this power of what one more call would gain."""
PRIOR_CALLS = 8
"""An arm counts as having so many more calls, since its first few gain nothing on their own."""
MOST_GROWTH = 2
"""One round adds to an arm at most this multiple of its calls, and `PRIOR_CALLS`. Its first calls
show where it leads, which may matter more than it does."""
BISECTIONS = 24


def allocate(stakes: np.ndarray, calls: np.ndarray, budget: int) -> np.ndarray:
    """Up to `budget` more calls, so that one more would gain about as much in each arm.

    What an arm cannot take yet is left unspent.
    """
    held = calls + PRIOR_CALLS
    wishes = held * (stakes / held) ** ELASTICITY if stakes.any() else np.ones(len(stakes))
    wishes /= wishes.sum()
    # Find the total whose shares, less the calls that the arms have, add up to the budget.
    low = float(budget)
    high = budget + calls.sum()
    for _ in range(BISECTIONS):
        total = math.sqrt(low * high)
        if np.maximum(total * wishes - calls, 0).sum() > budget:
            high = total
        else:
            low = total
    wanted = np.maximum(high * wishes - calls, 0)
    wanted *= budget / wanted.sum()
    return whole_calls(np.minimum(wanted, MOST_GROWTH * calls + PRIOR_CALLS))


def whole_calls(calls: np.ndarray) -> np.ndarray:
    """Round each number up or down, so that their sum is rounded to the nearest."""
    return np.diff(np.rint(np.cumsum(calls)), prepend=0).astype(np.int64)
