"""`load` and `save`: a game file, by its extension. Each format is imported when it is used."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from markovgames.errors import GameError
from markovgames.io import TABLE_SUFFIXES
from markovgames.io.files import AnyPath
from markovgames.io.nfg import read_nfg, write_nfg
from markovgames.io.npz.games import load_game, save_game
from markovgames.io.npz.spaces import require_lasting
from markovgames.model.game import Game, require_game
from markovgames.model.tabular import TabularGame
from markovgames.model.types import DiscountLike, StartLike

if TYPE_CHECKING:
    import pandas as pd

_WRITERS = {".nfg": write_nfg, ".npz": save_game}


def load(
    source: "AnyPath | pd.DataFrame",
    *,
    horizon: int | None = None,
    discount: DiscountLike | None = None,
    start: StartLike | None = None,
    may_end: bool = False,
) -> TabularGame:
    """Read a known or estimated model from a file or a DataFrame.

    Args:
        source: A DataFrame that holds a game table, or the path of a file. The extension gives the
            format: `.csv`, `.tsv`, `.txt` or `.xlsx` for a game table, `.nfg` for a one-shot game
            in Gambit's format, and `.npz` for the library's own format.
        horizon: The number of steps. It replaces what the source says.
        discount: One discount for all players, or one per player. It replaces what the source says.
        start: Where play starts: a state, a dict of states and probabilities, or `(S,)`
            probabilities. It replaces what the source says.
        may_end: Let the transition probabilities of a move add up to less than 1. What is missing
            is the probability that play ends.

    Returns:
        The game. It is an `EstimatedGame` if one was saved, or if a table has a column `samples`.

    Raises:
        GameError: If the source cannot be read, or does not describe a game. For a table, the
            message names the faulty rows.
        TooLargeError: If the game would not fit in memory.

    Example:
        >>> mg.save(mg.games.intrusion(), "intrusion.csv")
        >>> mg.load("intrusion.csv", horizon=3).horizon
        3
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
    """Write a known or estimated model to a file, which `load` reads back.

    The file is written whole or not at all, so a failure leaves an older file as it was.

    Args:
        game: A known model, or an `EstimatedGame`. Only `.npz` keeps all that its samples show.
        path: Where to write. The extension gives the format: `.csv`, `.tsv`, `.txt` or `.xlsx` for
            a game table, `.nfg` for a one-shot game in Gambit's format, and `.npz` for the
            library's own format.

    Raises:
        GameError: If the game is only a simulator, if the format cannot hold the game or its
            labels, or if the file cannot be written.
        TooLargeError: If the game's table would not fit in memory.

    Example:
        >>> mg.save(mg.games.big_match(), "big_match.npz")
        >>> list(mg.load("big_match.npz").states)
        ['live', 'won', 'lost']
    """
    model = require_game(game).tabular()
    if write := _WRITERS.get(_suffix(path)):
        return write(model, path)
    from markovgames.io.tables.spreadsheets import write_sheet

    require_lasting(model.space)
    write_sheet(to_frame(model), path)


def to_frame(game: Game) -> "pd.DataFrame":
    """Turn a known or estimated model into a game table, which `load` reads back.

    Args:
        game: A known model, or an `EstimatedGame`.

    Returns:
        The table that `save` writes to a CSV file. Its rows give the rewards and the transition
        probabilities of each state and joint action. For an estimated game, `samples` says how
        many samples stand behind each row, and `sd_<player>` how much the rewards varied.

    Raises:
        GameError: If the game is only a simulator, or is estimated step by step with no horizon.
        TooLargeError: If the table would not fit in memory.

    Example:
        >>> frame = mg.to_frame(mg.games.intrusion())
        >>> list(mg.load(frame).players)
        ['defender', 'attacker']
    """
    from markovgames.io.tables.write_game import game_to_frame

    return game_to_frame(game)


def _suffix(path: AnyPath) -> str:
    suffix = Path(path).suffix.lower()
    allowed = (*TABLE_SUFFIXES, *_WRITERS)
    if suffix not in allowed:
        raise GameError(f"A game file's name must end in {', '.join(allowed)}; {path} does not.")
    return suffix
