"""Labels that differ only in case, spacing or one keystroke, such as `calm`, `Calm` and `clam`.

Twins may be truly distinct, as `a` and `A` are on a drawn board. They are refused only where the
table reads better with one of them as a typo. A label in quotes is always meant as it stands.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from markovgames.io.tables import cells
from markovgames.io.tables.sheet import Sheet
from markovgames.model.labels import MOST_TYPED
from markovgames.model.rows import Rows

_SPACING = re.compile(r"(?<!\d)[ _]+|[ _]+(?!\d)|\N{ZERO WIDTH SPACE}")
"""Between digits it counts: `1_11` and `11_1` are two squares of a grid."""
_WORDS = re.compile(r"[^\W\d_][\w -]{3,40}")
"""Labels that are typed as words. Shorter ones differ by one letter on purpose."""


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


def near_twins(labels: Sequence[str], suspects: np.ndarray) -> Iterator[tuple[int, int]]:
    """Each pair of a suspect and another label that one slip of the hand could turn into it."""
    if not len(suspects) or len(labels) > MOST_TYPED:
        return
    owners = defaultdict(list)
    for position, label in enumerate(labels):
        for form in _less_a_letter(label):
            owners[form].append(position)
    for suspect in suspects.tolist():
        alike = {other for form in _less_a_letter(labels[suspect]) for other in owners[form]}
        yield from ((suspect, other) for other in sorted(alike - {suspect}))


def _less_a_letter(label: str) -> set[str]:
    """Two words share one of these if a letter was added, dropped, changed or moved."""
    if not _WORDS.fullmatch(label):
        return set()
    return {label, *(label[:k] + label[k + 1 :] for k, c in enumerate(label) if c.islower())}


def refuse_misspelt_states(
    sheet: Sheet,
    column: int,
    labels: Sequence[str],
    states: np.ndarray,
    choices: np.ndarray,
    moves: Rows,
    start: np.ndarray | None,
) -> None:
    """Refuse a state that one row names, if that row is missing from a state spelt nearly alike.

    The arguments are those of `refuse_twin_states`.
    """
    is_named = np.zeros(len(labels), bool) if start is None else start > 0
    is_named[moves[1][moves[1] >= 0]] = True
    suspects = np.flatnonzero(~is_named & (np.bincount(states, minlength=len(labels)) == 1))
    for typo, other in near_twins(labels, suspects):
        row = int(np.argmax(states == typo))
        fits = not (choices[states == other] == choices[row]).all(axis=1).any()
        is_twin = _folded(labels[typo]) == _folded(labels[other])  # Refused by the other test.
        if is_named[other] and fits and not is_twin and not sheet.is_quoted(row, column):
            _refuse(sheet, column, labels, states, [other, typo], [typo])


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
        misspelt = [state for state in group if not entered[state]]
        if misspelt and len(np.unique(choices[rows], axis=0)) == len(rows):
            _refuse(sheet, column, labels, states, group, misspelt)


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
    misspelt: list[int],
) -> None:
    typo = misspelt[-1]
    other = next(k for k in group if k != typo)
    why = (
        f"{labels[typo]!r} looks like another spelling of {labels[other]!r}. "
        "Spell them alike or, if they are distinct, put the label in double quotes."
    )
    sheet.fault(np.array([np.argmax(codes == typo)]), column, lambda _: why)
