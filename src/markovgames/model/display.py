"""Games and results as HTML, for notebooks."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

MOST_ROWS = 12


def _cell(value: Any, tag: str = "td") -> str:
    text = f"{value + 0.0:.6g}" if isinstance(value, float) else str(value)
    return f'<{tag} style="text-align:left">{escape(text)}</{tag}>'


def card(title: str, columns: Mapping[str, Sequence[Any]], notes: Iterable[str] = ()) -> str:
    """A title, the first rows of a table, and notes. All text is escaped."""
    rows = list(zip(*columns.values(), strict=True))
    lines = ["".join(_cell(name, "th") for name in columns)]
    lines += ["".join(map(_cell, row)) for row in rows[:MOST_ROWS]]
    table = "".join(f"<tr>{line}</tr>" for line in lines)
    more = [f"and {len(rows) - MOST_ROWS:,} more rows"] * (len(rows) > MOST_ROWS)
    below = "".join(f"<div>{escape(note)}</div>" for note in (*more, *notes))
    return f"<div><strong>{escape(title)}</strong><table>{table}</table>{below}</div>"


def likeliest(names: Sequence[str], chances: Sequence[float], most: int = 6) -> str:
    """A mixed action in words, likeliest first."""
    played = sorted((k for k, p in enumerate(chances) if p >= 5e-4), key=lambda k: -chances[k])
    shown = ", ".join(f"{names[k]} {chances[k]:.1%}" for k in played[:most])
    return shown + f" and {len(played) - most:,} more" * (len(played) > most)
