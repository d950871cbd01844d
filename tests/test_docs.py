"""The examples in the README and the docs run as written, and the site's checks work."""

import importlib
import re
from pathlib import Path

import pytest

import markovgames as mg

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXTRAS = {"pettingzoo": "pettingzoo", "openspiel": "pyspiel", "xlsx": "openpyxl"}


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    namespace = {"__name__": "example"}
    for number, example in enumerate(examples(page), 1):
        for word, module in EXTRAS.items():
            if word in example:
                pytest.importorskip(module)
        exec(compile(example, f"{page.name}, example {number}", "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.fixture
def site_extension(monkeypatch):
    """Imports one of the site's Sphinx extensions, by name."""
    pytest.importorskip("sphinx")
    monkeypatch.syspath_prepend(ROOT / "docs" / "_ext")
    return importlib.import_module


def test_the_site_notices_names_that_the_reference_lacks(site_extension):
    faults = set(site_extension("public_names").faults(in_reference={"markovgames.Policy"}))
    for path in ("learn", "Policy.sample", "games.soccer", "plots.values", "theory.record"):
        assert f"markovgames.{path} is missing from docs/reference.md" in faults
    assert "markovgames.Policy is missing from docs/reference.md" not in faults


def test_the_site_notices_a_missing_docstring(site_extension, monkeypatch):
    monkeypatch.setattr(mg.learn, "__doc__", None)
    monkeypatch.setattr(mg.Policy.sample, "__doc__", None)
    faults = site_extension("public_names").faults(in_reference={"markovgames.Policy"})
    undocumented = {fault.split()[0] for fault in faults if "has no docstring" in fault}
    assert {"markovgames.learn", "markovgames.Policy.sample"} <= undocumented


def test_the_site_reads_mathematics_in_docstrings_as_plain_text(site_extension):
    lines = ["Bounds |x| * lambda_ for `Learner`s and `a * b` alike.", "", ">>> abs(2 * 3)", "6"]
    site_extension("plain_docstrings").convert(None, "function", "name", None, None, lines)
    assert lines[0] == r"Bounds \|x\| \* lambda\_ for `Learner`\ s and `a * b` alike."
    assert lines[2] == ">>> abs(2 * 3)"
