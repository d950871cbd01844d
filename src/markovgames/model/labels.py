"""Names for players, states and actions."""

import dataclasses
import enum
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from markovgames.errors import GameError
from markovgames.model.limits import whole_number
from markovgames.model.texts import loose, set_text, tidy

_PLAIN = frozenset({int, float, bool, str, bytes, type(None)})
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def canonical_text(label: Any) -> str:
    """The one text of a label: the same in every process, and for all values that equal it.

    So 1, 1.0, True and `np.int64(1)` have one text, and so have a named tuple and a plain one.
    An object of another class has its `repr`, less any memory address.
    """
    if _is_numpy_scalar(label):
        return canonical_text(label.item())
    if isinstance(label, enum.Enum) and _is_mixed_in(label):
        return canonical_text(label.value)
    if isinstance(label, int | float | Decimal | Fraction):
        return _number_text(label)
    if isinstance(label, str):
        return str.__repr__(label)
    if isinstance(label, tuple | list):
        return _tuple_text(list(map(canonical_text, label)))
    if isinstance(label, frozenset | set):
        return set_text(map(canonical_text, label))
    if _is_record(label):
        return _record_text(label, canonical_text)
    return _ADDRESS.sub("", _spelled(label))


def readable_text(label: Any) -> str:
    """The label as it prints, but the same in every process. Files and the screen show this.

    Unlike `canonical_text` it keeps what helps a reader, such as `True` and the names of fields.
    """
    kind = type(label)
    if kind in _PLAIN or isinstance(label, str | np.generic | enum.Enum):
        return str(label)
    if kind.__str__ is not object.__str__ and not _holds_set(label):
        return tidy(str(label))
    return _spelled(label)


def _spelled(label: Any) -> str:
    """`repr`, with sets in order and with no NumPy types."""
    kind = type(label)
    if kind in _PLAIN or (kind is tuple and _PLAIN.issuperset(map(type, label))):
        return repr(label)
    if kind in (tuple, list):
        return _tuple_text(list(map(_spelled, label)))
    if _is_numpy_scalar(label):
        return _spelled(label.item())
    if isinstance(label, enum.Enum):
        return repr(label) if _is_mixed_in(label) else f"{kind.__name__}.{label.name}"
    if isinstance(label, frozenset | set):
        return f"frozenset({set_text(map(_spelled, label)) if label else ''})"
    text = repr(label)
    is_usual = text.startswith((f"{kind.__name__}(", f"{kind.__qualname__}("))
    if _is_record(label) and (is_usual or _holds_set(label)):
        return _record_text(label, _spelled)
    return tidy(str(label) if _ADDRESS.search(text) else text)


def _number_text(number: Any) -> str:
    if abs(number) < float("inf") and number == int(number):
        return str(int(number))
    if isinstance(number, float) or number == float(number):
        return repr(float(number))
    return str(number.normalize() if isinstance(number, Decimal) else number)


def _tuple_text(members: list[str]) -> str:
    return "(" + ", ".join(members) + "," * (len(members) == 1) + ")"


def _record_text(label: Any, text_of: Callable[[Any], str]) -> str:
    fields = (f"{name}={text_of(value)}" for name, value in _fields(label).items())
    return f"{type(label).__name__}({', '.join(fields)})"


def _is_numpy_scalar(label: Any) -> bool:
    """Whether it is a NumPy scalar that a plain value equals."""
    return isinstance(label, np.generic) and not isinstance(label, np.longdouble | np.clongdouble)


def _is_mixed_in(member: enum.Enum) -> bool:
    """Whether the member equals its value, as one of an `IntEnum` does."""
    return isinstance(member, int | str)


def _is_record(label: Any) -> bool:
    is_named_tuple = isinstance(label, tuple) and hasattr(label, "_fields")
    return is_named_tuple or dataclasses.is_dataclass(type(label))


def _fields(record: Any) -> dict[str, Any]:
    """The fields that decide whether two named tuples or dataclasses are equal."""
    if isinstance(record, tuple):
        return dict(zip(record._fields, record, strict=True))  # type: ignore[attr-defined]
    return {f.name: getattr(record, f.name) for f in dataclasses.fields(record) if f.compare}


def parts_of(label: Any) -> Iterator[Any]:
    """The label, and all that its tuples, sets and dataclasses hold."""
    yield label
    if isinstance(label, tuple | list | frozenset | set):
        for member in label:
            yield from parts_of(member)
    elif _is_record(label):
        for value in _fields(label).values():
            yield from parts_of(value)


def _holds_set(label: Any) -> bool:
    """Whether a class's own way to print it may follow the order of a set."""
    return any(isinstance(part, frozenset | set) for part in parts_of(label))


def portable(label: Any) -> Hashable:
    """`label` in the plain types that a file can hold: scalars, text, tuples and frozen sets."""
    if type(label) in _PLAIN:
        return label
    if isinstance(label, enum.Enum):
        return label.value if _is_mixed_in(label) else _spelled(label)
    if _is_numpy_scalar(label):
        return portable(label.item())
    for plain in (int, float, str, bytes):
        if isinstance(label, plain):
            return plain(label)
    if isinstance(label, tuple | list):
        return tuple(map(portable, label))
    if isinstance(label, frozenset | set):
        return frozenset(map(portable, label))
    if _is_record(label):
        return (type(label).__name__, *map(portable, _fields(label).values()))
    return _spelled(label)


def printable(text: str, keep: str = "") -> str:
    """`text` with its control characters spelled out, so that a terminal shows it as text."""
    return "".join(c if c.isprintable() or c in keep else repr(c)[1:-1] for c in text)


def spellings(label: Any) -> list[str]:
    """The `loose` texts that stand for a label: a named tuple may be typed as a plain one."""
    if isinstance(label, str):
        forms = [str(label), str.__str__(label)]
    else:
        forms = [readable_text(label), str(label), canonical_text(label), str(portable(label))]
    return [loose(form) for form in dict.fromkeys(forms)]


class Labels(Sequence[Any]):
    """Distinct hashable labels in a fixed order. A count n stands for 0 to n - 1."""

    def __init__(self, items: Sequence[Any], kind: str, texts: Sequence[str] | None = None) -> None:
        self.items = items
        self.kind = kind
        self._given_texts = texts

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
        aliases.update((text, k) for k, text in enumerate(self.texts()))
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
        given = self._given_texts
        return readable_text(self.items[position]) if given is None else given[position]

    def texts(self) -> list[str]:
        """Each `text`. Labels that print alike, as 1 and "1" do, have their canonical text."""
        if self._given_texts is not None:
            return list(self._given_texts)
        texts = list(map(readable_text, self.items))
        if len(set(texts)) < len(texts):
            # One label may be listed twice while a file is read; its text then stays as it is.
            counts = Counter(text for text, _ in set(zip(texts, self.items, strict=True)))
            pairs = zip(texts, self.items, strict=True)
            texts = [canonical_text(label) if counts[text] > 1 else text for text, label in pairs]
        return texts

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
        return type(self), (self.items, self.kind, self._given_texts)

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
        if (found := self.positions.get(readable_text(label))) is not None or isinstance(
            label, str
        ):
            return found
        return next((self._loose[text] for text in spellings(label) if text in self._loose), None)

    find = match
