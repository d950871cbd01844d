"""The `.npz` file of a `TabularGame`."""

from typing import Any

import numpy as np

from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.io.files import AnyPath, read_archive, require, stored, write_archive
from markovgames.io.npz.models import decode_model, encode_model
from markovgames.io.npz.spaces import decode_space, encode_space
from markovgames.model.space import Space
from markovgames.model.table import ShortRows, Table, checked_rewards, checked_rows
from markovgames.model.tabular import TabularGame

FORMAT_VERSION = 2

KNOWN_GAME_VERSION = 1
"""Version 2 adds only estimated games, so a known one still opens in an older library."""

TABLE_PARTS = "rewards", "row_start", "successors", "probabilities"
"""These names are part of the format."""


def save_game(game: TabularGame, path: AnyPath) -> None:
    header, arrays = encode_space(game.space)
    if isinstance(game, EstimatedGame):
        header["model"], samples = encode_model(game, game.space)
        return write_archive(path, "game", FORMAT_VERSION, header, arrays | samples)
    header |= {"horizon": game.horizon, "tables": len(game.tables), "stationary": game.stationary}
    for t, table in enumerate(game.tables):
        arrays |= {f"table{t}_{name}": getattr(table, name) for name in TABLE_PARTS}
    arrays |= {name: getattr(game, name) for name in ("discounts", "starts", "start_weights")}
    arrays |= {f"table{t}_short_rows": cells for t, cells in game.short_rows.items()}
    if game.known is not None:
        arrays["known"] = game.known
    write_archive(path, "game", KNOWN_GAME_VERSION, header, arrays)


def load_game(path: AnyPath, may_end: bool = False) -> TabularGame:
    with read_archive(path, "game", FORMAT_VERSION) as (header, arrays):
        space = decode_space(header, arrays)
        if "model" in header:
            return decode_model(header["model"], arrays, space)
        tables = [_read_table(arrays, t, space) for t in range(header["tables"])]
        require(len(tables), "steps")
        starts = stored(arrays, "starts", np.int64, None)
        require((starts >= 0) & (starts < len(space.states)), "starts")
        weights = stored(arrays, "start_weights", np.float64, len(starts))
        known = None
        if "known" in arrays:
            known = stored(arrays, "known", bool, None, len(space.states))
            require(0 < len(known) <= (header["horizon"] or 0), "known pairs")
        return TabularGame.from_tables(
            space,
            tables,
            horizon=header["horizon"],
            discount=stored(arrays, "discounts", np.float64, len(space.players)),
            start=np.bincount(starts, weights, len(space.states)),
            known=known,
            stationary=len(tables) == 1 and bool(header.get("stationary", True)),
            short_rows={} if may_end else _read_short_rows(arrays, tables),
        )


def _read_short_rows(arrays: Any, tables: list[Table]) -> ShortRows:
    short_rows = {}
    for t, table in enumerate(tables):
        if f"table{t}_short_rows" in arrays:
            cells = short_rows[t] = stored(arrays, f"table{t}_short_rows", np.int64, None)
            require((cells >= 0) & (cells < len(table.rewards)), "short rows")
    return short_rows


def _read_table(arrays: Any, t: int, space: Space) -> Table:
    rewards = stored(arrays, f"table{t}_rewards", np.float64, None, len(space.players))
    require(len(rewards) == space.cell_counts.sum(), "rewards and actions")
    start = stored(arrays, f"table{t}_row_start", np.int64, len(rewards) + 1)
    require([start[0] == 0, (start[1:] >= start[:-1]).all()], "transitions")
    successors = stored(arrays, f"table{t}_successors", np.int32, int(start[-1]))
    probabilities = stored(arrays, f"table{t}_probabilities", np.float64, len(successors))
    rows, _ = checked_rows(space, t, (start, successors, probabilities), may_end=True)
    return Table(space.cell_start, checked_rewards(space, t, rewards), *rows)
