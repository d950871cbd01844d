"""An `EstimatedGame` as a part of an `.npz` file. Only the cells that have samples are stored."""

from dataclasses import replace
from typing import Any

import numpy as np

from markovgames.estimation.counts import Counts, LateHalf
from markovgames.estimation.estimated_game import EstimatedGame, Origin
from markovgames.estimation.grouping import require_room
from markovgames.estimation.transitions import Transitions
from markovgames.io.files import require, stored
from markovgames.io.npz.spaces import decode_space, encode_space
from markovgames.model import limits
from markovgames.model.game import Game
from markovgames.model.rows import row_sums
from markovgames.model.space import Space, offsets

PREFIX = "model_"
"""It keeps the model's arrays apart from those of a solution in the same file."""

STREAMS = 2**64
"""The number of keys that a stream of random numbers can have."""

Arrays = dict[str, np.ndarray]


def encode_model(model: EstimatedGame, space: Space) -> tuple[dict[str, Any], Arrays]:
    """The header's `model`, and arrays, for a file that already holds `space`."""
    counts = model.kept
    origin = model.origin
    header: dict[str, Any] = {
        "horizon": model.horizon,
        "stationary": bool(model.stationary),
        "layers": counts.layers,
        "stream": None if counts.stream is None else int(counts.stream),
        "is_log": bool(origin.is_log),
        "has_more_states": bool(origin.has_more_states),
        "is_opposed": bool(origin.is_opposed),
        "most_steps": None if origin.most_steps is None else int(origin.most_steps),
        "space": None,
    }
    arrays = {
        "discounts": model.discounts,
        "starts": model.starts,
        "start_weights": model.start_weights,
        "reward_range": model.reward_range.astype(np.float64),
        **_arrays_of(counts),
    }
    if model.space is not space:
        header["space"], layout = encode_space(model.space)
        arrays |= layout
    return header, {PREFIX + name: array for name, array in arrays.items()}


def decode_model(header: dict[str, Any], archive: Any, space: Space) -> EstimatedGame:
    """What `encode_model` was given."""
    arrays = {x.removeprefix(PREFIX): archive[x] for x in archive if x.startswith(PREFIX)}
    if header["space"] is not None:
        space = decode_space(header["space"], arrays)
    origin = Origin(
        is_log=bool(header["is_log"]),
        has_more_states=bool(header["has_more_states"]),
        is_opposed=bool(header["is_opposed"]),
        most_steps=None if header["most_steps"] is None else int(header["most_steps"]),
    )
    require(len(space.players) == 2 or not origin.is_opposed, "players and rewards")
    outline = _read_outline(header, arrays, space)
    return EstimatedGame(outline, _read_counts(header, arrays, space), origin)


def _arrays_of(counts: Counts) -> Arrays:
    """The counts, under the names that the format gives them."""
    is_called = counts.calls > 0
    rows = np.flatnonzero(is_called)
    row_start, successors, times = counts.transitions
    return {
        "reward_scales": counts.reward_scales,
        "rows": rows,
        "calls": counts.calls[is_called],
        "means": counts.means[is_called],
        "squares": counts.squares[is_called],
        "row_start": np.append(row_start[rows], row_start[-1]),
        "successors": successors,
        "times": times,
        "late_calls": counts.late.calls[is_called],
        "late_means": counts.late.means[is_called],
        "late_times": counts.late.times,
    }


def _read_outline(header: dict[str, Any], arrays: Arrays, space: Space) -> Game:
    players = len(space.players)
    starts = stored(arrays, "starts", np.int64, None)
    require([(starts >= 0).all(), (starts < len(space.states)).all()], "starts")
    require(np.diff(starts) > 0, "starts")
    weights = stored(arrays, "start_weights", np.float64, len(starts))
    discounts = stored(arrays, "discounts", np.float64, players)
    outline = Game(
        space, header["horizon"], discounts, np.bincount(starts, weights, len(space.states))
    )
    # `Game` has checked the start, but its scaling may change the last bit.
    outline.starts = starts
    outline.start_weights = weights
    outline.stationary = bool(header["stationary"])
    outline.reward_range = _read_rewards(arrays, "reward_range", players, 2)
    require(np.diff(outline.reward_range) >= 0, "least and most rewards")
    return outline


def _read_counts(header: dict[str, Any], arrays: Arrays, space: Space) -> Counts:
    players = len(space.players)
    layers = header["layers"]
    stream = header["stream"]
    require(isinstance(layers, int) and 0 < layers <= limits.MAX_HORIZON, "steps")
    require(stream is None or (isinstance(stream, int) and 0 <= stream < STREAMS), "random streams")
    require_room(space, layers)
    scales = stored(arrays, "reward_scales", np.float64, players)
    require(np.isfinite(scales) & (scales > 0), "reward scales")
    empty = Counts.empty(space, layers, scales)

    rows = stored(arrays, "rows", np.int64, None)
    require(len(rows) and rows.min() >= 0 and rows.max() < empty.calls.size, "samples and actions")
    require(np.diff(rows) > 0, "samples and actions")
    calls = stored(arrays, "calls", np.int64, len(rows))
    late_calls = stored(arrays, "late_calls", np.int64, len(rows))
    require((late_calls >= 0) & (late_calls < calls), "numbers of samples")
    require(calls.sum(dtype=float) <= limits.MAX_SAMPLES, "numbers of samples")
    squares = stored(arrays, "squares", np.float64, len(rows), players)
    require(np.isfinite(squares) & (squares >= 0), "rewards")
    (row_start, successors, times), late_times = _read_transitions(arrays, calls, late_calls)

    def in_all_cells(own: np.ndarray) -> np.ndarray:
        full = np.zeros(empty.calls.shape + own.shape[1:], own.dtype)
        full[np.divmod(rows, empty.cells)] = own
        return full

    late_means = _read_rewards(arrays, "late_means", len(rows), players)
    return replace(
        empty,
        calls=in_all_cells(calls),
        means=in_all_cells(_read_rewards(arrays, "means", len(rows), players)),
        squares=in_all_cells(squares),
        transitions=Transitions(offsets(in_all_cells(np.diff(row_start))), successors, times),
        late=LateHalf(in_all_cells(late_calls), in_all_cells(late_means), late_times),
        stream=stream,
    )


def _read_transitions(
    arrays: Arrays, calls: np.ndarray, late_calls: np.ndarray
) -> tuple[Transitions, np.ndarray]:
    """Those of the stored rows alone, and the late half's times."""
    row_start = stored(arrays, "row_start", np.int64, len(calls) + 1)
    require([row_start[0] == 0, (row_start[1:] >= row_start[:-1]).all()], "transitions")
    successors = stored(arrays, "successors", np.int32, int(row_start[-1]))
    # A run counts the moves to states for which it had no room, so these may lie past the space.
    require((successors >= 0) & (successors < limits.MAX_STATES), "transitions")
    times = stored(arrays, "times", np.float64, len(successors))
    late_times = stored(arrays, "late_times", np.float64, len(successors))
    require((times > 0) & (late_times >= 0) & (late_times <= times), "transitions")
    require(row_sums(row_start, times) <= calls, "transitions")
    require(row_sums(row_start, late_times) <= late_calls, "transitions")
    return Transitions(row_start, successors, times), late_times


def _read_rewards(arrays: Arrays, name: str, *shape: int) -> np.ndarray:
    rewards = stored(arrays, name, np.float64, *shape)
    require(np.abs(rewards) <= limits.MAX_REWARD, "rewards")
    return rewards
