"""Exact evaluation of a whole policy."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from markovgames.evaluation.backup import steps_per_pass
from markovgames.evaluation.endless import settle
from markovgames.evaluation.responses import Backup, back_up, is_pair
from markovgames.evaluation.shocked import add_shocks, settle_with_shocks
from markovgames.model import limits
from markovgames.model.model import Model
from markovgames.model.shocks import Shocks
from markovgames.model.structured import StructuredGame
from markovgames.model.table import Table
from markovgames.policies.rules import Rule

_CACHE_LINE_BYTES = 64

_BYTES_PER_VALUE = 20.0
"""For each step, state and player: two floats for the values, and an int32 for the reply."""


def _aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Zeros that start on a cache line, so that no state's values straddle two."""
    size = math.prod(shape)
    room = np.zeros(size + _CACHE_LINE_BYTES // 8)
    skipped = -room.ctypes.data % _CACHE_LINE_BYTES // 8
    return room[skipped : skipped + size].reshape(shape)


def values_and_replies(
    model: Model | StructuredGame,
    rules: Sequence[Rule],
    *,
    informed: bool = False,
    workers: int | None = None,
    payoffs: np.ndarray | None = None,
    shocks: Shocks | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The values (steps, S, 2m) and the replies of a `Backup`.

    The last rule repeats. Without a horizon, the last step stands for all later ones.
    `payoffs`, if given, is filled: (steps, slots). `shocks` need a `Model` and independent rules.
    """
    space = model.space
    tables: Sequence[Any] = model.tables if isinstance(model, Model) else [model]
    steps = model.duration.horizon_or(max(len(rules), len(tables)))
    states, players = space.counts.shape
    size = _BYTES_PER_VALUE * steps * states * players
    limits.require_memory(size, f"Evaluating {steps:,} steps of {space}")
    if shocks is not None and payoffs is None:
        payoffs = np.empty((steps, space.slots))
    backup = Backup(
        model.duration.discounts,
        informed,
        _aligned_zeros((steps + 1, states, 2 * players)),
        np.zeros((steps, space.slots if informed else states * players), np.int32),
        np.zeros((steps, 0)) if payoffs is None else payoffs,
    )
    rules = [*rules, *[rules[-1]] * (steps - len(rules))]
    end = steps
    if model.duration.is_endless:
        last_step = backup.during(end - 1, end)
        if shocks is None:
            settle(tables[-1], space, rules[-1], last_step, workers)
        else:
            assert isinstance(model, Model)
            settle_with_shocks(model, rules[-1], shocks, last_step, workers)
        end -= 1
    # In a small stationary game one call takes many steps, or Python would take most of the time.
    alike = (
        len(tables) == 1
        and shocks is None
        and isinstance(tables[0], Table)
        and all(is_pair(space, rule, backup) for rule in rules)
    )
    stride = steps_per_pass(tables[0], 1.0) if alike else 1
    for last in range(end, 0, -stride):
        first = max(0, last - stride)
        table = tables[min(first, len(tables) - 1)]
        back_up(table, space, rules[first:last], backup.during(first, last), workers)
        if shocks is not None:
            add_shocks(space, rules[first], shocks, backup.during(first, last))
    return backup.values[:-1], backup.replies
