"""Names for players, states and actions."""

import dataclasses
import enum
import re
import unicodedata
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from markovgames.errors import GameError
from markovgames.model.limits import whole_number


def portable(label: Any) -> Hashable:
    """`label` in the plain types that a file can hold: scalars, text, tuples and frozen sets."""
    if isinstance(label, enum.Enum) and not isinstance(label, int | str):
        return f"{type(label).__name__}.{label.name}"
    if isinstance(label, enum.Enum):
        return label.value
    if isinstance(label, np.generic):
        return label.item()
    if label is None or isinstance(label, bool | bytes):
        return label
    for plain in (int, float, str):
        if isinstance(label, plain):
            return plain(label)
    if isinstance(label, tuple | list):
        return tuple(map(portable, label))
    if isinstance(label, frozenset):
        return frozenset(map(portable, label))
    if dataclasses.is_dataclass(label):
        fields = (getattr(label, f.name) for f in dataclasses.fields(label) if f.compare)
        return (type(label).__name__, *map(portable, fields))
    return repr(label)


def printable(text: str, keep: str = "") -> str:
    """`text` with its control characters spelled out, so that a terminal shows it as text."""
    return "".join(c if c.isprintable() or c in keep else repr(c)[1:-1] for c in text)


def loose(text: str) -> str:
    """`text` without what differs between two people who type it: spaces, quotes, accents' form."""
    words = " ".join(unicodedata.normalize("NFC", text).split())
    return re.sub(r" ?([,=:()\[\]{}]) ?|['\"]", r"\1", words)


def spellings(label: Any) -> list[str]:
    """The `loose` texts that stand for a label: a named tuple may be typed as a plain one."""
    plain = portable(label)
    whole = isinstance(plain, float) and plain.is_integer()
    return [loose(str(form)) for form in (label, int(plain) if whole else plain)]  # type: ignore[call-overload]


class Labels(Sequence[Any]):
    """Distinct hashable labels in a fixed order. A count n stands for 0 to n - 1."""

    def __init__(self, items: Sequence[Any], kind: str, texts: Sequence[str] | None = None) -> None:
        self.items = items
        self.kind = kind
        self._texts = texts

    @classmethod
    def of(cls, given: "int | Iterable[Any]", kind: str, most: int) -> "Labels":
        """Check a user's count or list of labels."""
        if isinstance(given, Labels):
            return given
        if isinstance(given, str | set | frozenset):
            raise GameError(f"Give a count or a list for the {kind}s, not {given!r}.")
        if not isinstance(given, Iterable):
            return cls(range(whole_number(given, f"The number of {kind}s", most)), kind)
        if isinstance(given, np.ndarray):
            given = given.tolist()
        items = given if isinstance(given, range) else list(given)
        whole_number(len(items), f"The number of {kind}s", most)
        labels = cls(items, kind)
        if labels.numbered:
            return labels
        try:
            positions = labels.positions
        except TypeError as error:
            raise GameError(f"Every {kind} must be hashable, as a tuple is: {error}.") from None
        if len(positions) < len(items):
            twice = next(item for k, item in enumerate(items) if positions[item] != k)
            raise GameError(f"The {kind} {twice!r} is listed twice.")
        return labels

    @property
    def numbered(self) -> bool:
        """Whether the labels were given as a count."""
        return self.items == range(len(self))

    @cached_property
    def positions(self) -> dict[Any, int]:
        return {label: k for k, label in enumerate(self.items)}

    @cached_property
    def positions_or_end(self) -> dict[Any, int]:
        """`positions`, and -1 for None."""
        return {None: -1, **{label: k for k, label in enumerate(self.items)}}

    @cached_property
    def _aliases(self) -> dict[Any, int]:
        """Other spellings: the printed text, the form in a file, and the position."""
        aliases: dict[Any, int] = {}
        if not any(isinstance(item, int | float | np.number) for item in self.items):
            aliases.update((k, k) for k in range(len(self)))
        aliases.update((self.text(k), k) for k in range(len(self)))
        return aliases

    def match(self, label: Any) -> int | None:
        """The position of this very label, also where one side has been through a file."""
        if self.numbered:
            whole = isinstance(label, int | np.integer)
            return int(label) if whole and 0 <= label < len(self) else None
        try:
            found = self.positions.get(label)
        except TypeError:
            found = None
        return self.positions.get(portable(label)) if found is None else found

    def find(self, label: Any) -> int | None:
        """The position of a label, of the text that it prints as, or of a position."""
        found = self.match(label)
        if found is not None or not isinstance(label, str | int | np.integer):
            return found
        if self.numbered:
            is_number = isinstance(label, str) and label.isdecimal() and len(label) < 20
            return self.match(int(label)) if is_number else None
        return self._aliases.get(label)

    def index(self, label: Any, *_: Any) -> int:
        found = self.find(label)
        if found is None:
            raise GameError(f"Unknown {self.kind} {label!r}. The {self.kind}s are {self}.")
        return found

    def text(self, position: int) -> str:
        return str(self.items[position]) if self._texts is None else self._texts[position]

    def texts(self) -> list[str]:
        return [self.text(k) for k in range(len(self))]

    def __getitem__(self, position: Any) -> Any:
        return self.items[position]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __contains__(self, label: object) -> bool:
        return self.match(label) is not None

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Labels) and self.items == other.items:
            return True
        return isinstance(other, Sequence) and list(self) == list(other)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.items, self.kind, self._texts)

    def __repr__(self) -> str:
        if self.numbered:
            return f"0 to {len(self) - 1}"
        shown = ", ".join(repr(item) for item in self.items[:8])
        return shown if len(self) <= 8 else f"{shown} and {len(self) - 8:,} more"


class Positions(Labels):
    """The axis of a user's array, which follows the order of whatever labels a game has."""


class TypedLabels(Labels):
    """Texts from a table, which stand for whichever labels print that way."""

    @cached_property
    def _loose(self) -> dict[str, int]:
        return {loose(text): k for k, text in enumerate(self.items)}

    def match(self, label: Any) -> int | None:
        # In a state that is itself text, such as a drawn board, every space may count.
        if (found := self.positions.get(str(label))) is not None or isinstance(label, str):
            return found
        return next((self._loose[text] for text in spellings(label) if text in self._loose), None)

    find = match
