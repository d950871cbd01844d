"""Sphinx settings for the site that `make docs` builds.

The source folder is the repository's root, so that a link to the README, the changelog or an
example is the same in the site as in the repository.
"""

import sys
from importlib.metadata import version as installed_version
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "_ext"))

project = "markovgames"
release = installed_version(project)

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "plain_docstrings",
    "plain_pages",
    "public_names",
]

root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md"]
exclude_patterns = [".*", "build", "src", "tests"]  # Spares a walk through these folders.

myst_heading_anchors = 4

default_role = "literal"  # Docstrings put code between single backticks.
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
python_use_unqualified_type_names = True
maximum_signature_line_length = 88
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False
html_copy_source = False
