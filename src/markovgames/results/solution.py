"""What `learn` and `solve` return."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from markovgames.errors import GameError
from markovgames.model.display import card
from markovgames.model.shocks import Shocks
from markovgames.policies.policy import Policy, PolicyFunctionLike
from markovgames.results.certificate import Certificate
from markovgames.results.estimated_gap import EstimatedGap
from markovgames.results.phrases import from_checkpoint, per_player
from markovgames.results.response import Response

if TYPE_CHECKING:
    from markovgames.estimation.estimated_game import EstimatedGame

CONCEPTS = {
    "nash": "Nash equilibrium",
    "cce": "coarse correlated equilibrium (CCE)",
    "ce": "correlated equilibrium (CE)",
}

NO_CONCEPT = "none"
"""The `concept` of the best policy of a search that did not converge."""

LOOSE_GAP = 1e-6
"""A larger gap, as a share of the values, is a `tolerance` that was used. It is a judgement."""


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """A policy, its values, and how it was found. `learn` and `solve` return one.

    In the shapes, `starts` is the number of start states, and `steps` the number of steps that have
    values of their own. The last of those steps repeats from then on.

    Attributes:
        policy: How all the players act.
        step_values: `(steps, S, m)` each player's value from each step and state, in reward units.
            They are estimates unless `exact` is true.
        starts: `(starts,)` the positions of the start states among the policy's states.
        start_weights: `(starts,)` the probability of each start state.
        concept: The equilibrium that the policy is, or approximates: "nash", "cce" or "ce". It
            is "none" for the `solution` of a `NotConvergedError`.
        method: What found the policy, in words.
        exact: Whether it was computed from a known model, and not learnt from samples.
        samples: The number of simulator calls made, which may be fewer than the budget.
        seconds: How long it took to find, by the clock.
        clipped: For `QFTRL.paper()`, how many values were cut to the cap in the paper's equation
            (20a).
        epsilon: The gap that `learn` was asked to reach, or None.
        certificate: What was proved about the gap. None if no proof was asked for.
        unlearnt: How many pairs of step and state were met too late for the budget to cover them.
        resumed: How many of the calls were taken from a checkpoint.
        estimated_gap: How exploitable the policy is likely to be. None if `exact` is true, or if
            the solution was saved before version 0.2.
        model: The game as the samples show it. None if `exact` is true, or the method keeps none.
        prove: Whether `epsilon` was to be proved, and not only reached by `estimated_gap.high`.
        gap: The exact gap from the start states, if a search for a Nash equilibrium of a known game
            has checked it. Otherwise None: `evaluate` gives it.
        shocks: The private shocks under which it was solved, or None. The values include them.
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
    estimated_gap: EstimatedGap | None = None
    model: "EstimatedGame | None" = None
    prove: bool = True
    gap: float | None = None
    shocks: Shocks | None = None

    @property
    def values(self) -> np.ndarray:
        """`(m, starts)`: each player's value from each start state."""
        return self.step_values[0, self.starts].T

    @property
    def proved(self) -> bool:
        """Whether a certificate shows that the gap is at most `epsilon`."""
        if self.certificate is None or self.epsilon is None:
            return False
        return self.certificate.upper <= self.epsilon

    @property
    def likely_reached(self) -> bool:
        """Whether `estimated_gap.high` is at most `epsilon`. That is not a proof."""
        if self.estimated_gap is None or self.epsilon is None:
            return False
        return self.estimated_gap.high <= self.epsilon

    def value(self, t: int, state: Hashable) -> np.ndarray:
        """Each player's value from one step and state.

        Args:
            t: The step, counted from 0.
            state: The state's label.

        Returns:
            `(m,)` the expected discounted rewards from step `t` on, in the players' order.

        Raises:
            GameError: If there is no such step or state, or play was not seen to reach the pair.
        """
        s = self.policy.space.states.index(state)
        self.policy.rule(t)  # Refuses a step that the policy does not have.
        if not self.policy.knows(t, state):
            raise GameError(f"Play was not seen to reach {self.policy.space.place(t, s)}.")
        return self.step_values[min(t, len(self.step_values) - 1), s]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the solution to an `.npz` file. The file is written whole or not at all.

        Args:
            path: The file to write.

        Raises:
            GameError: If the path is that of a table, such as a CSV file, or if a label has no text
                by which it could be recognised on loading.
        """
        from markovgames.io.npz.solutions import save_solution

        save_solution(self, path)

    @staticmethod
    def load(path: str | PathLike[str]) -> "Solution":
        """Read a solution that `save` wrote.

        Args:
            path: The `.npz` file.

        Returns:
            The solution. Its labels are matched to a game's by their text.

        Raises:
            GameError: If the file does not hold a saved solution.
        """
        from markovgames.io.npz.solutions import load_solution

        return load_solution(path)

    @property
    def headline(self) -> str:
        """What the policy is, in words, such as "Approximate Nash equilibrium"."""
        if self.concept == NO_CONCEPT:
            return "Best policy found"
        name = "optimal policy" if len(self.policy.space.players) == 1 else CONCEPTS[self.concept]
        if self.shocks is not None:
            name += f" under {self.shocks}"
        is_loose = (self.gap or 0) > LOOSE_GAP * np.abs(self.step_values).max()
        return name[0].upper() + name[1:] if self.exact and not is_loose else f"Approximate {name}"

    @property
    def hint(self) -> str:
        """For play that needs a shared signal, how to get play that does not. Otherwise empty.

        :meta private:
        """
        if self.samples or self.concept != "cce" or self.policy.horizon is None:
            return ""
        return (
            'for play with no shared signal, ask for "nash" as the concept' * self.policy.correlated
        )

    def __repr__(self) -> str:
        values = per_player(self.policy.space, self.values @ self.start_weights)
        lines = [
            f"{self.headline}, by {self.method}",
            f"  {'values' if self.exact else 'estimated values'}  {values}",
        ]
        if self.gap is not None:
            lines.append(f"  gap     {self.gap:.3g}")
        if self.estimated_gap is not None:
            lines.append(f"  estimated gap     {self.estimated_gap}")
        if self.hint:
            lines.append(f"  {self.hint}")
        if self.samples:
            lines.append(f"  {self.samples:,} simulator calls{from_checkpoint(self.resumed)}")
        if self.certificate is not None:
            verdict = "" if self.proved else f"; a gap of {self.epsilon:g} was NOT proved"
            lines.append(f"  {self.certificate}{verdict}")
        elif self.epsilon is not None and not self.prove:
            verdict = "is likely, but not proved" if self.likely_reached else "was NOT reached"
            lines.append(f"  a gap of at most {self.epsilon:g} {verdict}")
        elif self.epsilon is not None:
            lines.append(f"  too few calls to certify: a gap of {self.epsilon:g} was NOT proved")
        if self.unlearnt:
            cause = "were met too late to learn" if self.samples else "have no samples"
            lines.append(f"  {self.unlearnt:,} (step, state) pairs {cause}")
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
