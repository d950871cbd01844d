"""The rows of a log as numbers and labels. Faults are noted in its sheet."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from markovgames.errors import GameError
from markovgames.io.logs.codes import BLANK, Coded, Spellings, in_order, joint_codes
from markovgames.io.logs.sources import Source
from markovgames.io.tables import cells
from markovgames.io.tables.sheet import SHOWN, Sheet
from markovgames.io.tables.twins import near_twins
from markovgames.model.labels import RecordedLabels
from markovgames.model.spelling import parts_of

LAST_STEP = 2**53
"""Larger whole numbers are not exact as floats."""
_DATE = re.compile(r"\d+([-/.])\d+\1\d+")
RARE_ROWS = 2
COMMON_ROWS = 50
"""A label in so few rows may be a slip for one in so many. Chosen by judgement."""
_SLIPPED_NUMBER = re.compile(r"\d[^\W\d]|[^\W\d]\d")
"""A letter beside a digit, as in `1o`."""

FLAGS = {
    **dict.fromkeys(("1", "1.0", "true", "t", "yes", "y", "x"), 1),
    **dict.fromkeys(("0", "0.0", "false", "f", "no", "n", ""), 0),
}
MISSING_TEXTS = frozenset({"none", "nan", "na", "<na>", "n/a", "#n/a", "null", "\\n", "-"})
"""What programs and people write for a missing value. In `next_state` it is a blank, unless a
state has that name."""


@dataclass(frozen=True)
class Records:
    """One entry for each row. None stands for a column that the log lacks."""

    episodes: np.ndarray | None  # In the order of their labels.
    steps: np.ndarray | None
    states: np.ndarray
    successors: np.ndarray | None
    actions: list[np.ndarray]
    rewards: np.ndarray  # (rows, m)
    ended: np.ndarray | None
    truncated: np.ndarray
    state_labels: RecordedLabels
    action_labels: list[RecordedLabels]


def read_records(source: Source) -> Records:
    """A blank label is BLANK. It is a fault here in every column but the actions'."""
    sheet = source.sheet
    roles = source.roles
    ended, truncated = _endings(source)
    state_labels, states, successors = _states(source, ended)
    actions = [_actions(source, own) for own in roles.actions]
    return Records(
        episodes=_episodes(source) if roles.episode else None,
        steps=None if roles.step is None else _steps(sheet, roles.step),
        states=states,
        successors=successors,
        actions=[codes for _, codes in actions],
        rewards=_rewards(sheet, roles.rewards),
        ended=ended,
        truncated=truncated,
        state_labels=state_labels,
        action_labels=[labels for labels, _ in actions],
    )


def fault_blanks(sheet: Sheet, codes: np.ndarray, column: int, what: str) -> None:
    sheet.fault(codes == BLANK, column, lambda _: f"it is blank. Every row needs {what}.")


def fault_slips(sheet: Sheet, labels: RecordedLabels, codes: np.ndarray, column: int) -> None:
    """Note the labels that are more likely a row of totals, or another one in other letters."""
    counts = Coded(codes, list(labels)).counts()
    causes = {}
    words = defaultdict(list)
    for k, label in enumerate(labels):
        if not isinstance(label, str):
            continue
        if cells.SUBTOTAL.fullmatch(label) and label != "sum":
            causes[k] = f"{label!r} looks like a row of totals. Remove such rows."
        word = unicodedata.normalize("NFKC", label).removesuffix(".")
        # Short codes, and those in mixed case, may well differ in nothing else.
        if word[2:] and word.isalpha() and (word.islower() or word.isupper() or word.istitle()):
            words[word.casefold()].append(k)
    for alike in words.values():
        usual, *others = sorted(alike, key=lambda k: -counts[k])
        for k in others:
            causes[k] = (
                f"{labels[k]!r} differs from {labels[usual]!r} only in how it is typed. Spell them "
                "alike or, if they do differ, pass `game`."
            )
    for k, meant in _likely_typos(labels, counts):
        causes.setdefault(
            k,
            f"{labels[k]!r} is rare, and looks like a slip for {meant}. Correct it or, if it is "
            "meant, pass `game`.",
        )
    if causes:
        sheet.fault(np.isin(codes, list(causes)), column, lambda row: causes[codes[row]])


def _likely_typos(labels: RecordedLabels, counts: np.ndarray) -> Iterator[tuple[int, str]]:
    """Each rare label that is a keystroke from a common one, or a word among numbers."""
    rare = np.flatnonzero((counts > 0) & (counts <= RARE_ROWS))
    texts = [label if isinstance(label, str) else "" for label in labels]
    for k, other in near_twins(texts, rare):
        if counts[other] >= COMMON_ROWS:
            yield k, repr(labels[other])
    words = [k for k, label in enumerate(labels) if _has_word(label)]
    if counts[words].sum() <= RARE_ROWS and counts.sum() >= COMMON_ROWS:
        yield from ((k, "a number") for k in words if _SLIPPED_NUMBER.search(str(labels[k])))


def _has_word(label: Any) -> bool:
    return any(isinstance(part, str) for part in parts_of(label))


def _rewards(sheet: Sheet, columns: Sequence[dict[int, float]]) -> np.ndarray:
    rewards = np.zeros((len(sheet), len(columns)))
    for player, own in enumerate(columns):
        for column, sign in own.items():
            rewards[:, player] += sign * sheet.numbers(column)
    return rewards


