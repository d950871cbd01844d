"""What a solver is asked, what it answers, and the two methods that make an object one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from markovgames.execution.progress import Listener
from markovgames.model.model import Model
from markovgames.model.shocks import Shocks
from markovgames.model.table import Table
from markovgames.policies.rules import Rule
from markovgames.solvers.accuracy import PRECISION, Accuracy


@dataclass(frozen=True, eq=False)
class NashOptions:
    """What only the search for a Nash equilibrium needs.

    Attributes:
        guess: Play to start from: (slots,) probabilities for each step. The last repeats.
        agents: For a symmetric equilibrium, what `nash.symmetry.agents_of` returns.
        effort: The work that is allowed, as a multiple of the usual.
    """

    guess: Sequence[np.ndarray] | None = None
    agents: np.ndarray | None = None
    shocks: Shocks | None = None
    seed: int = 0
    effort: float = 1.0
    progress: Listener | None = None

    @property
    def change_the_problem(self) -> bool:
        """Whether a solver that ignores these options would give a wrong answer."""
        return self.agents is not None or self.shocks is not None


@dataclass(frozen=True, eq=False)
class Request:
    """The answer that is asked for. The game's own structure is in its `Model`.

    Attributes:
        concept: "nash", "cce" or "ce".
        select: Which CCE or CE: None for any, "welfare", "worst", or "slack" for the one in which
            deviating loses most.
        error_margins: For "slack", (layers, cells): what to add to each gain in a cell, as a share
            of its state's range of payoffs. The last layer repeats.
        precision: Without a horizon, the gap that is allowed, as a share of the payoffs played.
        tolerance: The same in reward units. If it is given, it replaces `precision`.
        workers: The number of threads, by default one per core. It never changes the result.
        nash: The options of a search for a Nash equilibrium.
    """

    concept: str
    select: str | None = None
    error_margins: np.ndarray | None = None
    precision: float = PRECISION
    tolerance: float | None = None
    workers: int | None = None
    nash: NashOptions = field(default_factory=NashOptions)

    def near(self, guess: Sequence[np.ndarray]) -> "Request":
        """The same request, with this `NashOptions.guess`."""
        return replace(self, nash=replace(self.nash, guess=guess))

    def is_minimax(self, model: Model) -> bool:
        """Whether minimax play answers it."""
        return model.has_minimax_value and not self.nash.change_the_problem

    def accuracy(self, table: Table, discounts: np.ndarray) -> Accuracy:
        """The accuracy for endless play on this table, for the first `len(discounts)` players."""
        rewards = table.rewards.T[: len(discounts)]
        ranges = np.array([np.ptp(own) or np.inf for own in rewards])
        return Accuracy(self.precision, self.tolerance, np.squeeze(ranges / (1 - discounts)))


class Equilibrium(NamedTuple):
    """Play for every step and state.

    Attributes:
        rules: One for each step. Without a horizon, the last repeats for ever.
        values: (len(rules), S, m), what that play earns from each step and state.
        method: What found it, in words that can follow "by".
        is_proved: For an endless game: False if the method could not prove the accuracy asked for.
            `solve` then checks the answer by exact best responses.
        gains: If the method checked its own answer: (len(rules), S, m), what best responses gain.
        has_converged: False if those are too large, so that this is only the best play found.
    """

    rules: list[Rule]
    values: np.ndarray
    method: str
    is_proved: bool = True
    gains: np.ndarray | None = None
    has_converged: bool = True

    @property
    def largest_gain(self) -> float:
        """The largest of `gains`, from any step and state."""
        assert self.gains is not None
        return float(self.gains.max())

    def after(self, rules: list[Rule], values: np.ndarray) -> "Equilibrium":
        """The same play, preceded by some steps."""
        all_values = np.concatenate([values, self.values])
        return self._replace(rules=[*rules, *self.rules], values=all_values)


@runtime_checkable
class Solver(Protocol):
    """A method for the equilibria of some class of models."""

    def handles(self, model: Model, request: Request) -> bool:
        """Whether `solve` can give this answer for this model."""

    def solve(self, model: Model, request: Request) -> Equilibrium:
        """The equilibrium, in every state."""
