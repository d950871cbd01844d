"""Read the state that `--start` or `--state` names. The text is parsed, and never run."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import enum
import numbers
from typing import TYPE_CHECKING, Any

from markovgames.errors import GameError

if TYPE_CHECKING:
    from markovgames.model.labels import Labels
    from markovgames.model.types import Label


def listed_state(text: str, states: Labels) -> Label:
    """The state that prints as `text`, however it is spelled, or that has this position."""
    from markovgames.io.tables.cells import label_of
    from markovgames.io.tables.positions import positions_in

    [position] = positions_in([label_of(text)], states)
    if position >= 0:
        return states[position]
    with contextlib.suppress(ValueError, SyntaxError, TypeError):
        if (found := states.find(ast.literal_eval(text))) is not None:
            return states[found]
    return states[states.index(text)]


def new_state(text: str, starts: Labels) -> Label:
    """A state of a game that finds its states by playing, built of the classes in its starts."""
    from markovgames.model.labels import TypedLabels
    from markovgames.model.spelling import parts_of, readable_text
    from markovgames.model.texts import as_python

    example = starts[0]
    members = list(type(example)) if isinstance(example, enum.Enum) else []
    typed = TypedLabels([text], "state")
    for state in (*starts, *members):
        if typed.match(state) is not None:
            return state
    if isinstance(example, str) and not members:
        return text
    classes = {type(part).__name__: type(part) for start in starts for part in parts_of(start)}
    with contextlib.suppress(SyntaxError, ValueError, TypeError, LookupError, ArithmeticError):
        node = ast.parse(as_python(text.strip()), mode="eval").body
        state = _shaped_like(_built(node, classes | {"frozenset": frozenset}), example)
        hash(state)
        are_numbers = all(isinstance(one, numbers.Number) for one in (state, example))
        if are_numbers or any(isinstance(start, type(state)) for start in starts):
            return state
    raise GameError(
        f"Cannot read --start {text!r}. Type it as the start {readable_text(example)} is, with "
        "plain values."
    )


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
