"""A label as text, and as the plain values that a file can hold."""

import dataclasses
import enum
import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from markovgames.model.texts import loose, set_text, tidy

_PLAIN = frozenset({int, float, bool, str, bytes, type(None)})
_SCALARS = int, float, str, bytes, type(None), Decimal, Fraction, np.generic, enum.Enum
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
    is_flat_tuple = isinstance(label, tuple) and _PLAIN.issuperset(map(type, label))
    if kind in _PLAIN or is_flat_tuple or isinstance(label, str | np.generic | enum.Enum):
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


def holds_nan(label: Any) -> bool:
    """Whether a number, or one in a tuple, is NaN. Such a label does not even equal itself."""
    if isinstance(label, tuple):
        return any(map(holds_nan, label))
    return isinstance(label, float | np.floating) and bool(label != label)


def is_plain(label: Any) -> bool:
    """Whether it is made of scalars, tuples, sets and dataclasses alone, so its text says all."""
    return all(map(_is_plain_part, parts_of(label)))


def _is_plain_part(part: Any) -> bool:
    return isinstance(part, (*_SCALARS, tuple, frozenset)) or _is_record(part)


def addressed_part(labels: Iterable[Any], texts: list[str]) -> Any:
    """An object among the labels that prints as its place in memory, or None."""
    if not _ADDRESS.search("\n".join(texts)):
        return None
    parts = (part for label in labels for part in parts_of(label) if not _is_plain_part(part))
    return next((part for part in parts if _ADDRESS.search(_spelled(part))), None)


def _holds_set(label: Any) -> bool:
    """Whether a class's own way to print it may follow the order of a set."""
    return any(isinstance(part, frozenset | set) for part in parts_of(label))


def portable(label: Any) -> Hashable:
    """`label` in the plain types that a file can hold: scalars, text, tuples and frozen sets."""
    if type(label) in _PLAIN:
        return label
    if isinstance(label, tuple | list):
        return tuple(map(portable, label))
    if isinstance(label, enum.Enum):
        return label.value if _is_mixed_in(label) else _spelled(label)
    if _is_numpy_scalar(label):
        return portable(label.item())
    if isinstance(label, bytes):
        return bytes(label)
    for plain in (int, float, str):
        if isinstance(label, plain):
            return plain(label)
    if isinstance(label, frozenset | set):
        return frozenset(map(portable, label))
    if _is_record(label):
        return (type(label).__name__, *map(portable, _fields(label).values()))
    return _spelled(label)


def spellings(label: Any) -> list[str]:
    """The `loose` texts that stand for a label: a named tuple may be typed as a plain one."""
    if isinstance(label, str):
        forms = [str(label), str.__str__(label)]
    else:
        forms = [readable_text(label), str(label), canonical_text(label)]
    return [loose(form) for form in dict.fromkeys(forms)]
