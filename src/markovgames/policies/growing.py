"""A user's policy, kept in step with a space that grows as states are found."""

from dataclasses import replace
from typing import Any

import numpy as np

from markovgames.model.game import Game
from markovgames.model.labels import Labels
from markovgames.model.space import Space
from markovgames.policies.policy import Policy, policy_for, policy_in
from markovgames.policies.policy_function import PolicyFunction
from markovgames.policies.rules import Joint, Mixture, Rule


class GrowingPolicy:
    """Matches a state, or asks a function about it, only once, and only when play may need it.

    Attributes:
        settles: Whether the last rule is sure to repeat for ever, also in states yet to be found.
    """

    def __init__(self, game: Game, given: Any, steps: int) -> None:
        """It begins with the game's own states.

        If others are found by playing, and there is no horizon, a function of the step is asked
        about so many `steps`.
        """
        self._game = game
        self._given = policy_in(given)
        self._function = None
        self.settles = True
        # The policy in the states that it has taken in, and each state's position among those.
        self._positions = np.arange(len(game.states))
        if game.discovers_states and callable(self._given):
            self._function = PolicyFunction(self._given)
            self.settles = not self._function.takes_step
            self._steps = 1 if self.settles else game.duration.horizon_or(steps)
            rules = self._asked(game.space, self._positions)
            self._function.require_repeatable(game.space)
            self._taken = Policy(
                game.space, rules, None, True, None if self.settles else game.horizon
            )
        else:
            self._taken = policy_for(game, given)
        self._latest: Policy | None = self._taken

    def take_in(self, space: Space, states: np.ndarray) -> Policy | None:
        """Make sure of the policy in these states. Returns it in those that are new, if any are."""
        self._make_room(space)
        new = np.unique(states[self._positions[states] < 0])
        if not len(new):
            return None
        old = self._taken
        added = self._part(space, new)
        pairs = list(zip(old.rules, added.rules, strict=True))
        joined = {pair: _joined(pair, (old.space, added.space)) for pair in set(pairs)}
        known = None
        if old.known is not None or added.known is not None:
            steps = max(len(own.known) for own in (old, added) if own.known is not None)
            known = np.hstack([known_pairs(own, steps) for own in (old, added)])
        self._positions[new] = len(old.space.states) + np.arange(len(new))
        in_order = np.argsort(self._positions)[np.count_nonzero(self._positions < 0) :]
        rules = [joined[pair] for pair in pairs]
        self._taken = replace(old, space=space.taken(in_order), rules=rules, known=known)
        self._latest = None
        return added

    def on(self, space: Space) -> Policy:
        """The policy on a space that has only grown. It is uniform in states not taken in."""
        if self._latest is None or self._latest.space is not space:
            self._make_room(space)
            taken = self._taken
            moved = {
                own: own.moved(taken.space, space, self._positions) for own in set(taken.rules)
            }
            known = taken.known
            if known is not None:
                known = known[:, self._positions] & (self._positions >= 0)
            rules = [moved[rule] for rule in taken.rules]
            self._latest = replace(taken, space=space, rules=rules, known=known)
        return self._latest

    def finished(self, space: Space) -> Policy:
        """`on`, after the checks that need all the states at once."""
        if self._function is not None:
            self._function.require_repeatable(space)
        if self._function is not None or space is self._game.space:
            return self.on(space)
        # It may lack states that play never stands in, such as those after the last move.
        return policy_for(self._game, replace(self._given, partial=True), space)

    def _make_room(self, space: Space) -> None:
        if more := len(space.states) - len(self._positions):
            self._positions = np.append(self._positions, np.full(more, -1))

    def _part(self, space: Space, states: np.ndarray) -> Policy:
        """The policy in these states alone."""
        if self._function is not None:
            return Policy(space.taken(states), self._asked(space, states))
        # The starts come along, since a policy that matches no state at all is refused.
        wider = np.concatenate([self._game.starts, states])
        labels = Labels([space.states[s] for s in wider.tolist()], "state")
        wider_space = replace(space.taken(wider), states=labels)
        policy = policy_for(self._game, replace(self._given, partial=True), wider_space)
        own = np.arange(len(self._game.starts), len(wider))
        part = wider_space.taken(own)
        moved = {rule: rule.moved(wider_space, part, own) for rule in set(policy.rules)}
        known = None if policy.known is None else policy.known[:, own]
        return Policy(part, [moved[rule] for rule in policy.rules], known)

    def _asked(self, space: Space, states: np.ndarray) -> list[Rule]:
        assert self._function is not None
        part = space.taken(states)
        rules = (self._function.rule(space, t, states) for t in range(self._steps))
        return [rule.moved(space, part, states) for rule in rules]


def known_pairs(policy: Policy, steps: int) -> np.ndarray:
    """(steps, S): the pairs that the policy was made for."""
    if policy.known is None:
        return np.ones((steps, len(policy.space.states)), bool)
    return policy.known[np.minimum(np.arange(steps), len(policy.known) - 1)]


def _joined(rules: tuple[Rule, Rule], spaces: tuple[Space, Space]) -> Rule:
    """The rule for the states of one space, and then of the other."""
    first, second = rules
    if isinstance(first, Mixture) and isinstance(second, Mixture):
        weights = np.hstack([first.weights, second.weights])
        return Mixture(weights, np.hstack([first.probabilities, second.probabilities]))
    first, second = map(_as_joint, rules, spaces)
    return Joint(
        np.concatenate([first.start, first.start[-1] + second.start[1:]]),
        np.concatenate([first.cells, second.cells]),
        np.concatenate([first.probabilities, second.probabilities]),
    )


def _as_joint(rule: Rule, space: Space) -> Joint:
    if isinstance(rule, Joint):
        return rule
    rows = [rule.joint(space, s) for s in range(len(space.states))]
    return Joint.from_dense(space, np.concatenate(rows))
