"""Read docstrings as plain text in Google's style, with code between single backticks.

In reStructuredText, |x|, * and a trailing underscore are markup, and Napoleon reads whatever comes
before a colon as a type. In these docstrings they are mathematics and ordinary punctuation.
"""

import re

from sphinx.application import Sphinx
from sphinx.ext.napoleon import Config, GoogleDocstring

STYLE = Config(napoleon_custom_sections=[("Attributes", "params_style")])

HIDDEN_COLON = "\ue000"
"""A character for private use, which stands for a colon while Napoleon reads the text."""

TOKEN = re.compile(
    r"""
      (?P<verbatim> ^[ ]*>>>.*(?:\n.*\S.*)* | ``[^`]+`` )  # A doctest, up to the next blank line.
    | (?P<code> `[^`]+` )
    | (?P<bullet> ^[ ]*\*[ ] )
    | (?P<markup> [*|\\] | _(?!\w) )
    """,
    re.MULTILINE | re.VERBOSE,
)
FIRST_LINE_OF_RESULT = re.compile(r"^(?P<heading>(?:Returns|Yields):\n)(?P<line>.*)", re.MULTILINE)


def escape(token: re.Match[str]) -> str:
    if token["markup"]:
        return "\\" + token[0]
    if not token["code"]:
        return token[0]
    # Code may touch a word, as in `Learner`s. An escaped space parts them, and is not printed.
    before = token.string[: token.start()][-1:]
    after = token.string[token.end() :][:1]
    left = "\\ " if before.strip() else ""
    right = "\\ " if after.strip() else ""
    return left + token[0] + right


def hide_colons(result: re.Match[str]) -> str:
    return result["heading"] + result["line"].replace(":", HIDDEN_COLON)


def convert(
    app: Sphinx, what: str, name: str, documented: object, options: object, lines: list[str]
) -> None:
    """Replace the `lines` of a docstring with reStructuredText."""
    text = TOKEN.sub(escape, "\n".join(lines))
    text = FIRST_LINE_OF_RESULT.sub(hide_colons, text)
    # Napoleon would also look for a type in the first line of a property, but not of a function.
    converted = GoogleDocstring(text, STYLE, what="function").lines()
    lines[:] = [line.replace(HIDDEN_COLON, ":") for line in converted]


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", convert)
