"""What a proof is about: a run's game, and a policy in it."""

from dataclasses import fields
from typing import Any

import numpy as np

from markovgames.certificates.proof.promises import Promises
from markovgames.execution.run import Run
from markovgames.policies.growing import GrowingPolicy
from markovgames.policies.policy import Policy


class Subject:
    """What all parts of a proof share.

    Attributes:
        key: The key of the proof's random streams, which nothing else uses.
        steps: The steps that matter. In a discounted game, later ones count as their worst.
    """

    def __init__(self, run: Run, given: Any, precision: float) -> None:
        """Steps matter until only a share `precision` of a discounted return is left."""
        self.run = run
        self.game = run.game
        self.key = run.key("proof", run.calls)
        self.promises = Promises(run.game)
        self.steps = run.game.duration.truncation_horizon(precision)
        self.growing = GrowingPolicy(run.game, given, self.steps)
        self._remember(self.policy)

    @property
    def policy(self) -> Policy:
        """The policy on the run's space. It is right in the states that have been admitted."""
        return self.growing.on(self.run.space)

    def admit(self, reached: dict[int, np.ndarray]) -> None:
        """Take in the states that play reaches at each step, and refuse a policy that lacks one."""
        if not self.game.discovers_states:
            return
        added = self.growing.take_in(self.run.space, np.concatenate(list(reached.values())))
        if added is not None:
            self._remember(added)
        for t, states in reached.items():
            self.policy.require_known(t, states)

    def _remember(self, policy: Policy) -> None:
        """Tie a checkpoint to the policy."""
        parts = (getattr(rule, part.name) for rule in policy.rules for part in fields(rule))
        self.run.remember("policy", parts)
