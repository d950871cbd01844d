"""What a worksheet's values alone do not show: merged cells, errors and uncomputed formulas."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

import pandas as pd

FRESHLY_WRITTEN = "124519"
"""The `calcId` of XlsxWriter, which starts from nothing and so holds no outdated value."""

WORKBOOK = "xl/workbook.xml"

_RELATIONSHIPS = "xl/_rels/workbook.xml.rels"
_RECALCULATE = "Open the file in a spreadsheet program, recalculate it, and save it."
_FORMULA_OR_ERROR = re.compile(rb'[<:]f[ />]| t="e"')
_MERGED = re.compile(rb'mergeCell\s+ref="([A-Z]+\d+:[A-Z]+\d+)"')


def worksheet_path(archive: zipfile.ZipFile, title: str) -> str:
    """Where in an xlsx file the XML of the worksheet with this title is.

    openpyxl keeps that private. In the file, the workbook gives each title an id, and the
    workbook's relationships give each id a path.
    """
    sheets = ElementTree.fromstring(archive.read(WORKBOOK)).iterfind("{*}sheets/{*}sheet")
    ids = [
        value
        for sheet in sheets
        for key, value in sheet.items()
        if sheet.get("name") == title and key.endswith("}id")
    ]
    relationships = ElementTree.fromstring(archive.read(_RELATIONSHIPS))
    targets = {link.get("Id"): link.get("Target", "") for link in relationships}
    # A target is absolute, or relative to the workbook's folder.
    return posixpath.normpath(posixpath.join("/xl", targets[ids[0]])).lstrip("/")


def fill_merged(body: pd.DataFrame, page: bytes) -> pd.DataFrame:
    """Give every cell of a merged range its value. The index of `body` holds row numbers."""
    from openpyxl.utils import range_boundaries

    if not (ranges := _MERGED.findall(page)):
        return body
    values = body.to_numpy(object, copy=True)
    for reference in ranges:
        left, top, right, bottom = range_boundaries(reference.decode())
        if top in body.index and left <= values.shape[1]:
            first, last = body.index.searchsorted([top, bottom + 1])
            values[first:last, left - 1 : right] = values[first, left - 1]
    return pd.DataFrame(values, body.index, body.columns, dtype=object)


def unreadable_columns(page: bytes, workbook: bytes, header_row: int) -> dict[int, str]:
    """For each column with an error or a doubtful formula below the header, the first such cell."""
    from openpyxl.utils import get_column_letter

    if not _FORMULA_OR_ERROR.search(page):
        return {}
    element = ElementTree.fromstring(workbook).find("{*}calcPr")
    settings = {} if element is None else element.attrib
    unreadable: dict[int, str] = {}
    for row, column, cell in _cells(page):
        if row > header_row and column - 1 not in unreadable and (why := _doubt(cell, settings)):
            unreadable[column - 1] = f"cell {get_column_letter(column)}{row}: {why}"
    return unreadable


def _cells(page: bytes) -> Iterator[tuple[int, int, ElementTree.Element]]:
    """Each cell's row and column, counted from 1, and its element."""
    from openpyxl.utils import coordinate_to_tuple

    row = 0
    for _, element in ElementTree.iterparse(io.BytesIO(page)):
        if element.tag.endswith("}row"):
            row = int(element.get("r", row + 1))
            column = 0
            for cell in element:
                column = coordinate_to_tuple(cell.get("r"))[1] if cell.get("r") else column + 1
                yield row, column, cell
            element.clear()


def _doubt(cell: ElementTree.Element, settings: dict[str, str]) -> str | None:
    """Why the cell's saved value cannot be trusted, given the workbook's calculation settings."""
    value = cell.findtext("{*}v")
    if cell.get("t") == "e":
        return f"it holds the error {value}. Correct it."
    if cell.find("{*}f") is None:
        return None
    if not value and cell.get("t") not in ("str", "inlineStr"):
        return f"the formula has no saved value. {_RECALCULATE}"
    asks_to_recalculate = settings.get("fullCalcOnLoad") in ("1", "true")
    is_manual = settings.get("calcMode") == "manual"
    never_calculates = is_manual and settings.get("calcOnSave") in ("0", "false")
    # A program that cannot calculate stores 0 or nothing, unless it was told the value.
    was_told = settings.get("calcId") == FRESHLY_WRITTEN and value not in (None, "", "0")
    if (asks_to_recalculate or never_calculates) and not was_told:
        return f"the formula's saved value may be a placeholder, or out of date. {_RECALCULATE}"
    return None
