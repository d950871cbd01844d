"""Exact evaluation of a whole policy."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from markovgames.model import limits
from markovgames.model.rules import Rule
from markovgames.model.space import Space
from markovgames.model.table import Table
from markovgames.planning.endless import settle
from markovgames.planning.responses import Backup, back_up, is_pair
from markovgames.planning.sweeps import steps_per_pass


def _aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Zeros that start on a cache line, so that no state's values straddle two."""
    size = math.prod(shape)
    room = np.zeros(size + 8)
    return room[-room.ctypes.data % 64 // 8 :][:size].reshape(shape)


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
    """The values (steps, S, 2m) and the replies of a `Backup`.

    The last model and the last rule repeat. Without a horizon, the last step stands for all later
    ones. `payoffs`, if given, is filled: (steps, slots).
    """
    steps, (states, players) = horizon or len(rules), space.counts.shape
    limits.require_memory(20.0 * steps * states * players, f"Evaluating {steps:,} steps of {space}")
    backup = Backup(
        discounts,
        informed,
        _aligned_zeros((steps + 1, states, 2 * players)),
        np.zeros((steps, space.slots if informed else states * players), np.int32),
        np.zeros((steps, 0)) if payoffs is None else payoffs,
    )
    rules, end = [*rules, *[rules[-1]] * (steps - len(rules))], steps
    if horizon is None:
        settle(models[0], space, rules[-1], backup.during(end - 1, end), workers)
        end -= 1
    # In a small stationary game one call takes many steps, or Python would take most of the time.
    alike = (
        len(models) == 1
        and isinstance(models[0], Table)
        and all(is_pair(space, rule, backup) for rule in rules)
    )
    stride = steps_per_pass(models[0], 1.0) if alike else 1
    for last in range(end, 0, -stride):
        first = max(0, last - stride)
        back_up(
            models[min(first, len(models) - 1)],
            space,
            rules[first:last],
            backup.during(first, last),
            workers,
        )
    return backup.values[:-1], backup.replies
