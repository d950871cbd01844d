"""The examples in the package's docstrings run, and print what they show.

Each docstring runs by itself in an empty folder. It sees `mg` and `np`, and none of the names of
its own module, as a reader who copies it would.
"""

import ast
import doctest
import sys
from pathlib import Path

import numpy as np
import pytest

import markovgames as mg

PACKAGE = Path(mg.__file__).parent
MODULE_OF_WORD = {
    "pettingzoo": "pettingzoo",
    "gymnasium": "gymnasium",
    "spiel": "pyspiel",
    "xlsx": "openpyxl",
}
"""An example that has one of these words needs that module, which comes with an extra."""


def docstrings(scope, name):
    """The name and the syntax node of each docstring in a module, a class or a function."""
    for node in scope.body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            yield from docstrings(node, f"{name}.{node.name}")
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            yield name, node.value


def doctests():
    """They are read from the source, since some modules cannot be imported without an extra."""
    parser = doctest.DocTestParser()
    for path in sorted(PACKAGE.rglob("*.py")):
        source = path.read_text(encoding="utf-8")
        if ">>> " not in source:
            continue
        module = ".".join(path.relative_to(PACKAGE).with_suffix("").parts)
        for name, node in docstrings(ast.parse(source), module):
            test = parser.get_doctest(str(node.value), {}, name, str(path), node.lineno - 1)
            if test.examples:
                yield pytest.param(test, id=name)


@pytest.mark.parametrize("test", list(doctests()))
def test_docstring_example(test, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    code = "".join(example.source for example in test.examples)
    for word, module in MODULE_OF_WORD.items():
        if word in code:
            pytest.importorskip(module)
    test.globs = {"__name__": "example", "mg": mg, "np": np}
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    report = []
    result = doctest.DocTestRunner(verbose=False, optionflags=flags).run(test, out=report.append)
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
    if result.failed:
        pytest.fail("".join(report), pytrace=False)
