"""Show where a run stands."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

QUIET_SECONDS = 0.3
"""A run that ends sooner than this shows no bar, which would only flicker. It is a judgement."""

_TIME_UNITS = ("years", 3.156e7), ("days", 86400), ("h", 3600), ("min", 60)
"""Each unit's name and its seconds, longest first."""


@dataclass(frozen=True)
class Progress:
    """Where a run stands. A function that you pass as `progress` gets one at each update.

    Attributes:
        calls: The simulator calls so far, including any that a checkpoint restored but not those
            of the spot checks. In `compare`, it is the sum of the budgets of the finished runs.
        expected: The likely total of calls, which is never less than `calls`. It can change as the
            run goes on, and the run may end before reaching it.
        note: What the run is doing, in words, such as "Learning".
        lasting: Whether `note` is news that should stay on screen, such as a forecast of the cost
            or a warning. Later updates may repeat the note, with `lasting` false.
        is_work: Whether the counts are not calls, but the work that a search for a Nash equilibrium
            has done and may do. A unit takes about a nanosecond.

    Example:
        >>> updates = []
        >>> game = mg.games.soccer(horizon=3)
        >>> solution = mg.learn(game, samples=100_000, seed=0, progress=updates.append)
        >>> 0 < updates[-1].calls <= updates[-1].expected
        True
    """

    calls: int
    expected: int
    note: str
    lasting: bool = False
    is_work: bool = False


Listener = Callable[[Progress], None]
"""A function that is told of a run's progress."""


def duration(seconds: float) -> str:
    """A length of time in words, in the longest unit of which it has at least two."""
    for unit, size in _TIME_UNITS:
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"


@contextmanager
def listening(progress: bool | Listener | None) -> Iterator[Listener | None]:
    """A user's own listener as it is, or for True a bar on standard error."""
    if callable(progress):
        yield progress
        return
    if not progress:
        yield None
        return
    bar = _Bar()
    try:
        yield bar.show
    finally:
        bar.close()


class _Bar:
    """A progress bar that appears only once a run has lasted a while, or has a lasting note."""

    def __init__(self) -> None:
        self.started = time.monotonic()
        self.display: Any = None
        self.printed = ""

    def show(self, progress: Progress) -> None:
        if self.display is None:
            if not progress.lasting and time.monotonic() - self.started < QUIET_SECONDS:
                return
            self._open(progress.is_work)
        if progress.lasting and progress.note != self.printed:
            self.printed = progress.note
            self.display.console.print(progress.note, markup=False, highlight=False)
        self.display.update(self.task, completed=progress.calls, total=progress.expected)

    def _open(self, is_work: bool) -> None:
        from rich import progress
        from rich.console import Console

        console = Console(stderr=True)
        calls = "{task.completed:,.0f} of {task.total:,.0f} calls"
        work = "Searching for a Nash equilibrium: {task.percentage:.0f}% of the work allowed"
        self.display = progress.Progress(
            progress.BarColumn(),
            progress.TextColumn(work if is_work else calls),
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
