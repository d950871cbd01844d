"""What a function's bytecode says about the variables that it reads and imports."""

import bisect
import dis
from collections.abc import Iterator
from itertools import pairwise, takewhile
from types import CodeType
from typing import Any, NamedTuple

_PADDING = "NOP", "EXTENDED_ARG"
_GLOBAL_LOADS = "LOAD_GLOBAL", "LOAD_NAME"
_LOADS = *_GLOBAL_LOADS, "LOAD_FAST", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT"
_FIELD_LOADS = "LOAD_ATTR", "LOAD_METHOD"
_LASTING_STORES = "STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR"


class Use(NamedTuple):
    """A variable and the fields taken from it, as in `model.params.cost`."""

    path: tuple[str, ...]
    is_target: bool  # It is only written to, as `counts` is in `counts[event] += 1`.


class Import(NamedTuple):
    """The arguments of `__import__`, the fields taken from its result, and their new name."""

    module: str
    members: tuple[str, ...] | None
    level: int
    fields: tuple[str, ...]
    variable: str


def _steps(code: CodeType) -> list[dis.Instruction]:
    """The bytecode, without the padding that depends on where lines break."""
    return [step for step in dis.get_instructions(code) if step.opname not in _PADDING]


def _blocks(code: CodeType) -> Iterator[list[dis.Instruction]]:
    """The steps of a function, and of each function within it."""
    yield _steps(code)
    for part in code.co_consts:
        if isinstance(part, CodeType):
            yield from _blocks(part)


def _variables(step: dis.Instruction) -> tuple[str, ...]:
    """From Python 3.13 on, one step may name two."""
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)


def _start(step: dis.Instruction) -> tuple[Any, Any] | None:
    """Where the step's expression starts in the source, if Python has kept that."""
    place = step.positions
    return None if place is None or place.col_offset is None else (place.lineno, place.col_offset)


def instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    """Each operation and its operand, whatever the layout of the source."""
    kept = _steps(code)
    offsets = [step.offset for step in kept]
    for step in kept:
        is_jump = step.opcode in dis.hasjrel or step.opcode in dis.hasjabs
        yield step.opname, bisect.bisect_left(offsets, step.argval) if is_jump else step.argval


def global_names(code: CodeType) -> set[str]:
    return {s.argval for steps in _blocks(code) for s in steps if s.opname in _GLOBAL_LOADS}


def uses(code: CodeType) -> list[Use]:
    """Each variable that the code loads, with the fields that it then takes from it."""
    found = set()
    for steps in _blocks(code):
        # A target starts where its variable does. Its keys, which are read, start later.
        targets = {_start(step) for step in steps if step.opname in _LASTING_STORES} - {None}
        for k, step in enumerate(steps):
            if step.opname.startswith(_LOADS) or step.opname == "STORE_FAST_LOAD_FAST":
                *others, variable = _variables(step)
                found |= {Use((other,), False) for other in others}
                later = (steps[j] for j in range(k + 1, len(steps)))
                fields = takewhile(lambda step: step.opname in _FIELD_LOADS, later)
                path = variable, *(field.argval for field in fields)
                found.add(Use(path, not others and _start(step) in targets))
    return sorted(found)


def imports(code: CodeType) -> Iterator[Import]:
    """The import statements inside the code, one for each name that they bind."""
    for steps in _blocks(code):
        for k, (last, step) in enumerate(pairwise(steps)):
            if step.opname == "IMPORT_NAME":
                statement = Import(step.argval, last.argval, steps[k - 1].argval, (), "")
            elif step.opname == "IMPORT_FROM":
                earlier = () if statement.members else statement.fields
                statement = statement._replace(fields=(*earlier, step.argval))
            elif last.opname.startswith("IMPORT_") and step.opname.startswith("STORE_"):
                yield statement._replace(variable=_variables(step)[0])
