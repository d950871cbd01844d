"""How many calls a method needs to reach a given gap."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from markovgames.claims.fits import crossing
from markovgames.errors import BudgetError
from markovgames.model.game import Game
from markovgames.verbs.evaluate import evaluate
from markovgames.verbs.learn import MethodLike, learn

MOST_CALLS = 2e9
"""The budget at which a search gives up. Chosen by judgement, to bound its time."""


def calls_needed(
    game: Game, method: MethodLike, gap: float, seed: int, most: float = MOST_CALLS
) -> float:
    """Double the budget, from the least that works, until the exact gap is below `gap`.

    Interpolates between the last two budgets. NaN if `most` calls are not enough.
    """
    budget = 1
    calls = []
    gaps = []
    while budget <= most:
        try:
            solution = learn(game, budget, method=method, seed=seed, workers=1)
        except BudgetError as error:
            budget = max(error.least or 2 * budget, budget + 1)
            continue
        calls.append(solution.samples)
        gaps.append(evaluate(game, solution, workers=1).gap)
        if gaps[-1] < gap:
            return max(calls[0], math.exp(crossing(np.log(calls), np.array(gaps) - gap)))
        budget *= 2
    return math.nan


def calls_by_size(
    build: Callable[[int, int], Game],
    sizes: Sequence[int],
    methods: Mapping[str, MethodLike],
    gap: float,
    seeds: int,
    workers: int,
) -> pd.DataFrame:
    """The `calls` that each `method` needs on `build(size, seed)`, for each `size` and `seed`."""

    def measure(row: tuple[str, int, int]) -> float:
        label, size, seed = row
        return calls_needed(build(size, seed), methods[label], gap, seed)

    rows = list(itertools.product(methods, sizes, range(seeds)))
    with ThreadPoolExecutor(workers) as pool:
        calls = list(pool.map(measure, rows))
    return pd.DataFrame(rows, columns=["method", "size", "seed"]).assign(calls=calls)
