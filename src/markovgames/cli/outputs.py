"""The files that a command writes: checked before the work, and never the reason to lose it."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from markovgames.cli.specs import file_of
from markovgames.errors import GameError, cause_of, missing_extra
from markovgames.io import TABLE_SUFFIXES

SOLUTION_SUFFIXES = (".npz", *TABLE_SUFFIXES)

Write = Callable[[Path], None]


class Outputs:
    """Declare each output, load the inputs under `reading`, work, `save`, print, and `finish`."""

    def __init__(self) -> None:
        self._paths: list[Path] = []
        self._failures: list[str] = []
        self._opened: set[str] = set()
        self.rows: list[tuple[str, str]] = []

    def declare(self, path: Path | None, suffixes: tuple[str, ...]) -> None:
        """Refuse, before the work starts, an output that could not be written after it."""
        from markovgames.io.files import require_writable

        if path is None:
            return
        if path.suffix.lower() not in suffixes:
            raise GameError(f"The name {path} must end in one of {', '.join(suffixes)}.")
        for other in self._paths:
            if is_same_file(path, other):
                raise GameError(f"{other} and {path} are one file. Give each output its own name.")
        require_writable(path)
        if path.suffix.lower() == ".xlsx":
            with missing_extra("excel"):
                import openpyxl  # noqa: F401
        self._paths.append(path)

    @contextlib.contextmanager
    def reading(self, *specs: str | Path | None, checkpoint: Path | None = None) -> Iterator[None]:
        """Refuse an output that is one of these inputs, or a file that is read in the block."""
        inputs = [Path(file_of(str(spec))) for spec in specs if spec is not None]
        if checkpoint is not None:
            inputs += [checkpoint, *checkpoint.glob("checkpoint.*")]
            inputs.append(checkpoint / "checkpoint.sqlite")  # A link may lead to it in advance.
        self._refuse_any(inputs, self._paths)
        # A user's FILE.py may load its data from a table. Only a file that exists can be read.
        if any(path.exists() for path in self._paths):
            sys.addaudithook(self._note_read)
        yield
        self._refuse_any(self._opened, self._paths)

    def _note_read(self, event: str, arguments: tuple[Any, ...]) -> None:
        """It goes on listening, since a step or a policy function may read a file when called."""
        if event == "open":
            path, _, flags = arguments
            if not isinstance(path, int) and not flags & os.O_WRONLY:
                self._opened.add(os.path.abspath(os.fsdecode(path)))

    def _refuse_any(self, inputs: Iterable[Any], outputs: list[Path]) -> None:
        for path in outputs:
            for source in list(inputs):
                if is_same_file(path, source):
                    raise GameError(
                        f"Writing {path} would replace {source}, which is an input of this "
                        "command. Give the output another name."
                    )

    def require_saveable(self, game: Any) -> None:
        """Refuse now a game whose labels, as far as they are known, no file could hold."""
        from markovgames.io.npz.spaces import require_lasting

        if self._paths:
            require_lasting(game.space)

    def save(
        self, path: Path | None, write: Write, rescue: Write | None = None, suffix: str = ""
    ) -> None:
        """If `write` fails, `rescue` writes a new file with this suffix, and `finish` says so."""
        if path is None:
            return
        try:
            self._refuse_any(self._opened, [path])
            write(path)
        except Exception as error:
            spare = _rescued(path, rescue or write, suffix or path.suffix)
            kept = f" The result is saved as {spare} instead." if spare else ""
            self._failures.append(f"{path} was not written. {cause_of(error)}{kept}")
        else:
            self.rows.append(("saved", str(path)))

    def fail(self, message: str) -> None:
        """Make `finish` fail with this message."""
        self._failures.append(message)

    def finish(self) -> None:
        """Report what went wrong, once the result has been printed."""
        if self._failures:
            raise GameError("\n".join(self._failures))


def is_same_file(one: Path, other: Any) -> bool:
    if os.path.exists(one) and os.path.exists(other):
        return os.path.samefile(one, other)
    return os.path.realpath(one) == os.path.realpath(other)


def _rescued(path: Path, write: Write, suffix: str) -> Path | None:
    """Write beside `path`, or failing that in the folder for temporary files."""
    name = f"{path.stem}.rescued-{os.urandom(4).hex()}{suffix}"
    for folder in (path.parent, Path(tempfile.gettempdir())):
        with contextlib.suppress(Exception):
            write(folder / name)
            return folder / name
    return None
