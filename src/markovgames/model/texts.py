"""Rewrite a label's printed text, so that equal values agree. Nothing is evaluated."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal

_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\w[\w.']*\(|[\w.+'-]+|\s+|.""", re.S)
_NUMPY_SCALAR = re.compile(r"np\.(?:u?int\d+|float\d+|str_|bytes_)\(")
_NUMPY_BOOLEANS = {"np.True_": "True", "np.False_": "False"}
_BOOLEANS = {"true": "1", "false": "0", "np.true_": "1", "np.false_": "0"}
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]\d{1,3})?")
_NAME = re.compile(r"(?!(?:True|False|None)$)[^\W\d][\w-]*(?: [\w-]+)*")
_ENUM = re.compile(r"<(\w+\.[\w|]+): ([^<>]*)>")
_FIELD = re.compile(r"^\w+=")
_WHOLE_NUMBERS = re.compile(r"\((?:-?\d+, ?)*-?\d*\)")


def set_text(members: Iterable[str]) -> str:
    """A set in braces: whole numbers in rising order, after the rest in alphabetical order."""
    ordered = sorted(members, key=lambda text: (len(text) if text.isdecimal() else 0, text))
    return "{" + ", ".join(ordered) + "}"


def tidy(text: str) -> str:
    """`text` with its frozen sets in order, and its NumPy scalars as plain values."""
    if "np." not in text and "frozenset({" not in text:
        return text
    return _rewritten(text, lambda word: _NUMPY_BOOLEANS.get(word, word), _tidy_group)


def loose(text: str) -> str:
    """`text` without what may differ between two spellings of one value.

    That is spacing, needless quotes, the form of accents, the order of a set, and the type of a
    number. What is inside quotes counts in full.
    """
    if _WHOLE_NUMBERS.fullmatch(text):  # The usual state of a large game, so it has a fast path.
        return text.replace(" ", "")
    text = _ENUM.sub(r"\1", unicodedata.normalize("NFC", text).strip())
    return _rewritten(text, _loose_word, _loose_group)


def nameless(text: str) -> str:
    """`loose`, with named tuples as plain ones and enums as their values."""
    return _rewritten(loose(_ENUM.sub(r"\2", text)), str, _nameless_group)


def as_python(text: str) -> str:
    """`text` in the syntax of Python: an enum's `<Colour.RED: 1>` becomes `Colour.RED`."""
    return _ENUM.sub(r"\1", tidy(text))


def _rewritten(
    text: str, word: Callable[[str], str], group: Callable[[str, list[str], str], str]
) -> str:
    """Apply `word` to each token, and `group` to each opener, its members and its closer."""
    openers: list[str] = []
    levels = [[""]]
    for token in _TOKEN.findall(text):
        if token[-1] in "([{":
            openers.append(token)
            levels.append([""])
        elif token in ")]}" and openers:
            closed = group(openers.pop(), levels.pop(), token)
            levels[-1][-1] += closed
        elif token == ",":
            levels[-1].append("")
        else:
            levels[-1][-1] += word(token)
    return text if openers else group("", levels[0], "")


def _tidy_group(opener: str, members: list[str], closer: str) -> str:
    inside = ",".join(members)
    if _NUMPY_SCALAR.fullmatch(opener):
        return inside
    if opener == "frozenset(":  # Other braces may be a user's way to print a sequence.
        inside = _rewritten(inside, str, _ordered_group)
    return opener + inside + closer


def _ordered_group(opener: str, members: list[str], closer: str) -> str:
    if opener == "{":
        return set_text(member.strip() for member in members)
    return opener + ",".join(members) + closer


def _loose_word(word: str) -> str:
    if word.isspace():
        return " "
    if word[0] in "'\"" and word[-1] == word[0] and _NAME.fullmatch(word[1:-1]):
        return word[1:-1]
    if _NUMBER.fullmatch(word) and not word.lstrip("-").isdecimal():
        digits = f"{Decimal(word):f}"
        digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
        return "0" if digits == "-0" else digits
    return _BOOLEANS.get(word.lower(), word)


def _loose_group(opener: str, members: list[str], closer: str) -> str:
    members = [_unspaced(member) for member in members]
    inside = ",".join(members)
    if _NUMPY_SCALAR.fullmatch(opener):
        return inside
    if opener == "Decimal(" and inside.strip("'"):
        return _loose_word(inside.strip("'").lower())
    if opener == "frozenset(":
        return inside or "{}"
    return set_text(members) if opener == "{" else opener + inside + closer


def _unspaced(member: str) -> str:
    """A member such as `x = 1` without the spaces round it, or round the sign after its name."""
    return re.sub(r"^([\w ]*\w) ?([=:]) ?", r"\1\2", member.strip())


def _nameless_group(opener: str, members: list[str], closer: str) -> str:
    if opener == "{":
        return set_text(member.strip() for member in members)
    if opener.endswith("(") and all(map(_FIELD.match, members)):
        values = [_FIELD.sub("", member) for member in members]
        return "(" + ",".join(values) + "," * (len(values) == 1) + ")"
    return opener + ",".join(members) + closer
