"""What `certify` returns."""

from dataclasses import dataclass

from markovgames.model.display import card
from markovgames.model.types import Label
from markovgames.policies.policy import Policy
from markovgames.results.phrases import from_checkpoint
from markovgames.results.response import Response


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """Bounds on a policy's gap, proved from samples. `certify` returns one.

    `lower <= gap <= upper` holds with probability `confidence` or more.

    Attributes:
        lower: The lower bound on the gap, in reward units.
        estimate: A point estimate of the gap, with no guarantee.
        upper: The upper bound on the gap, in reward units.
        confidence: The probability that both bounds hold.
        samples: The number of simulator calls made.
        response: The best attack that was found, as one player's actions.
        state: The start state from which that attack gains most.
        unknown: How many pairs of step and state were reached that the policy lacks. The bounds
            assume uniform play in those.
        resumed: How many of the calls were taken from a checkpoint.
    """

    lower: float
    estimate: float
    upper: float
    confidence: float
    samples: int
    response: Response
    state: Label
    unknown: int = 0
    resumed: int = 0

    @property
    def attacker(self) -> Label:
        """The label of the player who makes the best attack that was found."""
        return self.response.against.space.players[self.response.player]

    @property
    def attack(self) -> Policy:
        """The joint policy in which the attacker plays `response`, and the others do not change."""
        return self.response.policy

    def __repr__(self) -> str:
        calls = f"{self.samples:,} calls{from_checkpoint(self.resumed)}"
        summary = (
            f"Gap between {self.lower:.4g} and {self.upper:.4g} at {100 * self.confidence:.14g}% "
            f"confidence (estimate {self.estimate:.4g}, {calls})"
        )
        if self.unknown:
            summary += f", with uniform play in {self.unknown:,} unknown (step, state) pairs"
        return summary

    def _repr_html_(self) -> str:
        columns = {
            "best attacker found": [self.attacker],
            "from state": [self.state],
            "opening with": [self.response.action(0, self.state)],
        }
        return card(repr(self), columns)
