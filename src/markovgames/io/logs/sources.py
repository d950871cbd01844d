"""Read the columns of a log from a DataFrame or a file, with no Python object for each cell."""

import csv
import os
import warnings
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from markovgames.errors import GameError, missing_extra
from markovgames.io import PARQUET_SUFFIXES, TABLE_SUFFIXES
from markovgames.io.files import AnyPath
from markovgames.io.logs.codes import (
    BLANK,
    Coded,
    coded,
    hashable,
    joint_codes,
    without_empty_texts,
)
from markovgames.io.logs.roles import ColumnNames, Roles, role_of, roles_of
from markovgames.io.tables import spreadsheets
from markovgames.io.tables.sheet import Sheet, key_of
from markovgames.io.tables.spreadsheets import TITLE_ROWS, Header, IsHeader
from markovgames.io.text_files import text_blocks
from markovgames.model import limits

BYTES_PER_ROW = 160
BYTES_PER_ROW_AND_PLAYER = 60
"""Round figures for the peak memory of `from_log` (benchmarks/log_size.py)."""
LEAST_COLUMNS = 3
"""A log has a state, an action and a reward, so a row with fewer cells is a title."""

Found = TypeVar("Found")


@dataclass(frozen=True)
class Source:
    """A log's cells. `sheet` holds the columns of numbers, and collects the faults."""

    sheet: Sheet
    roles: Roles
    labels: dict[int, Coded]


def read_source(moves: "AnyPath | pd.DataFrame", columns: ColumnNames | None) -> Source:
    if isinstance(moves, pd.DataFrame):
        return _of_frame(spreadsheets.with_named_index(moves), columns, "The log", {})
    if not isinstance(moves, str | os.PathLike):
        raise GameError(f"Give the log as a path or a DataFrame, not {type(moves).__name__}.")
    suffix = Path(moves).suffix.lower()
    if suffix in PARQUET_SUFFIXES:
        return _read_parquet(moves, columns)
    if suffix == ".xlsx":
        page = _found(moves, columns, lambda test: spreadsheets.read_worksheet(moves, test))
        return _of_frame(page.body, columns, str(moves), page.unreadable)
    if suffix in TABLE_SUFFIXES:
        return _read_csv(moves, columns)
    allowed = ", ".join([*TABLE_SUFFIXES, *PARQUET_SUFFIXES])
    raise GameError(f"The name of a log must end in {allowed}; {moves} does not.")


def has_header_of_log(path: AnyPath) -> bool:
    """Whether a table has columns that only a log has, and none that only a game table has."""
    headers = []

    def note(headings: list[str]) -> bool:
        headers.append(headings)
        return False  # So that no body is read.

    if Path(path).suffix.lower() == ".xlsx":
        spreadsheets.read_worksheet(path, note)
    else:
        _csv_header(path, note)
    for headings in headers:
        kinds = {role.kind for role in map(role_of, headings) if role}
        if any(key_of(heading).startswith(("to_state", "phi_")) for heading in headings):
            return False
        if "action" in kinds and len(kinds) >= LEAST_COLUMNS:
            is_listing = "probability" in map(key_of, headings)
            return bool(kinds - {"step", "state", "action", "reward", "cost"}) and not is_listing
    return False


def _found(
    path: AnyPath, columns: ColumnNames | None, find: Callable[[IsHeader], Found | None]
) -> Found:
    """What `find` gives for the header. If no row will do, the likeliest one shows why."""
    refusals: list[tuple[int, GameError]] = []

    def is_header(headings: list[str]) -> bool:
        width = sum(map(bool, headings))
        if width < LEAST_COLUMNS - 1:
            return False
        try:
            roles_of(headings, columns, str(path))
        except GameError as error:
            refusals.append((width + len(headings) * sum(map(bool, map(role_of, headings))), error))
            return False
        return True

    if (found := find(is_header)) is not None:
        return found
    if refusals:
        raise max(refusals, key=lambda refusal: refusal[0])[1]
    raise GameError(f"{path} has no header in its first {TITLE_ROWS} rows.")


