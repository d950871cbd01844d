"""Rebuild a state from its text, out of the classes that other states of the game are made of.

The text is parsed, and never run.
"""

import ast
import contextlib
import dataclasses
import enum
import numbers
from collections.abc import Sequence
from typing import Any

from markovgames.model.labels import TypedLabels
from markovgames.model.spelling import parts_of
from markovgames.model.texts import as_python
from markovgames.model.types import Label


class StateBuilder:
    """Builds states that are like the given examples."""

    def __init__(self, examples: Sequence[Label]) -> None:
        self.examples = list({type(example): example for example in reversed(examples)}.values())
        parts = [part for example in examples for part in parts_of(example)]
        self.classes: dict[str, Any] = {type(part).__name__: type(part) for part in parts}
        self.classes["frozenset"] = frozenset
        enums = [type(example) for example in self.examples if isinstance(example, enum.Enum)]
        self.members = [member for kind in enums for member in kind]
        self.has_strings = any(_is_string(example) for example in self.examples)

    def from_text(self, text: str) -> Label | None:
        """The state that prints as `text`, or None if it is not like any example."""
        if self.members:
            typed = TypedLabels([text], "state")
            for member in self.members:
                if typed.match(member) is not None:
                    return member
        for example in self.examples:
            if not _is_string(example) and (state := self._like(example, text)) is not None:
                return state
        return text if self.has_strings else None

    def _like(self, example: Label, text: str) -> Label | None:
        with contextlib.suppress(SyntaxError, ValueError, TypeError, LookupError, ArithmeticError):
            node = ast.parse(as_python(text.strip()), mode="eval").body
            state = _shaped_like(_built(node, self.classes), example)
            hash(state)
            are_numbers = all(isinstance(one, numbers.Number) for one in (state, example))
            if are_numbers or isinstance(example, type(state)):
                return state
        return None


def _is_string(label: Label) -> bool:
    return isinstance(label, str) and not isinstance(label, enum.Enum)


def _built(node: ast.expr, classes: dict[str, Any]) -> Any:
    if isinstance(node, ast.Tuple):
        return tuple(_built(member, classes) for member in node.elts)
    if isinstance(node, ast.Set):
        return frozenset(_built(member, classes) for member in node.elts)
    if isinstance(node, ast.Attribute):
        return getattr(classes[ast.unparse(node.value)], "__members__", {})[node.attr]
    if isinstance(node, ast.Call):
        fields = {str(field.arg): _built(field.value, classes) for field in node.keywords}
        values = [_built(value, classes) for value in node.args]
        return classes[ast.unparse(node.func)](*values, **fields)
    return ast.literal_eval(node)


def _shaped_like(state: Any, example: Any) -> Any:
    """`state`, with a named tuple wherever the example has one and a plain one was typed."""
    if dataclasses.is_dataclass(type(state)) and type(state) is type(example):
        names = (field.name for field in dataclasses.fields(state) if field.init)
        fields = {
            name: _shaped_like(getattr(state, name), getattr(example, name)) for name in names
        }
        return dataclasses.replace(state, **fields)
    if not (isinstance(state, tuple) and isinstance(example, tuple)):
        return state
    members = list(map(_shaped_like, state, example)) + list(state[len(example) :])
    kind = type(example) if type(state) is tuple else type(state)
    return kind(*members) if hasattr(kind, "_fields") else tuple(members)
