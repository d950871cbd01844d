"""Tables from arrays of rewards and transitions."""

from typing import Any

import numpy as np

from markovgames.errors import GameError
from markovgames.model import limits
from markovgames.model.game import as_floats
from markovgames.model.illegal import without_illegal
from markovgames.model.rows import Rows, compressed
from markovgames.model.space import Space
from markovgames.model.table import ShortRows, Table, checked_rewards, checked_rows

TOO_LARGE_TO_STORE = "Describe it as a Simulator and use `learn`, which needs no table."


def shape_of(rewards: Any) -> tuple[int, ...]:
    """(S, A1..Am), read off the rewards."""
    shape = (rewards if isinstance(rewards, np.ndarray) else as_floats(rewards, "`rewards`")).shape
    players = shape[-1] if shape else 0
    if 0 in shape or len(shape) - players not in (2, 3):
        raise GameError(
            f"`rewards` has shape {shape}. It must be (S, A1..Am, m) or (H, S, A1..Am, m), "
            "with one reward for each of the m players on the last axis."
        )
    limits.require_memory(
        16.0 * np.prod(shape, dtype=float), f"A table of shape {shape}", TOO_LARGE_TO_STORE
    )
    return shape[-players - 2 : -1]


def tables_of(
    space: Space, rewards: Any, transitions: Any, horizon: int | None, may_end: bool
) -> tuple[Space, list[Table], ShortRows]:
    """The space without the actions that -inf marks, its tables, and their short rows."""
    rewards = as_floats(rewards, "`rewards`")
    paid = _by_step(space, rewards, "`rewards`")
    if not all(step.min() > -np.inf for step in paid):
        space, _ = without_illegal(space, paid)
        paid = _by_step(space, rewards, "`rewards`")
    may_have_two_steps = len(paid) == 2 or (len(paid) == 1 and horizon in (None, 2))
    moves = _moves(space, transitions, may_have_two_steps)
    steps = max(len(paid), len(moves))
    if {len(paid), len(moves)} - {1, steps}:
        raise GameError(f"`rewards` has {len(paid)} steps, but `transitions` has {len(moves)}.")
    checked = [
        checked_rows(space, _step(t, moves), _as_rows(*step), may_end)
        for t, step in enumerate(moves)
    ]
    paid = [checked_rewards(space, _step(t, paid), step) for t, step in enumerate(paid)]
    tables = []
    short = {}
    for t in range(steps):
        rows, short[t] = checked[t % len(checked)]
        tables.append(Table(space.cell_start, paid[t % len(paid)], *rows))
    return space, tables, short


def _step(t: int, steps: list[Any]) -> int | None:
    """The step to name in a message."""
    return t if len(steps) > 1 else None


def _by_step(
    space: Space, array: np.ndarray, name: str, last: int | None = None
) -> list[np.ndarray]:
    """The legal cells of an array, as (cells, last axis) for each of its steps."""
    shape = (len(space.states), *space.shape, last or (array.shape[-1] if array.ndim else 0))
    if array.shape not in (shape, (*array.shape[:1], *shape)) or not array.size:
        raise GameError(f"{name} has shape {array.shape}, not {shape} or (H, *{shape}).")
    cells = space.dense_cells()
    steps = array if array.ndim > len(shape) else [array]
    return [step.reshape(-1, shape[-1])[cells] for step in steps]


def _moves(
    space: Space, transitions: Any, may_have_two_steps: bool
) -> list[tuple[np.ndarray | None, np.ndarray]]:
    """Each step's successors, or None if it is dense, and its probabilities."""
    is_pair = _is_pair(transitions, space, may_have_two_steps)
    successors, probabilities = transitions if is_pair else (None, transitions)
    limits.require_memory(
        12.0 * getattr(probabilities, "size", 0),
        f"Transitions of shape {getattr(probabilities, 'shape', '')}",
        TOO_LARGE_TO_STORE,
    )
    probabilities = as_floats(probabilities, "`transitions`")
    if not is_pair:
        dense = _by_step(space, probabilities, "`transitions`", len(space.states))
        return [(None, step) for step in dense]
    successors = np.asarray(successors)
    if successors.shape != probabilities.shape or successors.dtype.kind not in "iu":
        raise GameError(
            f"The successors must be integers of the probabilities' shape {probabilities.shape}; "
            f"they are {successors.dtype} of shape {successors.shape}."
        )
    return list(
        zip(
            _by_step(space, successors, "`successors`"),
            _by_step(space, probabilities, "`probabilities`"),
            strict=True,
        )
    )


def _as_rows(successors: np.ndarray | None, probabilities: np.ndarray) -> Rows:
    if successors is None:
        return compressed(probabilities)
    cells, width = probabilities.shape
    return np.arange(cells + 1) * width, successors.ravel(), probabilities.ravel()


def _is_pair(transitions: Any, space: Space, may_have_two_steps: bool) -> bool:
    """Tell `(successors, probabilities)` from dense tables for two steps, or for two states."""
    if not isinstance(transitions, tuple | list) or len(transitions) != 2:
        return False
    is_tuple = isinstance(transitions, tuple)
    if not (is_tuple or isinstance(transitions[0], np.ndarray)):
        return False
    first, second = map(_as_array, transitions)
    dense_shape = (len(space.states), *space.shape, len(space.states))
    if first.ndim < len(dense_shape):
        return False
    has_integers = first.dtype.kind in "iu"
    if first.shape != dense_shape or second.shape != dense_shape or not may_have_two_steps:
        return is_tuple or has_integers
    (rows,) = _by_step(space, first, "`transitions`")
    could_be_dense = rows.min() >= 0 and rows.sum(axis=1).max() == 1
    if not (has_integers and could_be_dense):
        return has_integers
    # As successors, rows of one 1 among 0s would name a state twice, unless there are only two.
    two_states = len(space.states) == 2
    if second.dtype.kind == "f":
        reads_as_pair = is_tuple and two_states
        ambiguous = is_tuple != two_states
    else:
        reads_as_pair = False
        ambiguous = is_tuple and two_states and (rows == [0, 1]).all()
    if ambiguous:
        raise GameError(
            "`transitions` could be dense tables for two steps, or (successors, probabilities). "
            "Join two steps with np.stack. Give a pair as a tuple whose probabilities are floats."
        )
    return reads_as_pair


def _as_array(given: Any) -> np.ndarray:
    if not isinstance(given, np.ndarray):
        as_floats(given, "`transitions`")  # This refuses what is ragged.
    return np.asarray(given)