def _require_room(rows: int, roles: Roles, name: str) -> None:
    size = rows * (BYTES_PER_ROW + BYTES_PER_ROW_AND_PLAYER * len(roles.players))
    limits.require_memory(size, f"{name}, with {rows:,} rows,")


def _of_frame(
    frame: pd.DataFrame, columns: ColumnNames | None, name: str, unreadable: Mapping[int, str]
) -> Source:
    headings = list(map(str, frame.columns))
    roles = roles_of(headings, columns, name)
    _require_room(len(frame), roles, name)
    for column in set(unreadable).intersection(roles.label_columns + roles.number_columns):
        raise GameError(f"{name}, {unreadable[column]}")
    labels = {k: coded(frame.iloc[:, k]) for k in roles.label_columns}
    numbers = {k: frame.iloc[:, k] for k in roles.number_columns}
    return _source(name, headings, frame.index, roles, labels, numbers)


def _source(
    name: str,
    headings: list[str],
    index: pd.Index,
    roles: Roles,
    labels: dict[int, Coded],
    numbers: dict[int, pd.Series],
    commas_expected: bool = False,
) -> Source:
    """The rows that are not empty."""
    unread = np.zeros(len(index), np.int8)
    columns = {k: _as_numbers(numbers[k]) if k in numbers else unread for k in range(len(headings))}
    frame = pd.DataFrame(columns, index, copy=False).set_axis(headings, axis=1)
    sheet = Sheet(frame, name, commas_expected, numeric=roles.reward_columns)
    empty = np.arange(len(index))
    for column in labels.values():
        is_space = [isinstance(value, str) and value.isspace() for value in column.values]
        empty = empty[Coded(column.codes[empty], []).looked_up(is_space, True) > 0]
    for k in numbers:
        empty = empty[sheet.blank(k, empty)]
    if len(empty) == len(index):
        raise GameError(f"{name} has no rows under its header.")
    if len(empty):
        kept = np.delete(np.arange(len(index)), empty)
        sheet.keep(kept)
        labels = {k: Coded(column.codes[kept], column.values) for k, column in labels.items()}
    return Source(sheet, roles, labels)


def _as_numbers(column: pd.Series) -> Any:
    """Floats, if the column's type holds only numbers. `Sheet` parses the other kinds."""
    is_numeric = column.dtype.kind in "fiub"
    return column.to_numpy(np.float64, na_value=np.nan) if is_numeric else column.to_numpy(object)


def _first_lines(path: AnyPath) -> list[str]:
    with closing(text_blocks(path)) as blocks:  # type: ignore[type-var]
        return next(blocks, "").split("\n", TITLE_ROWS)[:TITLE_ROWS]


def _csv_header(path: AnyPath, is_header: IsHeader) -> Header | None:
    try:
        return spreadsheets.csv_header(_first_lines(path), is_header)
    except csv.Error as error:
        raise spreadsheets.cannot_split(path, error) from error


def _read_csv(path: AnyPath, columns: ColumnNames | None) -> Source:
    name = str(path)
    header = _found(path, columns, lambda test: _csv_header(path, test))
    first, headings, separator = header
    roles = roles_of(headings, columns, name)
    lines = 0
    last_line = ""
    for block in text_blocks(path):
        lines += block.count("\n")
        last_line = (last_line + block).rpartition("\n")[2]
    _require_room(lines, roles, name)
    # Between semicolons, 1.234 may be over a thousand.
    frame = _parsed(path, header, roles, as_floats=separator != ";")
    frame.index = pd.RangeIndex(first + 2, first + 2 + len(frame))
    labels = {k: coded(frame[k]) for k in roles.label_columns}
    numbers = {k: frame[k] for k in roles.number_columns}
    source = _source(name, headings, frame.index, roles, labels, numbers, separator == ";")
    sheet = source.sheet
    beyond = coded(frame[len(headings)])
    is_long = beyond.looked_up([bool(text.strip()) for text in beyond.values], False) > 0
    spreadsheets.fault_long_rows(sheet, sheet.rows.isin(frame.index[is_long]), separator)
    # A lost `next_state` would read as the end of play.
    cells = next(csv.reader([last_line[: csv.field_size_limit()]], delimiter=separator))
    if 1 < len(cells) <= max(roles.label_columns):
        spreadsheets.fault_last_row(sheet, separator)
    sheet.check()
    return source


