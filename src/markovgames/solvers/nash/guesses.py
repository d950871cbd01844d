"""Random starting points, from which searches end at different equilibria."""

import numpy as np

from markovgames.model.space import Space


def random_guess(space: Space, rng: np.random.Generator, is_smooth: bool) -> np.ndarray:
    """(slots,) weights. Unless play `is_smooth`, as under shocks, most actions are left out.

    Newton's method needs about the right actions. In an equilibrium of two players, both usually
    play equally many, so each state draws one number of actions for all its players.
    """
    weights = rng.exponential(size=space.slots)
    if is_smooth:
        return weights
    counts = space.counts.ravel()
    owners = np.repeat(np.arange(len(counts)), counts)
    ranks = np.empty(space.slots, np.int64)
    ranks[np.lexsort((-weights, owners))] = np.arange(space.slots)
    ranks -= space.layout.slot_start[owners]
    most = np.sort(space.counts, axis=1)[:, -min(2, len(space.players))]
    # Small supports are commoner among equilibria than large ones.
    sizes = np.minimum(rng.geometric(1 / np.sqrt(most + 2)), most + 1)
    return weights * (ranks < sizes[owners // len(space.players)])
