"""Every public function, class and method describes and types its arguments and its result."""

import ast
import inspect
import re
import textwrap
from importlib.util import find_spec
from pkgutil import resolve_name

import pytest

import markovgames as mg

RETURNED_CLASSES = [
    "markovgames.checking.checkup:Checkup",
    "markovgames.checking.probes:Problem",
    "markovgames.games.hard:Hard",
]
"""Users get these from public functions, though `markovgames` does not export their names."""
if find_spec("pettingzoo"):
    RETURNED_CLASSES.append("markovgames.adapters.pettingzoo_env:GameEnv")


def exported(module):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from exported(value)
        elif inspect.isclass(value) or inspect.isfunction(value):
            yield value


def public_members(cls):
    """The methods and properties that `cls` defines or inherits from a class of the package."""
    for name in dir(cls):
        member = getattr(cls, name)
        getter = getattr(member, "fget", None) or getattr(member, "func", None)
        function = getter or member
        is_ours = inspect.isroutine(function) and "markovgames" in str(inspect.getmodule(function))
        if is_ours and not name.startswith("_"):
            docstring = inspect.getdoc(member) or ""
            if ":meta private:" not in docstring:
                yield function, docstring, getter is not None


def syntax_of(value):
    """Annotations are read as written, since the alias `Label` is `Any` when it is evaluated."""
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def parameters_of(function):
    """The annotation of each parameter of a function's syntax node."""
    parameters = [node for node in ast.walk(function.args) if isinstance(node, ast.arg)]
    return {p.arg: p.annotation for p in parameters if p.arg not in ("self", "cls")}


def described_names(docstring):
    """The names that have an entry under `Args` or `Attributes`."""
    sections = re.findall(r"^(?:Args|Attributes):\n((?: .*\n?|\n)*)", docstring, re.MULTILINE)
    entries = re.findall(r"^ {4}([\w*, ]+):", "".join(sections), re.MULTILINE)
    return set(re.findall(r"\w+", " ".join(entries)))


def is_untyped(annotation):
    """Whether an annotation is missing, or is `Any` alone or in a union."""
    return annotation is None or "Any" in ast.unparse(annotation).split(" | ")


def argument_faults(annotations, docstring):
    described = described_names(docstring)
    for name, annotation in annotations.items():
        if name not in described:
            yield f"`{name}` is not described"
        if is_untyped(annotation):
            yield f"`{name}` has no type"


def function_faults(function, docstring, is_property=False):
    node = syntax_of(function)
    annotations = parameters_of(node)
    if node.args.kwarg:  # `**options` are passed on, and have no single type.
        annotations[node.args.kwarg.arg] = ast.Name("object")
    yield from argument_faults(annotations, docstring)
    # Google's style needs no `Returns` section if the first line already says what is returned.
    describes_result = is_property or docstring.startswith("Return ") or "\nReturns:" in docstring
    if is_untyped(node.returns):
        yield "the result has no type"
    elif ast.unparse(node.returns) != "None" and not describes_result:
        yield "the result is not described"


def constructor_faults(cls):
    """For a dataclass or a named tuple, the arguments are the fields."""
    annotations = {}
    body = syntax_of(cls).body
    for node, following in zip(body, [*body[1:], None], strict=True):
        if isinstance(node, ast.FunctionDef) and node.name == "__init__":
            annotations = parameters_of(node)
            break
        has_own_docstring = isinstance(following, ast.Expr)
        if isinstance(node, ast.AnnAssign) and not has_own_docstring:
            annotations[node.target.id] = node.annotation
    public = {name: annotation for name, annotation in annotations.items() if name[0] != "_"}
    docstrings = [inspect.cleandoc(base.__doc__ or "") for base in cls.__mro__]
    yield from argument_faults(public, "\n".join(docstrings))


def faults(value):
    if not inspect.isclass(value):
        yield from function_faults(value, inspect.getdoc(value) or "")
        return
    yield from constructor_faults(value)
    for function, docstring, is_property in public_members(value):
        for fault in function_faults(function, docstring, is_property):
            yield f"{function.__name__}: {fault}"


PUBLIC = [*exported(mg), *map(resolve_name, RETURNED_CLASSES)]


@pytest.mark.parametrize("value", PUBLIC, ids=lambda value: value.__name__)
def test_arguments_and_results_are_described_and_typed(value):
    assert not list(faults(value))


def test_each_kind_of_fault_is_found():
    def careless(described: int, forgotten: int, untyped) -> int:
        """Do nothing.

        Args:
            described, untyped: Numbers.
        """

    assert list(faults(careless)) == [
        "`forgotten` is not described",
        "`untyped` has no type",
        "the result is not described",
    ]
    assert is_untyped(ast.parse("Any | None").body[0].value)
