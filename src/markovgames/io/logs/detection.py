"""Tell a log from a game table."""

from pathlib import Path

from markovgames.errors import GameError
from markovgames.io import PARQUET_SUFFIXES, TABLE_SUFFIXES
from markovgames.io.files import AnyPath


def is_log(path: AnyPath) -> bool:
    """Whether a file holds recorded play, and not a game table. Its suffix or its header tells."""
    suffix = Path(path).suffix.lower()
    if suffix not in TABLE_SUFFIXES:
        return suffix in PARQUET_SUFFIXES
    # pandas is slow to import, and most games need none.
    from markovgames.io.logs.sources import has_header_of_log

    try:
        return has_header_of_log(path)
    except GameError:  # The reader of game tables will name the cause.
        return False
