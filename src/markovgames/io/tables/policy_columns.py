"""The columns of a policy table. An unknown one is refused, unless it can only be a note."""

import difflib
import re

import numpy as np

from markovgames.errors import GameError
from markovgames.io.tables import cells
from markovgames.io.tables.game_columns import BOOKKEEPING, NOTE
from markovgames.io.tables.sheet import Sheet
from markovgames.model.game import Game

OTHER_NAMES = {
    "step": {"t", "h", "time", "timestep", "period", "round", "stage", "turn", "day", "week"}
    | {"month", "quarter", "year", "hour", "night", "epoch"},
    "probability": {"p", "pr", "pi", "prob", "probs", "proba", "chance", "chances", "share"}
    | {"percent", "pct", "%", "frequency", "freq", "likelihood", "fraction", "mix", "policy"},
    "component": {"signal", "scenario"},
    "weight": {"w"},
    "otherwise": {"else", "default", "fallback"},
    "horizon": set(),
}
"""The columns that a table may leave out, and what else people call them."""
MISSPELT = 0.75
"""How alike two headings must be for one to pass as a misspelling: `stpe` for `step`."""


def action_columns(sheet: Sheet, game: Game) -> dict[int, int]:
    """The `a_<player>` columns, by the player's position."""
    named = sheet.prefixed("a_")
    columns: dict[int, int] = {}
    for name, player in zip(named, cells.positions_of(named, game.players).tolist(), strict=True):
        heading = sheet.headings[named[name]]
        if player < 0 and not any(map(NOTE.match, _words(heading))):
            raise GameError(
                f"{sheet.name} has a column {heading!r}, but the game has no player {name!r}. "
                f"The players are {game.players}."
            )
        if player in columns:
            raise GameError(f"{sheet.name} has two columns for player {name!r}. Remove one.")
        if player >= 0:
            columns[player] = named[name]
    return columns


def _words(heading: str) -> set[str]:
    return set(re.findall(r"[^\W_]+|%", heading.casefold()))


def require_known_columns(sheet: Sheet, game: Game) -> None:
    """Call this once the columns for states, players and actions have been looked up."""
    absent = [name for name in OTHER_NAMES if sheet.column(name) is None]
    for column in sheet.unread():
        heading = sheet.headings[column]
        words = _words(heading)
        is_empty = sheet.blank(column).all() and column not in sheet.unreadable
        if is_empty or not words or any(map(NOTE.match, words)):
            continue
        meant = _named_like(words, absent)
        if not meant and not any(map(BOOKKEEPING.fullmatch, words)):
            meant = _filled_like(sheet, column, game, absent)
        if meant:
            raise GameError(
                f"{sheet.name} has an unknown column {heading!r}, which could change the policy. "
                f"If it is the {meant}, name it `{meant}`. If it is a note, put `note` in its name."
            )


def _named_like(words: set[str], absent: list[str]) -> str | None:
    for name in absent:
        if words & OTHER_NAMES[name] or difflib.get_close_matches(name, words, cutoff=MISSPELT):
            return name
    return None


def _filled_like(sheet: Sheet, column: int, game: Game, absent: list[str]) -> str | None:
    """Under any name, a column that holds only probabilities or only steps may be meant so."""
    numbers = np.array([cells.number_of(text, None) for text in sheet.texts(column)[1] if text])
    if not (numbers >= 0).all():
        return None
    are_whole = (numbers == numbers.round()).all()
    if "step" in absent and are_whole and numbers.max() <= game.duration.most_steps:
        return "step"
    return "probability" if "probability" in absent and numbers.max() <= 1 else None
