"""Labels and numbers as they are spelled in the cells of a table."""

import contextlib
import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from markovgames.model.labels import Labels
from markovgames.model.spelling import spellings
from markovgames.model.texts import loose

AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
"""A number whose mark may set off decimals or thousands."""
TOTALS = ("total", "grand total", "sum")
"""What spreadsheets call a row of totals, which would otherwise pass for a state."""
SUBTOTAL = re.compile(r"(?i)(\w.* )?(sub[- ]?)?total|sum")
"""The same among the rows, as in `Subtotal` or `calm Total`. It would pass for an action too."""
_SWAP_MARKS = str.maketrans(",.", ".,")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,'’])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


def text_of(value: Any) -> str:
    """A cell that is not blank, as text. Spreadsheets and pandas turn the label 1 into 1.0."""
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    return str(int(value) if whole else value)


def quoted(label: str) -> str:
    text = json.dumps(label, ensure_ascii=not label.isprintable())
    return text.replace(":", r"\u003a") if re.search(r":\s*[-+.\d]", text) else text


def cell_of(label: str) -> str:
    """A label, in quotes if it would not read back otherwise."""
    plain = label.isprintable() and label == label_of(label) and not label.startswith('"')
    return label if plain and label else quoted(label)


def label_of(cell: str) -> str:
    """The inverse of `cell_of`."""
    cell = cell.strip()
    if cell.startswith('"'):
        with contextlib.suppress(ValueError):
            return json.loads(cell)
    return cell if cell.isascii() else unicodedata.normalize("NFC", cell).replace("\xa0", " ")


def distinct_texts(labels: Labels) -> list[str]:
    """The labels' texts. Those that print alike, or not at all, get their position."""
    texts = labels.texts()
    while len(counts := Counter(texts)) < len(texts):
        texts = [f"{t} #{k}".lstrip() if counts[t] > 1 else t for k, t in enumerate(texts)]
    return texts


def cells_of(labels: Labels) -> np.ndarray:
    """One cell for each label. Numbered labels stay numbers."""
    if labels.numbered:
        return np.arange(len(labels))
    blank = "" if labels.kind == "action" else cell_of("")
    return np.array([cell_of(text) if text else blank for text in distinct_texts(labels)], object)


def positions_of(texts: Iterable[str], labels: Labels) -> np.ndarray:
    """Where each text is among the labels, or -1.

    Spacing matters only where it tells two labels apart. So does letter case, except in states.
    """
    fold = str if labels.kind == "state" else str.casefold
    exact = {text: k for k, text in enumerate(distinct_texts(labels))}
    texts = list(texts)
    found = np.array([exact.get(text, -1) for text in texts], np.int64)
    if len(missed := np.flatnonzero(found < 0)):
        near: dict[str, int] = {}
        for k, label in enumerate(labels):
            for spelling in map(fold, spellings(label)):
                near[spelling] = k if near.get(spelling, k) == k else -1
        found[missed] = [near.get(fold(loose(texts[k])), -1) for k in missed]
    return found


def decimal_mark(text: str, commas_expected: bool) -> str | None:
    """The decimal mark of all the numbers in `text`, or None if each must speak for itself."""
    for mark, separator in ((".", ","), (",", ".")):
        if separator in text and _sets_off_thousands(separator, text):
            return None if _sets_off_decimals(separator, text) else mark
    mark = "," if "," in text else "."
    usual = "," if commas_expected else "."
    if mark == "," and "." in text:
        return None
    return mark if mark == usual or mark not in text or _sets_off_decimals(mark, text) else None


def _sets_off_thousands(sign: str, text: str) -> bool:
    """Whether a number such as 1,250.25 or 1,000,000 shows that `sign` is no decimal mark."""
    return bool(re.search(rf"\{sign}\d{{3}}[.,]\d", text))


def _sets_off_decimals(sign: str, text: str) -> bool:
    """Whether a number such as 2,5 or 0,125 shows that `sign` is a decimal mark."""
    return bool(re.search(rf"\{sign}(?!\d{{3}}\b)|\b(?:0|\d{{4,}})\{sign}", text))


def numbers_of(cells: np.ndarray, mark: str | None) -> np.ndarray:
    """The number in each text, or NaN."""
    if mark == ",":
        cells = np.array([cell.translate(_SWAP_MARKS) for cell in cells], object)
    if mark is not None:
        with contextlib.suppress(ValueError):
            return cells.astype(np.float64)
    numbers = {cell: number_of(cell, mark) for cell in set(cells)}
    return np.fromiter(map(numbers.__getitem__, cells), np.float64, len(cells))


def number_of(cell: str, mark: str | None = ".") -> float:
    """A decimal, a fraction or a percentage, or NaN. With any `mark`, 1,234 is over a thousand."""
    if mark is not None and "/" not in cell:
        with contextlib.suppress(ValueError):
            return float(cell)
    text = cell.strip().replace("−", "-").replace("∞", "inf")
    if re.fullmatch(r"\(\s*[\d.][^()]*\)", text):  # Accountants put a loss in brackets.
        return -number_of(text[1:-1], mark)
    text = re.sub(r"(?<=\d)\s(?=\d{3}(?![\d/]))", "", text)
    top, slash, bottom = text.removesuffix("%").partition("/")
    try:
        number = _decimal(top.strip(), mark) / (_decimal(bottom.strip(), mark) if slash else 1)
    except (ValueError, ZeroDivisionError):
        return math.nan
    return number / 100 if text.endswith("%") else number


def _decimal(text: str, mark: str | None) -> float:
    if AMBIGUOUS.fullmatch(text):
        return float(text.replace(",", "")) if mark else math.nan
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    return float(text.replace(",", "."))
