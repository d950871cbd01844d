"""`load` and `save`: a game file, by its extension. Each format is imported when it is used."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from markovgames.errors import GameError
from markovgames.io import TABLE_SUFFIXES
from markovgames.io.files import AnyPath
from markovgames.io.nfg import read_nfg, write_nfg
from markovgames.io.npz.games import load_game, save_game
from markovgames.io.npz.spaces import require_lasting
from markovgames.model.game import Game, require_game
from markovgames.model.tabular import TabularGame

if TYPE_CHECKING:
    import pandas as pd

_WRITERS = {".nfg": write_nfg, ".npz": save_game}


def load(
    source: "AnyPath | pd.DataFrame",
    *,
    horizon: int | None = None,
    discount: Any = None,
    start: Any = None,
    may_end: bool = False,
) -> TabularGame:
    """Read a game table (CSV, xlsx or a DataFrame), a Gambit `.nfg` or a native `.npz`.

    `horizon`, `discount` and `start` are as for `TabularGame`, and replace what the file says.
    With `may_end`, probability that a row leaves out is the chance that play ends.
    """
    if isinstance(source, str | os.PathLike) and (suffix := _suffix(source)) in _WRITERS:
        game = read_nfg(source) if suffix == ".nfg" else load_game(source, may_end)
        return game.replace(horizon=horizon, discount=discount, start=start)
    import pandas as pd

    from markovgames.io.tables.read_game import game_from_sheet
    from markovgames.io.tables.spreadsheets import read_sheet

    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        raise GameError(f"Give a path or a DataFrame, not {type(source).__name__}.")
    return game_from_sheet(read_sheet(source), horizon, discount, start, may_end)


def save(game: Game, path: AnyPath) -> None:
    """Write a known model as `.csv`, `.tsv`, `.xlsx`, `.nfg` or `.npz`, whole or not at all."""
    model = require_game(game).tabular()
    if write := _WRITERS.get(_suffix(path)):
        return write(model, path)
    from markovgames.io.tables.spreadsheets import write_sheet

    require_lasting(model.space)
    write_sheet(to_frame(model), path)


def to_frame(game: Game) -> "pd.DataFrame":
    """A known model as a game table, which `load` reads back."""
    from markovgames.io.tables.write_game import game_to_frame

    return game_to_frame(game)


def _suffix(path: AnyPath) -> str:
    suffix, allowed = Path(path).suffix.lower(), (*TABLE_SUFFIXES, *_WRITERS)
    if suffix not in allowed:
        raise GameError(f"A game file's name must end in {', '.join(allowed)}; {path} does not.")
    return suffix
