"""Let the pages stay plain Markdown, which reads as well in the repository as in the site."""

import re
from pathlib import Path

from sphinx.application import Sphinx

SECTION = re.compile(r"^## (.+)\n((?:(?!## ).*\n)*)", re.MULTILINE)
LISTED_PAGE = re.compile(r"^- \[(.+?)\]\((.+?)\.md\)", re.MULTILINE)
EXAMPLES_FOLDER = re.compile(r"\]\((?:\.\./)?examples/?\)")


def navigation(index: str) -> str:
    """A hidden table of contents for each section of the index, with the pages that it lists."""
    blocks = []
    for caption, body in SECTION.findall(index):
        entries = "".join(f"{title} <{page}>\n" for title, page in LISTED_PAGE.findall(body))
        blocks.append(f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n")
    return "".join(blocks)


def adapt(app: Sphinx, page: str, source: list[str]) -> None:
    # A site cannot show a folder, so a link to the examples leads to the page that lists them.
    source[0] = EXAMPLES_FOLDER.sub("](/docs/examples.md)", source[0])
    if page == app.config.root_doc:
        source[0] += navigation(source[0])


def write_front_page(app: Sphinx, error: Exception | None) -> None:
    """Send a visitor from the top of the site to the index, which lies one folder down."""
    if error is None:
        redirect = f'<meta http-equiv="refresh" content="0; url={app.config.root_doc}.html">\n'
        Path(app.outdir, "index.html").write_text(redirect, "utf-8")


def setup(app: Sphinx) -> None:
    app.connect("source-read", adapt)
    app.connect("build-finished", write_front_page)
