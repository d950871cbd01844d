"""Names for players, states and actions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from markovgames.errors import GameError
from markovgames.model.limits import whole_number
from markovgames.model.spelling import (
    addressed_part,
    canonical_text,
    is_plain,
    portable,
    readable_text,
    spellings,
)
from markovgames.model.texts import loose, nameless, tidy

MOST_TYPED = 10_000
"""A table with more states than this was written by a program, which spells each in one way."""
_WHOLE = int, np.integer


def printable(text: str, keep: str = "") -> str:
    """`text` with its control characters spelled out, so that a terminal shows it as text."""
    return "".join(c if c.isprintable() or c in keep else repr(c)[1:-1] for c in text)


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

    @cached_property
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

    @cached_property
    def has_texts(self) -> bool:
        """Whether some labels may be no more than texts, as those from a file are."""
        return self._given_texts is not None or any(isinstance(item, str) for item in self.items)

    @cached_property
    def has_tuples(self) -> bool:
        return any(isinstance(item, tuple) for item in self.items)

    @cached_property
    def typed(self) -> "TypedLabels":
        """These labels as a table would hold them."""
        return TypedLabels(self.texts(), self.kind)

    def match(self, label: Any) -> int | None:
        """The position of this very label, also where one side has been through a file."""
        if self.numbered:
            whole = isinstance(label, _WHOLE)
            return int(label) if whole and 0 <= label < len(self.items) else None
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
        return list(self._given_texts or self._texts)

    @cached_property
    def _texts(self) -> list[str]:
        texts = list(map(readable_text, self.items))
        if len(set(texts)) < len(texts):
            # One label may be listed twice while a file is read; its text then stays as it is.
            counts = Counter(text for text, _ in set(zip(texts, self.items, strict=True)))
            pairs = zip(texts, self.items, strict=True)
            texts = [canonical_text(label) if counts[text] > 1 else text for text, label in pairs]
        return texts

    def lasting_texts(self) -> list[str]:
        """`texts`, if another process could tell from them which label is which."""
        texts = self.texts()
        if (part := addressed_part(self.items, texts)) is not None:
            raise GameError(
                f"Cannot save {self.kind}s that print as a place in memory, as {part!r} does. "
                f"Give the class {type(part).__name__} a `__repr__` that shows its fields, or use "
                "a named tuple or a frozen dataclass."
            )
        if len(set(texts)) < len(texts):
            raise GameError(
                f"Cannot save two {self.kind}s that both print as "
                f"{Counter(texts).most_common(1)[0][0]}. Give their class a `__repr__` that tells "
                "them apart."
            )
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
        first = enumerate(self.items[:8])
        shown = ", ".join(
            repr(item) if isinstance(item, str) else self.text(k) for k, item in first
        )
        return shown if len(self) <= 8 else f"{shown} and {len(self) - 8:,} more"


class Positions(Labels):
    """The axis of a user's array, which follows the order of whatever labels a game has."""


class RecordedLabels(Labels):
    """Those that a log shows. The real game may have more, and may list them in another order."""

    def match(self, label: Any) -> int | None:
        found = super().match(label)
        if found is None and self.has_texts and isinstance(label, Hashable):
            return self.typed.match(label)
        return found


class TypedLabels(Labels):
    """Texts from a table, which stand for whichever labels print that way."""

    def __init__(self, items: Sequence[str], kind: str, texts: None = None) -> None:
        super().__init__(items, kind, texts)
        self.typed = self
        self._matches: dict[Any, int | None] = {}

    @cached_property
    def _tidy(self) -> dict[str, list[int]]:
        return self._grouped(tidy)

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        return self._grouped(loose)

    @cached_property
    def _nameless(self) -> dict[str, list[int]]:
        return self._grouped(nameless)

    def _grouped(self, key: Callable[[str], str]) -> dict[str, list[int]]:
        groups = defaultdict(list)
        for k, text in enumerate(self.items):
            groups[key(text)].append(k)
        return dict(groups)

    def match(self, label: Any) -> int | None:
        label = portable(label) if isinstance(label, list) else label
        if len(self) > MOST_TYPED:
            is_quoted = isinstance(label, str) and repr(label) in self.positions
            if not is_quoted and (exact := self.positions.get(readable_text(label))) is not None:
                return exact
        if label not in self._matches:
            found = sorted(set(self._candidates(label)))
            if len(found) > 1:
                raise GameError(
                    f"The policy has two entries, {self[found[0]]} and {self[found[1]]}, for the "
                    f"{self.kind} {label!r}. Spell each {self.kind} in one way, and in its own."
                )
            self._matches[label] = found[0] if found else None
        return self._matches[label]

    def match_text(self, text: str, loosely: bool) -> int | None:
        """The position of the label that another file gives this text."""
        found = self._loose.get(loose(text), []) if loosely else self._tidy.get(tidy(text), [])
        return found[0] if len(found) == 1 else None

    def _candidates(self, label: Any) -> list[int]:
        if is_plain(label) and not isinstance(label, str):
            found = [k for text in spellings(label) for k in self._loose.get(text, ())]
            return found or self._nameless.get(loose(readable_text(label)), [])
        # In a text, such as a drawn board, and in a class's own `repr`, every space may count.
        exact = canonical_text(label), readable_text(label), tidy(str(label))
        return next((self._tidy[text] for text in map(tidy, exact) if text in self._tidy), [])

    find = match
