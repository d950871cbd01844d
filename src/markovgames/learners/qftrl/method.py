"""The settings of Q-FTRL."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from markovgames.errors import GameError
from markovgames.execution.run import Run
from markovgames.learners.qftrl.steps import Steps
from markovgames.results.solution import Solution

DEFAULT_MEMORY = 5e8
"""The bytes that a policy may take. A judgement: it fits on any laptop."""
PAPER_C_ALPHA = 24.0
"""The least `c_alpha` that the paper's theorems allow."""
LARGEST_SETTING = 1e18
"""Above any real setting, and low enough that no product with one overflows."""


@dataclass(frozen=True)
class QFTRL:
    """The method of Li, Chi, Wei and Chen (2022), whose cost grows with the sum of the actions.

    It learns one step at a time, from the last. In each round it calls the simulator once for every
    state, player and action of that player, with the other players' actions drawn from their
    current policies. Each player then updates its policy by exponential weights.

    `QFTRL()` samples as the paper does, and sets its own constants. No theorem covers it, so
    `certify` its result. `QFTRL.paper()` is the algorithm that the paper's theorems cover.

    Args:
        memory: The most bytes that the policy may take. A correlated policy is thinned to fit. If
            even the smallest form does not fit, `learn` raises `TooLargeError`.
        coupled: Try all of a player's actions against the same draw of the others' actions, and on
            the same stratified random numbers. This needs fewer calls, and is not in the paper.
        c_alpha: None to let the method set its own constants, or a number as in `paper`.
        c_b: As in `paper`. Without `c_alpha` it must be 0.
        c_eta: As in `paper`. Without `c_alpha` it must be 1.
        delta: As in `paper`. Without `c_alpha` it has no effect.

    Raises:
        GameError: If a setting is out of range, or `c_b` or `c_eta` is set without `c_alpha`.

    Example:
        >>> game = mg.games.random(3, (2, 2), horizon=2)
        >>> solution = mg.learn(game, 100_000, method=mg.QFTRL(), seed=0)
        >>> mg.evaluate(game, solution).gap < 0.1
        True
    """

    memory: float = DEFAULT_MEMORY
    coupled: bool = False
    c_alpha: float | None = None
    c_b: float = 0.0
    c_eta: float = 1.0
    delta: float = 0.05

    @classmethod
    def paper(
        cls,
        c_alpha: float = PAPER_C_ALPHA,
        c_b: float = 1.0,
        c_eta: float = 1.0,
        delta: float = 0.05,
        memory: float = DEFAULT_MEMORY,
    ) -> Self:
        """Make the paper's algorithm, with its schedules (22) and (23), bonus (24) and clip (20a).

        The theorems need `c_alpha >= 24`, a large enough `c_b`, and `c_eta = 1`. The values that it
        learns include the bonus, and the solution's `clipped` counts those that hit the clip.

        Args:
            c_alpha: Round k of K enters the running averages with the weight c / (k - 1 + c), where
                c is `c_alpha`·log K. A larger value forgets the early rounds sooner.
            c_b: The factor on the bonus, which keeps the values optimistic. 0 turns it off.
            c_eta: A factor on the paper's step size.
            delta: The probability that the guarantee fails, between 0 and 1. It enters the bonus.
            memory: The most bytes that the policy may take.

        Returns:
            A method to pass as `method=`.

        Raises:
            GameError: If a setting is out of range. All must be above 0, but `c_b` may be 0.

        Example:
            >>> mg.QFTRL.paper().name
            'Q-FTRL (paper)'
            >>> mg.QFTRL.paper(c_alpha=0.5, c_b=0).name
            'Q-FTRL (c_alpha=0.5, c_b=0, c_eta=1)'
        """
        return cls(memory, False, c_alpha, c_b, c_eta, delta)

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            turns_bonus_off = field.name == "c_b" and value == 0
            if field.name == "coupled" or value is None or turns_bonus_off:
                continue
            most = 1 if field.name == "delta" else LARGEST_SETTING
            if not isinstance(value, int | float | np.number) or not 0 < value < most:
                raise GameError(
                    f"QFTRL's `{field.name}` must be above 0 and below {most:g}, not {value!r}."
                )
        if self.c_alpha is None and (self.c_b, self.c_eta) != (0, 1):
            raise GameError("QFTRL() sets its own constants. Use QFTRL.paper(...) to fix them.")

    @property
    def name(self) -> str:
        """The method's label in results, tables and plots."""
        if self.c_alpha is None:
            return "Q-FTRL (coupled)" if self.coupled else "Q-FTRL"
        if (self.c_alpha, self.c_b, self.c_eta) == (PAPER_C_ALPHA, 1, 1):
            return "Q-FTRL (paper)"
        return f"Q-FTRL (c_alpha={self.c_alpha:g}, c_b={self.c_b:g}, c_eta={self.c_eta:g})"

    def fit(self, run: Run, samples: int) -> Solution:
        """Learn `run.game` with at most `samples` more calls.

        :meta private:
        """
        return Steps(self, run, samples).learn()
