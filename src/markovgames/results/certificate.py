"""What `certify` returns."""

from dataclasses import dataclass
from typing import Any

from markovgames.model.display import card
from markovgames.policies.policy import Policy
from markovgames.results.phrases import from_checkpoint
from markovgames.results.response import Response


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """Bounds from samples: `lower <= gap <= upper` with probability `confidence` or more.

    Attributes:
        estimate: A point estimate of the gap, with no guarantee.
        samples: The simulator calls made.
        response: The best attack found, by action. `attack` is the same as a joint policy.
        state: The start from which that attack gains most.
        unknown: The pairs of step and state that were found, but that the policy lacks. The
            bounds are for uniform play in those.
        resumed: How many of the calls were taken from a checkpoint.
    """

    lower: float
    estimate: float
    upper: float
    confidence: float
    samples: int
    response: Response
    state: Any
    unknown: int = 0
    resumed: int = 0

    @property
    def attacker(self) -> Any:
        return self.response.against.space.players[self.response.player]

    @property
    def attack(self) -> Policy:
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
