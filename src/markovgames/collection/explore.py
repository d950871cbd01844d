"""Find which states play can reach at each step, by playing at random from the starts."""

import numpy as np

from markovgames.collection.tally import Requests, tally
from markovgames.execution.run import Run
from markovgames.model.game import Game
from markovgames.model.space import runs
from markovgames.sampling.streams import keys_for

MOST_CELLS = 1 << 20
"""The most cells to try at one step, which bounds the memory."""
FEWEST_TRIES = 4
"""The joint actions to try in a state, if `first_found` lets other states go untried. A
judgement."""


def has_few_starts(game: Game) -> bool:
    """Whether play may reach so few states that a look at which ones is worth its calls."""
    return game.discovers_states or len(game.starts) <= len(game.states) // 2


def explore(
    run: Run, steps: int, budget: int, purpose: str, first_found: bool = False
) -> list[np.ndarray]:
    """The states seen at each step, from at most `budget` calls. A rare one may be missed.

    With `first_found`, a step that has too many states goes on only from those found first.
    """
    layers = [run.game.starts]
    stop = run.calls + budget
    for t in range(steps - 1):
        states = layers[-1]
        calls_left = stop - run.calls
        step_calls = calls_left // (steps - 1 - t)
        if first_found:
            tries = np.minimum(run.space.cell_counts[states], FEWEST_TRIES).cumsum()
            states = states[: max(1, np.count_nonzero(tries <= step_calls))]
        # Each state gets one call if that can be paid for, even at the cost of later steps.
        width = max(len(states), 1)
        each = max(step_calls // width, min(calls_left // width, 1))
        if each == 0 or not len(states):
            layers.append(states[:0])
            continue
        key = run.key(purpose, "explore", t)
        space = run.space
        cells = space.cell_counts[states]
        tried = np.minimum(cells, min(each, max(1, MOST_CELLS // len(states)))).astype(np.int64)
        owners = np.repeat(states, tried)
        ranks = np.random.default_rng(key).integers(space.counts[owners])
        # Where all of a state's joint actions can be tried, they are listed instead of drawn.
        complete = np.repeat(tried == cells, tried)
        ranks[complete] = space.ranks(owners[complete], runs(tried * 0, tried)[complete])
        keys = keys_for(key, np.arange(len(owners)))
        zeros = np.zeros(len(owners), np.int64)
        requests = Requests(zeros + t, owners, ranks, keys, zeros, np.repeat(each // tried, tried))
        seen = np.unique(tally(run, requests, stratified=True).successor)
        layers.append(seen[seen >= 0])
    return layers
