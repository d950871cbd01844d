"""What a solver is asked, what it answers, and the two methods that make an object one."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from markovgames.model.model import Model
from markovgames.model.table import Table
from markovgames.policies.rules import Rule
from markovgames.solvers.accuracy import PRECISION, Accuracy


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
    """

    concept: str
    select: str | None = None
    error_margins: np.ndarray | None = None
    precision: float = PRECISION
    tolerance: float | None = None
    workers: int | None = None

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
    """

    rules: list[Rule]
    values: np.ndarray
    method: str
    is_proved: bool = True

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
