"""The errors that a user's input can cause."""

from collections.abc import Iterator
from contextlib import contextmanager


class GameError(ValueError):
    """Bad input. The message names the cause and the place."""


class SimulatorError(GameError):
    """A simulator raised, or broke a promise that its game makes. `kind` is as in `check`."""

    def __init__(self, message: str, kind: str = "error") -> None:
        super().__init__(message)
        self.kind = kind


class BudgetError(GameError):
    """Too few calls for the method. `least` is a budget that works, as does any larger."""

    def __init__(self, message: str, least: int | None = None) -> None:
        super().__init__(message)
        self.least = least


class UnsuitedError(GameError):
    """The method cannot learn this kind of game, at any budget."""


class TooLargeError(GameError):
    """Input past one of the limits in `markovgames.model.limits`."""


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
