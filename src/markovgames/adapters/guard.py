"""Report what goes wrong in another library's code as an error of ours."""

from collections.abc import Iterator
from contextlib import contextmanager

from markovgames.errors import GameError


@contextmanager
def trying_out(what: str) -> Iterator[None]:
    """Turn an exception or an exit in the code that `what` names into a `GameError`."""
    try:
        yield
    except GameError:
        raise
    except (Exception, SystemExit) as error:
        raise GameError(f"{what} raised {error!r} when tried out.") from error
