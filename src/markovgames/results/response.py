"""One player's best response to a policy."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from markovgames.policies.policy import Policy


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
