"""What the readers of users' files share, with no need for pandas."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from markovgames.errors import GameError
from markovgames.io.files import AnyPath
from markovgames.model import limits

BLOCK_LENGTH = 1 << 22
"""The characters that are read at a time from a file that may be large."""


def read_text(path: AnyPath) -> str:
    with _reading(path):
        limits.require_memory(8.0 * Path(path).stat().st_size, f"The file {path}")
    return "".join(text_blocks(path))


def text_blocks(path: AnyPath) -> Iterator[str]:
    """The text of a file, a part at a time."""
    with _reading(path), open(path, encoding="utf-8-sig") as file:
        while block := file.read(BLOCK_LENGTH):
            if "\0" in block:  # The CSV parser would cut a cell short there.
                raise GameError(f"{path} holds a NUL character. Save it as plain UTF-8 text.")
            yield block


@contextmanager
def _reading(path: AnyPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GameError(f"Cannot read {path}: {error.strerror or error}.") from error
    except UnicodeDecodeError as error:
        line = _first_undecodable_line(path)
        raise GameError(f"{path} is not UTF-8 text (line {line}). Save it as UTF-8.") from error


def _first_undecodable_line(path: AnyPath) -> int:
    with open(path, "rb") as file:
        lines = enumerate(file, 1)
        return next((k for k, line in lines if line.decode(errors="ignore").encode() != line), 1)
