"""The `.npz` file of a `TabularGame`."""

from typing import Any

import numpy as np

from markovgames.io.files import AnyPath, read_archive, require, stored, write_archive
from markovgames.io.space_codec import decode_space, encode_space
from markovgames.model.space import Space
from markovgames.model.table import Table, checked_rewards, checked_rows
from markovgames.model.tabular import TabularGame

FORMAT_VERSION = 1


def save_game(game: TabularGame, path: AnyPath) -> None:
    header, arrays = encode_space(game.space)
    header |= {"horizon": game.horizon, "tables": len(game.tables)}
    for t, table in enumerate(game.tables):
        arrays |= {f"table{t}_{name}": getattr(table, name) for name in Table._fields[1:]}
    arrays |= {name: getattr(game, name) for name in ("discounts", "starts", "start_weights")}
    if game.known is not None:
        arrays["known"] = game.known
    write_archive(path, "game", FORMAT_VERSION, header, arrays)


def load_game(path: AnyPath) -> TabularGame:
    with read_archive(path, "game", FORMAT_VERSION) as (header, arrays):
        space = decode_space(header, arrays)
        tables = [_read_table(arrays, t, space) for t in range(header["tables"])]
        require(len(tables), "steps")
        starts = stored(arrays, "starts", np.int64, None)
        require((starts >= 0) & (starts < len(space.states)), "starts")
        weights = stored(arrays, "start_weights", np.float64, len(starts))
        game = TabularGame.from_tables(
            space,
            tables,
            horizon=header["horizon"],
            discount=stored(arrays, "discounts", np.float64, len(space.players)),
            start=np.bincount(starts, weights, len(space.states)),
        )
        if "known" in arrays:
            game.known = stored(arrays, "known", bool, None, len(space.states))
            require(0 < len(game.known) <= (game.horizon or 0), "known pairs")
        return game


def _read_table(arrays: Any, t: int, space: Space) -> Table:
    rewards = stored(arrays, f"table{t}_rewards", np.float64, None, len(space.players))
    require(len(rewards) == space.cell_counts.sum(), "rewards and actions")
    start = stored(arrays, f"table{t}_row_start", np.int64, len(rewards) + 1)
    require([start[0] == 0, (start[1:] >= start[:-1]).all()], "transitions")
    successors = stored(arrays, f"table{t}_successors", np.int32, int(start[-1]))
    chances = stored(arrays, f"table{t}_probabilities", np.float64, len(successors))
    rows = checked_rows(space, t, (start, successors, chances))
    return Table(space.cell_start, checked_rewards(space, t, rewards), *rows)
