"""Solve the few stages that will not settle, as a small game of their own.

With play frozen in all other states, those states' values are linear in the working set's. So a
move out of the set can be replaced by what it earns until play returns, and by where play returns.
"""

from typing import NamedTuple

import numpy as np

from markovgames.evaluation.chain_values import chain_values
from markovgames.evaluation.shocked import shocked_chain
from markovgames.model.model import Model
from markovgames.model.rows import Rows, matrix_of, taken
from markovgames.model.shocks import Shocks
from markovgames.model.space import offsets, runs
from markovgames.solvers.nash.agents import AgentForm, Profile, rule_of, slots_in, stages_of
from markovgames.solvers.nash.effort import Effort

_DENSE_STATES = 1000
"""Up to this many states, one dense solve is quicker than an iteration for each column."""
_UNLIKELY = 1e-13
"""A discounted probability of return below this counts as 0. The final polish makes up for it."""
_WORK_PER_ENTRY = 150
"""The work of a typical iterative solve, for each entry of its matrix."""


class Folded(NamedTuple):
    """The game on a working set, and the way back to the whole game."""

    game: AgentForm
    agents: np.ndarray  # Each of its agents, as one of the whole game's.
    slots: np.ndarray
    earned: np.ndarray  # (S, m): what is earned until play reaches the set.
    returns: np.ndarray  # (1 or m, S, states in the set): the discounted probability of where.

    def part_of(self, profile: Profile) -> Profile:
        return Profile(profile.play[self.slots], profile.values[self.agents])

    def unfolded(self, whole: AgentForm, frozen: Profile, own: Profile) -> Profile:
        """The whole game's profile, with the set's own in place."""
        inside = own.values[self.game.agents].T[..., None]
        profile = frozen.copy()
        profile.play[self.slots] = own.play
        profile.values[whole.agents] = self.earned + (self.returns @ inside)[..., 0].T
        return profile


def folded(
    model: Model,
    game: AgentForm,
    shocks: Shocks | None,
    play: np.ndarray,
    stages: np.ndarray,
    effort: Effort,
) -> Folded:
    """The game on these `stages`, in rising order, when all others keep to `play`."""
    space = model.space
    table = model.tables[-1]
    agents = runs(game.agent_start[stages], np.diff(game.agent_start)[stages])
    states = np.flatnonzero(np.isin(game.agents[:, 0], agents))
    chain, rewards = shocked_chain(model, rule_of(game, play), shocks)
    earned, returns = _until_return(chain, rewards.T, game.discounts, states, effort)

    cell_counts = np.diff(table.cell_start)[states]
    cells = runs(table.cell_start[states], cell_counts)
    moves = matrix_of(taken(table[2:], cells), len(space.states))
    probabilities = np.array([moves @ own for own in returns])
    effort.add(moves.nnz * returns[:, 0].size + 10 * probabilities.size)
    is_kept = probabilities.max(axis=0) > _UNLIKELY
    own_agents = np.searchsorted(agents, game.agents[states])
    own_states, agent_start, slot_start = stages_of(own_agents, space.counts[states])
    own = game._replace(
        cell_start=offsets(cell_counts),
        rewards=table.rewards[cells] + game.discounts * (moves @ earned),
        row_start=offsets(is_kept.sum(axis=1)),
        successors=np.nonzero(is_kept)[1].astype(np.int32),
        probabilities=np.ascontiguousarray(probabilities[:, is_kept]),
        agents=own_agents,
        states=own_states,
        agent_start=agent_start,
        slot_start=slot_start,
    )
    return Folded(own, agents, slots_in(game, agents), earned, returns)


def _until_return(
    chain: Rows, rewards: np.ndarray, discounts: np.ndarray, states: np.ndarray, effort: Effort
) -> tuple[np.ndarray, np.ndarray]:
    """`earned` and `returns`, for a chain with (S, m) rewards that stops in these `states`."""
    is_outside = np.ones(len(rewards), bool)
    is_outside[states] = False
    stopped = (*chain[:2], chain[2] * np.repeat(is_outside, np.diff(chain[0])))
    rewards = rewards * is_outside[:, None]
    arrivals = np.zeros((len(rewards), len(states)))
    arrivals[states, np.arange(len(states))] = 1
    if (discounts == discounts[0]).all():
        groups = [(discounts[0], rewards)]
    else:
        groups = list(zip(discounts, np.hsplit(rewards, len(discounts)), strict=True))
    earned = [_values(stopped, own, discount, 0.0, effort) for discount, own in groups]
    returns = [_values(stopped, arrivals, discount, _UNLIKELY, effort) for discount, _ in groups]
    return np.hstack(earned), np.array(returns)


def _values(
    chain: Rows, rewards: np.ndarray, discount: float, slack: float, effort: Effort
) -> np.ndarray:
    """The chain's values, for each column of `rewards`. `slack` is as for `chain_values`."""
    states, columns = rewards.shape
    if slack and states <= _DENSE_STATES:
        effort.add(states**2 * (10 + (states + 3 * columns) / 30))
        return np.linalg.solve(
            np.eye(states) - discount * matrix_of(chain, states).toarray(), rewards
        )
    values = np.empty_like(rewards)
    for k, own in enumerate(rewards.T):
        values[:, k] = chain_values(*chain, own.copy(), discount, slack=slack)
        effort.add(_WORK_PER_ENTRY * (len(chain[1]) + states))
    return values
