"""What the readers of users' files share, with no need for pandas."""

from pathlib import Path

from markovgames.errors import GameError
from markovgames.io.files import AnyPath
from markovgames.model import limits


def read_text(path: AnyPath) -> str:
    try:
        limits.require_memory(8.0 * Path(path).stat().st_size, f"The file {path}")
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise GameError(f"Cannot read {path}: {error.strerror or error}.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise GameError(f"{path} is not UTF-8 text (line {line}). Save it as UTF-8.") from error
    if "\0" in text:  # The CSV parser would cut a cell short there.
        raise GameError(f"{path} holds a NUL character. Save it as plain UTF-8 text.")
    return text
