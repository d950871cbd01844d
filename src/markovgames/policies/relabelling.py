"""Put a policy's players and actions in a game's order, where one of the two comes from a log."""

from dataclasses import replace

import numpy as np

from markovgames.model.labels import Labels
from markovgames.model.space import Layout, Space, offsets
from markovgames.policies.matching import find_in_any_case, match_players
from markovgames.policies.rules import Joint, Mixture, Rule


class Relabelling:
    """Two spaces that differ only in their states and legal actions.

    Attributes:
        source: The policy's states and legal actions, with the game's numbering of players and
            actions. Actions that the game lacks come after its own.
        target: The game's space with those extra actions, which are nowhere legal.
    """

    def __init__(self, old: Space, new: Space) -> None:
        self._old = old
        self._players = match_players(old.players, new.players, "The policy")
        players = len(self._players)
        owners = np.empty(old.slots, np.int64)
        slot_action = np.empty(old.slots, np.int32)
        actions = []
        for player, old_player in enumerate(self._players):
            labels, positions = _united(old.actions[old_player], new.actions[player])
            slots, states = old.slots_of(old_player)
            owners[slots] = states * players + player
            slot_action[slots] = positions[old.layout.slot_action[slots]]
            actions.append(labels)
        self._old_slots = np.lexsort((slot_action, owners))
        self._new_slots = np.argsort(self._old_slots)
        slot_start = offsets(old.counts[:, self._players].ravel())
        layout = Layout(players, slot_start, slot_action[self._old_slots])
        self.source = Space(new.players, old.states, tuple(actions), layout)
        self.target = replace(new, actions=tuple(actions))

    def renumbered(self, rule: Rule) -> Rule:
        """One of the policy's rules, on `source`."""
        if isinstance(rule, Mixture):
            return Mixture(rule.weights, rule.probabilities.take(self._old_slots, axis=1))
        states = rule.states
        slots = self._old.first_slots[states] + self._old.ranks(states, rule.cells)
        ranks = self._new_slots[slots[:, self._players]] - self.source.first_slots[states]
        cells = self.source.cells_of(states, ranks) - self.source.cell_start[states]
        return Joint(rule.start, cells, rule.probabilities)


def _united(mine: Labels, theirs: Labels) -> tuple[Labels, np.ndarray]:
    """Their labels and then the rest of mine, and where each of mine is among those."""
    positions = np.full(len(mine), -1)
    for position, found in enumerate(find_in_any_case(mine, theirs)):
        if found is not None:
            positions[found] = position
    rest = np.flatnonzero(positions < 0)
    positions[rest] = len(theirs) + np.arange(len(rest))
    return type(theirs)([*theirs, *(mine[k] for k in rest.tolist())], "action"), positions
