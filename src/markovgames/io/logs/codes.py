"""A column of labels as a code for each row, and a value for each code."""

import ast
import contextlib
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from markovgames.io.tables.cells import label_of
from markovgames.model.labels import RecordedLabels
from markovgames.model.spelling import portable, readable_text
from markovgames.model.texts import loose, tidy

BLANK = -1

LONGEST_LITERAL = 1000
"""A longer text is not parsed as a number or a tuple. Chosen by judgement."""
CELLS_SAMPLED = 100_000
"""So many cells show whether a column repeats its objects, as those of `simulate` do."""
_NUMPY_SCALARS = np.number, np.bool_, np.str_
_LITERAL_STARTS = (*"(-0123456789", "True", "False", "np.")


class Coded(NamedTuple):
    """A column with few distinct values."""

    codes: np.ndarray  # (rows,): a position among the values, or BLANK
    values: list[Any]

    def looked_up(self, by_value: Any, blank: Any = BLANK) -> np.ndarray:
        """For each row, the entry of `by_value` that belongs to its value."""
        return np.append(by_value, blank).astype(np.int32)[self.codes]

    def counts(self) -> np.ndarray:
        """How many rows have each value."""
        return np.bincount(self.codes[self.codes != BLANK], minlength=len(self.values))

    def value(self, row: int) -> Any:
        return None if self.codes[row] == BLANK else self.values[self.codes[row]]


def coded(column: pd.Series) -> Coded:
    """The distinct cells of a column. A missing value is blank, and so is an empty text."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        is_used = Coded(codes, column.cat.categories.tolist()).counts() > 0
        distinct = np.where(is_used, column.cat.categories.to_numpy(object), "")
    elif column.dtype == object and _shares_objects(column):
        # To hash a tuple takes ten times as long as to look at its address.
        codes, examples = joint_codes([np.fromiter(map(id, column.to_numpy()), np.int64)])
        merged, distinct = _factorized(column.iloc[examples])
        codes = merged[codes]
    else:
        codes, distinct = _factorized(column)
    values = [x.item() if isinstance(x, _NUMPY_SCALARS) else x for x in distinct.tolist()]
    return without_empty_texts(Coded(codes, values))


def _shares_objects(column: pd.Series) -> bool:
    first = column.to_numpy()[:CELLS_SAMPLED]
    return len(set(map(id, first))) < len(first) / 2


def _factorized(column: pd.Series) -> tuple[np.ndarray, Any]:
    try:
        return pd.factorize(column.array)
    except (TypeError, NotImplementedError):  # Lists and arrays cannot be hashed.
        return pd.factorize(column.map(hashable, na_action="ignore").array)


def without_empty_texts(column: Coded) -> Coded:
    kept = [BLANK if value == "" else k for k, value in enumerate(column.values)]
    return Coded(column.looked_up(kept), column.values)


def hashable(value: Any) -> Any:
    """A tuple in place of a list or an array, which is what files make of tuples."""
    if isinstance(value, dict):
        value = list(value.values())
    return portable(value.tolist() if isinstance(value, np.ndarray) else value)


def joint_codes(parts: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """A code for each row's combination of these codes, and a row that has each combination."""
    codes = np.zeros(len(parts[0]), np.int64)
    for part in parts:
        codes = pd.factorize(codes * (int(part.max(initial=0)) + 2) + part + 1)[0]
    examples = np.empty(codes.max(initial=-1) + 1, np.int64)
    examples[codes] = np.arange(len(codes))
    return codes, examples


class Spellings:
    """Reads cells as labels, so that `1`, `1.0` and the text "1" are one.

    Attributes:
        texts: How the log spells each label that it gives as text.
    """

    def __init__(self) -> None:
        self.texts: dict[Any, str] = {}

    def read(self, columns: Sequence[Coded]) -> list[Coded]:
        """These columns, with one list of labels for all of them."""
        cells = {value for column in columns for value in column.values if type(value) is str}
        keeps_spaces = _are_drawings(cells - {""})
        with warnings.catch_warnings(action="ignore"):  # The parser warns of texts such as `1in`.
            labels = {cell: self._label(cell if keeps_spaces else label_of(cell)) for cell in cells}
        labels |= self._records({cell: x for cell, x in labels.items() if x and type(x) is str})
        positions: dict[Any, int] = {"": BLANK}
        codes = []
        for column in columns:
            own = [labels[x] if type(x) is str else _whole(x) for x in column.values]
            codes.append(
                column.looked_up([positions.setdefault(x, len(positions) - 1) for x in own])
            )
        values = list(positions)[1:]
        return [Coded(own, values) for own in codes]

    def _label(self, text: str) -> Any:
        label = parsed(text)
        self.texts[label] = min(text, self.texts.get(label, text), key=lambda x: (len(x), x))
        return label

    def _records(self, texts: dict[str, str]) -> dict[str, Any]:
        """Tuples for the texts of one class's records, so that a policy function can index them."""
        if len({text.partition("(")[0] for text in texts.values()}) != 1:
            return {}
        tuples = {cell: _fields(text) for cell, text in texts.items()}
        is_new = all(type(x) is tuple and x not in self.texts for x in tuples.values())
        if not is_new or len(set(tuples.values())) < len(set(texts.values())):
            return {}
        self.texts.update((tuples[cell], text) for cell, text in texts.items())
        return tuples

    def labels(self, values: list[Any], kind: str) -> RecordedLabels:
        """These values as labels, which print as the log spells them."""
        usual = list(map(readable_text, values))
        texts = [tidy(self.texts.get(x, text)) for x, text in zip(values, usual, strict=True)]
        return RecordedLabels(values, kind, None if texts == usual else texts)


def _are_drawings(texts: set[str]) -> bool:
    """Whether the spaces round these texts count, as in the boards `x  ` and ` x `."""
    return len(set(map(len, texts))) == 1 and len(set(map(str.strip, texts))) < len(texts)


def parsed(text: str) -> Any:
    """The number or the tuple that prints as `text`, or else the text. Nothing is run."""
    if text.startswith(_LITERAL_STARTS) and len(text) <= LONGEST_LITERAL:
        with contextlib.suppress(SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
            value = ast.literal_eval(tidy(text))
            hash(value)
            if str(value) == text or loose(str(value)) == loose(text):
                return _whole(value)
    return text


def _fields(text: str) -> Any:
    """The values of a record that prints as `Place(room=1, lit=True)`, or else None."""
    with contextlib.suppress(SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        call = ast.parse(tidy(text[:LONGEST_LITERAL]), mode="eval").body
        if isinstance(call, ast.Call) and call.keywords and not call.args:
            values = tuple(ast.literal_eval(field.value) for field in call.keywords)
            hash(values)
            return values
    return None


def _whole(value: Any) -> Any:
    """A blank makes pandas hold a column's whole numbers as floats."""
    return int(value) if type(value) is float and value.is_integer() else value


def in_order(values: list[Any]) -> list[int]:
    """The positions of the values in rising order, or by their texts if they have no order."""
    order = sorted(range(len(values)), key=lambda k: readable_text(values[k]))
    with contextlib.suppress(TypeError):
        return sorted(order, key=values.__getitem__)
    return order
