"""CSV and xlsx files, as people and spreadsheets save them."""

import csv
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from markovgames.errors import GameError, missing_extra
from markovgames.io import TABLE_SUFFIXES
from markovgames.io.files import AnyPath, atomic_write
from markovgames.io.tables.cells import quoted
from markovgames.io.tables.sheet import Sheet, key_of
from markovgames.io.tables.worksheets import (
    WORKBOOK,
    fill_merged,
    unreadable_columns,
    worksheet_path,
)
from markovgames.io.text_files import read_text
from markovgames.model import limits

TITLE_ROWS = 100
"""How far down the header may be. Chosen by judgement."""

XLSX_ROWS = 1_048_576
"""The most rows that Excel allows in a worksheet."""

XLSX_TEXT = 32_767
"""The most characters that Excel allows in a cell."""

ROWS_PER_MEMORY_CHECK = 4096
"""Memory is checked as rows are read, since a file may lie about its size. Chosen by judgement."""

_FORMULA = re.compile(r"(?![-+]?\d*\.?\d+$)[-+=@]")

IsHeader = Callable[[list[str]], bool]
"""Tells a row of headings from a title above it."""


class Header(NamedTuple):
    """Where the body of a CSV file begins, and how its rows are split."""

    row: int
    headings: list[str]
    separator: str


class Worksheet(NamedTuple):
    """The cells of a worksheet, as `Sheet` takes them."""

    body: pd.DataFrame
    unreadable: dict[int, str]
    above: list[str]


def read_sheet(source: "AnyPath | pd.DataFrame") -> Sheet:
    if isinstance(source, pd.DataFrame):
        return Sheet(with_named_index(source), "The table")
    if _suffix(source) != ".xlsx":
        return _read_csv(source)
    if (page := read_worksheet(source, _names_state_and_action)) is None:
        raise _no_header(source)
    return Sheet(page.body, str(source), unreadable=page.unreadable, above=page.above)


