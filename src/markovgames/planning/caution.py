"""Solve an estimated game whose samples need not cover it."""

import numpy as np

from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.policies.policy import Policy
from markovgames.solvers.default import default_solver
from markovgames.solvers.protocol import Request


def equilibrium_of(game: EstimatedGame, request: Request, cautious: bool) -> tuple[Policy, str]:
    """A policy that is uniform where nothing was sampled, and its method in words."""
    model = game.as_model()
    found = default_solver(model, request).solve(model, request)
    visited = game.counts.visited
    space = game.space
    origins = np.where(visited, np.arange(len(space.states)), -1)
    rules = [
        rule.moved(space, space, origins[min(t, len(origins) - 1)])
        for t, rule in enumerate(found.rules)
    ]
    known = None if visited.all() else visited[: len(rules)]
    return Policy(space, rules, known, game.origin.has_more_states, game.horizon), found.method
