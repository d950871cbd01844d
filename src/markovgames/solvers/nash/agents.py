"""A game in agent form, which is what the kernels of this package work on.

An *agent* is one player in one state, with a strategy and a value of its own. Under a symmetry,
all the pairs of state and player that mirror each other are one agent. Only the first state of each
such set is then a *stage*, and two of its players may be the same agent.
"""

from typing import Any, NamedTuple

import numpy as np

from markovgames._numba import inline
from markovgames.matrix_games.digits import UNDERFLOW
from markovgames.matrix_games.zero_sum import smallest_size
from markovgames.model.model import Model
from markovgames.model.shocks import Probit, Shocks
from markovgames.model.space import Space, offsets, runs
from markovgames.model.table import Table
from markovgames.policies.rules import Mixture

NEGLIGIBLE = 1e-3
"""Stakes count as at least this share of a player's smallest reward, so that a value of 0 can be
met. It is a judgement."""

_ROUNDING = 1e-13
"""Rewards that differ by less than this share of their size were meant to be equal."""

_REWARDS_SAMPLED = 500
_ORDINARY_GAP = 0.25
"""A player's unit is the spread of so many of its rewards, if all the gaps between them were like
this quantile. Unlike their range, that ignores huge penalties. Both numbers are judgements."""

variable: Any = np.int64
"""Hides a constant argument from Numba, which would compile the callee again for it."""

UNIT, LEAST_STAKES, MOST_STAKES = range(3)
"""The columns of `AgentForm.scales`."""


class AgentForm(NamedTuple):
    """Rows are as in a `Table`. Slots and agents are numbered stage by stage."""

    cell_start: np.ndarray
    rewards: np.ndarray
    row_start: np.ndarray
    successors: np.ndarray
    probabilities: np.ndarray  # (1, entries), or (m, entries) if players have rows of their own
    discounts: np.ndarray
    scales: np.ndarray  # (m, 3)
    agents: np.ndarray  # (S, m): the agent of each state and player
    states: np.ndarray  # (stages,): the state of each stage
    agent_start: np.ndarray  # (stages + 1,)
    slot_start: np.ndarray  # (agents + 1,)
    shock_scale: float  # 0 if there are no shocks
    is_probit: bool


class Profile(NamedTuple):
    """Each agent's strategy and value."""

    play: np.ndarray  # (slots,) probabilities
    values: np.ndarray  # (agents,)

    def copy(self) -> "Profile":
        return Profile(self.play.copy(), self.values.copy())


def agent_form(model: Model, agents: np.ndarray | None, shocks: Shocks | None) -> AgentForm:
    """The model's last table. `agents` is (S, m), as `symmetry.agents_of` gives it."""
    space = model.space
    if agents is None:
        agents = np.arange(space.counts.size).reshape(space.counts.shape)
    table = model.tables[-1]
    return AgentForm(
        *table[:-1],
        table.probabilities[None],
        model.duration.discounts,
        _scales(model),
        agents,
        *stages_of(agents, space.counts),
        0.0 if shocks is None else float(shocks.scale),
        isinstance(shocks, Probit),
    )


def blank_profile(game: AgentForm) -> Profile:
    """No play yet, and values of 0."""
    return Profile(np.zeros(game.slot_start[-1]), np.zeros(game.agent_start[-1]))


def on_table(game: AgentForm, table: Table) -> AgentForm:
    """The same agents at another step."""
    return game._replace(**table._replace(probabilities=table.probabilities[None])._asdict())


def stages_of(agents: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`states`, `agent_start` and `slot_start`, for agents numbered as they first appear."""
    first = _first_appearances(agents)
    states, sizes = np.unique(first // agents.shape[1], return_counts=True)
    return states, offsets(sizes), offsets(counts.ravel()[first])


def _first_appearances(agents: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(np.maximum.accumulate(agents.ravel()), prepend=-1))


def _scales(model: Model) -> np.ndarray:
    """(m, 3): each player's unit, and the least and the most that its stakes count as."""
    tables = list({id(table): table for table in model.tables}.values())
    stride = len(tables) * len(tables[0].rewards) // _REWARDS_SAMPLED | 1
    scales = []
    for player, length in enumerate(model.duration.length_left()):
        rewards = np.concatenate([table.rewards[:, player] for table in tables])
        sample = np.unique(np.append(rewards[::stride], [rewards.min(), rewards.max()]))
        gaps = np.diff(sample)
        gaps = np.sort(gaps[gaps > _ROUNDING * np.abs(sample[1:])])
        unit = gaps[int(_ORDINARY_GAP * len(gaps))] * len(gaps) if len(gaps) else abs(sample[0])
        least = NEGLIGIBLE * smallest_size(rewards) + UNDERFLOW
        scales.append((unit or 1.0, least, gaps.sum() * length or np.inf))
    return np.array(scales)


def slots_in(game: AgentForm, agents: np.ndarray) -> np.ndarray:
    """The slots of these agents, one agent after another."""
    return runs(game.slot_start[agents], np.diff(game.slot_start)[agents])


def rule_of(game: AgentForm, play: np.ndarray) -> Mixture:
    """The play of every player in every state."""
    return Mixture.product(play[slots_in(game, game.agents.ravel())], len(game.agents))


def play_of(game: AgentForm, space: Space, marginals: np.ndarray) -> np.ndarray:
    """The inverse of `rule_of`. Each agent plays as in the first place that it stands for."""
    first = space.layout.slot_start[_first_appearances(game.agents)]
    return normalised(game, marginals[runs(first, np.diff(game.slot_start))])


def for_each_slot(game: AgentForm, by_stage: np.ndarray) -> np.ndarray:
    """Each stage's entry, once for each of its slots."""
    return np.repeat(by_stage, np.diff(game.slot_start[game.agent_start]))


def largest_by_stage(game: AgentForm, by_slot: np.ndarray) -> np.ndarray:
    return np.maximum.reduceat(by_slot, game.slot_start[game.agent_start[:-1]])


def normalised(game: AgentForm, weights: np.ndarray) -> np.ndarray:
    """The play in which each agent's probabilities are in proportion to these weights.

    An agent that has no weight plays uniformly.
    """
    counts = np.diff(game.slot_start)
    sums = np.repeat(np.add.reduceat(weights, game.slot_start[:-1]), counts)
    return np.divide(weights, sums, out=np.repeat(1 / counts, counts), where=sums > 0)


@inline
def sizes(game: AgentForm) -> tuple[int, int]:
    """The numbers of slots and of agents. The arrays may have room for more."""
    agents = game.agent_start[len(game.states)]
    return game.slot_start[agents], agents


@inline
def player_of(game: AgentForm, state: int, agent: int) -> int:
    """The first player who is this agent in this state."""
    player = 0
    while game.agents[state, player] != agent:
        player += 1
    return player


@inline
def onward_value(game: AgentForm, cell: int, player: int, values: np.ndarray) -> float:
    """The discounted mean, after a cell, of the agents' `values` for one player."""
    at = np.uint64(cell)
    own = np.uint64(player)
    layer = np.uint64(min(player, len(game.probabilities) - 1))
    mean = 0.0
    for k in range(np.uint64(game.row_start[at]), np.uint64(game.row_start[at + np.uint64(1)])):
        agent = np.uint64(game.agents[np.uint32(game.successors[k]), own])
        mean += game.probabilities[layer, k] * values[agent]
    return game.discounts[own] * mean
