"""What `evaluate` returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from markovgames.model.display import card
from markovgames.model.shocks import Shocks
from markovgames.policies.policy import Policy
from markovgames.results.estimated_gap import EstimatedGap
from markovgames.results.phrases import per_player
from markovgames.results.response import Response

ROUNDING_ERROR = 1e-13
"""A gain below this share of the value is printed as 0. Chosen by judgement."""


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """A policy's values, and what each player gains by deviating. `evaluate` returns one.

    In the shapes, `starts` is the number of start states, and `steps` is the horizon. Without a
    horizon, `steps` is the number of steps that the policy has, and the last repeats for ever.

    Attributes:
        starts: `(starts,)` the positions of the start states in `game.states`.
        start_weights: `(starts,)` the probability of each start state.
        step_values: `(steps, S, m)` each player's value under the policy, from each step and state.
        step_best_values: `(steps, S, m)` each player's value if it alone plays its best response.
        responses: Each player's best response, as its own actions.
        estimated_gap: None in a known game. In an estimated one, the likely gap in the real game.
            `gap` is then the gap within the estimate, which flatters a policy made from it.
        shocks: The private shocks that the values and gains include, or None. A best response then
            depends on the shocks, and `responses` has the actions that are best before them.
    """

    starts: np.ndarray
    start_weights: np.ndarray
    step_values: np.ndarray
    step_best_values: np.ndarray
    responses: Sequence[Response]
    find_ce_gains: Callable[[], np.ndarray]
    """Computes the `(S, m)` gains behind `ce_gains`, which cost a second evaluation.

    :meta private:
    """

    estimated_gap: EstimatedGap | None = None
    shocks: Shocks | None = None

    @property
    def exact(self) -> bool:
        """Whether the game was known, and not estimated from samples."""
        return self.estimated_gap is None

    @property
    def values(self) -> np.ndarray:
        """`(m, starts)`: each player's value under the policy, from each start state."""
        return self.step_values[0, self.starts].T

    @property
    def gains(self) -> np.ndarray:
        """`(m, starts)`: what each player adds to its value by switching to its best response.

        Under a correlated policy a gain can be negative, since a deviator gives up the signal.
        """
        return self.step_best_values[0, self.starts].T - self.values

    @cached_property
    def step_gains(self) -> np.ndarray:
        """`(steps, S, m)`: each player's gain from every step and state."""
        return self.step_best_values - self.step_values

    @property
    def gap(self) -> float:
        """The largest of `gains`: the Nash gap of an independent policy, and the CCE gap of any."""
        return float(self.gains.max())

    @property
    def nash_conv(self) -> float:
        """The gains, summed over players and averaged over the start distribution."""
        return float(self.gains.sum(axis=0) @ self.start_weights)

    @cached_property
    def ce_gains(self) -> np.ndarray:
        """`(m, starts)`: each player's gain if it sees its recommendation before it deviates."""
        return self.find_ce_gains()[self.starts].T

    @property
    def ce_gap(self) -> float:
        """The largest of `ce_gains`. It is 0 at a correlated equilibrium."""
        return float(self.ce_gains.max())

    @property
    def best_responses(self) -> list[Policy]:
        """For each player, the joint policy in which it alone switches to its best response."""
        return [response.policy for response in self.responses]

    def __repr__(self) -> str:
        policy = self.responses[0].against
        is_rounding = np.abs(self.gains) < ROUNDING_ERROR * np.abs(self.values)
        gains = np.where(is_rounding, 0, self.gains).max(axis=1)
        kind = "CCE" if policy.correlated else "Nash"
        values = per_player(policy.space, self.values @ self.start_weights)
        model = "" if self.shocks is None else f" under {self.shocks}"
        if self.estimated_gap is not None:
            return (
                f"Estimated {kind} gap{model}: {self.estimated_gap}\n"
                f"  estimated values    {values}\n"
                f"  gains in the model  {per_player(policy.space, gains)}"
            )
        return (
            f"Exact {kind} gap {gains.max():.6g}{model}\n"
            f"  values  {values}\n"
            f"  gains   {per_player(policy.space, gains)}"
        )

    def _repr_html_(self) -> str:
        value = "value" if self.exact else "estimated value"
        gain = "gain by deviating" if self.exact else "gain in the model"
        columns = {
            "player": self.responses[0].against.space.players.texts(),
            value: (self.values @ self.start_weights).tolist(),
            gain: self.gains.max(axis=1).tolist(),
        }
        return card(repr(self).partition("\n")[0], columns)