def with_named_index(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with each named level of its index as a column."""
    named = [name for name in frame.index.names if name not in (None, *frame.columns)]
    return frame.reset_index(named) if named else frame


def write_sheet(frame: pd.DataFrame, path: AnyPath) -> None:
    """Write a table in which no text is taken for a formula."""
    if _suffix(path) == ".xlsx":
        return _write_xlsx(frame, path)
    frame = frame.copy(deep=False)
    for name, column in frame.items():
        if column.dtype.kind == "O":
            risky = {x: quoted(x) for x in set(column.to_numpy()) if _FORMULA.match(x)}
            if risky:
                frame[name] = column.map(risky).fillna(column)
    with atomic_write(path) as file:
        separator = "," if _suffix(path) == ".csv" else "\t"
        # Without the byte-order mark, Excel misreads accents.
        plain = all(
            "".join(column.to_numpy()).isascii()
            for _, column in frame.items()
            if column.dtype.kind == "O"
        )
        encoding = "utf-8" if plain and "".join(frame.columns).isascii() else "utf-8-sig"
        frame.to_csv(file, sep=separator, index=False, encoding=encoding, lineterminator="\n")


def _suffix(path: AnyPath) -> str:
    if (suffix := Path(path).suffix.lower()) not in TABLE_SUFFIXES:
        raise GameError(
            f"The name of a table must end in {', '.join(TABLE_SUFFIXES)}; {path} does not."
        )
    return suffix


def _names_state_and_action(headings: list[str]) -> bool:
    keys = list(map(key_of, headings))
    return "state" in keys and any(key.startswith(("a_", "action")) for key in keys)


def _header_row(rows: Iterable[Sequence[Any]], is_header: IsHeader) -> tuple[int, list[str]] | None:
    for k, row in enumerate(itertools.islice(rows, TITLE_ROWS)):
        headings = ["" if cell is None else str(cell) for cell in row]
        if is_header(headings):
            return k, headings
    return None


def csv_header(lines: Sequence[str], is_header: IsHeader) -> Header | None:
    """The header among the first lines of a file, under whichever separator shows one."""
    for separator in ",;\t|":
        rows = (next(csv.reader([x], delimiter=separator, skipinitialspace=True)) for x in lines)
        if found := _header_row(rows, is_header):
            return Header(*found, separator)
    return None


def cannot_split(path: AnyPath, error: Exception) -> GameError:
    return GameError(
        f"Cannot split {path} into cells: {str(error).strip()}. Close every quote, and put "
        "quotes round any cell that holds the separator."
    )


def _no_header(path: AnyPath) -> GameError:
    return GameError(
        f"{path} has no header: none of its first {TITLE_ROWS} rows has both `state` and "
        "`a_<player>` (or `action`, in a policy). Put the column names in one row. If it is a log "
        "of play, name its columns with `--column` or `from_log`."
    )


def _read_csv(path: AnyPath) -> Sheet:
    text = read_text(path)
    lines = text.split("\n", TITLE_ROWS)[:TITLE_ROWS]
    try:
        if (header := csv_header(lines, _names_state_and_action)) is None:
            raise _no_header(path)
        first, headings, separator = header
        limits.require_memory(8.0 * len(text) + 24.0 * text.count("\n") * len(headings), f"{path}")
        # Blank lines stand in for a title, so that the parser's line numbers are the file's.
        body = "\n" * first + text.split("\n", first)[-1]
        frame = pd.read_csv(
            io.StringIO(body),
            sep=separator,
            skiprows=first,
            names=range(len(headings) + 1),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        ).iloc[1:]
    except (csv.Error, pd.errors.ParserError) as error:
        raise cannot_split(path, error) from error
    frame.index = range(first + 2, first + 2 + len(frame))
    above = [cell.strip('"') for line in lines[:first] for cell in line.split(separator)]
    frame = frame.set_axis([*headings, ""], axis=1)
    sheet = Sheet(frame, str(path), separator == ";", above=above)
    fault_long_rows(sheet, ~sheet.blank(len(headings)), separator)
    if _is_cut_short(text, separator, headings):
        fault_last_row(sheet, separator)
    sheet.check()
    return sheet


def fault_long_rows(sheet: Sheet, rows: np.ndarray, separator: str) -> None:
    why = f"it has more cells than the header. Put quotes round a cell with {separator!r}."
    sheet.fault(rows, None, lambda _: why)


def fault_last_row(sheet: Sheet, separator: str) -> None:
    why = (
        "the file stops in the middle of this row. If the cells that it lacks are meant to "
        f"be blank, add a {separator!r} for each, or a line break."
    )
    sheet.fault(np.array([len(sheet) - 1]), None, lambda _: why)


def _is_cut_short(text: str, separator: str, headings: list[str]) -> bool:
    """Whether the text stops within a row. A lost `to_state` would read as the end of play."""
    last_line = text[text.rfind("\n") + 1 :]
    lacking = map(key_of, headings[last_line.count(separator) + 1 :])
    return separator in last_line and any(key.startswith(("to_state", "phi_")) for key in lacking)


def read_worksheet(path: AnyPath, is_header: IsHeader) -> Worksheet | None:
    """The first worksheet that has a header, hidden ones last. A formula gives its saved value."""
    with missing_extra("excel"):
        import openpyxl

    try:
        with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
            size = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
            limits.require_memory(4.0 * size, f"The file {path}")
            pages = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            for page in sorted(pages, key=lambda page: page.sheet_state != "visible"):
                page.reset_dimensions()  # The size that a file declares may be false.
                if header := _header_row(page.iter_rows(values_only=True), is_header):
                    return _cells_of(page, zipfile.ZipFile(file), *header)
    except GameError:
        raise
    except OSError as error:
        raise GameError(f"Cannot read {path}: {error.strerror or error}.") from error
    except Exception as error:  # openpyxl passes on whatever its XML and zip readers raise.
        raise GameError(f"{path} is damaged, or is not an xlsx workbook: {error}") from error
    return None


def _cells_of(page: Any, archive: zipfile.ZipFile, first: int, headings: list[str]) -> Worksheet:
    xml = archive.read(worksheet_path(archive, page.title))
    unreadable = unreadable_columns(xml, archive.read(WORKBOOK), first + 1)
    rows_above = itertools.islice(page.iter_rows(values_only=True), first)
    above = [cell for row in rows_above for cell in row if isinstance(cell, str)]
    body = fill_merged(_body(page, first, headings), xml)
    return Worksheet(body, unreadable, above)


def _body(page: Any, first: int, headings: list[str]) -> pd.DataFrame:
    rows = page.iter_rows(min_row=first + 2, max_col=len(headings), values_only=True)
    filled = {}
    for number, row in zip(range(first + 2, XLSX_ROWS + 1), rows, strict=False):
        if row.count(None) < len(row):
            filled[number] = row
            if len(filled) % ROWS_PER_MEMORY_CHECK == 0:
                limits.require_memory(40.0 * len(filled) * len(row), "This worksheet")
    return pd.DataFrame(list(filled.values()), list(filled), headings, dtype=object)


def _write_xlsx(frame: pd.DataFrame, path: AnyPath) -> None:
    with missing_extra("excel"):
        import openpyxl
        from openpyxl.cell import WriteOnlyCell

    texts = [column.to_numpy() for _, column in frame.items() if column.dtype.kind == "O"]
    longest = max(map(len, itertools.chain(frame.columns, *texts)))
    if len(frame) >= XLSX_ROWS or longest > XLSX_TEXT:
        raise GameError(
            f"A worksheet holds {XLSX_ROWS:,} rows and {XLSX_TEXT:,} characters a cell; this table "
            f"has {len(frame) + 1:,} and {longest:,}. Write it as .csv."
        )

    def cell(value: Any) -> Any:
        if value is pd.NA or value != value or value == "":
            return None
        is_text = isinstance(value, str)
        if value[0] not in "=#" if is_text else float(f"{value:.16g}") == value:
            return value
        # Left to itself, openpyxl makes formulas and errors of text, and drops a 17th digit.
        typed = WriteOnlyCell(page, str(value))
        typed.data_type = "s" if is_text else "n"
        return typed

    with atomic_write(path) as file:
        book = openpyxl.Workbook(write_only=True)
        page = book.create_sheet()
        page.freeze_panes = "A2"
        for row in itertools.chain([frame.columns], frame.itertuples(index=False, name=None)):
            page.append([cell(value) for value in row])
        book.save(file)
