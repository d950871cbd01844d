"""The columns of a user's table, and the faults found in them."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from markovgames.errors import GameError
from markovgames.io.tables import cells
from markovgames.model import limits

SHOWN = 20
"""The most faults that one error lists."""

LONGEST_LINE = 400
"""The most characters that describe one fault, since a cell that it quotes may be huge."""
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d+[-.] ?[A-Z][a-z]{2}|[A-Z][a-z]{2}-\d+|\d+/\d+/\d+")
_NUMERIC = ("u_", "sd_", "phi_", "probability", "weight", "start_probability")


def key_of(heading: Any) -> str:
    """A heading without what differs between `to_state`, `To State` and `to-state`."""
    return "_".join(str(heading).casefold().replace("-", " ").split())


class Sheet:
    """Rows under a header. Faults are collected, so that `check` can report them together.

    Args:
        above: The cells above the header.
        frame: The body. Its index is what a message calls each row.
        commas_expected: Whether 1,234 has a decimal comma, as it does between semicolons.
        unreadable: By column, a cell that cannot be trusted. Looking that column up is an error.
        numeric: The columns that share one decimal mark. By default their headings tell.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        name: str,
        commas_expected: bool = False,
        unreadable: Mapping[int, str] | None = None,
        above: Sequence[str] = (),
        numeric: Collection[int] | None = None,
    ) -> None:
        self.name = name
        self.above = above
        self.headings = [str(heading).strip() for heading in frame.columns]
        self.rows = frame.index
        self.unreadable = unreadable or {}
        self._commas_expected = commas_expected
        if numeric is None:
            numeric = [k for k, heading in enumerate(self.headings) if _is_numeric(heading)]
        self._numeric = numeric
        self._columns = [_plain(frame.iloc[:, k], k in numeric) for k in range(frame.shape[1])]
        self._texts: dict[int | None, tuple[np.ndarray, np.ndarray]] = {}
        self._read: set[int] = set()
        self._faults: list[tuple[int, str]] = []
        self._count = 0

    def __len__(self) -> int:
        return len(self.rows)

    def column(self, key: str) -> int | None:
        found = [k for k, heading in enumerate(self.headings) if _is_key(heading, key)]
        if len(found) > 1:
            raise GameError(f"{self.name} has the column {key!r} twice. Remove one.")
        return self._look_up(found[0]) if found else None

    def required(self, key: str) -> int:
        if (column := self.column(key)) is None:
            raise GameError(f"{self.name} needs a column {key!r}; it has {self.headings[:20]}.")
        return column

    def prefixed(self, prefix: str) -> dict[str, int]:
        """The columns whose headings start with `prefix`, by the label that follows it."""
        found: dict[str, int] = {}
        for k, heading in enumerate(self.headings):
            if not (match := re.fullmatch(rf"(?is){prefix[:-1]}[_\s-](.*)", heading)):
                continue
            if found.setdefault(cells.label_of(match[1]), self._look_up(k)) != k:
                raise GameError(f"{self.name} has the column {heading!r} twice. Remove one.")
        return found

    def _look_up(self, column: int) -> int:
        if column in self.unreadable:
            raise GameError(f"{self.name}, {self.unreadable[column]}")
        self._read.add(column)
        return column

    def unread(self) -> list[int]:
        """The columns that nothing has looked up."""
        return [k for k in range(len(self.headings)) if k not in self._read]

    def keep(self, rows: np.ndarray) -> None:
        self.rows = self.rows[rows]
        self._columns = [column[rows] for column in self._columns]
        self._texts = {}

    def drop_empty_rows(self, columns: Sequence[int | None]) -> None:
        """Leave out the rows that are blank in all these columns."""
        empty = np.flatnonzero(self.blank(columns[0]))
        for column in columns[1:]:
            empty = empty[self.blank(column, empty)]
        if len(empty):
            self.keep(np.delete(np.arange(len(self)), empty))
        if not len(self):
            raise GameError(f"{self.name} has no rows under its header.")

    def blank(self, column: int | None, rows: Any = None) -> np.ndarray:
        codes, texts = self.texts(column, rows)
        return (texts == "")[codes]

    def texts(self, column: int | None, rows: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """A code for each row, and the stripped text of each code. A missing column is blank."""
        if rows is None:
            if column not in self._texts:
                self._texts[column] = self.texts(column, slice(None))
            return self._texts[column]
        if column is None:
            return np.zeros(len(self), np.int64)[rows], np.array([""], object)
        given = self._columns[column][rows]
        # Text is never missing, and pandas is twice as quick if it need not keep what is.
        codes, values = pd.factorize(given, use_na_sentinel=given.dtype == object)
        if values.dtype != object:
            values = ["" if x != x else cells.text_of(x) for x in values.tolist()]
        return codes, np.array([value.strip() for value in values], object)

    def labels(self, column: int | None) -> tuple[np.ndarray, list[str]]:
        """A position for each row, and the labels in order of first appearance."""
        codes, texts = self.texts(column)
        order: dict[str, int] = {}
        merged = [order.setdefault(cells.label_of(text), len(order)) for text in texts]
        return np.array(merged, np.int64)[codes], list(order)

    def cell(self, row: int, column: int | None) -> str:
        return self.texts(column, [row])[1][0]

    def is_quoted(self, row: int, column: int) -> bool:
        """Whether a label is in double quotes, and so is meant as it stands."""
        return self.cell(row, column).startswith('"')

    @cached_property
    def _mark(self) -> str | None:
        columns = [self._columns[k] for k in self._numeric]
        numeric = ["\n".join(column) for column in columns if column.dtype == object]
        # Semicolons suggest decimal commas, unless the lists of next states have decimal points.
        lists = self.texts(self.column("to_state"))[1] if self._commas_expected else ()
        has_points = any(re.search(r":\s*\d*\.\d", text) for text in lists)
        return cells.decimal_mark("\n".join(numeric), self._commas_expected and not has_points)

    def numbers(self, column: int | None, blank: float | None = None) -> np.ndarray:
        """A column's numbers, with NaN at each fault. A blank is a fault, or stands for `blank`."""
        if column is None:
            return np.full(len(self), blank, np.float64)
        return self.finite(column, self.parsed(column), blank)

    def parsed(self, column: int, rows: Any = slice(None)) -> np.ndarray:
        """A column's numbers, infinite ones too, and NaN for any other cell. It notes no fault."""
        values = self._columns[column][rows]
        if values.dtype != object:
            return values.astype(np.float64)
        numbers = np.full(len(values), np.nan)
        filled = values != ""
        numbers[filled] = cells.numbers_of(values[filled], self._mark)
        return numbers

    def finite(self, column: int, numbers: np.ndarray, blank: float | None = None) -> np.ndarray:
        """What `numbers` does, to the result of `parsed`."""
        faulty = np.flatnonzero(~(np.abs(numbers) <= limits.MAX_REWARD))
        numbers[faulty] = np.nan
        if blank is not None:
            empty = self.blank(column, faulty)
            numbers[faulty[empty]] = blank
            faulty = faulty[~empty]
        self.fault(faulty, column, lambda row: _not_a_number(self.cell(row, column)))
        return numbers

    def whole_numbers(self, column: int | None, most: int, least: int = 0) -> np.ndarray:
        """A column of steps or the like, with -1 for a blank."""
        numbers = self.numbers(column, blank=np.nan)
        valid = (numbers >= least) & (numbers <= most) & (numbers == numbers.round())
        self.fault(
            ~valid & ~np.isnan(numbers),
            column,
            lambda row: f"{numbers[row]:g} is not a whole number from {least} to {most:,}.",
        )
        return np.where(valid, numbers, -1).astype(np.int64)

    def fault(self, rows: np.ndarray, column: int | None, why: Callable[[int], str]) -> None:
        """Note a fault in each of `rows`, which are positions or a mask."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else np.unique(rows)
        where = "" if column is None else f", column {self.headings[column]}"
        self._count += len(rows)
        self._faults += [(k, f"row {self.rows[k]}{where}: {why(k)}") for k in rows[:SHOWN].tolist()]

    def lacks(self, what: Sequence[str], count: int) -> None:
        """Note `count` faults that have no row, of which `what` describes the first."""
        self._count += count
        self._faults += [(-1, line) for line in what]

    def check(self) -> None:
        if not self._count:
            return
        lines = [
            line[:LONGEST_LINE] for _, line in sorted(self._faults, key=lambda f: f[0])[:SHOWN]
        ]
        if self._count > len(lines):
            lines.append(f"and {self._count - len(lines):,} more.")
        head = f"{self.name} has {self._count:,} fault{'s' * (self._count > 1)}:"
        raise GameError("\n  ".join([head, *lines]))


def _is_key(heading: str, key: str) -> bool:
    return key_of(heading).replace("_", "") == key.replace("_", "")


def _is_numeric(heading: Any) -> bool:
    return key_of(heading).startswith(_NUMERIC)


def _plain(column: pd.Series, is_numeric: bool) -> np.ndarray:
    """A column as numbers, with NaN for a blank, or as texts."""
    values = column.to_numpy()
    if values.dtype == np.float32:  # Its shortest digits are what was meant.
        return values.astype(str).astype(np.float64)
    if values.dtype.kind in "fiu":
        return values
    values = column.to_numpy(object)
    if set(map(type, values)) <= {str}:
        return values
    blanks = pd.isna(values).tolist()
    texts = ["" if blank else cells.text_of(x) for x, blank in zip(values, blanks, strict=True)]
    if is_numeric:  # Among typed cells, the number 1.234 must not pass for over a thousand.
        texts = [
            text + "0" if isinstance(x, float) and cells.AMBIGUOUS.fullmatch(text) else text
            for x, text in zip(values, texts, strict=True)
        ]
    return np.array(texts, object)


def _not_a_number(cell: str) -> str:
    if cells.AMBIGUOUS.fullmatch(cell):
        return (
            f"{cell!r} may have a decimal mark or a thousands separator. "
            "Use a decimal point throughout, and no separators."
        )
    if _DATE.fullmatch(cell):
        return (
            f"{cell!r} is a date, as a spreadsheet makes of 1/2 or 1.5. "
            "Format the cell as a number, and type it again."
        )
    return f"{repr(cell) if cell else 'a blank'} is not a finite number such as 0.25 or 1/4."
