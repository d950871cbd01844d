"""The errors that a user's input can cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markovgames.results.solution import Solution


class GameError(ValueError):
    """An invalid game, policy, file or argument. The message names the cause and the place.

    Every other error of this package is a subclass, so catching this one catches them all.
    """


class SimulatorError(GameError):
    """A step function failed, or contradicted what its game declares.

    Args:
        message: What went wrong, and in which move.
        kind: The kind of mistake, as `check` names it, such as "randomness" or "reward_range". It
            is "error" if the function raised an exception or returned the wrong shape.
    """

    def __init__(self, message: str, kind: str = "error") -> None:
        super().__init__(message)
        self.kind = kind


class BudgetError(GameError):
    """The budget of simulator calls is too small for the method.

    Args:
        message: What the method needs.
        least: A budget that works, as does any larger one. None if no such budget is known.
    """

    def __init__(self, message: str, least: int | None = None) -> None:
        super().__init__(message)
        self.least = least


class UnsuitedError(GameError):
    """The method cannot learn this kind of game, at any budget."""


class TooLargeError(GameError):
    """A game or a request is too large for the memory, or past one of the package's size limits.

    The message gives the size and the limit. The memory limit is 80% of the machine's memory,
    unless the environment variable `MARKOVGAMES_MEMORY_GB` sets another.
    """


class NotConvergedError(GameError):
    """The search for a Nash equilibrium used up its effort, or rounding kept it from `tolerance`.

    Args:
        message: How near it came, and what to try.
        solution: The best policy found, which is no equilibrium. In a known game it has its exact
            `gap`. Otherwise it has its `estimated_gap`, and its `model` holds all the samples.
    """

    def __init__(self, message: str, solution: "Solution") -> None:
        super().__init__(message)
        self.solution = solution

    def __reduce__(self) -> tuple[type, tuple[str, "Solution"]]:
        return type(self), (str(self), self.solution)


@contextmanager
def missing_extra(extra: str) -> Iterator[None]:
    """Wrap the import of an optional package, to say how to install it."""
    try:
        yield
    except ImportError as error:
        raise GameError(
            f"This needs the package {error.name!r}. From the project's folder, "
            f'install it with: pip install ".[{extra}]"'
        ) from error


def cause_of(error: BaseException) -> str:
    """An exception in a user's code, as part of one of our messages."""
    return str(error) if isinstance(error, GameError) else f"{type(error).__name__}: {error}"
