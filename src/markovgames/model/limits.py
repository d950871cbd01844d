"""Size limits, checked before anything is allocated."""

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


def memory_limit() -> float:
    """The most bytes that one job may plan to use."""
    if gigabytes := os.environ.get("MARKOVGAMES_MEMORY_GB"):
        return float(gigabytes) * 1e9
    import psutil

    return 0.8 * psutil.virtual_memory().total


def require_memory(size: float, what: str, remedy: str = "") -> None:
    """Refuse `what`, which would take `size` bytes, if it cannot fit."""
    if size > 1e7 and size > (limit := memory_limit()):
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