def _parsed(path: AnyPath, header: Header, roles: Roles, as_floats: bool) -> pd.DataFrame:
    """The body, and a column for cells past the header. Numbers stay text unless all are plain."""
    first, headings, separator = header
    # One byte a cell is kept of the columns that are not used.
    types: dict[int, Any] = dict.fromkeys(range(len(headings)), "S1")
    types |= dict.fromkeys(roles.number_columns, np.float64 if as_floats else object)
    types |= dict.fromkeys([*roles.label_columns, len(headings)], "category")
    # The header is read as a row, so that pandas cannot take the label 007 for the number 7.
    blanks = {k: ["", headings[k]] for k, kind in types.items() if kind is np.float64}
    is_padded = separator + " " in _first_lines(path)[first]
    try:
        with open(path, encoding="utf-8-sig") as file, warnings.catch_warnings(action="error"):
            for _ in range(first):
                file.readline()
            return pd.read_csv(
                file,
                sep=separator,
                names=range(len(types)),
                index_col=False,
                dtype=types,
                keep_default_na=False,
                na_values=blanks,
                skip_blank_lines=False,
                skipinitialspace=is_padded,
            ).iloc[1:]
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        where = f"{path}, whose header counts as line 1," if first else path
        raise spreadsheets.cannot_split(where, error) from error
    except ValueError:
        if not as_floats:
            raise
    return _parsed(path, header, roles, as_floats=False)


def _read_parquet(path: AnyPath, columns: ColumnNames | None) -> Source:
    with missing_extra("parquet"):
        import pyarrow
        import pyarrow.parquet

    name = str(path)
    try:
        # Given a name, pyarrow would also open addresses on the network.
        with open(path, "rb") as stream:
            file = pyarrow.parquet.ParquetFile(stream)
            headings = file.schema_arrow.names
            roles = roles_of(headings, columns, name)
            rows = file.metadata.num_rows
            _require_room(rows, roles, name)

            def read(column: int) -> Any:
                return file.read([headings[column]], use_threads=False).column(0)

            labels = {k: _coded_arrow(read(k)) for k in roles.label_columns}
            numbers = {k: read(k).to_pandas() for k in roles.number_columns}
    except pyarrow.ArrowException as error:
        raise GameError(f"{path} is damaged, or is not a Parquet file: {error}") from error
    except OSError as error:
        raise GameError(f"Cannot read {path}: {error.strerror or error}.") from error
    pyarrow.default_memory_pool().release_unused()
    return _source(name, headings, pd.RangeIndex(rows), roles, labels, numbers)


def _coded_arrow(column: Any) -> Coded:
    codes, examples = joint_codes([_arrow_codes(column)])
    values = column.take(examples).to_pylist()
    texts = ["" if value is None or value != value else hashable(value) for value in values]
    return without_empty_texts(Coded(codes, texts))


def _arrow_codes(column: Any) -> np.ndarray:
    """Equal codes for equal cells. Parquet holds a tuple as a list, or as a struct."""
    import pyarrow
    import pyarrow.compute

    if pyarrow.types.is_null(column.type):
        return np.zeros(len(column), np.int32)
    if pyarrow.types.is_struct(column.type):
        return joint_codes([_arrow_codes(field) for field in column.flatten()])[0]
    if not pyarrow.types.is_nested(column.type):
        encoded = column.dictionary_encode().combine_chunks()
        return encoded.indices.cast(pyarrow.int32()).fill_null(BLANK).to_numpy()
    lengths = pyarrow.compute.list_value_length(column).fill_null(BLANK).to_numpy()
    members = _arrow_codes(pyarrow.compute.list_flatten(column))
    firsts = np.cumsum(np.maximum(lengths, 0)) - lengths
    codes = lengths
    for k in range(lengths.max(initial=0)):
        member = np.where(k < lengths, members.take(firsts + k, mode="clip"), BLANK)
        codes = joint_codes([codes, member])[0]
    return codes
