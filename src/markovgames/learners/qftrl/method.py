"""The settings of Q-FTRL."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from markovgames.errors import GameError
from markovgames.execution.run import Run
from markovgames.learners.qftrl.steps import Steps
from markovgames.results.solution import Solution


@dataclass(frozen=True)
class QFTRL:
    """Q-FTRL, at a cost that grows with the sum of the players' actions.

    `QFTRL()` samples as the paper does and sets its own constants. `QFTRL.paper()` is the
    algorithm that the paper's theorems cover.

    Args:
        memory: The most bytes that the policy may take.
        coupled: Try all own actions of a round against the same draw of the others' actions and
            on the same stratified random stream. It needs fewer calls, and is not the paper's.
        c_alpha, c_b, c_eta, delta: See `paper`.
    """

    memory: float = 5e8
    coupled: bool = False
    c_alpha: float | None = None
    c_b: float = 0.0
    c_eta: float = 1.0
    delta: float = 0.05

    @classmethod
    def paper(
        cls,
        c_alpha: float = 24.0,
        c_b: float = 1.0,
        c_eta: float = 1.0,
        delta: float = 0.05,
        memory: float = 5e8,
    ) -> Self:
        """The paper's algorithm: its schedules (22) and (23), bonus (24) and clip (20a).

        The theorem needs `c_alpha >= 24`, a large enough `c_b` and `c_eta = 1`, a factor on (23).
        `delta` is its chance of failure. The values that it returns include the bonus.
        """
        return cls(memory, False, c_alpha, c_b, c_eta, delta)

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name == "coupled" or value is None or (field.name, value) == ("c_b", 0):
                continue
            most = 1 if field.name == "delta" else 1e18
            if not isinstance(value, int | float | np.number) or not 0 < value < most:
                raise GameError(
                    f"QFTRL's `{field.name}` must be above 0 and below {most:g}, not {value!r}."
                )
        if self.c_alpha is None and (self.c_b, self.c_eta) != (0, 1):
            raise GameError("QFTRL() sets its own constants. Use QFTRL.paper(...) to fix them.")

    @property
    def name(self) -> str:
        if self.c_alpha is None:
            return "Q-FTRL (coupled)" if self.coupled else "Q-FTRL"
        if (self.c_alpha, self.c_b, self.c_eta) == (24, 1, 1):
            return "Q-FTRL (paper)"
        return f"Q-FTRL (c_alpha={self.c_alpha:g}, c_b={self.c_b:g}, c_eta={self.c_eta:g})"

    def fit(self, run: Run, samples: int) -> Solution:
        return Steps(self, run, samples).learn()
