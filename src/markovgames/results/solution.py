"""What `learn` and `solve` return."""

from dataclasses import dataclass, field
from os import PathLike
from typing import Any, TypeAlias

import numpy as np

from markovgames.errors import GameError
from markovgames.model.display import card
from markovgames.policies.policy import Policy, PolicyFunctionLike
from markovgames.results.certificate import Certificate
from markovgames.results.phrases import from_checkpoint, per_player
from markovgames.results.response import Response

CONCEPTS = {
    "nash": "Nash equilibrium",
    "cce": "coarse correlated equilibrium (CCE)",
    "ce": "correlated equilibrium (CE)",
}


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """A policy, and how it was found.

    Attributes:
        step_values: (steps, S, m) values, in the game's units; estimates unless `exact`.
        concept: "nash", "cce" or "ce": what the policy is, or approximates.
        method: What found it, in words.
        exact: Whether it was computed from the known model.
        samples: The simulator calls really made.
        clipped: How many values hit the clip of (20a), in `QFTRL.paper()`.
        epsilon: The gap that was asked for. `certificate` has what was proved.
        unlearnt: Pairs of step and state that were met too late for the budget to cover.
        resumed: How many of the calls were taken from a checkpoint.
    """

    policy: Policy
    step_values: np.ndarray
    starts: np.ndarray
    start_weights: np.ndarray
    concept: str
    method: str
    exact: bool = False
    samples: int = 0
    seconds: float = field(default=0.0, compare=False)
    clipped: int | None = None
    epsilon: float | None = None
    certificate: Certificate | None = None
    unlearnt: int = 0
    resumed: int = 0

    @property
    def values(self) -> np.ndarray:
        """(players, starts)"""
        return self.step_values[0, self.starts].T

    @property
    def proved(self) -> bool:
        """Whether a certificate shows that the gap is at most `epsilon`."""
        if self.certificate is None or self.epsilon is None:
            return False
        return self.certificate.upper <= self.epsilon

    def value(self, t: int, state: Any) -> np.ndarray:
        """(players,): the values from any step and state."""
        s = self.policy.space.states.index(state)
        self.policy.rule(t)
        if not self.policy.knows(t, state):
            raise GameError(f"Play was not seen to reach {self.policy.space.place(t, s)}.")
        return self.step_values[min(t, len(self.step_values) - 1), s]

    def save(self, path: str | PathLike[str]) -> None:
        """Write an `.npz` file, all at once or not at all."""
        from markovgames.io.npz.solutions import save_solution

        save_solution(self, path)

    @staticmethod
    def load(path: str | PathLike[str]) -> "Solution":
        from markovgames.io.npz.solutions import load_solution

        return load_solution(path)

    @property
    def headline(self) -> str:
        """What the policy is, in words."""
        name = "optimal policy" if len(self.policy.space.players) == 1 else CONCEPTS[self.concept]
        return name[0].upper() + name[1:] if self.exact else f"Approximate {name}"

    def __repr__(self) -> str:
        values = per_player(self.policy.space, self.values @ self.start_weights)
        lines = [
            f"{self.headline}, by {self.method}",
            f"  {'values' if self.exact else 'estimated values'}  {values}",
        ]
        if self.samples:
            lines.append(f"  {self.samples:,} simulator calls{from_checkpoint(self.resumed)}")
        if self.certificate is not None:
            verdict = "" if self.proved else f"; a gap of {self.epsilon:g} was NOT proved"
            lines.append(f"  {self.certificate}{verdict}")
        elif self.epsilon is not None:
            lines.append(f"  too few calls to certify: a gap of {self.epsilon:g} was NOT proved")
        if self.unlearnt:
            lines.append(f"  {self.unlearnt:,} (step, state) pairs were met too late to learn")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        title, _, *notes = repr(self).split("\n")
        columns = {
            "player": self.policy.space.players.texts(),
            "value" if self.exact else "estimated value": self.values @ self.start_weights,
        }
        return card(title, {name: list(column) for name, column in columns.items()}, notes)


PolicyLike: TypeAlias = Policy | Solution | Response | PolicyFunctionLike
"""A `Policy`, a `Solution` or `Response` for the policy in it, or a policy function."""
