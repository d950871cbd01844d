"""Size limits, checked before anything is allocated.

They were chosen by judgement, to refuse a mistyped size with a message before it exhausts memory.
"""

import operator
import os
from typing import Any

from markovgames.errors import GameError, TooLargeError

MAX_PLAYERS = 60
MAX_ACTIONS = 100_000
MAX_STATES = 100_000_000
MAX_FOUND_STATES = 1_000_000
MAX_HORIZON = 1_000_000
MAX_SAMPLES = 10**15
MAX_REWARD = 1e290

MEMORY_SHARE = 0.8
"""The share of the machine's memory that one job may plan to use."""

ALWAYS_FITS = 1e7
"""Up to this many bytes are granted without looking up the limit."""


def memory_limit() -> float:
    """The most bytes that one job may plan to use."""
    if gigabytes := os.environ.get("MARKOVGAMES_MEMORY_GB"):
        return float(gigabytes) * 1e9
    import psutil

    return MEMORY_SHARE * psutil.virtual_memory().total


def require_memory(size: float, what: str, remedy: str = "") -> None:
    """Refuse `what`, which would take `size` bytes, if it cannot fit."""
    if size > ALWAYS_FITS and size > (limit := memory_limit()):
        raise TooLargeError(
            f"{what} would need {size / 1e9:,.3g} GB of memory, "
            f"and the limit here is {limit / 1e9:,.3g} GB. {remedy}".strip()
        )


def whole_number(value: Any, name: str, most: float, least: int = 1) -> int:
    """`value` as an int within its limits. Floats such as 1e6 pass."""
    try:
        is_whole_float = isinstance(value, float) and value.is_integer()
        number = int(value) if is_whole_float else operator.index(value)
    except TypeError:
        number = None
    if number is None or isinstance(value, bool) or number < least:
        raise GameError(f"{name} must be a whole number from {least} up, not {value!r}.")
    if number > most:
        raise TooLargeError(f"{name} is {number:,}, and the limit is {most:,.0f}.")
    return number
