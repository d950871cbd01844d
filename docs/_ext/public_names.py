"""Warn of each public name that the reference lacks, or that has no docstring.

A name is public if it is in the `__all__` of `markovgames` or of a module that is listed there. So
is each member of a public class, unless it starts with an underscore or its docstring has the line
`:meta private:`. A member may be described under its class's `Args` or `Attributes` instead.
"""

import inspect
import re
import sys
from collections.abc import Iterator
from pkgutil import resolve_name
from types import ModuleType

from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.pycode import ModuleAnalyzer
from sphinx.util import logging

import markovgames

logger = logging.getLogger(__name__)

RETURNED_CLASSES = (
    "markovgames.adapters.pettingzoo_env:GameEnv",
    "markovgames.checking.checkup:Checkup",
    "markovgames.checking.probes:Problem",
    "markovgames.games.hard:Hard",
)
"""Users get these from public functions, so they are public too, though no `__all__` lists them."""

SECTION_OF_MEMBERS = re.compile(r"^(?:Args|Attributes):\n((?: .*\n?|\n)*)", re.MULTILINE)
ENTRY = re.compile(r"^ {4}(\w+(?:, \w+)*)(?: \(.*?\))?:", re.MULTILINE)


def public_objects(module: ModuleType) -> Iterator[tuple[ModuleType, str, object]]:
    """Each public name of `module` and of its public modules, with its module and its object."""
    for name in module.__all__:
        value = getattr(module, name)
        yield module, name, value
        if inspect.ismodule(value):
            yield from public_objects(value)


def is_ours(cls: type) -> bool:
    return cls.__module__.partition(".")[0] == markovgames.__name__


def text_after_assignment(module: str, scope: str, name: str) -> str:
    """The docstring of a constant or a field. Python drops it, so it is read from the source."""
    return "\n".join(ModuleAnalyzer.for_module(module).find_attr_docs().get((scope, name), ()))


def docstring_of(module: ModuleType, name: str, value: object) -> str:
    if inspect.isclass(value):
        # A dataclass or a named tuple with no docstring is given its signature as one.
        docstring = value.__doc__ or ""
        return "" if docstring.startswith(f"{value.__name__}(") else docstring
    if inspect.isroutine(value) or inspect.ismodule(value):
        return value.__doc__ or ""
    of_its_class = type(value).__doc__ if is_ours(type(value)) else ""
    return text_after_assignment(module.__name__, "", name) or of_its_class or ""


def member_docstrings(cls: type) -> dict[str, str]:
    """The docstring, own or inherited, of each method, property and field with a public name."""
    docstrings: dict[str, str] = {}
    for base in filter(is_ours, cls.__mro__):
        for name in {*vars(base), *inspect.get_annotations(base)}:
            if name.startswith("_") or docstrings.get(name):
                continue
            member = getattr(base, name, None)
            is_code = inspect.isroutine(member) or isinstance(member, property)
            if is_code:
                docstrings[name] = member.__doc__ or ""
            else:
                docstrings[name] = text_after_assignment(base.__module__, base.__qualname__, name)
    return docstrings


def members_described_by(cls: type) -> set[str]:
    """The names under `Args` and `Attributes` in the docstring of a class."""
    sections = SECTION_OF_MEMBERS.findall(inspect.cleandoc(cls.__doc__ or ""))
    return {name for entry in ENTRY.findall("".join(sections)) for name in entry.split(", ")}


def member_faults(cls: type, paths: dict[type, str], in_reference: set[str]) -> Iterator[str]:
    """The faults of the members of `cls`. `paths` has the public path of each public class."""
    public_bases = [base for base in cls.__mro__ if base in paths]
    described = set().union(*map(members_described_by, public_bases))
    for name, docstring in sorted(member_docstrings(cls).items()):
        if name in described or ":meta private:" in docstring:
            continue
        path = f"{paths[cls]}.{name}"
        if not docstring.strip():
            yield f"{path} has no docstring, and is not under its class's Args or Attributes"
        elif not any(f"{paths[base]}.{name}" in in_reference for base in public_bases):
            yield f"{path} is missing from docs/reference.md"


def faults(in_reference: set[str]) -> Iterator[str]:
    objects = list(public_objects(markovgames))
    for cls in map(resolve_name, RETURNED_CLASSES):
        objects.append((sys.modules[cls.__module__], cls.__name__, cls))
    paths = {
        value: f"{module.__name__}.{name}"
        for module, name, value in objects
        if inspect.isclass(value)
    }
    for module, name, value in objects:
        path = f"{module.__name__}.{name}"
        if not docstring_of(module, name, value).strip():
            yield f"{path} has no docstring"
        if path not in in_reference:
            yield f"{path} is missing from docs/reference.md"
        elif inspect.isclass(value):
            yield from member_faults(value, paths, in_reference)


def warn(app: Sphinx, environment: BuildEnvironment) -> None:
    in_reference = {name for name, *_ in environment.get_domain("py").get_objects()}
    for fault in faults(in_reference):
        logger.warning(fault)


def setup(app: Sphinx) -> None:
    app.connect("env-check-consistency", warn)
