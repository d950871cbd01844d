"""Solve an estimated game whose samples need not cover it.

A cautious player counts each move at less than its samples suggest, by a multiple of its standard
error, as in pessimistic value iteration (VI-LCB-Game: Yan, Li, Chen and Fan 2022). In a zero-sum
game each player solves its own pessimistic game, and keeps its own side of the solution.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.model.model import Model
from markovgames.model.rows import taken
from markovgames.model.space import Space
from markovgames.model.table import Table
from markovgames.planning.noise import belief_of
from markovgames.policies.policy import Policy
from markovgames.policies.rules import Mixture
from markovgames.solvers.default import default_solver
from markovgames.solvers.protocol import Equilibrium, Request

K = dict(c=0.5, shrink=1, passes=1, lost=1.0)


def equilibrium_of(game: EstimatedGame, request: Request, cautious: bool) -> tuple[Policy, str]:
    """A policy that is uniform where nothing was sampled, and its method in words."""
    space, cells = _tried_actions(game)
    rows = game.filled

    def solved(tables: Sequence[Table], request: Request) -> Equilibrium:
        if space is not game.space:
            cache = {}
            for table in tables:
                if id(table.row_start) not in cache:
                    cache[id(table.row_start)] = taken(table[2:], cells)
            tables = [
                Table(space.cell_start, t.rewards[cells], *cache[id(t.row_start)]) for t in tables
            ]
        model = Model(space, tables, game.duration, game.has_minimax_value)
        return default_solver(model, request).solve(model, request)

    found = solved(game.tables, request)
    rules = found.rules
    if cautious:
        sides = [found, found] if game.zero_sum else [found]
        for _ in range(K["passes"]):
            for i, side in enumerate(sides):
                tables = _pessimistic(
                    game, side.values, np.array([[1, -1], [-1, 1]])[i] if game.zero_sum else 1
                )
                sides[i] = solved(
                    tables,
                    replace(request, concept="nash", select=None) if game.zero_sum else request,
                )
        rules = sides[0].rules
        if game.zero_sum:
            is_first = np.zeros(space.slots, bool)
            is_first[space.slots_of(0)[0]] = True
            rules = [
                Mixture(a.weights, np.where(is_first, a.probabilities, b.probabilities))
                for a, b in zip(rules, sides[1].rules)
            ]
    rules = Policy(space, rules).on(game.space).rules
    visited = game.counts.visited
    space = game.space
    origins = np.where(visited, np.arange(len(space.states)), -1)
    rules = [
        rule.moved(space, space, origins[min(t, len(origins) - 1)]) for t, rule in enumerate(rules)
    ]
    known = None if visited.all() else visited[: len(rules)]
    return Policy(space, rules, known, game.origin.has_more_states, game.horizon), found.method


def _pessimistic(game, values, signs):
    counts = game.counts
    steps = game.duration.horizon_or(len(game.tables))
    unvisited = ~counts.by_cell(counts.visited)
    lost = K["lost"] * counts.means[counts.calls > 0].std(axis=0)
    tables = []
    for t in range(steps):
        layer = min(t, counts.layers - 1)
        onward = (
            values[min(t + 1, len(values) - 1)] * game.discounts * (not game.duration.is_last(t))
        )
        table = game.table(t)
        belief = belief_of(counts, layer, table, onward)
        errors = np.where(unvisited[layer, :, None], lost, K["c"] * belief.errors)
        change = K["shrink"] * belief.corrections - signs * errors
        if game.zero_sum:
            change[:, 1] = -change[:, 0]
        tables.append(table._replace(rewards=table.rewards + change))
    return tables


def _tried_actions(game: EstimatedGame) -> tuple[Space, np.ndarray]:
    space = game.space
    is_seen = game.counts.calls.any(axis=0)
    slots = space.cell_slots()
    is_tried = np.zeros(space.slots, bool)
    is_tried[slots[is_seen]] = True
    is_tried |= np.repeat(~game.counts.visited.any(axis=0), space.counts.sum(axis=1))
    if is_tried.all():
        return space, np.arange(len(slots))
    return space.restricted(is_tried), np.flatnonzero(is_tried[slots].all(axis=1))
