"""What `certify` returns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from markovgames.model.display import card
from markovgames.model.types import Label
from markovgames.policies.policy import Policy
from markovgames.results.phrases import from_checkpoint
from markovgames.results.response import Response


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """Bounds on a policy's gap, proved from samples. `certify` returns one.

    `lower <= gap <= upper` and all the other bounds hold at once, with probability `confidence` or
    more. A certificate that version 0.1 saved has no bounds or replies by player.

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
        gain_bounds: `(m, 2)` bounds on the most that each player gains, from any start.
        value_bounds: `(m, 2)` bounds on each player's value under the policy, averaged over the
            starts with their probabilities.
        responses: The best reply that was found for each player. It gains at least the player's
            lower bound, if that is above 0.
        needed: None, unless the calls were too few for the bounds to say anything. Then a rough
            guess at the calls that would bring `upper` within a tenth of the return's range.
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
    gain_bounds: np.ndarray | None = None
    value_bounds: np.ndarray | None = None
    responses: Sequence[Response] = ()
    needed: int | None = None

    @property
    def attacker(self) -> Label:
        """The label of the player who makes the best attack that was found."""
        return self.response.against.space.players[self.response.player]

    @property
    def attack(self) -> Policy:
        """The joint policy in which the attacker plays `response`, and the others do not change."""
        return self.response.policy

    @property
    def warning(self) -> str:
        """What to say if the bounds say nothing.

        :meta private:
        """
        return f"That says almost nothing: a useful bound would take about {self.needed:,} calls"

    def __repr__(self) -> str:
        calls = f"{self.samples:,} calls{from_checkpoint(self.resumed)}"
        summary = (
            f"Gap between {self.lower:.4g} and {self.upper:.4g} at {100 * self.confidence:.14g}% "
            f"confidence (estimate {self.estimate:.4g}, {calls})"
        )
        if self.unknown:
            summary += f", with uniform play in {self.unknown:,} unknown (step, state) pairs"
        if self.needed is not None:
            summary += f". {self.warning}"
        return summary

    def _repr_html_(self) -> str:
        if self.gain_bounds is None or self.value_bounds is None:
            return card(repr(self), {})
        columns = {
            "player": self.response.against.space.players.texts(),
            "value": [f"{low:.4g} to {high:.4g}" for low, high in self.value_bounds],
            "gain by deviating": [f"{low:.4g} to {high:.4g}" for low, high in self.gain_bounds],
            "best reply opens with": [own.action(0, self.state) for own in self.responses],
        }
        note = f"The best attack is by player {self.attacker}, from state {self.state}."
        return card(repr(self), columns, [note])
