"""Where each row of a game table leads: the `to_state` column, or the `phi_` columns."""

import re

import numpy as np
import pandas as pd

from markovgames.errors import GameError
from markovgames.io.tables import cells
from markovgames.io.tables.sheet import SHOWN, Sheet, key_of
from markovgames.model.game import END
from markovgames.model.labels import Labels
from markovgames.model.rounding import EXACT, Scaled, endings, scaled
from markovgames.model.rows import Rows, compressed, taken
from markovgames.model.space import offsets

_NUMBER = r"[-+]?(?:\d++(?:[.,]\d++)?|\d*+\.\d*+)(?:[eE][-+]?\d++)?(?:\s*+/\s*+\d++|\s*+%)?"
# Lists are joined by NUL and split all at once, into label, probability and end of the cell.
_AFTER_LABEL = re.compile(rf":\s*+({_NUMBER})\s*+(?:[,;}}]|(?=\0))[\s}}]*+(\0?)|\0")


def read_moves(sheet: Sheet, states: Labels, may_end: bool) -> tuple[Rows, Scaled]:
    """One row of transitions for each row of the sheet, and which of them miss a sum of 1.

    An ending that a row states is a move to `END`.
    """
    column = sheet.column("to_state")
    phis = sheet.prefixed("phi_")
    if (column is None) == (not phis):
        raise GameError(
            f"{sheet.name} needs either a column `to_state` (blank where play ends) or a column "
            f"`phi_<state>` for each state; it has {'both' if phis else 'neither'}."
        )
    start, successors, probabilities = (
        _of_columns(sheet, phis, states) if column is None else _of_cells(sheet, column, states)
    )
    negative = np.searchsorted(start, np.flatnonzero(probabilities < 0), side="right") - 1
    sheet.fault(negative, column, lambda _: "a probability is below 0.")
    sums = scaled(start, np.maximum(probabilities, 0), may_end)
    sheet.fault(
        sums.missed[sums.totals > 1],
        column,
        lambda row: f"the probabilities add up to {total_of(sums, row):.12g}, which is over 1.",
    )
    return (start, successors, sums.probabilities), sums


def total_of(sums: Scaled, row: int) -> float:
    return sums.totals[np.searchsorted(sums.missed, row)]


def _of_columns(sheet: Sheet, phis: dict[str, int], states: Labels) -> Rows:
    folded = {key_of(label): label for label in states}
    if len(folded) == len(states):
        renamed = {folded.get(key_of(name), name): k for name, k in phis.items()}
        if len(renamed) < len(phis):
            raise GameError(f"{sheet.name} has two `phi_` columns for one state. Remove one.")
        phis = renamed
    targets = cells.positions_of(phis, states)
    missing = np.setdiff1d(np.arange(len(states)), targets)
    sheet.lacks([f"no column phi_{states[s]}." for s in missing[:SHOWN]], len(missing))
    unknown = [name for name, target in zip(phis, targets, strict=True) if target < 0]
    sheet.lacks([f"column phi_{x}: no row has the state {x!r}." for x in unknown], len(unknown))
    dense = np.stack([sheet.numbers(k, blank=0) for k in phis.values()], axis=1)
    ends = ~dense.any(axis=1)
    start, column, probabilities = compressed(np.column_stack([dense, ends]))
    return start, np.append(targets, END)[column], probabilities


