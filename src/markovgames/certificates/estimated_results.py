"""Solve an estimated game, or evaluate a policy in it. Each result is marked as an estimate."""

import time
from dataclasses import replace

from markovgames.certificates.estimates import estimate_gap
from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.evaluation.report import exact_report
from markovgames.model.shocks import Shocks
from markovgames.planning.caution import equilibrium_of
from markovgames.policies.policy import Policy
from markovgames.results.report import Report
from markovgames.results.solution import Solution
from markovgames.solvers.known_game import converged
from markovgames.solvers.protocol import Request


def estimated_solution(game: EstimatedGame, request: Request, cautious: bool) -> Solution:
    """An equilibrium of the estimate, with what it earns there."""
    started = time.perf_counter()
    policy, found = equilibrium_of(game, request, cautious)
    informed = request.concept == "ce" and policy.correlated
    source = "recorded moves" if game.origin.is_log else "samples"
    shocks = request.nash.shocks
    solution = Solution(
        policy,
        found.values,
        game.starts,
        game.start_weights,
        request.concept,
        f"{found.method}, on a model estimated from {game.samples:,} {source}",
        unlearnt=game.unlearnt,
        estimated_gap=estimate_gap(game, policy.rules, request.workers, informed, shocks),
        model=game,
        seconds=time.perf_counter() - started,
        shocks=shocks,
    )
    return converged(solution, found)


def estimated_report(
    game: EstimatedGame, policy: Policy, workers: int | None, shocks: Shocks | None
) -> Report:
    """`policy` must be in the game's own numbering."""
    report = exact_report(game, policy, workers, shocks)
    return replace(report, estimated_gap=estimate_gap(game, policy.rules, workers, shocks=shocks))
