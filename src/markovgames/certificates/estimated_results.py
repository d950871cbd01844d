"""Solve an estimated game, or evaluate a policy in it. Each result is marked as an estimate."""

import time
from dataclasses import replace

from markovgames.certificates.estimates import estimate_gap
from markovgames.estimation.estimated_game import EstimatedGame
from markovgames.evaluation.report import exact_report
from markovgames.planning.caution import equilibrium_of
from markovgames.policies.policy import Policy
from markovgames.results.report import Report
from markovgames.results.solution import Solution
from markovgames.solvers.protocol import Request


def estimated_solution(game: EstimatedGame, request: Request, cautious: bool) -> Solution:
    """An equilibrium of the estimate, with what it earns there."""
    started = time.perf_counter()
    policy, values, method = equilibrium_of(game, request, cautious)
    informed = request.concept == "ce" and policy.correlated
    source = "recorded moves" if game.origin.is_log else "samples"
    return Solution(
        policy,
        values,
        game.starts,
        game.start_weights,
        request.concept,
        f"{method}, on a model estimated from {game.samples:,} {source}",
        unlearnt=game.unlearnt,
        estimated_gap=estimate_gap(game, policy.rules, request.workers, informed),
        model=game,
        seconds=time.perf_counter() - started,
    )


def estimated_report(game: EstimatedGame, policy: Policy, workers: int | None) -> Report:
    """`policy` must be in the game's own numbering."""
    report = exact_report(game, policy, workers)
    return replace(report, estimated_gap=estimate_gap(game, policy.rules, workers))
