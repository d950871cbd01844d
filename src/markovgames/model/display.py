"""Games and results as HTML, for notebooks."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

MOST_ROWS = 12
"""The rows of a table that a notebook shows. Chosen by judgement."""

LEAST_SHOWN = 5e-4
"""A smaller probability would print as 0.0%, so its action is left out."""


def _cell(value: Any, tag: str = "td") -> str:
    text = f"{value + 0.0:.6g}" if isinstance(value, float) else str(value)  # -0.0 + 0.0 is 0.0
    return f'<{tag} style="text-align:left">{escape(text)}</{tag}>'


def card(title: str, columns: Mapping[str, Sequence[Any]], notes: Iterable[str] = ()) -> str:
    """A title, the first rows of a table, and notes. All text is escaped."""
    rows = list(zip(*columns.values(), strict=True))
    lines = ["".join(_cell(name, "th") for name in columns)]
    lines += ["".join(map(_cell, row)) for row in rows[:MOST_ROWS]]
    table = "".join(f"<tr>{line}</tr>" for line in lines)
    more = [f"and {len(rows) - MOST_ROWS:,} more rows"] if len(rows) > MOST_ROWS else []
    below = "".join(f"<div>{escape(note)}</div>" for note in (*more, *notes))
    return f"<div><strong>{escape(title)}</strong><table>{table}</table>{below}</div>"


def likeliest(names: Sequence[str], probabilities: Sequence[float], most: int = 6) -> str:
    """A mixed action in words, likeliest first."""
    played = [k for k, probability in enumerate(probabilities) if probability >= LEAST_SHOWN]
    played.sort(key=lambda k: -probabilities[k])
    shown = ", ".join(f"{names[k]} {probabilities[k]:.1%}" for k in played[:most])
    if len(played) > most:
        shown += f" and {len(played) - most:,} more"
    return shown
