"""Labels that differ only in letter case or spacing, such as `calm` and `Calm`.

Twins may be truly distinct, as `a` and `A` are on a drawn board. They are refused only where the
table reads better with one of them as a typo. A label in quotes is always meant as it stands.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from markovgames.io import cells
from markovgames.io.sheet import Sheet
from markovgames.model.rows import Rows

_SPACING = re.compile(r"(?<!\d)[ _]+|[ _]+(?!\d)|\N{ZERO WIDTH SPACE}")
"""Between digits it counts: `1_11` and `11_1` are two squares of a grid."""


def twins_among(labels: Sequence[str]) -> list[list[int]]:
    """The groups of positions whose labels are twins."""
    folded = list(map(_folded, labels))
    if len(set(folded)) == len(folded):
        return []
    groups = defaultdict(list)
    for position, text in enumerate(folded):
        groups[text].append(position)
    return [group for group in groups.values() if len(group) > 1]


def _folded(label: str) -> str:
    text = _SPACING.sub("", label.casefold())
    return text.removesuffix(".0").removesuffix(".")


def refuse_twin_states(
    sheet: Sheet,
    column: int,
    labels: Sequence[str],
    states: np.ndarray,
    choices: np.ndarray,
    moves: Rows,
    start: np.ndarray | None,
) -> None:
    """Refuse twins whose rows would fit into one state, if play cannot enter one of them.

    Args:
        sheet, column: Where the states are written.
        labels: The states.
        states: (n,), each row's state.
        choices: (n, 1 + m), each row's step and actions.
        moves: Each row's transitions.
        start: The start probabilities that the table gives, if any.
    """
    entered = None
    for group, rows in _unquoted_twins(sheet, column, labels, states):
        if entered is None:
            entered = _entered(len(labels), states, moves, start)
        strays = [state for state in group if not entered[state]]
        if strays and len(np.unique(choices[rows], axis=0)) == len(rows):
            _refuse(sheet, column, labels, states, group, strays)


def _unquoted_twins(
    sheet: Sheet, column: int, labels: Sequence[str], codes: np.ndarray
) -> Iterator[tuple[list[int], np.ndarray]]:
    """Each group of twins, and its rows."""
    if not (groups := twins_among(labels)):
        return
    quoted = {cells.label_of(text) for text in sheet.texts(column)[1] if text.startswith('"')}
    order = np.argsort(codes, kind="stable")
    bounds = np.searchsorted(codes[order], np.arange(len(labels) + 1))
    for group in groups:
        if not any(labels[k] in quoted for k in group):
            yield group, np.concatenate([order[bounds[k] : bounds[k + 1]] for k in group])


def _entered(count: int, states: np.ndarray, moves: Rows, start: np.ndarray | None) -> np.ndarray:
    """(S,): the states that the table names as a start, or as the successor of another state."""
    row_start, successors, _ = moves
    from_elsewhere = (successors >= 0) & (successors != np.repeat(states, np.diff(row_start)))
    entered = np.zeros(count, bool) if start is None else start > 0
    entered[successors[from_elsewhere]] = True
    return entered


def _refuse(
    sheet: Sheet,
    column: int,
    labels: Sequence[str],
    codes: np.ndarray,
    group: list[int],
    strays: list[int],
) -> None:
    stray = strays[-1]
    other = next(k for k in group if k != stray)
    why = (
        f"{labels[stray]!r} looks like another spelling of {labels[other]!r}. "
        "Spell them alike or, if they are distinct, give them names that differ by more."
    )
    sheet.fault(np.array([np.argmax(codes == stray)]), column, lambda _: why)
