"""Refuse a policy table's unknown columns, unless they can only be notes."""

import difflib
import re

import numpy as np

from markovgames.errors import GameError
from markovgames.io import cells
from markovgames.io.sheet import Sheet, key_of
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
NOTE_WORDS = {"note", "notes", "comment", "comments", "remark", "remarks", "id", "index", "unnamed"}
_KNOWN = {"state", "player", "action", *OTHER_NAMES}
MISSPELT = 0.75
"""How alike two headings must be for one to pass as a misspelling: `stpe` for `step`."""


def require_known_columns(sheet: Sheet, game: Game) -> None:
    absent = [name for name in OTHER_NAMES if sheet.column(name) is None]
    joint = sheet.prefixed("a_")
    for player, position in zip(joint, cells.positions_of(joint, game.players), strict=True):
        if position < 0:
            raise GameError(
                f"{sheet.name} has a column {sheet.headings[joint[player]]!r}, but the game has no "
                f"player {player!r}. The players are {game.players}."
            )
    for column, heading in enumerate(sheet.headings):
        if key_of(heading) in _KNOWN or column in joint.values() or sheet.blank(column).all():
            continue
        words = set(re.findall(r"[^\W_]+|%", heading.casefold()))
        if not words or words & NOTE_WORDS:
            continue
        meant = _named_like(words, absent) or _filled_like(sheet, column, game, absent)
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
    if "step" in absent and are_whole and numbers.max() <= (game.horizon or np.inf):
        return "step"
    return "probability" if "probability" in absent and numbers.max() <= 1 else None
