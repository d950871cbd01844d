"""Exact evaluation of a whole policy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from markovgames.model import limits
from markovgames.model.rules import Rule
from markovgames.model.space import Space
from markovgames.planning.endless import settle
from markovgames.planning.responses import Backup, back_up


def values_and_replies(
    models: Sequence[Any],
    space: Space,
    rules: Sequence[Rule],
    horizon: int | None,
    discounts: np.ndarray,
    *,
    informed: bool = False,
    workers: Any = None,
    payoffs: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Values (steps, S, 2m) as in `Backup`, and each player's best ranks (steps, S, m).

    The last model and the last rule repeat. Without a horizon, the last step stands for all later
    ones. `payoffs`, if given, is filled: (steps, slots).
    """
    steps, (states, players) = horizon or len(rules), space.counts.shape
    limits.require_memory(20.0 * steps * states * players, f"Evaluating {steps:,} steps of {space}")
    values, best = (
        np.zeros((steps + 1, states, 2 * players)),
        np.empty((steps, states, players), np.int32),
    )
    replies, first_slots = np.zeros(space.slots, np.int32), space.layout.slot_start[:-1]
    payoffs = np.zeros((steps, 0)) if payoffs is None else payoffs
    for t in reversed(range(steps)):
        backup = Backup(discounts, values[t + 1], values[t], replies, informed, payoffs[t])
        model, rule = models[min(t, len(models) - 1)], rules[min(t, len(rules) - 1)]
        (settle if horizon is None and t == steps - 1 else back_up)(
            model, space, rule, backup, workers
        )
        replies.take(first_slots, out=best[t].ravel(), mode="clip")
    return values[:-1], best
