"""One player's best response to a policy."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from markovgames.model.types import Label
from markovgames.policies.policy import Policy


@dataclass(frozen=True, eq=False, repr=False)
class Response:
    """One player's deterministic response to a policy, from a `Report` or a `Certificate`.

    Attributes:
        against: The policy that the other players keep to.
        player: The position of the responding player in `game.players`.
        ranks: `(steps, S)` the action to play, as an index into the actions that are legal in that
            state. The last step repeats from then on. `action` gives the same by label.
    """

    against: Policy
    player: int
    ranks: np.ndarray

    def action(self, t: int, state: Hashable) -> Label:
        """The action that the player takes at one step, in one state.

        Args:
            t: The step, counted from 0.
            state: The state's label.

        Returns:
            The action's label.

        Raises:
            GameError: If there is no such state.
        """
        space = self.against.space
        s = space.states.index(state)
        rank = self.ranks[min(t, len(self.ranks) - 1), s]
        position = space.legal(s, self.player)[rank]
        return space.actions[self.player][int(position)]

    @cached_property
    def policy(self) -> Policy:
        """The joint policy in which this player responds, and the others carry on as before."""
        old = self.against
        space = old.space
        rules = [
            old.rule(t).overridden(space, self.player, ranks) for t, ranks in enumerate(self.ranks)
        ]
        return Policy(space, rules, old.known, old.partial, old.horizon)

    def __repr__(self) -> str:
        return f"<Response of player {self.against.space.players[self.player]!r}>"
