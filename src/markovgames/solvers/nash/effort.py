"""Count a search's work, so that a seed fixes its result on any machine."""

import math
from collections.abc import Iterator

import numpy as np

from markovgames.execution.progress import Listener, Progress

_WORK_PER_CALL = 50_000_000
"""A kernel returns after about this much, or 0.05 s, so that Python can look for Ctrl-C."""


class Effort:
    """The work that has been done, and that may be done. A unit takes about a nanosecond.

    Attributes:
        work: (1,) the count, to which kernels add.
    """

    def __init__(self, budget: float, listener: Listener | None = None) -> None:
        self.work = np.zeros(1, np.int64)
        self.budget = self._expected = budget
        self._listener = listener

    def renew(self, budget: float, share_done: float) -> None:
        """Allow so much more work, for one of several like steps."""
        self.budget = self.spent + budget
        self._expected = self.spent / share_done if share_done else self.budget
        self.add(0)

    @property
    def spent(self) -> int:
        return int(self.work[0])

    @property
    def is_used_up(self) -> bool:
        return self.spent >= self.budget

    def add(self, work: float) -> None:
        """Count work that was done outside the kernels, and show progress."""
        self.work[0] += int(work)
        if self._listener is not None:
            note = "Searching for a Nash equilibrium"
            expected = int(max(self._expected, self.spent))
            self._listener(Progress(self.spent, expected, note, is_work=True))

    def pauses(self, until: float = np.inf) -> Iterator[int]:
        """The counts at which a kernel should return, one for each call, up to `until`."""
        while self.spent < until:
            yield math.ceil(min(self.spent + _WORK_PER_CALL, until))
            self.add(0)
