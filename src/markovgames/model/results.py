"""What the verbs return."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np

from markovgames.errors import GameError
from markovgames.model.display import card
from markovgames.model.labels import printable
from markovgames.model.policy import Policy
from markovgames.model.space import Space

CONCEPTS = {
    "nash": "Nash equilibrium",
    "cce": "coarse correlated equilibrium (CCE)",
    "ce": "correlated equilibrium (CE)",
}


def _per_player(space: Space, numbers: np.ndarray) -> str:
    return ", ".join(f"{printable(space.players.text(i))}: {x:.6g}" for i, x in enumerate(numbers))


def _from_checkpoint(resumed: int) -> str:
    return f", {resumed:,} of them from a checkpoint" if resumed else ""


@dataclass(frozen=True, eq=False, repr=False)
class Response:
    """One player's deterministic reply to a policy. The last step repeats from then on."""

    against: Policy
    player: int
    ranks: np.ndarray  # (steps, S)

    def action(self, t: int, state: Any) -> Any:
        """The label of the action to play."""
        space = self.against.space
        s = space.states.index(state)
        position = space.legal(s, self.player)[self.ranks[min(t, len(self.ranks) - 1), s]]
        return space.actions[self.player][int(position)]

    @cached_property
    def policy(self) -> Policy:
        """The joint policy in which this player replies, and the others carry on as before."""
        old, space = self.against, self.against.space
        rules = [
            old.rule(t).overridden(space, self.player, ranks) for t, ranks in enumerate(self.ranks)
        ]
        return Policy(space, rules, old.known, old.partial, old.horizon)

    def __repr__(self) -> str:
        return f"<Response of player {self.against.space.players[self.player]!r}>"


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The exact worth of a policy.

    Attributes:
        step_values: (steps, S, m) each player's value under the policy.
        step_best_values: (steps, S, m) each player's value if it alone plays its best response.
        responses: Each player's best response, by action.
    """

    starts: np.ndarray
    start_weights: np.ndarray
    step_values: np.ndarray
    step_best_values: np.ndarray
    responses: Sequence[Response]
    find_ce_gains: Callable[[], np.ndarray]

    @property
    def values(self) -> np.ndarray:
        """(players, starts)"""
        return self.step_values[0, self.starts].T

    @property
    def gains(self) -> np.ndarray:
        """(players, starts). Can be negative, since a deviator gives up any shared signal."""
        return self.step_best_values[0, self.starts].T - self.values

    @cached_property
    def step_gains(self) -> np.ndarray:
        """(steps, S, m): the gains from every step and state."""
        return self.step_best_values - self.step_values

    @property
    def gap(self) -> float:
        """The largest gain: the Nash gap of an independent policy, the CCE gap of any."""
        return float(self.gains.max())

    @property
    def nash_conv(self) -> float:
        """The gains, summed over players and averaged over the start distribution."""
        return float(self.gains.sum(axis=0) @ self.start_weights)

    @cached_property
    def ce_gains(self) -> np.ndarray:
        """(players, starts): the gains of a player who sees its own recommendation first."""
        return self.find_ce_gains()[self.starts].T

    @property
    def ce_gap(self) -> float:
        return float(self.ce_gains.max())

    @property
    def best_responses(self) -> list[Policy]:
        """For each player, the joint policy in which it alone switches to its best response."""
        return [response.policy for response in self.responses]

    def __repr__(self) -> str:
        policy = self.responses[0].against
        is_rounding = np.abs(self.gains) < 1e-13 * np.abs(self.values)
        gains = np.where(is_rounding, 0, self.gains).max(axis=1)
        return (
            f"Exact {'CCE' if policy.correlated else 'Nash'} gap {gains.max():.6g}\n"
            f"  values  {_per_player(policy.space, self.values @ self.start_weights)}\n"
            f"  gains   {_per_player(policy.space, gains)}"
        )

    def _repr_html_(self) -> str:
        columns = {
            "player": self.responses[0].against.space.players.texts(),
            "value": (self.values @ self.start_weights).tolist(),
            "gain by deviating": self.gains.max(axis=1).tolist(),
        }
        return card(repr(self).partition("\n")[0], columns)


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
        calls = f"{self.samples:,} calls{_from_checkpoint(self.resumed)}"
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
        from markovgames.io.solution_file import save_solution

        save_solution(self, path)

    @staticmethod
    def load(path: str | PathLike[str]) -> "Solution":
        from markovgames.io.solution_file import load_solution

        return load_solution(path)

    @property
    def headline(self) -> str:
        """What the policy is, in words."""
        name = "optimal policy" if len(self.policy.space.players) == 1 else CONCEPTS[self.concept]
        return name[0].upper() + name[1:] if self.exact else f"Approximate {name}"

    def __repr__(self) -> str:
        values = _per_player(self.policy.space, self.values @ self.start_weights)
        lines = [
            f"{self.headline}, by {self.method}",
            f"  {'values' if self.exact else 'estimated values'}  {values}",
        ]
        if self.samples:
            lines.append(f"  {self.samples:,} simulator calls{_from_checkpoint(self.resumed)}")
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
