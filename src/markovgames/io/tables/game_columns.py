"""The columns of a game table that its reader does not use: notes pass, and the rest is refused."""

import difflib
import itertools
import re
from collections.abc import Collection

import numpy as np

from markovgames.io.tables import cells
from markovgames.io.tables.sheet import Sheet, key_of

CELLS_SAMPLED = 100
"""How many texts of a column decide whether it holds data or notes. Chosen by judgement."""

NOTE = re.compile(r"note|comment|remark|description|explanation|memo\b")
"""A heading with a word that starts so is a note, whatever else it says."""
BOOKKEEPING = re.compile(r"id|index|row|line|unnamed|source|ref|checked|reviewed|updated|date")
"""Under one of these words, numbers and flags are about the table, and not the game."""

REMEDIES = {
    "discount gamma delta beta": "Pass `discount`, or give it in a row whose state is `delta`.",
    "start initial init": "Pass `start`, or give a column `start_probability`.",
    "probability prob chance p phi next successor transition": (
        "Give each row's next states in `to_state`, as in 'a: 0.8, b: 0.2'."
    ),
    "step t time period stage round": "Steps go in a column `step`, counted from 0.",
    "horizon steps": "The number of steps goes in a column `horizon`.",
    "reward payoff cost utility penalty": "Put all that a player gets in its `u_` column.",
    "terminal done end ends absorbing": "Leave `to_state` blank where play ends.",
    "legal illegal allowed available feasible": "Leave out the rows of illegal actions.",
}
"""Words in a heading that speak of the game, and how a table says what they mean."""

MISSPELT = 0.82
"""How alike a word must be to one of those: `horizn` is, and `state` is not."""
DISCOUNT = re.compile(r"(discount(_factor|_rate)?|gamma)[_:=.,\d]*")
CURRENCY = re.compile(r"[$€£¥] ?| ?\b[A-Z]{3}\b ?")
FLAGS = frozenset({"true", "false", "yes", "no", "y", "n", "x"})


def refuse_unread(sheet: Sheet, states: Collection[str]) -> None:
    """Note a fault for each column that was never looked up, and could change the game."""
    for column in sheet.unread():
        heading = sheet.headings[column]
        words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold())
        if not words or heading.startswith("#") or any(map(NOTE.match, words)):
            continue
        texts = sheet.texts(column)[1]
        texts = texts[texts != ""]
        if not len(texts) and column not in sheet.unreadable:
            continue
        remedy = _remedy(words)
        is_bookkeeping = any(map(BOOKKEEPING.fullmatch, words)) or _counts_rows(texts)
        if remedy or (holds_data(texts, states) and not is_bookkeeping):
            line = f"column {heading} is not one that a game table has, and could change the game."
            way_out = "If it is only a note, put the word `note` in its heading."
            sheet.lacks([" ".join(filter(None, [line, remedy, way_out]))], 1)


def refuse_stray_discount(sheet: Sheet) -> None:
    """Note a fault if a discount is written above the table or beside it, where none is read."""
    margins = [sheet.texts(k)[1] for k, heading in enumerate(sheet.headings) if not heading]
    for text in itertools.chain(sheet.above, *margins):
        if DISCOUNT.fullmatch(key_of(text)):
            remedy = REMEDIES["discount gamma delta beta"]
            return sheet.lacks([f"the cell {text!r} is outside the table. {remedy}"], 1)


def _is_amount(text: str) -> bool:
    return not np.isnan(cells.number_of(CURRENCY.sub("", text)))


def _remedy(words: list[str]) -> str | None:
    for names, remedy in REMEDIES.items():
        for word in words:
            if difflib.get_close_matches(word, names.split(), 1, MISSPELT if word[3:] else 1):
                return remedy
    return None


def _counts_rows(texts: np.ndarray) -> bool:
    first = int(texts[0] == "1") if len(texts) else 0
    return len(texts) > 2 and all(text == str(k) for k, text in enumerate(texts, first))


def holds_data(texts: np.ndarray, states: Collection[str]) -> bool:
    """Whether the cells are mostly numbers, flags or states, and not free text."""
    sample = texts[:CELLS_SAMPLED]
    data = [text.casefold() in FLAGS or text in states or _is_amount(text) for text in sample]
    return 2 * sum(data) >= len(sample)
