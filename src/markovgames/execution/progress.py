"""Show where a run stands."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

QUIET_SECONDS = 0.3
"""A run that ends sooner than this shows no bar."""


@dataclass(frozen=True)
class Progress:
    """`expected` is the likely total of calls, so far. A `lasting` note is worth keeping."""

    calls: int
    expected: int
    note: str
    lasting: bool = False


Listener = Callable[[Progress], None]


def duration(seconds: float) -> str:
    for unit, size in (("years", 3.156e7), ("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"


@contextmanager
def listening(progress: bool | Listener | None) -> Iterator[Listener | None]:
    """A user's own listener as it is, or for True a bar on standard error."""
    if callable(progress) or not progress:
        yield progress if callable(progress) else None
        return
    bar = _Bar()
    try:
        yield bar.show
    finally:
        bar.close()


class _Bar:
    def __init__(self) -> None:
        self.started = time.monotonic()
        self.display: Any = None

    def show(self, progress: Progress) -> None:
        if self.display is None:
            if not progress.lasting and time.monotonic() - self.started < QUIET_SECONDS:
                return
            self._open()
        if progress.lasting:
            self.display.console.print(progress.note, markup=False, highlight=False)
        self.display.update(self.task, completed=progress.calls, total=progress.expected)

    def _open(self) -> None:
        from rich import progress
        from rich.console import Console

        console = Console(stderr=True)
        self.display = progress.Progress(
            progress.BarColumn(),
            progress.TextColumn("{task.completed:,.0f} of {task.total:,.0f} calls"),
            progress.TimeRemainingColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not (console.is_terminal or console.is_jupyter),
        )
        self.task = self.display.add_task("", total=1)
        self.display.start()

    def close(self) -> None:
        if self.display is not None and not self.display.disable:
            self.display.stop()
