"""Where each row of a game table leads: the `to_state` column, or the `phi_` columns."""

import re

import numpy as np
import pandas as pd

from markovgames.errors import GameError
from markovgames.io import cells
from markovgames.io.sheet import SHOWN, Sheet
from markovgames.model.game import END
from markovgames.model.labels import Labels
from markovgames.model.space import offsets, runs
from markovgames.model.table import Rows, row_sums

FEWEST_DIGITS = 3
"""With fewer, a shortfall may well be meant: 0.33 three times ends the play with chance 0.01."""

_NUMBER = r"[-+]?(?:\d++(?:[.,]\d++)?|\d*+\.\d*+)(?:[eE][-+]?\d++)?(?:\s*+/\s*+\d++|\s*+%)?"
# Lists are joined by NUL and split all at once, into label, probability and end of the cell.
_AFTER_LABEL = re.compile(rf":\s*+({_NUMBER})\s*+(?:[,;}}]|(?=\0))[\s}}]*+(\0?)|\0")


def taken(rows: Rows, which: np.ndarray) -> Rows:
    """The given rows, in the given order."""
    start, successors, chances = rows
    lengths = np.diff(start)[which]
    entries = runs(start[which], lengths)
    return offsets(lengths), successors[entries], chances[entries]


def read_moves(sheet: Sheet, states: Labels) -> Rows:
    """One row of transitions for each row of the sheet."""
    column, phis = sheet.column("to_state"), sheet.prefixed("phi_")
    if (column is None) == (not phis):
        raise GameError(
            f"{sheet.name} needs either a column `to_state` (blank where play ends) or a column "
            f"`phi_<state>` for each state; it has {'both' if phis else 'neither'}."
        )
    start, successors, chances = (
        _of_columns(sheet, phis, states) if column is None else _of_cells(sheet, column, states)
    )
    lengths, sums = np.diff(start), row_sums(start, chances)
    sheet.fault(
        row_sums(start, 1.0 * (chances < 0)) > 0, column, lambda _: "a probability is below 0."
    )
    rounded = cells.rounded_to_one(start, np.clip(chances, 0, 2), FEWEST_DIGITS)
    sheet.fault(
        (sums > 1) & ~rounded,
        column,
        lambda row: f"the probabilities add up to {sums[row]:.12g}, which is over 1.",
    )
    scale = np.where(rounded & (np.abs(sums - 1) > 1e-9) & (sums > 0), sums, 1)
    return start, successors, chances / np.repeat(scale, lengths)


def _of_columns(sheet: Sheet, phis: dict[str, int], states: Labels) -> Rows:
    folded = {label.casefold(): label for label in states}
    if len(folded) == len(states):
        phis = {folded.get(name.casefold(), name): k for name, k in phis.items()}
    targets = cells.positions_of(phis, states)
    missing = np.setdiff1d(np.arange(len(states)), targets)
    sheet.lacks([f"no column phi_{states[s]}." for s in missing[:SHOWN]], len(missing))
    unknown = [name for name, target in zip(phis, targets, strict=True) if target < 0]
    sheet.lacks([f"column phi_{x}: no row has the state {x!r}." for x in unknown], len(unknown))
    dense = np.stack([sheet.numbers(k, blank=0) for k in phis.values()], axis=1)
    row, column = np.nonzero(dense)
    return offsets(np.bincount(row, minlength=len(dense))), targets[column], dense[row, column]


def _of_cells(sheet: Sheet, column: int, states: Labels) -> Rows:
    codes, texts = sheet.texts(column)
    whole = np.array([states.positions.get(cells.label_of(x), END) for x in texts], np.int64)
    whole[texts == ""] = END
    listed = np.flatnonzero((whole == END) & (texts != "") & (texts != "{}"))
    owner, names, chances = _split(texts[listed])
    name_codes, distinct = pd.factorize(names)
    labels = [_label_in_list(name, states) for name in distinct]
    targets = cells.positions_of(labels, states)[name_codes]
    ends = np.array([not name.strip("{ ") for name in distinct], bool)[name_codes]
    targets[ends] = END
    faulty = np.flatnonzero((targets < 0) & ~ends | np.isnan(chances))
    culprit = np.full(len(texts), -1)
    culprit[listed[owner[faulty]]] = faulty

    def why(row: int) -> str:
        entry = culprit[codes[row]]
        label = labels[name_codes[entry]]
        if targets[entry] < 0 and ":" not in label:
            return f"unknown state {label!r}. Give it rows, or leave the cell blank to end play."
        return f"{texts[codes[row]]!r} is not a state, or a list such as 'a: 0.5, b: 0.5'."

    sheet.fault(culprit[codes] >= 0, column, why)
    certain = np.flatnonzero(whole != END)
    owner = np.concatenate([listed[owner], certain])
    order = np.argsort(owner, kind="stable")
    rows = (
        offsets(np.bincount(owner, minlength=len(texts))),
        np.concatenate([targets, whole[certain]])[order],
        np.concatenate([chances, np.ones(len(certain))])[order],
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
    chances = cells.numbers_of(numbers, "," if re.search(r"\d,\d", joined) else ".")
    return owner, names, np.where(np.abs(chances) < 1e100, chances, np.nan)


def _label_in_list(name: str, states: Labels) -> str:
    label = cells.label_of(name)
    if label in states.positions:
        return label
    label = cells.label_of(name.strip().removeprefix("{"))
    return (
        label[1:-1] if label not in states.positions and label[:1] == label[-1:] == "'" else label
    )


def written_moves(rows: Rows, names: np.ndarray) -> np.ndarray:
    """The `to_state` cell of each row. `names` has the cell of each state."""
    start, successors, chances = rows
    lengths, sums = np.diff(start), row_sums(start, chances)
    moves = np.full(len(lengths), "", object)
    certain = (lengths == 1) & (sums == 1)
    moves[certain] = names[successors[start[:-1][certain]]]
    listed = np.flatnonzero(~certain & (lengths > 0))
    start, successors, chances = taken(rows, listed)
    safe = [x if re.fullmatch(r"[\w(][^:]*", x) else cells.quoted(cells.label_of(x)) for x in names]
    parts = np.full((len(chances), 3), ", ", object)
    parts[:, 0] = np.array([f"{name}: " for name in safe], object)[successors]
    codes, distinct = pd.factorize(chances)
    parts[:, 1] = np.array(list(map(repr, distinct.tolist())), object)[codes]
    parts[start[1:] - 1, 2] = "\0"
    moves[listed] = "".join(parts.ravel()).split("\0")[:-1]
    # A chance of ending that would be read as rounding is spelled out, under a blank label.
    short = cells.rounded_to_one(start, chances, FEWEST_DIGITS) & (sums[listed] < 1 - 1e-9)
    moves[listed[short]] += np.array([f", : {1 - x:.12g}" for x in sums[listed[short]]], object)
    lookalikes = pd.Series(moves[listed]).isin(list(map(cells.label_of, names))).to_numpy()
    moves[listed[lookalikes]] += ","
    return moves