def _of_cells(sheet: Sheet, column: int, states: Labels) -> Rows:
    codes, texts = sheet.texts(column)
    whole = np.array([states.positions.get(cells.label_of(x), END) for x in texts], np.int64)
    whole[texts == ""] = END
    is_list = (whole == END) & (texts != "") & (texts != "{}")
    listed = np.flatnonzero(is_list)
    owner, names, probabilities = _split(texts[listed])
    name_codes, distinct = pd.factorize(names)
    labels = [_label_in_list(name, states) for name in distinct]
    targets = cells.positions_of(labels, states)[name_codes]
    ends = np.array([not name.strip("{ ") for name in distinct], bool)[name_codes]
    targets[ends] = END
    faulty = np.flatnonzero((targets < 0) & ~ends | np.isnan(probabilities))
    culprit = np.full(len(texts), -1)
    culprit[listed[owner[faulty]]] = faulty

    def why(row: int) -> str:
        entry = culprit[codes[row]]
        label = labels[name_codes[entry]]
        if targets[entry] < 0 and ":" not in label:
            return f"unknown state {label!r}. Give it rows, or leave the cell blank to end play."
        return f"{texts[codes[row]]!r} is not a state, or a list such as 'a: 0.5, b: 0.5'."

    sheet.fault(culprit[codes] >= 0, column, why)
    probabilities[faulty] = np.nan
    certain = np.flatnonzero(~is_list)
    owner = np.concatenate([listed[owner], certain])
    order = np.argsort(owner, kind="stable")
    rows = (
        offsets(np.bincount(owner, minlength=len(texts))),
        np.concatenate([targets, whole[certain]])[order],
        np.concatenate([probabilities, np.ones(len(certain))])[order],
    )
    return taken(rows, codes)


def _split(lists: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For every entry of these cells: its cell, its label and its probability."""
    joined = "".join([text.replace("\0", " ") + "\0" for text in lists])
    names, numbers, ends = np.array(_AFTER_LABEL.split(joined)[:-1], object).reshape(-1, 3).T
    owner = offsets(ends != "")[:-1]
    # Text with no probability is a certain move if it is the whole cell, and a fault otherwise.
    bare = pd.isna(numbers)
    numbers[bare] = np.where(np.bincount(owner)[owner[bare]] == 1, "1", "nan")
    if re.search(r"\d,\d", joined):  # No probability has thousands, so a comma is a decimal mark.
        numbers = np.array([number.replace(",", ".") for number in numbers], object)
    probabilities = cells.numbers_of(numbers, ".")
    return owner, names, np.where(np.abs(probabilities) < 1e100, probabilities, np.nan)


def _label_in_list(name: str, states: Labels) -> str:
    label = cells.label_of(name)
    if label in states.positions:
        return label
    label = cells.label_of(name.strip().removeprefix("{"))
    return (
        label[1:-1] if label not in states.positions and label[:1] == label[-1:] == "'" else label
    )


def written_moves(rows: Rows, names: np.ndarray, short: np.ndarray) -> np.ndarray:
    """The `to_state` cell of each row.

    Args:
        rows: Stored transitions. The probability that one leaves out goes under a blank label.
        names: The cell of each state.
        short: Which rows are to stay short, since nobody said that they end the play.
    """
    start, successors, probabilities = rows
    lengths = np.diff(start)
    left = endings(start, probabilities)
    safe = [x if re.fullmatch(r"[\w(][^:]*", x) else cells.quoted(cells.label_of(x)) for x in names]
    moves = np.full(len(lengths), "", object)
    moves[short & (lengths == 0)] = f"{safe[0]}: 0"
    certain = (lengths == 1) & (left == 0)
    moves[certain] = names[successors[start[:-1][certain]]]
    listed = np.flatnonzero(~certain & (lengths > 0))
    start, successors, probabilities = taken(rows, listed)
    parts = np.full((len(probabilities), 3), ", ", object)
    parts[:, 0] = np.array([f"{name}: " for name in safe], object)[successors]
    parts[:, 1] = _printed(probabilities)
    parts[start[1:] - 1, 2] = "\0"
    moves[listed] = "".join(parts.ravel()).split("\0")[:-1]
    ending = listed[(left[listed] > 0) & ~short[listed]]
    tidy = left[ending].round(12)  # 1 - 0.9 prints as 0.09999999999999998.
    tidy = np.where(np.abs(tidy - left[ending]) < EXACT / 2, tidy, left[ending])
    moves[ending] += ", : " + _printed(tidy)
    lookalikes = pd.Series(moves).isin(list(map(cells.label_of, names))).to_numpy()
    moves[lookalikes & ~certain & (moves != "")] += ","
    return moves


def _printed(numbers: np.ndarray) -> np.ndarray:
    codes, distinct = pd.factorize(numbers)
    return np.array(list(map(repr, distinct.tolist())), object)[codes]