def _steps(sheet: Sheet, column: int) -> np.ndarray:
    if all(_DATE.match(text) for text in sheet.texts(column, slice(SHOWN))[1]):
        raise GameError(
            f"{sheet.name} has dates in its column {sheet.headings[column]!r}. Number the steps of "
            "each episode, or sort the rows by date and use no column for the step."
        )
    steps = sheet.whole_numbers(column, LAST_STEP)
    faulty = np.flatnonzero(steps < 0)
    why = "it is blank. Every row needs a step."
    sheet.fault(faulty[sheet.blank(column, faulty)], column, lambda _: why)
    return steps


def _episodes(source: Source) -> np.ndarray:
    parts = [_ranked(source.labels[column]) for column in source.roles.episode]
    for column, ranks in zip(source.roles.episode, parts, strict=True):
        fault_blanks(source.sheet, ranks, column, "an episode")
    episodes, *others = parts
    for ranks in others:
        pairs = episodes.astype(np.int64) * (int(ranks.max()) + 2) + ranks
        episodes = pd.factorize(pairs, sort=True)[0]
    return np.where(np.min(parts, axis=0) == BLANK, BLANK, episodes)


def _ranked(column: Coded) -> np.ndarray:
    """Each row's place among the texts, short ones first, so every format has the same order."""
    texts = [cells.text_of(value).strip() for value in column.values]
    order = sorted(sorted(set(texts) | {""}), key=len)
    ranks = {text: k for k, text in enumerate(order, BLANK)}
    return column.looked_up([ranks[text] for text in texts])


def _endings(source: Source) -> tuple[np.ndarray | None, np.ndarray]:
    """The rows that end a play, if a column says so, and those at which a record was cut off."""
    roles = source.roles
    truncated = _flags(source, roles.truncated)
    if roles.ended is not None:
        ended = _flags(source, roles.ended)
        return ended, (truncated | _flags(source, roles.done)) & ~ended
    # In Gym, `done` is set for either cause.
    return None if roles.done is None else _flags(source, roles.done) & ~truncated, truncated


def _flags(source: Source, column: int | None) -> np.ndarray:
    if column is None:
        return np.zeros(len(source.sheet), bool)
    given = source.labels[column]
    flags = given.looked_up([FLAGS.get(str(x).strip().casefold(), -1) for x in given.values], 0)
    why = "{!r} is neither true nor false. Write 1 or 0."
    source.sheet.fault(flags < 0, column, lambda row: why.format(given.value(row)))
    return flags > 0


def _states(
    source: Source, ended: np.ndarray | None
) -> tuple[RecordedLabels, np.ndarray, np.ndarray | None]:
    """The labels, and each row's state and next state."""
    roles = source.roles
    spellings = Spellings()
    parts = []
    for k, column in enumerate(roles.state):
        pair = [source.labels[own] for own in (column, *roles.next_state[k : k + 1])]
        state, *following = spellings.read(pair)
        fault_blanks(source.sheet, state.codes, column, "a state")
        codes = [state.codes, *(_next_codes(state, own, ended) for own in following)]
        parts.append(Coded(np.concatenate(codes), state.values))
    rows = len(source.sheet)
    whole = _joined(parts)
    for column, part in zip(roles.next_state, parts, strict=False):
        is_lacking = (part.codes[rows:] == BLANK) & (whole.codes[rows:] != BLANK)
        source.sheet.fault(is_lacking, column, lambda _: "it is blank, but the next state is not.")
    labels, positions = _sorted(whole, spellings, "state")
    return labels, positions[:rows], positions[rows:] if roles.next_state else None


def _next_codes(state: Coded, following: Coded, ended: np.ndarray | None) -> np.ndarray:
    is_state = state.counts() > 0
    kept = [
        BLANK if not is_state[k] and isinstance(x, str) and x.casefold() in MISSING_TEXTS else k
        for k, x in enumerate(state.values)
    ]
    codes = following.looked_up(kept)
    # Gym lists a last state, in which nobody moves.
    return codes if ended is None else np.where(ended, BLANK, codes)


def _actions(source: Source, columns: list[int]) -> tuple[RecordedLabels, np.ndarray]:
    spellings = Spellings()
    parts = [spellings.read([source.labels[column]])[0] for column in columns]
    return _sorted(_joined(parts), spellings, "action")


def _joined(parts: list[Coded]) -> Coded:
    """Several columns as one of tuples, which is blank where all of them are."""
    if len(parts) == 1:
        return parts[0]
    codes, examples = joint_codes([part.codes for part in parts])
    values = [tuple(part.value(row) for part in parts) for row in examples.tolist()]
    kept = [BLANK if set(value) == {None} else k for k, value in enumerate(values)]
    return Coded(Coded(codes, values).looked_up(kept), values)


def _sorted(column: Coded, spellings: Spellings, kind: str) -> tuple[RecordedLabels, np.ndarray]:
    """The labels that occur, in an order that does not depend on the rows', and each row's."""
    used = np.flatnonzero(column.counts())
    used = used[in_order([column.values[k] for k in used.tolist()])]
    positions = np.full(len(column.values), BLANK)
    positions[used] = np.arange(len(used))
    values: list[Any] = [column.values[k] for k in used.tolist()]
    return spellings.labels(values, kind), column.looked_up(positions)
