"""Solve an estimated game whose samples need not cover it.

A cautious player counts each move at less than its samples suggest, by a multiple of its standard
error, as in pessimistic value iteration (VI-LCB-Game: Yan, Li, Chen and Fan 2022). In a zero-sum
game each player solves its own pessimistic game, and keeps its own side of the solution.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.evaluation.values import values_and_replies
from markovgames.model.model import Model
from markovgames.model.rows import Rows, taken
from markovgames.model.table import Table
from markovgames.planning.noise import Belief, revised_tables
from markovgames.planning.plan import uniform_outside
from markovgames.policies.policy import Policy
from markovgames.policies.rules import Mixture, Rule
from markovgames.solvers.default import default_solver
from markovgames.solvers.protocol import Equilibrium, Request

# These numbers were set on logs of the tuning half of benchmarks/models. More caution gained on
# logs of good play, and lost on logs of arbitrary habits.

STANDARD_ERRORS = 0.7
"""What a cautious player takes off each move's payoff."""
SHRINKAGE = 0.5
"""The share of the empirical Bayes correction that is made. Its prior is only roughly right."""
PASSES = 2
"""The errors depend on the values. Each pass takes those of the pass before."""


def equilibrium_of(
    game: EstimatedGame, request: Request, cautious: bool
) -> tuple[Policy, Equilibrium]:
    """A policy, and the solver's answer, with the values that the policy has in the estimate."""
    tried = _TriedActions(game)
    request = tried.restricted(request)
    found = tried.solve(game.tables, request)
    if cautious:
        found = _cautious(tried, found, request)
    space = game.space
    rules = list(Policy(tried.space, found.rules).on(space).rules)
    visited = game.counts.visited
    known = None
    if not visited.all():  # Play is uniform where nothing was sampled.
        known = visited[: len(rules)]
        rules = uniform_outside(space, rules, known)
    shocks = request.nash.shocks
    both, _ = values_and_replies(game.as_model(), rules, workers=request.workers, shocks=shocks)
    policy = Policy(space, rules, known, game.origin.has_more_states, game.horizon)
    return policy, found._replace(rules=rules, values=both[..., : len(space.players)].copy())


class _TriedActions:
    """A game without the actions that were never seen in their state, which may be illegal."""

    def __init__(self, game: EstimatedGame) -> None:
        self.game = game
        self.space = space = game.space
        self._cells = None
        slots = space.cell_slots()
        is_tried = np.repeat(~game.counts.visited.any(axis=0), space.counts.sum(axis=1))
        is_tried[slots[game.counts.calls.any(axis=0)]] = True
        self._is_tried = is_tried
        if not is_tried.all():
            self.space = space.restricted(is_tried)
            self._cells = np.flatnonzero(is_tried[slots].all(axis=1))
        self._rows: dict[int, Rows] = {}

    def restricted(self, request: Request) -> Request:
        """The request, with any guess cut down to these actions."""
        guess = request.nash.guess
        return request if guess is None else request.near([own[self._is_tried] for own in guess])

    def solve(self, tables: Sequence[Table], request: Request) -> Equilibrium:
        """`tables` are the whole game's, with any rewards."""
        game = self.game
        if self._cells is not None:
            tables = [self._restricted_table(t, table) for t, table in enumerate(tables)]
        model = Model(self.space, tables, game.duration, game.has_minimax_value)
        return default_solver(model, request).solve(model, request)

    def _restricted_table(self, t: int, table: Table) -> Table:
        assert self._cells is not None
        layer = min(t, self.game.counts.layers - 1)
        if layer not in self._rows:
            rows = table.row_start, table.successors, table.probabilities
            self._rows[layer] = taken(rows, self._cells)
        return Table(self.space.cell_start, table.rewards[self._cells], *self._rows[layer])


def _cautious(tried: _TriedActions, plain: Equilibrium, request: Request) -> Equilibrium:
    game = tried.game

    def solved(request: Request, signs: Sequence[int]) -> Equilibrium:
        found = plain
        for _ in range(PASSES):
            if request.concept == "nash":  # Keep to one equilibrium, whose values set the errors.
                request = request.near([rule.marginals(tried.space) for rule in found.rules])
            found = tried.solve(_pessimistic_tables(game, found.values, np.array(signs)), request)
        return found._replace(method=f"cautious {found.method}")

    if not game.zero_sum:
        return solved(request, [1])
    request = replace(request, concept="nash", select=None)
    sides = solved(request, [1, -1]), solved(request, [-1, 1])
    is_first = np.zeros(tried.space.slots, bool)
    is_first[tried.space.slots_of(0)[0]] = True
    rules: list[Rule] = []
    for first, second in zip(sides[0].rules, sides[1].rules, strict=True):
        both = np.where(is_first, first.marginals(tried.space), second.marginals(tried.space))
        rules.append(Mixture.product(both, len(tried.space.states)))
    return min(sides, key=lambda side: side.has_converged)._replace(rules=rules)


def _pessimistic_tables(game: EstimatedGame, values: np.ndarray, signs: np.ndarray) -> list[Table]:
    """The game's tables, in which a player whose sign is 1 expects less, and -1 more."""
    counts = game.counts
    is_unvisited = ~counts.by_cell(counts.visited)[..., None]
    # Every step in a state with no samples is in doubt by as much as rewards vary.
    scales = counts.reward_scales
    unvisited_errors = (counts.means[counts.calls > 0] * scales).std(axis=0) / scales

    def revision(belief: Belief, layer: int) -> np.ndarray:
        errors = np.where(is_unvisited[layer], unvisited_errors, STANDARD_ERRORS * belief.errors)
        changes = SHRINKAGE * belief.corrections - signs * errors
        if game.zero_sum:
            changes[:, 1] = -changes[:, 0]
        return changes

    return revised_tables(game, values, revision, by_action=False)
